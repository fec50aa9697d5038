// Plays any of the server's videos by the video's own clock.

import { request, videoAddress } from "./request.js";

const LAST_FRAME = 0.04; // seconds before an end at which the picture is still the span's own

/** Plays the file itself where the browser can, and otherwise one converted piece after another. */
export class Player {
  clip = null; // the server's description of the video, with its name and content
  span = null; // playing that begins inside it stops at its end
  time = 0;
  playing = false;
  #stop = Infinity;
  #source = null; // the stretch that the video element holds, or null while one is loading
  #turn = 0; // a slow reply to an earlier seek is dropped
  #next = null; // the piece that was last asked for
  #frame = 0;

  constructor(video, notice, onchange) {
    Object.assign(this, { video, notice, onchange });
    video.onended = () => {
      const end = this.#source?.end;
      if (this.playing && end < this.clip.duration - 0.1) this.#go(end);
      else if (end) this.pause();
    };
    video.onerror = () => this.#source && this.#fail(); // a file may start well and fail later
    video.onplay = video.ontimeupdate = () => this.#follow();
  }

  get isShowing() {
    return Boolean(this.#source);
  }

  /** With null it shows nothing. */
  open(clip) {
    if (clip && clip.content === this.clip?.content) {
      this.clip = { ...clip, direct: this.clip.direct };
      return;
    }
    this.#turn++;
    this.#source = this.#next = null;
    [this.clip, this.time, this.playing] = [clip, 0, false];
    URL.revokeObjectURL(this.video.src);
    this.video.removeAttribute("src");
    this.video.load();
    this.notice.textContent = "Loading…";
    this.onchange();
  }

  pause() {
    this.playing = false;
    this.video.pause();
    this.onchange();
  }

  toggle() {
    if (this.playing) this.pause();
    else if (this.clip) this.seek(this.time > this.clip.duration - 0.2 ? 0 : this.time, true);
  }

  async seek(time, play = this.playing) {
    if (!this.clip) return;
    const [start, end] = this.span ?? [];
    this.#stop = time === start || (start - 0.1 < time && time < end - 0.1) ? end - LAST_FRAME : Infinity;
    this.playing = play;
    await this.#go(time);
  }

  async #go(time) {
    const turn = ++this.#turn;
    this.time = Math.max(0, Math.min(time, this.clip.duration - LAST_FRAME));
    this.onchange();
    try {
      if (!(this.#source?.start <= this.time && this.time < this.#source.end)) await this.#load(turn);
    } catch (error) {
      if (turn === this.#turn) this.#fail(error);
      return;
    }
    if (turn !== this.#turn) return;
    this.notice.textContent = "";
    this.video.currentTime = this.time - this.#source.start;
    if (!this.playing) this.video.pause();
    else this.video.play().catch((error) => error.name === "NotAllowedError" && this.pause());
  }

  async #load(turn) {
    const { direct, duration, piece } = this.clip;
    const start = direct ? 0 : this.#next?.start === this.time ? this.time : Math.max(0, Math.floor(this.time - 1));
    this.#source = null;
    this.video.pause();
    this.notice.textContent = direct ? "Loading…" : "Converting for your browser…";
    this.onchange();
    const blob = direct ? null : await this.#piece(start);
    if (turn !== this.#turn) return;
    URL.revokeObjectURL(this.video.src);
    this.video.src = direct ? videoAddress("video", this.clip) : URL.createObjectURL(blob);
    await new Promise((resolve) => {
      for (const event of ["loadeddata", "error"]) this.video.addEventListener(event, resolve, { once: true });
    });
    if (turn !== this.#turn) return;
    // Of a picture that they cannot decode, browsers may still play the sound.
    if (this.video.error || !this.video.videoWidth) throw new Error("This browser cannot play H.264 video.");
    this.#source = { start, end: direct ? duration : start + piece };
  }

  #piece(start) {
    if (this.#next?.start !== start) {
      this.#next = { start, blob: request(videoAddress("piece", this.clip, { time: start })) };
      this.#next.blob.catch(() => {}); // reported if the piece is ever wanted
    }
    return this.#next.blob;
  }

  #fail(error) {
    this.#source = this.#next = null;
    if (this.clip.direct) {
      this.clip.direct = false;
      this.#go(this.time);
    } else {
      this.notice.textContent = error?.message ?? "This browser could not play the video.";
      this.pause();
    }
  }

  #follow() {
    cancelAnimationFrame(this.#frame);
    if (!this.#source) return;
    const { start, end } = this.#source;
    this.time = start + this.video.currentTime;
    if (this.playing && this.time >= this.#stop) {
      this.seek(this.#stop, false);
      return;
    }
    if (this.playing && end < Math.min(this.clip.duration - 0.1, this.#stop)) this.#piece(end);
    this.onchange();
    if (!this.video.paused) this.#frame = requestAnimationFrame(() => this.#follow());
  }
}
