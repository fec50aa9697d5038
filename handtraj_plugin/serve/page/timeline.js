// The lanes under the video. A click goes to that time, and a drag marks a span or moves one of its ends.

import { answer } from "./answer.js";
import { draft } from "./draft.js";
import { $, Timeline, clock, element, percent } from "./drawing.js";
import { answersIn, describe, questionKey } from "./label.js";
import { view } from "./route.js";
import { colour } from "./segments.js";
import { labels } from "./server.js";
import { mark } from "./span.js";
import { openSegment, shown } from "./steps.js";
import { clip, player, playhead } from "./viewer.js";
import { watchAll } from "./watched.js";

const LONG = 90; // seconds from which a video also gets a close-up lane
const CLOSE_UP = 30; // seconds that it shows at least
const [GRIP, SLIP] = [6, 4]; // pixels: how near an end is taken hold of, and how far a click may move

let tracks = []; // { node, from, to }, with the seconds at each one's edges
let closeUp = null;
let drag = null;

/** The close-up's stretch. It stays where it is while the playhead is inside, so as not to move under the pointer. */
function closeStretch() {
  const { duration, content } = clip.value;
  const [start, end] = draft.value.span ?? [];
  const { time } = player;
  if (closeUp?.content === content && (drag || (closeUp.from <= time && time <= closeUp.to))) return closeUp;
  const isNear = start - 1 <= time && time <= end + 1;
  const length = Math.min(duration, Math.max(CLOSE_UP, isNear ? 2 * (end - start) + 4 : 0));
  const from = Math.max(0, Math.min((isNear ? (start + end) / 2 : time) - length / 2, duration - length));
  return (closeUp = { content, from, to: from + length });
}

function stepBar(drawing, segment) {
  const bar = drawing.bar(segment.span, segment.id ? "bar" : "bar proposed");
  bar.style.setProperty("--colour", colour(segment.question));
  return Object.assign(bar, { title: describe(segment), textContent: segment.question });
}

function draw() {
  tracks = [];
  if (!clip.value || clip.value.content !== draft.value?.content) return $("timeline").replaceChildren();
  const { duration, hands, content } = clip.value;
  const { span, question } = draft.value;
  const drawing = new Timeline(duration);
  const own = answersIn(draft.value);
  const bar = (label) =>
    Object.assign(drawing.bar(label.span, own.includes(label) ? "bar" : "bar faint"), { title: describe(label) });
  const isAnswered = answer.value && questionKey(answer.value.question) === questionKey(question);
  const scores = isAnswered && answer.value.timelines.find((timeline) => timeline.content === content);
  if (scores) drawing.scoreLane(scores, duration);
  const segments = view.value === "steps" && shown.value?.segments;
  if (segments) drawing.lane("Steps", "steps", ...segments.map((segment) => stepBar(drawing, segment)));
  drawing.lane("This span", "model span", span && drawing.bar(span));
  drawing.lane("Your labels", "answer", ...labels.value.filter((one) => one.span && one.content === content).map(bar));
  if (hands) drawing.handsLane(hands, duration);
  tracks = [...drawing.node.querySelectorAll(".track")].map((node) => ({ node, from: 0, to: duration }));
  const lanes = [drawing.finish()];
  if (duration >= LONG) {
    const { from, to } = closeStretch();
    const near = new Timeline(to - from);
    const isSeen = span && span[0] < to && span[1] > from;
    const node = near.lane("Close-up", "model span close-up", isSeen && near.bar(span.map((time) => time - from)));
    node.onmousemove = (event) => (node.title = clock(from + near.timeAt(event)));
    tracks.push({ node, from, to });
    lanes.push(near.finish(from));
  }
  for (const { node } of tracks) node.append(element("div", "playhead"));
  $("timeline").replaceChildren(...lanes);
  showPlayhead();
}

function showPlayhead() {
  for (const { node, from, to } of tracks)
    node.style.setProperty("--position", percent((player.time - from) / (to - from)));
}

playhead.watch(() => (clip.value?.duration >= LONG && closeUp !== closeStretch() ? draw() : showPlayhead()));
watchAll([clip, draft, labels, answer, shown, view], draw);

// The lanes are drawn anew during a drag, so it is their container that holds the pointer.

$("timeline").onpointerdown = (event) => {
  const track = tracks.find(({ node }) => node.contains(event.target));
  if (!track || event.button) return;
  const { left, width } = track.node.getBoundingClientRect();
  const perPixel = (track.to - track.from) / width;
  const timeAt = (x) => track.from + Math.max(0, Math.min(x - left, width)) * perPixel;
  const time = timeAt(event.clientX);
  const span = track.node.matches(".span") ? (draft.value.span ?? []) : [];
  const [held, other] = span.toSorted((a, b) => Math.abs(a - time) - Math.abs(b - time));
  const anchor = Math.abs(held - time) <= GRIP * perPixel ? other : time;
  drag = { x: event.clientX, timeAt, anchor, hasMoved: false, isOnSteps: track.node.matches(".steps") };
  $("timeline").setPointerCapture(event.pointerId);
};

$("timeline").onpointermove = ({ clientX }) => {
  if (!drag) return;
  drag.hasMoved ||= Math.abs(clientX - drag.x) > SLIP;
  if (drag.hasMoved) mark([drag.anchor, drag.timeAt(clientX)]);
};

$("timeline").onpointerup = ({ clientX }) => {
  if (!drag) return;
  const { timeAt, hasMoved, isOnSteps } = drag;
  const time = timeAt(clientX);
  drag = null;
  const segment =
    isOnSteps && !hasMoved && shown.value.segments.findLast(({ span }) => span[0] <= time && time <= span[1]);
  if (segment) openSegment(segment, { play: true });
  else player.seek(time, player.playing && !hasMoved);
};

$("timeline").onpointercancel = () => (drag = null);
