// Words, buttons and failures on the page.

import { $, element } from "./drawing.js";

/** Leaves the same words alone, or a screen reader would repeat them. */
export function say(id, words) {
  if ($(id).textContent !== words) $(id).textContent = words;
}

export function warn(id, message) {
  say(id, message ?? "");
  $(id).hidden = !message;
}

/** A handler that shows its failure on the page. */
export const guarded =
  (action) =>
  async (...values) => {
    warn("error", null);
    try {
      await action(...values);
    } catch (error) {
      warn("error", error.message);
    }
  };

/** A click handler that stores something. The second click of a double click does nothing, wherever it lands. */
export const once = (action) => (event) => event.detail > 1 || guarded(action)();

export function button(className, onclick, ...children) {
  return Object.assign(element("button", className, ...children), { onclick });
}

/** Shows a job of the server while it runs. */
export function showProgress(id, running, remark = "") {
  $(id).hidden = !running;
  if (!running) return;
  const { stage, share = null, video = "" } = running;
  const bar = $(id).querySelector("progress") ?? element("progress", "");
  bar.ariaLabel = stage;
  if (share === null) bar.removeAttribute("value");
  else bar.value = share;
  const words = [stage, share === null ? "" : `${Math.floor(100 * share)}%`, video, remark];
  $(id).replaceChildren(bar, ` ${words.filter(Boolean).join(" ")}`);
}

$("error").onclick = () => warn("error", null);
