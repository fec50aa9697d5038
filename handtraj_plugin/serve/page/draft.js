// The span in the viewer. It is only a draft: nothing that is done to it changes a label until it is saved.

import { videos } from "./server.js";
import { Watched } from "./watched.js";

// { video, content, question, span }, and:
//   id         the label that it was opened from, or last saved as
//   isEdit     the user chose to edit that label
//   isUnsaved  the user has changed its span
//   isOffer    the page opened it unasked, and the user has not touched it
export const draft = new Watched();
export const left = new Watched(); // the last unsaved draft that gave way to another
export const opened = new Watched(); // { count, play }: a new draft is to be shown from its start

export function open({ video, content, question, span = null, id = null }, options = {}) {
  const { play = false, isEdit = false, isUnsaved = false, isOffer = false } = options;
  if (draft.value?.isUnsaved) left.set(draft.value);
  draft.set({ video, content, question, span, id, isEdit, isUnsaved, isOffer });
  opened.set({ count: (opened.value?.count ?? 0) + 1, play });
}

export const amend = (changes) => draft.set({ ...draft.value, isOffer: false, ...changes });

// A draft follows its video's new name, and gives way to another video when its own has gone.
videos.watch((all) => {
  const copies = all.filter(({ content }) => content === draft.value?.content);
  const same = copies.find(({ video }) => video === draft.value.video) ?? copies[0];
  if (same) return draft.set({ ...draft.value, ...same });
  if (all.length) return open({ ...all[0], question: draft.value?.question ?? "" }, { isOffer: true });
  if (draft.value?.isUnsaved) left.set(draft.value);
  draft.set(null);
});
