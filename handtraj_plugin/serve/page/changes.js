// Undoing changes of the labels: this tab's last one, any in the history, and removals that were made off the page.

import { button, keyed, once, renew, say } from "./controls.js";
import { $, counted, element } from "./drawing.js";
import { describe } from "./label.js";
import { changes, fetchEarlierChanges, send } from "./server.js";

const WHERE = { page: "", sheet: " in labels.csv", elsewhere: " on another folder’s page" };
let undone = []; // the changes that Redo would bring back, the next one last
let newest = null;

function words({ counts, label, by, has_clashed }) {
  const kinds = Object.entries(counts).filter(([, count]) => count);
  if (!kinds.length) return has_clashed ? `Saved a second version${WHERE[by]}` : "Chose the version that was stored";
  const isSingle = kinds.length === 1 && kinds[0][1] === 1;
  const text = isSingle
    ? `${kinds[0][0]}${WHERE[by]}: ${describe(label)}`
    : kinds.map(([kind, count]) => `${kind} ${counted(count, "label")}`).join(", ") + WHERE[by];
  return text[0].toUpperCase() + text.slice(1);
}

const setUndone = ({ number }, is_undone) => send("labels/undo", { number, is_undone });

function stepItem(step) {
  const when = new Date(1000 * step.time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const toggle = once(() => setUndone(step, !step.is_undone));
  return element(
    "li",
    step.is_undone ? "item undone" : "item",
    element("span", "words", words(step), element("span", "about", when)),
    button("link", toggle, step.is_undone ? "Redo" : "Undo"),
  );
}

function offerItem(step) {
  const [restore, accept] = [() => setUndone(step, true), () => send("labels/accept", { number: step.number })];
  return element(
    "li",
    "item",
    element("span", "words", `${words(step)}.`),
    button("restore", once(restore), "Put back"),
    button("accept", once(accept), "That was meant"),
  );
}

changes.watch(({ steps, has_more, newest_own, undo, offers }) => {
  if (newest_own !== newest) [undone, newest] = [[], newest_own];
  say("last-change", undo ? words(undo) : "");
  $("undo").title = undo ? `Undo this: ${words(undo)}` : "";
  $("undo").disabled = !undo;
  $("redo").disabled = !undone.length;
  renew(
    $("steps"),
    steps.map((step) => keyed(step.number, stepItem(step))),
  );
  $("history").hidden = !steps.length;
  $("more-steps").hidden = !has_more;
  renew(
    $("offers"),
    offers.map((step) => keyed(step.number, offerItem(step))),
  );
});

$("undo").onclick = once(() => {
  const step = changes.value.undo;
  if (undone.at(-1)?.number !== step.number) undone.push(step);
  return setUndone(step, true);
});
$("redo").onclick = once(() => undone.length && setUndone(undone.pop(), false));
$("more-steps").onclick = fetchEarlierChanges;
