// The view of a procedure's steps: the videos to check, one video's steps, and the summary.

import { button, download, keyed, once, renew, say, showProgress, warn } from "./controls.js";
import { amend, draft, open } from "./draft.js";
import { $, badge, counted, element, range } from "./drawing.js";
import { questionKey } from "./label.js";
import { LabelList } from "./label_list.js";
import { request } from "./request.js";
import { view } from "./route.js";
import { colour, correct, hold, isBegun, noteAccepted, startOver, steps, timelines } from "./segments.js";
import { labels, procedure, send } from "./server.js";
import { Watched, watchAll } from "./watched.js";

export const shown = new Watched(); // the timeline of the video in the player

const list = new LabelList(drawSegments);
const current = new Watched(); // which of its proposals or labels is in the player
let hasOffered = false;
let typedOver = null; // the steps that the text box held when the user began to type

const sure = (confidence) => `${Math.round(100 * confidence)}% sure`;
const isOpen = ({ proposal, content }) => draft.value.content === content && draft.value.proposal === proposal;

export function openSegment(segment, options) {
  if (!segment.id) hold(segment.content);
  open(segment, options);
}

function openVideo({ video, content }) {
  hasOffered = true;
  open({ video, content, question: "" });
}

/** The least certain video, as soon as all have been looked at. */
function offerFirst() {
  const [first] = timelines.value;
  if (view.value !== "steps" || hasOffered || !first || !timelines.value.every(({ isReady }) => isReady)) return;
  hasOffered = true;
  if (!draft.value?.isUnsaved && !isBegun(draft.value?.content)) openVideo(first);
}

function proposalItem(segment) {
  const { question, span, confidence, isCorrected, proposal } = segment;
  const menu = element("select", "", ...[...new Set([...steps.value, question])].map((step) => new Option(step, step)));
  Object.assign(menu, { value: question, ariaLabel: `The step at ${range(span)}` });
  menu.onchange = () =>
    isOpen(segment) ? amend({ question: menu.value }) : correct(segment, { question: menu.value, span });
  const remove = () => {
    if (isOpen(segment)) openVideo(segment);
    correct(segment, { isRemoved: true });
  };
  const about = element("span", "about", isCorrected ? "Corrected, not accepted yet" : `Proposed, ${sure(confidence)}`);
  const item = element(
    "li",
    "item proposal",
    element("span", "words", element("b", "", range(span)), menu, about),
    button("link play", () => openSegment(segment, { play: true }), "Play"),
    button("link remove", once(remove), "Remove"),
  );
  item.ariaCurrent = isOpen(segment);
  return keyed(`proposal ${proposal}`, item);
}

function drawSegments() {
  $("checking").hidden = !shown.value;
  if (!shown.value) return;
  const { video, content, segments, skipped, error, isReady, isChecked } = shown.value;
  const items = segments.map((segment) => {
    const item = segment.id ? list.items([segment], "question")[0] : proposalItem(segment);
    item.style.setProperty("--colour", colour(segment.question));
    return item;
  });
  renew($("segments"), items);
  say("checked-video", video);
  say(
    "skipped",
    !isReady ? "Its steps have not been found yet." : skipped.length ? `Skipped: ${skipped.join("; ")}` : "",
  );
  warn("video-trouble", !isChecked && error);
  say("accept", isChecked ? "Accepted" : "Accept");
  $("accept").disabled = isChecked || !isReady;
  $("start-over").hidden = isChecked || !isBegun(content);
}

function videoItem(timeline) {
  const { video, content, confidence, error, isChecked } = timeline;
  const words = error ? "Failed" : confidence === null ? "Waiting" : sure(confidence);
  const state = isChecked ? badge("answer", "Accepted") : element("span", "about", words);
  const item = element(
    "li",
    "item",
    button("link words", () => openVideo(timeline), video),
    state,
  );
  item.ariaCurrent = content === draft.value?.content;
  return keyed(video, item);
}

function drawVideos() {
  const checked = timelines.value.filter(({ isChecked }) => isChecked).length;
  $("study").hidden = !timelines.value.length;
  say("study-count", `${checked} of ${counted(timelines.value.length, "video")} accepted`);
  renew($("study-videos"), timelines.value.map(videoItem));
  $("summary-accepted").disabled = !checked;
  $("summary-all").hidden = checked === timelines.value.length;
}

const rowsOf = ({ video, content, segments, skipped }) => [
  ...segments.map(({ id, question, span }) => ({ id, video, content, question, span })),
  ...skipped.map((question) => ({ video, content, question, span: null })),
];

/** One change, so that Undo takes it back whole. */
async function accept() {
  const timeline = shown.value;
  if (draft.value.isUnsaved && draft.value.proposal === null) {
    throw new Error("The span in the player is not saved. Save it, or play another, before you accept.");
  }
  const earlier = new Set(labels.value.map(({ id }) => id));
  const { ids } = await send("labels/add", { labels: rowsOf(timeline).filter(({ id }) => !id) });
  noteAccepted(
    timeline.content,
    ids.filter((id) => !earlier.has(id)),
  );
  if (draft.value?.content === timeline.content) openVideo(timelines.value.find((one) => !one.isChecked) ?? timeline);
}

async function saveSummary(some, name) {
  const lacking = some.find(({ isChecked, isReady, error }) => !isChecked && (!isReady || error));
  if (lacking)
    throw new Error(`The steps of ${lacking.video} have not been found. ${lacking.error ?? "Try again soon."}`);
  const byName = some.toSorted((a, b) => a.video.localeCompare(b.video, undefined, { numeric: true }));
  download(await request("steps/summary", { labels: byName.flatMap(rowsOf) }), name);
}

/** Until there are steps, the box suggests the questions of the labels. */
function fillBox() {
  const questions = new Map(labels.value.map(({ question }) => [questionKey(question), question]));
  if (!typedOver) $("step-list").value = (steps.value.length ? steps.value : [...questions.values()]).join("\n");
}

watchAll([timelines, draft], () => {
  shown.set(timelines.value.find(({ content }) => content === draft.value?.content) ?? null);
  current.set([draft.value?.content, draft.value?.proposal, draft.value?.base?.id]);
});
watchAll([shown, current], drawSegments);
watchAll([timelines, current], drawVideos);
watchAll([timelines, view], offerFirst);
watchAll([steps, labels], fillBox);
steps.watch((all) => {
  say("step-count", all.length ? `The procedure: ${counted(all.length, "step")}` : "The procedure");
  $("procedure").open = !all.length;
  $("step-names").replaceChildren(...all.map((step) => new Option(step)));
  hasOffered = false;
});
procedure.watch(({ running, error }) => {
  showProgress("finding", running);
  warn("finding-trouble", error);
});

$("step-list").oninput = () => (typedOver ??= steps.value);
$("find-steps").onclick = once(async () => {
  try {
    await send("steps/set", { text: $("step-list").value, base: typedOver ?? steps.value });
    typedOver = null;
    fillBox();
  } finally {
    typedOver &&= steps.value;
  }
});
$("accept").onclick = once(accept);
$("start-over").onclick = once(() => {
  startOver(shown.value.content);
  openVideo(shown.value);
  drawSegments();
});
$("summary-accepted").onclick = once(() =>
  saveSummary(
    timelines.value.filter((one) => one.isChecked),
    "summary.csv",
  ),
);
$("summary-all").onclick = once(() => saveSummary(timelines.value, "summary-with-proposals.csv"));
