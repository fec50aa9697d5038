"use strict";
// Draws one page of questions at a time. Whatever comes from the data is set as text, never parsed as markup.

const PAGE_SIZE = 20;
const $ = (id) => document.getElementById(id);
const { clips, questions } = JSON.parse($("data").textContent);

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children.filter(Boolean));
  return node;
}

function clock(seconds, decimals = 1) {
  const total = Number(Math.abs(seconds).toFixed(decimals));
  const [hours, minutes] = [Math.floor(total / 3600), Math.floor(total / 60) % 60];
  const rest = (total % 60).toFixed(decimals).padStart(decimals ? 3 + decimals : 2, "0");
  return `${seconds < 0 ? "-" : ""}${hours ? `${hours}:${String(minutes).padStart(2, "0")}` : minutes}:${rest}`;
}

const range = ([start, end]) => `${clock(start)}–${clock(end)}`;
const percent = (fraction) => `${100 * Math.min(1, Math.max(0, fraction))}%`;

// A question's timeline

function bar(span, length, className = "bar") {
  const node = element("div", className);
  node.style.left = percent(span[0] / length);
  node.style.width = percent((span[1] - Math.max(0, span[0])) / length);
  return node;
}

function area(packed, share) {
  const values = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", `0 0 ${values.length} 255`);
  svg.setAttribute("preserveAspectRatio", "none");
  svg.style.width = percent(share);
  path.setAttribute("d", `M0 255${Array.from(values, (value) => `V${255 - value}h1`).join("")}V255z`);
  svg.append(path);
  return svg;
}

function axis(length) {
  const steps = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200];
  const step = steps.find((seconds) => length / seconds <= 10) ?? length / 8;
  const node = element("div", "axis");
  for (let time = 0; time <= 0.98 * length; time += step) {
    node.appendChild(element("span", "", clock(time, 0))).style.left = percent(time / length);
  }
  return node;
}

function lanes(question) {
  const { duration, hands } = clips[question.clip];
  const { answer, baseline, spans = [], timeline } = question;
  const length = Math.max(duration ?? 0, ...[answer, baseline, ...spans].map((span) => span?.[1] ?? 0)) || 1;
  const node = element("div", "lanes");
  const lane = (label, className, ...children) => {
    const track = element("div", `track ${className}`, ...children);
    track.onmousemove = ({ clientX }) => {
      const box = track.getBoundingClientRect();
      track.title = clock(((clientX - box.left) / box.width) * length);
    };
    node.append(element("div", "label", label), track);
  };
  const band = () => answer && bar(answer, length, "band");
  if (timeline && duration) {
    lane(`Score\npeak ${timeline.peak.toPrecision(2)}`, "model tall", band(), area(timeline.values, duration / length));
  }
  if (answer) lane("Answer", "answer", bar(answer, length));
  if (spans.length) lane("Top span", "model", band(), bar(spans[0], length));
  if (spans.length > 1) {
    const others = spans.slice(1).map((span) => bar(span, length));
    others.forEach((other, index) => (other.style.opacity = 0.55 - 0.1 * index));
    lane(spans.length > 2 ? `Spans 2–${spans.length}` : "Span 2", "model", band(), ...others);
  }
  if (baseline) lane("Baseline", "baseline", band(), bar(baseline, length));
  if (hands) lane(`Hands ${Math.round(100 * hands.share)}%`, "hands", area(hands.values, duration / length));
  node.append(element("div", ""), axis(length));
  return node;
}

// The rest of its card

function verdict({ spans, answer, hit1, hit5, iou }) {
  if (!spans?.length) return element("span", "verdict miss", "No prediction");
  if (!answer) return element("span", "verdict model", range(spans[0]));
  const [colour, words] = hit1 ? ["answer", "Found"] : hit5 ? ["hands", "In top 5"] : ["miss", "Missed"];
  return element("span", `verdict ${colour}`, `${words} · IoU ${iou.toFixed(2)}`);
}

function gauge(value) {
  const level = element("span", "");
  level.style.width = percent(value);
  return element("span", "", element("span", "gauge", level), value.toFixed(2));
}

function facts({ answer, baseline, spans = [], scores, gates = {} }) {
  const fact = (colour, label, ...parts) => element("span", colour, element("b", "", label), " ", ...parts);
  const score = (rank) => (scores ? ` (${scores[rank].toFixed(2)})` : "");
  const ranked = spans.map((span, rank) => fact("model", `${rank + 1}.`, range(span), score(rank)));
  const gauges = Object.entries(gates).map(([stream, blocks]) => fact("", `Gate: ${stream}`, ...blocks.map(gauge)));
  const truth = answer && fact("answer", "Answer", range(answer));
  return [
    element("div", "facts", truth, ...ranked),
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
    "",
    element("div", "heading", element("h2", "", question.text), verdict(question)),
    element("div", "about", about),
    lanes(question),
    ...facts(question),
    question.frames && element("div", "frames", ...question.frames.map(picture)),
  );
}

// Search, filters and paging

const distinct = (key) => [...new Set(questions.map((question) => question[key]).filter(Boolean))].sort();
const kinds = ["group", "template"].flatMap((key) => distinct(key).map((name) => [name, (q) => q[key] === name]));
const outcomes = [
  ["Found (IoU > 0.3)", (q) => q.hit1],
  ["In top 5 only", (q) => q.hit5 && !q.hit1],
  ["Missed", (q) => q.answer && !q.hit5],
  ["No prediction", (q) => !q.spans?.length],
  ["Won against baseline", (q) => q.hit1 && q.baseline_hit1 === false],
  ["Lost to baseline", (q) => !q.hit1 && q.baseline_hit1],
  ["With frames", (q) => q.frames],
];
const orders = [
  ["Most confident first", (q) => q.scores?.[0]],
  ["Highest IoU first", (q) => q.iou],
  ["Lowest IoU first", (q) => q.answer && 2 - q.iou],
];

/** Fills a menu with those choices that apply to some question, and returns a getter for the chosen function. */
function menu(id, first, choices) {
  const usable = [first, ...choices.filter(([, choose]) => questions.some(choose))];
  $(id).append(...usable.map(([name]) => new Option(name)));
  $(id).hidden = usable.length < 2;
  $(id).onchange = select;
  return () => usable[$(id).selectedIndex][1];
}

const chosenKind = menu("kind", ["All kinds", () => true], kinds);
const chosenOutcome = menu("outcome", ["All outcomes", () => true], outcomes);
const chosenOrder = menu("order", ["File order", () => 0], orders);
let selected = [];
let start = 0;

function select() {
  const words = $("search").value.toLowerCase().split(/\s+/);
  const matches = (q) => words.every((word) => `${q.text} ${clips[q.clip].uid} ${q.uid}`.toLowerCase().includes(word));
  const key = chosenOrder();
  selected = questions.filter(chosenKind()).filter(chosenOutcome()).filter(matches);
  selected.sort((a, b) => (key(b) ?? -1e9) - (key(a) ?? -1e9));
  show(0);
}

function show(first) {
  start = first;
  const page = selected.slice(start, start + PAGE_SIZE);
  const [from, to, total] = [start + 1, start + page.length, selected.length].map((n) => n.toLocaleString("en"));
  $("questions").replaceChildren(...page.map(card));
  $("count").textContent = page.length ? `${from}–${to} of ${total}` : "No question matches";
  $("previous").disabled = start === 0;
  $("next").disabled = start + PAGE_SIZE >= selected.length;
  const hidden = $("questions").getBoundingClientRect().top - $("toolbar").offsetHeight;
  if (hidden < 0) window.scrollBy(0, hidden);
}

$("search").oninput = select;
$("previous").onclick = () => show(start - PAGE_SIZE);
$("next").onclick = () => show(start + PAGE_SIZE);
select();
