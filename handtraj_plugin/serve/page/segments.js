// Each video's steps as one timeline: its labels, and the model's proposals in the time that those leave.
// Corrections of proposals stay in this tab until the video is accepted.

import { warn } from "./controls.js";
import { draft } from "./draft.js";
import { length, questionKey, sameOccurrence } from "./label.js";
import { request } from "./request.js";
import { view } from "./route.js";
import { folder, labels, procedure, videos } from "./server.js";
import { Watched, watchAll } from "./watched.js";

// For each video: { video, content, confidence, error, isReady, isChecked, segments, skipped }. The least certain is first.
export const timelines = new Watched([]);
export const steps = new Watched([]);

const found = new Watched({}); // by content, what the model proposes
const copies = new Map(); // by content, the proposals that the user has begun to check, which no new ones replace
const accepted = new Map(); // by content, the ids of the labels that those became; Undo brings the proposals back
let turn = 0;

export function colour(question) {
  const index = steps.value.findIndex((step) => questionKey(step) === questionKey(question));
  return index < 0 ? "var(--muted)" : `hsl(${(210 + 137.5 * index) % 360} 60% ${index % 2 ? 42 : 55}%)`;
}

/** The longest part of `span` that the `others` leave, unless that is less than half. */
function leftOf(span, others) {
  const without = (parts, [from, to]) =>
    parts
      .flatMap(([start, end]) => [
        [start, Math.min(end, from)],
        [Math.max(start, to), end],
      ])
      .filter((part) => length(part) > 0);
  const [longest] = others.reduce(without, [span]).sort((a, b) => length(b) - length(a));
  return longest && length(longest) > 0 && 2 * length(longest) >= length(span) ? longest : null;
}

function timelineOf(video, own) {
  const { confidence = null, error = null, segments: fresh } = found.value[video.content] ?? {};
  const has = (some, step) => some.some(({ question }) => questionKey(question) === questionKey(step));
  const [answers, nevers] = [own.filter(({ span }) => span), own.filter(({ span }) => !span)];
  const isLabelled = steps.value.every((step) => has(own, step));
  const copy = own.some(({ id }) => accepted.get(video.content)?.includes(id)) ? null : copies.get(video.content);
  const proposals = (copy ?? (isLabelled ? [] : (fresh ?? [])))
    .map((one, proposal) => ({ ...one, ...video, proposal }))
    .filter(({ isRemoved }) => !isRemoved);
  const corrected = proposals.filter((one) => one.isCorrected && !sameOccurrence(one));
  const taken = [...answers, ...proposals.filter((one) => one.isCorrected)].map(({ span }) => span);
  const others = proposals
    .filter((one) => !one.isCorrected && !has(nevers, one.question))
    .map((one) => ({ ...one, span: leftOf(one.span, taken) }))
    .filter(({ span }) => span);
  const segments = [...answers, ...corrected, ...others].sort((a, b) => a.span[0] - b.span[0]);
  const isChecked = isLabelled && segments.length === answers.length;
  const isReady = isLabelled || Boolean(fresh) || copies.has(video.content);
  const skipped = steps.value.filter((step) => !has(segments, step));
  return { ...video, confidence, error, isReady, isChecked, segments, skipped };
}

function update() {
  if (view.value !== "steps") return;
  const keys = new Set(steps.value.map(questionKey));
  const own = labels.value.filter(({ question }) => keys.has(questionKey(question)));
  const of = (video) => own.filter(({ content }) => content === video.content);
  const all = keys.size ? videos.value.map((video) => timelineOf(video, of(video))) : [];
  timelines.set(all.sort((a, b) => a.isChecked - b.isChecked || (a.confidence ?? 2) - (b.confidence ?? 2)));
}

/** From now on the video keeps the proposals that it has. */
export function hold(content) {
  if (labels.value.some(({ id }) => accepted.get(content)?.includes(id))) startOver(content);
  const fresh = found.value[content]?.segments;
  if (fresh && !copies.has(content)) copies.set(content, structuredClone(fresh));
  return copies.get(content);
}

export function correct({ content, proposal }, changes) {
  Object.assign(hold(content)?.[proposal] ?? {}, { isCorrected: true }, changes);
  update();
}

export const isBegun = (content) => copies.has(content);

const hasUnsaved = (content) =>
  copies.get(content).some(({ isCorrected }) => isCorrected) &&
  timelines.value.some((one) => one.content === content && !one.isChecked);

export function noteAccepted(content, ids) {
  accepted.set(content, ids);
  update();
}

export function startOver(content) {
  copies.delete(content);
  accepted.delete(content);
  if (draft.value?.content === content) draft.set({ ...draft.value, proposal: null });
  update();
}

async function find() {
  if (view.value !== "steps" || !steps.value.length) return;
  const mine = ++turn;
  try {
    const reply = await request("steps/find", {});
    if (mine === turn) found.set(reply);
  } catch (error) {
    warn("error", error.message);
  }
}

procedure.watch((now) => steps.set(now.steps));
steps.watch(() => {
  [...copies.keys()].filter((content) => !hasUnsaved(content)).forEach(startOver);
  found.set({});
});
watchAll([view, procedure, folder], find);
watchAll([view, steps, found, labels, videos], update);

draft.watch((now) => {
  if (now?.proposal == null) return;
  const { question } = copies.get(now.content)?.[now.proposal] ?? now;
  if (now.isUnsaved || now.question !== question) correct(now, { question: now.question, span: now.span });
});

window.addEventListener("beforeunload", (event) => {
  if ([...copies.keys()].some(hasUnsaved)) event.preventDefault();
});
