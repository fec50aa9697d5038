// Talking to the server, and playing any of its videos by the video's own clock.

const address = (path, query) => `${path}?${new URLSearchParams(query)}`;

/** Posts `body` if there is one. Throws the server's message. */
async function request(url, body) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(url, body && { method: "POST", headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The server does not answer. Is “handtraj serve” still running?");
  });
  if (!response.ok) throw new Error((await response.json()).error);
  return response.headers.get("Content-Type") === "application/json" ? response.json() : response.blob();
}

/** Plays the file itself where the browser can, and otherwise one converted piece after another. */
class Player {
  clip = null; // the server's description of the video, with its name
  time = 0;
  playing = false;
  #source = null; // the stretch that the video element holds, or null while one is loading
  #turn = 0; // a slow reply to an earlier seek is dropped
  #next = null; // the piece that was last asked for
  #hands = null;
  #frame = 0;

  constructor(video, skeleton, notice, onchange) {
    Object.assign(this, { video, skeleton, notice, onchange });
    video.onended = () => {
      const end = this.#source?.end;
      if (end < this.clip.duration - 0.1) this.seek(end);
      else if (end) this.pause();
    };
    video.onerror = () => this.#source && this.#fail(); // a file may start well and fail later
    video.onplay = video.ontimeupdate = () => this.#follow();
  }

  open(clip) {
    if (clip.name === this.clip?.name && clip.duration === this.clip.duration) clip.direct = this.clip.direct;
    else this.#source = this.#next = this.#hands = null;
    this.clip = clip;
  }

  pause() {
    this.playing = false;
    this.video.pause();
    this.onchange();
  }

  toggle() {
    if (this.playing) this.pause();
    else this.seek(this.time > this.clip.duration - 0.2 ? 0 : this.time, true);
  }

  async seek(time, play = this.playing) {
    const turn = ++this.#turn;
    this.time = Math.max(0, Math.min(time, this.clip.duration - 0.05));
    this.playing = play;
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
    const { name, direct, duration, piece } = this.clip;
    const start = direct ? 0 : this.#next?.start === this.time ? this.time : Math.max(0, Math.floor(this.time - 1));
    this.#source = null;
    this.video.pause();
    this.skeleton.style.display = "none";
    this.notice.textContent = direct ? "Loading…" : "Converting for your browser…";
    const blob = direct ? null : await this.#piece(start);
    if (turn !== this.#turn) return;
    URL.revokeObjectURL(this.video.src);
    this.video.src = direct ? address("video", { video: name }) : URL.createObjectURL(blob);
    await new Promise((resolve) => {
      for (const event of ["loadeddata", "error"]) this.video.addEventListener(event, resolve, { once: true });
    });
    if (turn !== this.#turn) return;
    // Of a picture that they cannot decode, browsers may still play the sound.
    if (this.video.error || !this.video.videoWidth) throw new Error("This browser cannot play H.264 video.");
    this.#source = { start, end: direct ? duration : start + piece };
    this.skeleton.setAttribute("viewBox", `0 0 ${this.video.videoWidth} ${this.video.videoHeight}`);
    this.skeleton.style.display = "";
  }

  #piece(start) {
    if (this.#next?.start !== start) {
      this.#next = { start, blob: request(address("piece", { video: this.clip.name, time: start })) };
      this.#next.blob.catch(() => {}); // reported if the piece is ever wanted
    }
    return this.#next.blob;
  }

  #fail(error) {
    this.#source = this.#next = null;
    if (this.clip.direct) {
      this.clip.direct = false;
      this.seek(this.time);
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
    if (this.playing && end < this.clip.duration - 0.1) this.#piece(end);
    this.#drawHands();
    this.onchange();
    if (!this.video.paused) this.#frame = requestAnimationFrame(() => this.#follow());
  }

  #drawHands() {
    const start = this.time - (this.time % this.clip.piece);
    if (this.clip.hands && this.#hands?.start !== start) {
      const hands = (this.#hands = { start });
      request(address("hands", { video: this.clip.name, time: start })).then(
        (reply) => Object.assign(hands, reply) && this.#drawHands(),
        () => {}, // the video plays on without them
      );
    }
    const { times = [], poses, bones } = this.#hands ?? {};
    const gaps = times.map((time) => Math.abs(time - this.time));
    const nearest = Math.min(...gaps);
    const point = ([x, y]) => `${x * this.video.videoWidth} ${y * this.video.videoHeight}`;
    [...this.skeleton.children].forEach((path, side) => {
      const joints = nearest < 0.3 && poses[gaps.indexOf(nearest)][side];
      const seen = joints ? bones.filter((bone) => bone.every((joint) => joints[joint])) : [];
      path.setAttribute("d", seen.map(([from, to]) => `M${point(joints[from])}L${point(joints[to])}`).join(""));
    });
  }
}
