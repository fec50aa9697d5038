// Labels as rows, to play, edit and remove.

import { button, keyed, once } from "./controls.js";
import { draft, open } from "./draft.js";
import { $, element, range } from "./drawing.js";
import { notesOf } from "./label.js";
import { view } from "./route.js";
import { labels, send, videos } from "./server.js";

const byPlace = (a, b) =>
  !a.span - !b.span ||
  a.video.localeCompare(b.video, undefined, { numeric: true }) ||
  a.span?.[0] - b.span?.[0] ||
  a.id.localeCompare(b.id);

/** A label that is removed here leaves its row behind, so that no other label moves under the pointer. */
export class LabelList {
  #removed = new Map(); // by id, the label with the number of the change that removed it

  constructor(redraw) {
    view.watch(() => {
      this.#removed.clear();
      redraw();
    });
  }

  /** All labels in order of video and time, with those just removed here. */
  labels() {
    const present = new Set(labels.value.map(({ id }) => id));
    const gone = [...this.#removed.values()].filter(({ id }) => !present.has(id));
    return [...labels.value, ...gone].sort(byPlace);
  }

  /** `naming` is the field that tells these labels apart: "video" or "question". */
  items(some, naming) {
    const playable = new Set(videos.value.map(({ content }) => content));
    return some.map((label) => keyed(label.id, this.#item(label, label[naming], playable.has(label.content))));
  }

  #item(label, name, canPlay) {
    const words = [element("b", "", label.span ? range(label.span) : "Never"), " ", element("span", "name", name)];
    const about = [...notesOf(label), label.has_video ? "" : "Its video is missing"].filter(Boolean).join(" · ");
    const text = element("span", "words", ...words, about && element("span", "about", about));
    if (label.removal) {
      const restore = once(async () => send("labels/undo", { number: await label.removal, is_undone: true }));
      const gap = element("button", "link", "Remove");
      return element("li", "item removed", text, button("link restore", restore, "Put back"), gap);
    }
    const edit = () => {
      open(label, { isEdit: true });
      $("viewer").scrollIntoView({ block: "nearest" });
    };
    const item = element(
      "li",
      "item",
      text,
      canPlay && label.span && button("link play", () => open(label, { play: true }), "Play"),
      canPlay && button("link edit", edit, "Edit"),
      button("link remove", once(this.#remove.bind(this, label)), "Remove"),
    );
    item.ariaCurrent = label.id === draft.value?.base?.id;
    return item;
  }

  #remove(label) {
    const earlier = this.#removed.get(label.id)?.removal.catch(() => null);
    const removal = send("labels/remove", { ids: [label.id], revision: label.revision }).then(
      ({ number }) => number ?? earlier,
    );
    this.#removed.set(label.id, { ...label, removal });
    return removal;
  }
}
