// The keyboard. No key stores anything without Ctrl, and words that are typed astray go to the view's text box.

import { $ } from "./drawing.js";
import { view } from "./route.js";
import { player } from "./viewer.js";

const WITH_CONTROL = { Enter: "save", z: "undo", Z: "redo", y: "redo" };
const BUTTONS = { " ": "play", "[": "start-here", "]": "end-here" };
const STEPS = { ArrowLeft: -1, ArrowRight: 1 };
const TEXT_BOXES = { ask: "question", labels: "label-search" };

function press(id) {
  if ($(id).checkVisibility()) $(id).click();
}

document.onkeydown = (event) => {
  const { key, target } = event;
  const isTyping = target.matches("input:not([type=range]), textarea");
  if ((event.ctrlKey || event.metaKey) && !event.altKey) {
    const isForText = target.matches("#question, textarea") || (isTyping && key !== "Enter");
    if (!WITH_CONTROL[key] || isForText || event.repeat) return;
    target.blur(); // a time that is being typed counts
    press(WITH_CONTROL[key]);
  } else if (isTyping || target.matches("select") || (key === " " && target.matches("button, summary"))) return;
  else if (BUTTONS[key]) press(BUTTONS[key]);
  else if (STEPS[key] && !event.altKey) player.seek(player.time + STEPS[key]);
  else if (/^[1-5]$/.test(key) && view.value === "ask") $("moments").children[key - 1]?.firstChild.click();
  else if ([...key].length === 1) {
    target.blur();
    const box = $(TEXT_BOXES[view.value]);
    box?.focus();
    box?.select();
    if (key !== "/") return;
  } else return;
  event.preventDefault();
};

// A clicked button would keep the focus, and the next space or Enter would press it again.
document.addEventListener("click", ({ detail }) => {
  if (detail && document.activeElement.matches("button")) document.activeElement.blur();
});
