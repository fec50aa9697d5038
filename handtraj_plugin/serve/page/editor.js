// Saving the draft as a label. The buttons say beforehand whether they add one or correct one.

import { once, renew, say } from "./controls.js";
import { amend, draft, left, open, opened } from "./draft.js";
import { $, range } from "./drawing.js";
import { answersIn, describe, distance, labelsOf, questionKey, sameOccurrence, tidy } from "./label.js";
import { LabelList } from "./label_list.js";
import { changes, labels, send, videos } from "./server.js";
import { player } from "./viewer.js";
import { watchAll } from "./watched.js";

const list = new LabelList(drawList);
const fields = ({ video, content, question, span }) => ({ video, content, question, span });

/** What each of the two buttons would do: its words, and the label that it would correct, if any. */
function choices(now) {
  const origin = labels.value.find(({ id }) => id === now.base?.id);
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
  const [label, { target }] = [fields(now), choice];
  const { ids } = await (target
    ? send("labels/correct", {
        id: target.id,
        revision: (target.id === now.base?.id ? now.base : target).revision,
        label,
      })
    : send("labels/add", { labels: [label] }));
  if (opening === opened.value) showSaved(ids[0], now);
  else if (left.value === now) left.set(null);
}

/** The stored label may have others' changes too. What the user has changed since `sent` stays in the draft. */
function showSaved(id, sent) {
  const base = labels.value.find((label) => label.id === id) ?? null;
  const stored = base?.content === sent.content ? base : sent;
  const isUnsaved = String(draft.value.span) !== String(sent.span);
  const span = isUnsaved ? draft.value.span : stored.span;
  const question = draft.value.question === sent.question ? stored.question : draft.value.question;
  amend({ base, proposal: null, question, span, isEdit: false, isUnsaved });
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
  const hasClashed = changes.value?.conflicts.some(({ id }) => id === now.base?.id);
  const state = isSaved ? "Saved" : now.isUnsaved || now.isEdit ? "Not saved yet" : "";
  say("saved", hasClashed ? "It has two versions: choose above" : state);
  $("saved").className = isSaved && !hasClashed ? "answer" : "near";
  $("never").hidden = labelsOf(now.question).some(({ content }) => content === now.content);
}

function drawList() {
  const key = questionKey(draft.value?.question ?? "");
  const own = list.labels().filter(({ question }) => questionKey(question) === key);
  renew($("labels"), list.items(own, "video"));
}

watchAll([draft, labels, changes], draw);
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
