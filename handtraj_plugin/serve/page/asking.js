// The question box and the list of moments.

import { answer, failure, isSearching, search } from "./answer.js";
import { button, guarded, keyed, once, renew } from "./controls.js";
import { draft, open } from "./draft.js";
import { $, badge, counted, element, range } from "./drawing.js";
import { labelsOf, sameOccurrence } from "./label.js";
import { videoAddress } from "./request.js";
import { asked, go, view } from "./route.js";
import { folder, labels, models, send, videos } from "./server.js";
import { player } from "./viewer.js";
import { Watched, watchAll } from "./watched.js";

const CHANCES = [
  [0.85, "Very likely right"],
  [0.6, "Probably right"],
  [0.15, "May be right"],
  [0, "Probably not right"],
];

const moments = new Watched([]); // of the answer, in videos that are still there
let marks = []; // for each moment, what shows whether it is open and whether it is labelled
let hasOffered = false; // a first moment for this question

function confidenceWords({ confidence }, rank) {
  if (rank) return "Another guess";
  if (confidence === null) return "Confidence unknown";
  const tens = Math.round(10 * confidence);
  const chance = tens < 1 ? "under 10%" : tens > 9 ? "over 90%" : `about ${10 * tens}%`;
  return `${CHANCES.find(([least]) => confidence >= least)[1]} (${chance})`;
}

/** A moment that has been corrected opens as it was corrected. */
const openMoment = (moment, options) => open(sameOccurrence(moment) ?? moment, options);

function momentItem(moment, rank) {
  const { video, span, sureness, source, copies } = moment;
  const src = videoAddress("frame", moment, { time: (span[0] + span[1]) / 2 });
  const image = $("moments").querySelector(`img[src="${CSS.escape(src)}"]`);
  const right = badge("answer", "Labelled");
  const words = [
    element("b", "", `${rank + 1}. ${range(span)} `, right),
    element("span", "about where", copies ? `${video} (copies: ${copies.join(", ")})` : video),
    element("span", "about sureness", sureness),
    element("span", "about source", `From the ${source} model`),
  ];
  const picture = image ?? Object.assign(new Image(), { src, alt: "" });
  const item = button("moment panel", () => openMoment(moment, { play: true }), picture, element("span", "", ...words));
  marks.push(() => {
    const [label, now] = [sameOccurrence(moment), draft.value];
    right.hidden = !label;
    item.ariaCurrent = now?.content === moment.content && now.span?.[0] < span[1] && span[0] < now.span[1];
  });
  return keyed(rank, element("li", "", item));
}

/** The viewer shows the first moment, but a better list never takes away what the user is busy with. */
function offerFirst() {
  const [first] = moments.value;
  if (!first || view.value !== "ask") return;
  const isInUse = !draft.value.isOffer || player.playing || $("viewer").querySelector("input:focus");
  if (!hasOffered || !isInUse) openMoment(first, { isOffer: true });
  hasOffered = true;
}

function verdictWords() {
  const isIndexing = folder.value?.indexing.running;
  if (folder.value?.is_missing) return ["The folder cannot be reached, so nothing can be searched."];
  if (!videos.value.length) {
    const state = isIndexing ? "Each video is indexed once." : "There are no videos yet. Put some in the folder.";
    const next = asked.value ? "Your question will be answered" : "You can ask now, and get an answer";
    return [`${state} ${next} as soon as the first one is ready.`];
  }
  if (!asked.value) return ["Ask about something that you saw or did, and watch the moments that fit best."];
  if (failure.value) {
    const listed = answer.value ? " The moments below are from an earlier look." : "";
    return [
      badge("miss", "The search failed"),
      ` ${failure.value.replace(/\w$/, "$&.")} Press Ask to try again.${listed}`,
    ];
  }
  if (!answer.value) return ["Searching…"];
  const { found, searched, source, is_final } = answer.value;
  const scope = `${counted(searched, "video")}${isIndexing?.stage === "Indexing" ? " so far" : ""}.`;
  const isUntaught = source === "untrained" && models.value?.in_use !== "untrained";
  return [
    found === false ? badge("near", "Not found") : "",
    found === false ? ` Best guesses in ${scope}` : `Best moments in ${scope}`,
    found === null ? " This model cannot tell whether it happens at all." : "",
    isUntaught ? " Your model was not taught a question like this." : "",
    isSearching.value ? (is_final ? " Updating…" : " Looking more closely…") : "",
  ];
}

function mark() {
  for (const update of marks) update();
  const own = labelsOf(asked.value ?? "");
  const isCovered = videos.value.every((video) => own.some(({ content }) => content === video.content));
  $("nowhere").hidden = !answer.value || isCovered || own.some(({ span, has_video }) => span && has_video);
}

watchAll([answer, videos], () => {
  const { question, source, moments: all = [] } = answer.value ?? {};
  const here = all.filter((moment) => videos.value.some(({ content }) => content === moment.content));
  const sureness = (moment) => confidenceWords(answer.value, all.indexOf(moment));
  moments.set(here.map((moment) => ({ ...moment, question, source, sureness: sureness(moment) })));
});
moments.watch((all) => {
  marks = [];
  renew($("moments"), all.map(momentItem));
  offerFirst();
});
watchAll([moments, answer, draft, labels, videos], mark);
watchAll([asked, answer, failure, isSearching, folder, models], () => {
  const words = element("span", "", ...verdictWords());
  if (words.textContent !== $("verdict").textContent) $("verdict").replaceChildren(words);
});
asked.watch((question) => {
  if (question || hasOffered) $("question").value = question;
  hasOffered = false;
});
view.watch(() => hasOffered || offerFirst());

$("asking").onsubmit = guarded((event) => {
  event.preventDefault();
  const question = $("question").value.trim();
  if (question !== asked.value) return go({ question });
  hasOffered = false;
  offerFirst();
  return search();
});
$("nowhere").onclick = once(() => {
  const { question } = answer.value;
  return send("labels/add", { labels: videos.value.map((video) => ({ ...video, question, span: null })) });
});
