// Labels with two versions. Both are kept until someone chooses.

import { button, keyed, once, renew, say } from "./controls.js";
import { $, counted, element } from "./drawing.js";
import { describe, notesOf } from "./label.js";
import { changes, send } from "./server.js";

const AT_ONCE = 20;
const SOURCES = {
  page: "Also saved on the page",
  sheet: "From labels.csv",
  elsewhere: "From another folder’s page",
  upkeep: "Set aside for an answer",
};

const choosing = (conflicts, choice) =>
  once(() => send("labels/choose", { ids: conflicts.map(({ name }) => name), choice }));

function version(conflict, choice, source) {
  const label = conflict[choice];
  const notes = label && element("span", "about", notesOf(label).join(" · "));
  const words = element("span", "words", element("b", "", `${source}: `), label ? describe(label) : "removed", notes);
  return element("div", "item", words, button(choice, choosing([conflict], choice), "Keep this"));
}

function conflictItem(conflict) {
  const { name, by, stored, other } = conflict;
  const areTwo = stored?.span && other?.span && describe(stored) !== describe(other);
  const both = areTwo && button("link both", choosing([conflict], "both"), "Keep both, as two labels");
  const versions = [version(conflict, "stored", "Now"), version(conflict, "other", SOURCES[by])];
  return keyed(name, element("li", "", ...versions, both));
}

changes.watch(({ conflicts }) => {
  $("conflicts").hidden = !conflicts.length;
  $("choose-all").hidden = conflicts.length < 2;
  say("conflict-count", `${counted(conflicts.length, "label")} with two versions. Both are kept until you choose.`);
  renew($("versions"), conflicts.slice(0, AT_ONCE).map(conflictItem));
  for (const choice of ["stored", "other"]) $(`all-${choice}`).onclick = choosing(conflicts, choice);
});
