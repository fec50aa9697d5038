// The answer to the question in the address. It is asked as soon as it can be, and again whenever it may be out of date.

import { request } from "./request.js";
import { asked } from "./route.js";
import { folder } from "./server.js";
import { Watched } from "./watched.js";

export const answer = new Watched();
export const isSearching = new Watched(false);
export const failure = new Watched(); // why the last search did not end well

let turn = 0; // replies to earlier searches are dropped
let askedAt = null; // the folder's revision

/** A new question gets a quick list first. One that is asked again keeps its list until the refined one is ready. */
export async function search() {
  const [mine, question] = [++turn, asked.value];
  const canAsk = Boolean(question && folder.value?.videos.length);
  askedAt = canAsk ? folder.value.revision : null;
  if (!canAsk || answer.value?.question !== question) answer.set(null);
  failure.set(null);
  isSearching.set(canAsk);
  if (!canAsk) return;
  try {
    for (const refine of answer.value ? [true] : [false, true]) {
      const reply = await request("ask", { question, refine });
      if (mine !== turn) return;
      answer.set(reply);
      if (reply.is_final) break;
    }
  } catch (error) {
    if (mine !== turn) return;
    failure.set(error.message);
  }
  isSearching.set(false);
  catchUp();
}

function catchUp() {
  if (!isSearching.value && askedAt !== folder.value.revision) search();
}

asked.watch(search);
folder.watch(catchUp);
