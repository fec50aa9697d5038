// The view and the question are in the address, so that Back, reloading and bookmarks keep them.

import { $ } from "./drawing.js";
import { Watched } from "./watched.js";

const VIEWS = ["ask", "labels", "steps", "model"];

export const view = new Watched();
export const asked = new Watched(); // the question, or ""

function read() {
  const state = new URLSearchParams(location.hash.slice(1));
  view.set(VIEWS.includes(state.get("view")) ? state.get("view") : "ask");
  asked.set(state.get("question") ?? "");
}

export function go(changes) {
  const now = { view: view.value, question: asked.value };
  const next = { ...now, ...changes };
  if (next.view !== now.view || next.question !== now.question) {
    history.pushState(null, "", `#${new URLSearchParams(next)}`);
    read();
  }
}

view.watch((name) => {
  for (const node of document.querySelectorAll("[data-views]")) node.hidden = !node.dataset.views.includes(name);
  for (const other of VIEWS) $(`tab-${other}`).ariaCurrent = other === name;
});
for (const name of VIEWS) $(`tab-${name}`).onclick = () => go({ view: name });
window.onpopstate = read;
document.addEventListener("DOMContentLoaded", read); // by then every module is watching
