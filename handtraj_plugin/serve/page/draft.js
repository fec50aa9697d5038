// The span in the viewer. It is only a draft: nothing that is done to it changes a label until it is saved.

import { videos } from "./server.js";
import { Watched } from "./watched.js";

// { video, content, question, span }, and:
//   id         the label that it was opened from, or last saved as
//   isEdit     the user chose to edit that label
//   isUnsaved  the user has changed its span
export const draft = new Watched();
export const left = new Watched(); // the last unsaved draft that gave way to another
export const opened = new Watched(); // { count, play }: a new draft is to be shown from its start

export function open({ video, content, question, span = null, id = null }, options = {}) {
  const { play = false, isEdit = false, isUnsaved = false } = options;
  if (draft.value?.isUnsaved) left.set(draft.value);
  draft.set({ video, content, question, span, id, isEdit, isUnsaved });
  opened.set({ count: (opened.value?.count ?? 0) + 1, play });
}

export const amend = (changes) => draft.set({ ...draft.value, ...changes });

// A draft follows its video's new name, and gives way to another video when its own has gone.
videos.watch((all) => {
  const copies = all.filter(({ content }) => content === draft.value?.content);
  if (copies.length) return amend(copies.find(({ video }) => video === draft.value.video) ?? copies[0]);
  if (all.length) return open({ ...all[0], question: draft.value?.question ?? "" });
  if (draft.value?.isUnsaved) left.set(draft.value);
  draft.set(null);
});
