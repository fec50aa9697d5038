// Setting the draft's span: by typing its ends, from the playhead, or for the timeline.

import { guarded } from "./controls.js";
import { amend, draft } from "./draft.js";
import { $, clock } from "./drawing.js";
import { player } from "./viewer.js";

const FIRST_LENGTH = 3; // seconds, while only one end has been given
const NUDGE = { ArrowUp: 0.2, ArrowDown: -0.2 };
const ends = [$("start"), $("end")];

const within = (seconds) => Math.round(100 * Math.max(0, Math.min(seconds, player.clip?.duration ?? Infinity))) / 100;

/** The times may come in either order. Returns whether they make a span. */
export function mark(times) {
  const span = times.map(within).sort((a, b) => a - b);
  if (span[0] < span[1]) amend({ span, isUnsaved: true });
  return span[0] < span[1];
}

/** Moves the start (0) or the end (1). Past the other end, that one comes along. */
function move(end, time) {
  const [from, to] = draft.value.span ?? [NaN, NaN];
  const other = end ? from : to;
  const length = to - from || FIRST_LENGTH;
  const fits = end ? other < within(time) : within(time) < other;
  if (!mark([time, fits ? other : within(time) + (end ? -length : length)])) {
    throw new Error("An answer must start before it ends.");
  }
}

function parseClock(text) {
  if (!/^(\d+:){0,2}\d+([.,]\d*)?$/.test(text.trim())) {
    throw new Error(`“${text}” is not a time. Write it as 1:05.5 or 65.5.`);
  }
  return text
    .replace(",", ".")
    .split(":")
    .reduce((seconds, part) => 60 * seconds + Number(part), 0);
}

ends.forEach((input, end) => {
  const show = () => (input.value = draft.value?.span ? clock(draft.value.span[end]) : "");
  const moveAndSeek = guarded((time) => {
    try {
      move(end, time());
      player.seek(draft.value.span[end], false);
    } finally {
      show();
    }
  });
  let shown = null;
  draft.watch((now) => {
    if (now?.span?.[end] !== shown) show(); // or it would wipe out what is being typed
    shown = now?.span?.[end];
  });
  input.onchange = () => moveAndSeek(() => parseClock(input.value));
  input.onkeydown = (event) => {
    if (!NUDGE[event.key]) return;
    event.preventDefault();
    moveAndSeek(() => (draft.value.span?.[end] ?? player.time) + NUDGE[event.key]);
  };
  $(`${input.id}-here`).onclick = guarded(() => move(end, player.time));
});
