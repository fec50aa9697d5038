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

/** Fills a list anew. The focus returns to the same place in the item that has the same `data-key`, or else to the list. */
export function renew(list, items) {
  const [focused, controls] = [document.activeElement, (item) => [...item.querySelectorAll("button, select")]];
  const item = list.contains(focused) && focused.closest("[data-key]");
  const place = item && controls(item).indexOf(focused);
  list.replaceChildren(...items);
  if (!item) return;
  const same = list.querySelector(`[data-key="${CSS.escape(item.dataset.key)}"]`);
  const row = same && controls(same).filter((control) => control.checkVisibility({ visibilityProperty: true }));
  list.tabIndex = -1;
  (row?.[place] ?? row?.at(-1) ?? list).focus({ preventScroll: true });
}

export function keyed(key, item) {
  item.dataset.key = key;
  return item;
}

export function download(blob, name) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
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
