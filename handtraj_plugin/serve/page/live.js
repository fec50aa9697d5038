// The live page: asking, watching, labelling and training.

let status = null; // the server's latest
let answer = null; // to the question that was last asked, with the user's labels for it
let shown = null; // in the player: a video and a span, which the user may have moved
let asking = null; // the latest request, while it lasts: replies to earlier ones are dropped
let opening = null; // likewise the latest moment to be watched

const player = new Player($("video"), $("skeleton"), $("waiting"), () => {
  say("play", player.playing ? "Pause" : "Play");
  say("time", `${clock(player.time)} of ${clock(player.clip.duration)}`);
  $("timeline").style.setProperty("--position", percent(player.time / player.clip.duration));
  if (!$("position").matches(":active")) $("position").value = player.time;
  $("position").setAttribute("aria-valuetext", clock(player.time));
});

/** Leaves the same words alone, or a screen reader would repeat them. */
function say(id, words) {
  if ($(id).textContent !== words) $(id).textContent = words;
}

function warn(id, message) {
  say(id, message ?? "");
  $(id).hidden = !message;
}

/** A handler that shows its failure on the page. */
const guarded =
  (action) =>
  async (...values) => {
    warn("error", null);
    try {
      await action(...values);
    } catch (error) {
      warn("error", error.message);
    }
  };

function button(className, onclick, ...children) {
  return Object.assign(element("button", className, ...children), { onclick });
}

// The folder and the training

const EMPTY = {
  none: "No videos to search. Add some to the folder, then look for new videos.",
  indexing: "Each video is indexed once. You can ask as soon as the first is done.",
  ready: "Ask about something that you saw or did, and watch the moments that fit best.",
};

function resultWords({ trained, untrained, answers, videos, accepted }) {
  const scores = `the trained model found ${trained.toFixed(0)}%, the untrained one ${untrained.toFixed(0)}%`;
  return [
    `Of ${counted(answers, "answer")} in ${videos} videos, each held out of training, ${scores} (R1@0.3).`,
    accepted ? "It is no worse." : "It is worse, so it is not used. Label more answers and train again.",
    answers < 30 ? "With so few labels, chance plays a large part." : "",
  ].join(" ");
}

function showStatus(latest) {
  const before = status;
  const { folder, videos, failed, indexing, labels, training, model } = (status = latest);
  const changed = (key) => JSON.stringify(before?.[key]) !== JSON.stringify(latest[key]);
  warn("trouble", latest.error);
  say("folder", `${counted(videos.length, "video")} in ${folder}`);
  $("rescan").hidden = Boolean(indexing);
  $("indexing").hidden = !indexing;
  if (indexing) {
    $("indexed").value = indexing.share;
    say("stage", `${indexing.stage} ${Math.floor(100 * indexing.share)}% ${indexing.video}`);
  }
  if (changed("failed")) {
    $("unread").hidden = !failed.length;
    $("unread").firstChild.textContent = `${counted(failed.length, "file")} could not be read`;
    $("unread").lastChild.replaceChildren(...failed.map((message) => element("li", "", message)));
  }
  if (changed("videos")) {
    $("videos").replaceChildren(...videos.map((name) => new Option(name, name)));
    $("videos").value = shown?.video;
  }
  $("ask").disabled = !videos.length;
  if (!asking) say("empty", EMPTY[videos.length ? "ready" : indexing ? "indexing" : "none"]);

  say("label-count", labels.count === null ? "The labels are" : counted(labels.count, "label"));
  say("label-path", labels.path);
  $("train").disabled = training.seconds !== null;
  $("training").hidden = training.seconds === null;
  $("training").lastChild.textContent = `Training for ${clock(training.seconds, 0)}. You can go on asking.`;
  say("result", training.error ?? (training.result ? resultWords(training.result) : ""));
  $("result").className = training.error ? "error" : "";
  say("model", `Answers come from ${model.name}.`);
  $("choice").hidden = !model.has_own;
  if (!$("choice").ariaBusy) $("own").checked = model.is_own;
}

const refresh = () => request("status").then(showStatus, (error) => warn("trouble", error.message));

async function poll() {
  await refresh();
  setTimeout(poll, status?.indexing || status?.training.seconds !== null ? 500 : 3000);
}

// Asking and watching

async function ask(question) {
  const mine = (asking = request("ask", { question }));
  say("empty", "Searching…");
  $("answer").ariaBusy = true;
  try {
    const reply = await mine;
    if (mine !== asking) return;
    answer = reply;
    shown = null;
    $("viewer").inert = true;
    if (player.clip) player.pause();
  } finally {
    if (mine === asking) [asking, $("answer").ariaBusy] = [null, false];
  }
  history.replaceState(null, "", `#${new URLSearchParams({ question })}`);
  const scope = `${counted(answer.searched, "video")}${status.indexing && !status.indexing.searchable ? " so far" : ""}`;
  const words = answer.found ? [`Best moments in ${scope}`] : [badge("near", "Not found"), ` Best guesses in ${scope}`];
  $("verdict").replaceChildren(...words);
  $("moments").replaceChildren(...answer.moments.map(momentItem));
  $("empty").hidden = true;
  $("answer").hidden = false;
  await watch(answer.moments[0] ?? { video: status.videos[0] }, false);
}

function momentItem(moment, rank) {
  const { video, span, score } = moment;
  const image = Object.assign(new Image(), {
    src: address("frame", { video, time: (span[0] + span[1]) / 2 }),
    alt: "",
  });
  const words = [
    element("b", ""),
    element("span", "about", video),
    element("span", "about", `Score ${scored(score)}`),
  ];
  const item = button(
    "moment panel",
    guarded(() => watch(moment)),
    image,
    element("span", "", ...words, badge("answer", "Right")),
  );
  moment.draw = () => {
    words[0].textContent = `${rank + 1}. ${range(moment.span)}`;
    item.ariaCurrent = moment === shown;
    item.querySelector(".verdict").hidden = !isSaved(moment);
  };
  moment.draw();
  return element("li", "", item);
}

/** Shows a moment, a label, or a video without a span. */
async function watch(moment, play = true) {
  opening = moment;
  const clip = { name: moment.video, ...(await request(address("clip", { video: moment.video }))) };
  if (opening !== moment) return;
  player.open(clip);
  $("viewer").inert = false;
  shown = moment;
  shown.span ??= [0, Math.min(5, clip.duration)];
  $("videos").value = shown.video;
  $("position").max = clip.duration;
  say("saved", "");
  draw();
  if (play) $("screen").scrollIntoView({ block: "nearest" });
  await player.seek(shown.span[0], play);
}

function draw() {
  const { duration, hands } = player.clip;
  const drawing = new Timeline(duration);
  const playhead = () => element("div", "playhead");
  const marked = answer.labels.filter(({ video, span }) => span && video === shown.video);
  const scores = answer.timelines.find(({ video }) => video === shown.video);
  if (scores) drawing.scoreLane(scores, duration);
  drawing.lane("This span", "model", drawing.bar(shown.span));
  drawing.lane("Your labels", "answer", ...marked.map(({ span }) => drawing.bar(span)));
  if (hands) drawing.handsLane(hands, duration);
  for (const track of drawing.node.querySelectorAll(".track")) {
    track.append(playhead());
    track.onclick = (event) => player.seek(drawing.timeAt(event));
  }
  $("timeline").replaceChildren(drawing.finish());
  ends.forEach((input, end) => (input.value = clock(shown.span[end])));
  $("labels").replaceChildren(...labelItems());
  for (const moment of answer.moments) moment.draw();
}

// Labels. One without a span says that the question never happens in its video.

const ends = [$("start"), $("end")];
const label = ({ video, span }) => ({ video, span });
const isSaved = ({ video, span }) =>
  answer.labels.some(
    (one) => one.video === video && one.span?.every((time, end) => Math.abs(time - span[end]) < 0.005),
  );
let saving = Promise.resolve();

/** Changes go to the server one at a time, in the order in which they were made. */
async function save(add, remove = []) {
  const about = answer;
  const change = { question: about.question, add: add.map(label), remove: remove.map(label) };
  say("saved", "");
  const mine = (saving = saving.catch(() => {}).then(() => request("labels", change)));
  about.labels = (await mine).labels;
  if (mine === saving && about === answer && shown) {
    say("saved", add.length ? "Saved" : "Removed");
    draw();
  }
  await refresh();
}

function labelItems() {
  const item = (mark, words, labels) => {
    const remove = guarded(() => save([], labels).then(() => $("right").focus()));
    return element("li", "", mark, words, button("link", remove, "Remove"));
  };
  const items = answer.labels
    .filter(({ span }) => span)
    .map((one) => {
      const play = button(
        "link",
        guarded(() => watch(label(one))),
        `${range(one.span)} in ${one.video}`,
      );
      return item(badge("answer", "Right"), play, [one]);
    });
  const nevers = answer.labels.filter(({ span }) => !span);
  const where = `in ${nevers.length > 3 ? counted(nevers.length, "video") : nevers.map(({ video }) => video).join(", ")}`;
  return nevers.length ? [...items, item(badge("plain", "Never"), where, nevers)] : items;
}

/** Moves the start (0) or the end (1), and saves. Past the other end, that one comes along. */
async function move(end, time) {
  const before = label(shown);
  const within = (seconds) => Math.round(100 * Math.max(0, Math.min(seconds, player.clip.duration))) / 100;
  const length = before.span[1] - before.span[0];
  const span = before.span.with(end, within(time));
  if (span[0] >= span[1]) span[1 - end] = within(span[end] + (end ? -length : length));
  if (span[0] >= span[1]) throw new Error("An answer must start before it ends.");
  shown.span = span;
  draw();
  await save([shown], [before]);
}

function parseClock(text) {
  if (!/^(\d+:){0,2}\d+([.,]\d*)?$/.test(text.trim()))
    throw new Error(`“${text}” is not a time. Write it as 1:05.5 or 65.5.`);
  return text
    .replace(",", ".")
    .split(":")
    .reduce((seconds, part) => 60 * seconds + Number(part), 0);
}

// Controls

ends.forEach((input, end) => {
  const moveAndShow = (time) => Promise.all([move(end, time), player.seek(time, false)]);
  input.onchange = guarded(() => moveAndShow(parseClock(input.value)));
  input.onkeydown = (event) => {
    const step = { ArrowUp: 0.2, ArrowDown: -0.2 }[event.key];
    if (!step) return;
    event.preventDefault();
    guarded(moveAndShow)(shown.span[end] + step);
  };
  $(`${input.id}-here`).onclick = guarded(() => move(end, player.time));
});
$("asking").onsubmit = (event) => {
  event.preventDefault();
  guarded(ask)($("question").value);
};
$("play").onclick = $("video").onclick = () => player.toggle();
$("position").onchange = () => player.seek(Number($("position").value));
$("videos").onchange = guarded(() =>
  watch(answer.moments.find(({ video }) => video === $("videos").value) ?? { video: $("videos").value }, false),
);
$("right").onclick = guarded(() => save([shown]));
$("never").onclick = guarded(() => save([{ video: shown.video, span: null }]));
$("nowhere").onclick = guarded(() => save(status.videos.map((video) => ({ video, span: null }))));
$("rescan").onclick = guarded(async () => showStatus(await request("index", {})));
$("train").onclick = guarded(async () => showStatus(await request("train", {})));
$("own").onchange = guarded(async () => {
  $("choice").ariaBusy = true;
  showStatus(await request("model", { own: $("own").checked }).finally(() => ($("choice").ariaBusy = null)));
});

window.onfocus = refresh; // timers run slowly in a tab that is out of sight

document.onkeydown = (event) => {
  const isTyping = event.target.matches("select, input:not([type=range], [type=checkbox])");
  if (isTyping || event.metaKey || (event.ctrlKey !== event.altKey && /^\w$/.test(event.key))) return;
  const key = event.key.toLowerCase();
  const id = { k: "play", r: "right", n: "never", "[": "start-here", "]": "end-here" }[key];
  const step = { j: -1, l: 1 }[key];
  if (key === "/") $("question").select();
  else if (shown && id) $(id).click();
  else if (shown && step) player.seek(player.time + step);
  else if (/^[1-9]$/.test(key)) $("moments").children[key - 1]?.firstChild.click();
  else return;
  event.preventDefault();
};

poll().then(() => {
  $("question").value ||= new URLSearchParams(location.hash.slice(1)).get("question") ?? "";
  if (location.hash && $("question").value && status?.videos.length) $("asking").requestSubmit();
});
