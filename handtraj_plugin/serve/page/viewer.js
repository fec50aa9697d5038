// The draft's video on the screen, and the controls that play it or save a clip of it.

import { download, guarded, once, say } from "./controls.js";
import { amend, draft, open, opened, show } from "./draft.js";
import { $, clock } from "./drawing.js";
import { Player } from "./player.js";
import { request, videoAddress } from "./request.js";
import { view } from "./route.js";
import { folder, videos } from "./server.js";
import { drawHands } from "./skeleton.js";
import { Watched, watchAll } from "./watched.js";

export const clip = new Watched(); // the draft's video, once the server has described it
export const playhead = new Watched(0);

export const player = new Player($("video"), $("waiting"), () => {
  say("play", player.playing ? "Pause" : "Play");
  say("time", player.clip ? `${clock(player.time)} of ${clock(player.clip.duration)}` : "");
  if (!$("position").matches(":active")) $("position").value = player.time;
  $("position").setAttribute("aria-valuetext", clock(player.time));
  playhead.set(player.time);
  drawHands(player);
});

/** Returns whether the draft is still of that video. */
async function describe({ video, content }) {
  const description = { video, content, ...(await request(videoAddress("clip", { video, content }))) };
  if (draft.value?.content !== content) return false;
  $("position").max = description.duration;
  player.open(description);
  clip.set(description);
  return true;
}

opened.watch(async (opening) => {
  try {
    if (player.clip?.content !== draft.value.content && !(await describe(draft.value))) return;
    if (opening !== opened.value) return;
    if (opening.play) $("screen").scrollIntoView({ block: "nearest" });
    await player.seek(draft.value.span?.[0] ?? 0, opening.play);
  } catch (error) {
    if (opening === opened.value) say("waiting", error.message);
  }
});

draft.watch((now) => {
  $("viewer").hidden = !now;
  player.span = now?.span;
  if (now?.content !== player.clip?.content) {
    player.open(null);
    clip.set(null);
  }
  $("replay").disabled = $("cut").disabled = !now?.span;
});

videos.watch((all) => $("videos").replaceChildren(...all.map(({ video }) => new Option(video, video))));
watchAll([videos, draft], () => ($("videos").value = draft.value?.video));
view.watch((name) => name === "model" && player.pause());

let passes = null;
folder.watch((now) => {
  if (passes !== now.passes && player.clip) describe(draft.value).catch(() => {}); // its hands may be known now
  passes = now.passes;
});

async function saveClip() {
  const { video, question, span } = draft.value;
  say("cut", "Cutting…");
  try {
    const blob = await request(videoAddress("cut", draft.value, { start: span[0], end: span[1] }));
    const stem = video.replace(/^.*\/|\.[^.]*$/g, "");
    const words = `${question.slice(0, 60)} ${stem} ${Math.floor(span[0])}s`.match(/[\p{L}\p{N}]+/gu);
    download(blob, `${words.join("-")}.mp4`);
  } finally {
    say("cut", "Save as clip");
  }
}

/** A video that is still loading plays as soon as it can. */
function playSpan() {
  amend({});
  if (player.clip) player.seek(draft.value.span[0], true);
  else show(true);
}

$("play").onclick = $("video").onclick = () => (player.clip ? player.toggle() : playSpan());
$("replay").onclick = playSpan;
$("cut").onclick = once(saveClip);
$("position").onchange = () => player.seek(Number($("position").value));
$("videos").onchange = guarded(() =>
  open({ ...videos.value[$("videos").selectedIndex], question: draft.value.question }),
);
