// The span in the viewer. It is only a draft: nothing that is done to it changes a label until it is saved.

import { labels, videos } from "./server.js";
import { Watched } from "./watched.js";

// { video, content, question, span }, and:
//   base       the label that it was opened from or last saved as, as it was when the user began to change the draft
//   proposal   the number of the proposed step that it was opened from, which keeps what is done to it
//   isEdit     the user chose to edit that label
//   isUnsaved  the user has changed its span
//   isOffer    the page opened it unasked, and the user has not touched it
export const draft = new Watched();
export const left = new Watched(); // the last unsaved draft that gave way to another
export const opened = new Watched(); // { count, play }: a new draft is to be shown from its start

/** From a moment, a label, a proposed step or an earlier draft. */
export function open(from, options = {}) {
  const { video, content, question, span = null, proposal = null, base = from.id ? from : null } = from;
  const { play = false, isEdit = false, isUnsaved = false, isOffer = false } = options;
  if (draft.value?.isUnsaved && draft.value.proposal === null) left.set(draft.value);
  draft.set({ video, content, question, span, base, proposal, isEdit, isUnsaved, isOffer });
  show(play);
}

export const show = (play) => opened.set({ count: (opened.value?.count ?? 0) + 1, play });

export const amend = (changes) => draft.set({ ...draft.value, isOffer: false, ...changes });

// A draft that the user has not changed keeps up with its label.
labels.watch((all) => {
  const { base, isUnsaved, question, content } = draft.value ?? {};
  const label = all.find(({ id }) => id === base?.id);
  if (!label || label.content !== content || isUnsaved || question !== base.question) return;
  draft.set({ ...draft.value, question: label.question, span: label.span, base: label });
});

// A draft follows its video's new name, and gives way to another video when its own has gone.
videos.watch((all) => {
  const copies = all.filter(({ content }) => content === draft.value?.content);
  const same = copies.find(({ video }) => video === draft.value.video) ?? copies[0];
  if (same) return draft.set({ ...draft.value, ...same });
  if (all.length) return open({ ...all[0], question: draft.value?.question ?? "" }, { isOffer: true });
  if (draft.value?.isUnsaved) left.set(draft.value);
  draft.set(null);
});
