// Saving the draft as a label. The buttons say beforehand whether they add one or correct one.

import { once, say } from "./controls.js";
import { amend, draft, left, open, opened } from "./draft.js";
import { $, range } from "./drawing.js";
import { answersIn, describe, distance, labelsOf, questionKey, sameOccurrence, tidy } from "./label.js";
import { LabelList } from "./label_list.js";
import { labels, send, videos } from "./server.js";
import { player } from "./viewer.js";
import { watchAll } from "./watched.js";

const list = new LabelList(drawList);
const fields = ({ video, content, question, span }) => ({ video, content, question, span });

/** What each of the two buttons would do: its words, and the label that it would correct, if any. */
function choices(now) {
  const origin = labels.value.find(({ id }) => id === now.id);
  const target = (now.isEdit && origin) || sameOccurrence(now);
  if (target) {
    const isSameSpan = target.span && now.span ? distance(target.span, now.span) < 0.005 : target.span === now.span;
    const spelling = now.isEdit ? tidy : questionKey;
    if (isSameSpan && spelling(target.question) === spelling(now.question)) return { isSaved: true };
    return { first: { words: "Save correction", target }, second: now.span && { words: "Save as a new label" } };
  }
  const others = answersIn(now);
  const movable = others.includes(origin) ? origin : others.length === 1 && others[0];
  return {
    first: { words: others.length ? "Save as another answer" : "This is right" },
    second: now.span && movable && { words: `Move ${range(movable.span)} here`, target: movable },
  };
}

function requireQuestion() {
  if (draft.value.question.trim()) return;
  $("label-question").focus();
  throw new Error("Type the question first.");
}

async function save(which) {
  const [now, opening] = [draft.value, opened.value];
  const choice = choices(now)[which];
  if (!choice) return;
  requireQuestion();
  if (!now.span && !choice.target) throw new Error("Mark a span first: drag on the timeline, or type its ends.");
  const label = fields(now);
  const { ids } = await (choice.target
    ? send("labels/correct", { id: choice.target.id, label })
    : send("labels/add", { labels: [label] }));
  if (opening === opened.value) amend({ id: ids[0], isEdit: false, isUnsaved: draft.value.span !== now.span });
  else if (left.value === now) left.set(null);
}

function draw() {
  const now = draft.value;
  if (!now) return;
  const { first, second, isSaved } = choices(now);
  if ($("label-question").value !== now.question) $("label-question").value = now.question;
  say("save", first?.words ?? "This is right");
  $("save").disabled = Boolean(isSaved);
  say("save-otherwise", second?.words ?? "");
  $("save-otherwise").hidden = !second;
  say("saved", isSaved ? "Saved" : now.isUnsaved || now.isEdit ? "Not saved yet" : "");
  $("saved").className = isSaved ? "answer" : "near";
  $("never").hidden = labelsOf(now.question).some(({ content }) => content === now.content);
}

function drawList() {
  const key = questionKey(draft.value?.question ?? "");
  const own = list.labels().filter(({ question }) => questionKey(question) === key);
  $("labels").replaceChildren(...list.items(own, "video"));
}

watchAll([draft, labels], draw);
watchAll([draft, labels, videos], drawList);
watchAll([left, videos], () => {
  $("left").hidden = !videos.value.some(({ content }) => content === left.value?.content);
  say("return", left.value ? `Go back to ${describe(left.value)}` : "");
});

$("label-question").oninput = () => amend({ question: $("label-question").value });
$("save").onclick = once(() => save("first"));
$("save-otherwise").onclick = once(() => save("second"));
$("never").onclick = once(() => {
  requireQuestion();
  return send("labels/add", { labels: [{ ...fields(draft.value), span: null }] });
});
$("new-label").onclick = () => {
  const { time } = player;
  open({ ...fields(draft.value), question: "", span: null });
  player.seek(time, false);
  $("label-question").focus();
};
$("return").onclick = () => {
  const earlier = left.value;
  left.set(null);
  open(earlier, { isEdit: earlier.isEdit, isUnsaved: true });
};
window.onbeforeunload = (event) => {
  if (draft.value?.isUnsaved && !choices(draft.value).isSaved) event.preventDefault();
};
