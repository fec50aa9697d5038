// The view of all labels, by video or by question. Those without a video come first.

import { button, keyed, once, renew, say, warn } from "./controls.js";
import { draft } from "./draft.js";
import { $, counted, element } from "./drawing.js";
import { questionKey } from "./label.js";
import { LabelList } from "./label_list.js";
import { view } from "./route.js";
import { labels, send, sheet, videos } from "./server.js";
import { Watched, watchAll } from "./watched.js";

const AT_ONCE = 200;
const EMPTY = "No labels yet. Type a question under the player, drag on the timeline to mark its answer, and save it.";

const list = new LabelList(draw);
const grouping = new Watched("video");
const limit = new Watched(AT_ONCE);
const current = new Watched();

function grouped(some, keyOf) {
  const groups = new Map();
  for (const label of some) groups.get(keyOf(label))?.push(label) ?? groups.set(keyOf(label), [label]);
  return [...groups].sort(([a], [b]) => a.localeCompare(b, undefined, { numeric: true })).map(([, group]) => group);
}

function panel(group, by, ...more) {
  const rows = element("ul", "", ...list.items(group, by === "video" ? "question" : "video"));
  return element("div", "panel", element("h3", "", group[0][by]), ...more, rows);
}

function lostPanel(group) {
  const menu = element("select", "", ...videos.value.map(({ video }) => new Option(video, video)));
  menu.prepend(new Option("If it is one of these…", "", true, true));
  menu.ariaLabel = `The video that was ${group[0].video}`;
  menu.value = $("lost").querySelector(`select[aria-label="${CSS.escape(menu.ariaLabel)}"]`)?.value ?? "";
  const ids = labels.value.filter((one) => !one.has_video && one.video === group[0].video).map(({ id }) => id);
  const attach = once(() => {
    if (!menu.value) throw new Error("Choose the video first.");
    return send("labels/attach", { ids, ...videos.value[menu.selectedIndex - 1] });
  });
  const note = `This video is not in the folder, so training leaves out its ${counted(ids.length, "label")}.`;
  const row = keyed(group[0].video, element("div", "row", menu, button("attach", attach, "Attach")));
  return panel(
    group,
    "video",
    element("p", "about", `${note} Nothing is lost: put the video back, under any name.`),
    row,
  );
}

function draw() {
  say("label-count", `(${labels.value.length.toLocaleString("en")})`);
  if (view.value !== "labels") return;
  const by = grouping.value;
  const words = $("label-search").value.toLowerCase().split(/\s+/);
  const text = ({ question, video, notes }) => [question, video, ...Object.values(notes)].join(" ").toLowerCase();
  const matching = list.labels().filter((label) => words.every((word) => text(label).includes(word)));
  const [placed, lost] = [true, false].map((has) => matching.filter(({ has_video }) => has_video === has));
  const keyOf = by === "video" ? ({ video }) => video : ({ question }) => questionKey(question);
  const shown = grouped(grouped(placed, keyOf).flat().slice(0, limit.value), keyOf);
  const nothing = sheet.value?.error ? "The labels cannot be read." : labels.value.length ? "No label matches." : EMPTY;
  renew($("lost"), grouped(lost, ({ video }) => video).map(lostPanel));
  renew($("groups"), matching.length ? shown.map((group) => panel(group, by)) : [element("p", "note", nothing)]);
  $("more-labels").hidden = placed.length <= limit.value;
  for (const name of ["video", "question"]) $(`by-${name}`).ariaPressed = name === by;
}

draft.watch((now) => current.set(now?.base?.id ?? null));
watchAll([labels, videos, sheet, grouping, limit, current], draw);
sheet.watch(({ path, error, sheet_error }) => {
  say("label-path", path);
  const behind = `Your labels are safe, and you can go on. But labels.csv is neither read nor updated until it is mended, closed or deleted: ${sheet_error}`;
  warn("label-trouble", error ? `No label can be saved until this is mended: ${error}` : sheet_error && behind);
});

$("label-search").oninput = draw;
$("by-video").onclick = () => grouping.set("video");
$("by-question").onclick = () => grouping.set("question");
$("more-labels").onclick = () => limit.set(limit.value + AT_ONCE);
