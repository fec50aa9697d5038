// The tracked hands, drawn over the playing video.

import { $ } from "./drawing.js";
import { request, videoAddress } from "./request.js";

const REACH = 0.3; // seconds within which a tracked frame stands for the one on screen
let stretch = null; // the hands of one piece of one clip

export function drawHands(player) {
  const { clip, time, video, isShowing } = player;
  $("skeleton").style.display = isShowing && clip.hands ? "" : "none";
  if (!isShowing || !clip.hands) return;
  const start = time - (time % clip.piece);
  if (stretch?.start !== start || stretch.clip !== clip) {
    const mine = (stretch = { clip, start });
    request(videoAddress("hands", clip, { time: start })).then(
      (reply) => Object.assign(mine, reply) && drawHands(player),
      () => {}, // the video plays on without them
    );
  }
  const { times = [], poses, bones } = stretch;
  const gaps = times.map((other) => Math.abs(other - time));
  const nearest = Math.min(...gaps);
  const point = ([x, y]) => `${x * video.videoWidth} ${y * video.videoHeight}`;
  $("skeleton").setAttribute("viewBox", `0 0 ${video.videoWidth} ${video.videoHeight}`);
  [...$("skeleton").children].forEach((path, side) => {
    const joints = nearest < REACH && poses[gaps.indexOf(nearest)][side];
    const seen = joints ? bones.filter((bone) => bone.every((joint) => joints[joint])) : [];
    path.setAttribute("d", seen.map(([from, to]) => `M${point(joints[from])}L${point(joints[to])}`).join(""));
  });
}
