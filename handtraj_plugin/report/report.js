// The report: draws one page of questions at a time. It follows drawing.js in one script.

const PAGE_SIZE = 20;
const { clips, questions } = JSON.parse($("data").textContent);

// Each question has exactly one outcome: its name, and its colour.
const OUTCOMES = {
  found: ["Found", "answer"],
  top5: ["In top 5", "near"],
  missed: ["Missed", "miss"],
  absent: ["Never happens", "plain"],
  answered: ["Answered", "model"],
  unfound: ["Not found", "plain"],
  none: ["No prediction", "miss"],
};

// A question's card

function lanes({ clip, answer, other_answers = [], baseline, spans = [], hits = [], timeline }) {
  const { duration, hands } = clips[clip];
  const answers = answer ? [answer, ...other_answers] : [];
  const ends = [...answers, baseline, ...spans].map((span) => span?.[1] ?? 0);
  const drawing = new Timeline(Math.max(duration ?? 0, ...ends) || 1);
  const bands = () => answers.map((span) => drawing.bar(span, "band"));
  if (timeline && duration) drawing.scoreLane(timeline, duration, ...bands());
  if (answer) {
    const others = other_answers.map((span) => drawing.bar(span, "bar faint"));
    drawing.lane(others.length ? "Answers" : "Answer", "answer", ...others, drawing.bar(answer));
  }
  spans.forEach((span, rank) => {
    const label = `${rank ? `Span ${rank + 1}` : "Top span"}${hits[rank] ? " ✓" : ""}`;
    drawing.lane(label, "model", ...bands(), drawing.bar(span, rank && !hits[rank] ? "bar faint" : "bar"));
  });
  if (baseline) drawing.lane("Baseline", "baseline", ...bands(), drawing.bar(baseline));
  if (hands) drawing.handsLane(hands, duration);
  return drawing.finish();
}

function verdict({ outcome, spans, hits, ious }) {
  const [name, colour] = OUTCOMES[outcome];
  if (outcome === "answered") return badge(colour, range(spans[0]));
  if (!ious) return badge(colour, name);
  const rank = Math.max(0, hits.indexOf(true));
  return badge(colour, `${name} · ${rank ? `span ${rank + 1}, ` : ""}IoU ${ious[rank].toFixed(2)}`);
}

function gauge(value) {
  const level = element("span", "");
  level.style.width = percent(value);
  return element("span", "", element("span", "gauge", level), value.toFixed(2));
}

function facts({ answer, other_answers, baseline, spans = [], scores, gates = {} }) {
  const fact = (colour, label, ...parts) => element("span", colour, element("b", "", label), " ", ...parts);
  const score = (rank) => (scores ? ` (${scored(scores[rank])})` : "");
  const ranked = spans.map((span, rank) => fact("model", `${rank + 1}.`, range(span), score(rank)));
  const gauges = Object.entries(gates).map(([stream, blocks]) => fact("", `Gate: ${stream}`, ...blocks.map(gauge)));
  const truth = answer && fact("answer", "Answer", range(answer));
  const others = other_answers && fact("answer", "Also at", other_answers.map(range).join(", "));
  return [
    element("div", "facts", truth, others, ...ranked),
    element("div", "facts", baseline && fact("baseline", "Baseline", range(baseline)), ...gauges),
  ];
}

function picture([time, source]) {
  const image = Object.assign(new Image(), { src: source, alt: `The frame at ${clock(time)}` });
  return element("figure", "", image, element("figcaption", "", clock(time)));
}

function card(question) {
  const about = [clips[question.clip].uid, question.group, question.template].filter(Boolean).join(" · ");
  return element(
    "article",
    "panel",
    element("div", "heading", element("h2", "", question.text), verdict(question)),
    element("div", "about", about),
    lanes(question),
    ...facts(question),
    question.frames && element("div", "frames", ...question.frames.map(picture)),
  );
}

// Search and menus. A choice is its value in the address, its name, and a function of a question.

const folded = (text) => text.normalize("NFC").toLowerCase();

/** Words match anywhere in a question. Ids are full of short words such as "bed", so they match only from their start. */
function matcher(search) {
  const phrase = folded(search).trim();
  const names = (word, id) => (word.length < 6 ? folded(id) === word : folded(id).startsWith(word));
  const has = (q, word) => folded(q.text).includes(word) || names(word, q.uid) || names(word, clips[q.clip].uid);
  return (q) => has(q, phrase) || phrase.split(/\s+/).every((word) => has(q, word));
}

const distinct = (key) => [...new Set(questions.map((question) => question[key]).filter(Boolean))].sort();
const kinds = (key) => distinct(key).map((name) => [`${key}:${name}`, name, (q) => q[key] === name]);
const outcomes = Object.entries(OUTCOMES).map(([value, [name]]) => [value, name, (q) => q.outcome === value]);
outcomes.push(["wrong", "All wrong answers", (q) => q.answer && q.outcome !== "found"]);

/** Fills a menu with those choices that apply to some question, and returns a getter for the chosen function. */
function menu(id, first, choices) {
  const usable = [["", first, () => true], ...choices.filter(([, , choose]) => questions.some(choose))];
  $(id).append(...usable.map(([value, name]) => new Option(name, value)));
  $(id).hidden = usable.length < 2;
  return () => usable[$(id).selectedIndex][2];
}

const outcome = menu("outcome", "All outcomes", outcomes);
const filters = [
  menu("kind", "All kinds", [...kinds("group"), ...kinds("template")]),
  menu("only", "All questions", [
    ["won", "Won against baseline", (q) => q.hit1 && q.baseline_hit1 === false],
    ["lost", "Lost to baseline", (q) => !q.hit1 && q.baseline_hit1],
    ["several", "With several answers", (q) => q.other_answers],
    ["frames", "With frames", (q) => q.frames],
  ]),
];
const order = menu("order", "File order", [
  ["confident", "Most confident first", (q) => q.scores?.[0]],
  ["best", "Highest IoU first", (q) => q.iou],
  ["worst", "Lowest IoU first", (q) => q.answer && 2 - q.iou],
]);

// The address holds the controls and the page number, so that Back, reloading and links keep them.

const controls = ["search", "kind", "outcome", "only", "order"].map($);
const all = (selector) => document.querySelectorAll(selector);
let page = 1;

/** Each count is what choosing that outcome would show. */
function countOutcomes(among) {
  for (const option of [...$("outcome").options].filter(({ value }) => value)) {
    const [, name, has] = outcomes.find(([value]) => value === option.value);
    option.text = `${name} (${among.filter(has).length.toLocaleString("en")})`;
  }
}

function show(wanted) {
  const key = order();
  const fitting = filters.reduce((kept, chosen) => kept.filter(chosen()), questions).filter(matcher($("search").value));
  const selected = fitting.filter(outcome());
  countOutcomes(fitting);
  selected.sort((a, b) => (key(b) ?? -1e9) - (key(a) ?? -1e9));
  const pages = Math.ceil(selected.length / PAGE_SIZE);
  page = Math.max(1, Math.min(wanted, pages));
  const start = (page - 1) * PAGE_SIZE;
  const shown = selected.slice(start, start + PAGE_SIZE);
  const [from, to, total] = [start + 1, start + shown.length, selected.length].map((n) => n.toLocaleString("en"));
  $("questions").replaceChildren(...shown.map(card));
  $("chosen-kind").textContent = $("kind").value.startsWith("template:") ? $("kind").selectedOptions[0].text : "";
  $("below").hidden = pages < 2;
  for (const node of all(".count")) node.textContent = pages ? `${from}–${to} of ${total}` : "No question matches";
  for (const node of all(".previous")) node.disabled = page === 1;
  for (const node of all(".next")) node.disabled = page >= pages;
}

function go(wanted) {
  show(wanted);
  const state = new URLSearchParams(controls.filter(({ value }) => value).map(({ id, value }) => [id, value]));
  if (page > 1) state.set("page", page);
  history.replaceState(null, "", `#${state}`);
  const hidden = $("questions").getBoundingClientRect().top - $("toolbar").offsetHeight;
  if (hidden < 0) window.scrollBy(0, hidden);
}

function restore() {
  const state = new URLSearchParams(location.hash.slice(1));
  for (const control of controls) {
    control.value = state.get(control.id) ?? "";
    if (control.selectedIndex < 0) control.value = "";
  }
  show(parseInt(state.get("page")) || 1);
}

for (const control of controls) control[control.id === "search" ? "oninput" : "onchange"] = () => go(1);
for (const node of all(".previous")) node.onclick = () => go(page - 1);
for (const node of all(".next")) node.onclick = () => go(page + 1);
$("below").onclick = ({ target }) => target.matches("button") && $("questions").focus({ preventScroll: true });
window.onhashchange = window.onpageshow = restore;
restore();
