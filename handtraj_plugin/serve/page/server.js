// What the server knows, kept up to date.

import { warn } from "./controls.js";
import { request } from "./request.js";
import { Watched } from "./watched.js";

export const folder = new Watched();
export const videos = new Watched([]); // those that can be searched and played
export const sheet = new Watched(); // where the labels are, and any trouble with their files
export const labels = new Watched([]);
export const changes = new Watched(); // of the labels
export const procedure = new Watched(); // its steps, and the search for them
export const models = new Watched();
export const training = new Watched();

// A tab keeps its name through a reload. It is stored only meanwhile, or a duplicate of the tab would have it too.
const tab = sessionStorage.getItem("tab") ?? crypto.randomUUID();
sessionStorage.removeItem("tab");
window.onpageshow = () => sessionStorage.removeItem("tab");
window.onpagehide = () => sessionStorage.setItem("tab", tab);

const STEPS_AT_ONCE = 30;
let stepsWanted = STEPS_AT_ONCE;
let listedFor = null; // what the labels were last fetched for
let queue = Promise.resolve();

/** One at a time and in order, so that an old reply never overwrites a newer one. */
const inTurn = (work) => (queue = queue.catch(() => {}).then(work));

async function fetchAll() {
  try {
    const status = await request("status");
    const wanted = JSON.stringify([status.labels, status.folder.revision, status.folder.passes, stepsWanted]);
    if (wanted !== listedFor && !status.labels.error) {
      const { labels: all, ...history } = await request(`labels?steps=${stepsWanted}&tab=${tab}`);
      listedFor = wanted;
      labels.set(all);
      changes.set(history);
    }
    videos.set(status.folder.videos);
    folder.set(status.folder);
    sheet.set(status.labels);
    models.set(status.models);
    procedure.set(status.procedure);
    training.set(status.training);
    warn("unreachable", null);
  } catch (error) {
    warn("unreachable", error.message);
  }
}

export const refresh = () => inTurn(fetchAll);

/** Asks for a change, and returns the reply once the page shows its result. By default it is based on what is shown now. */
export function send(path, body = {}) {
  const revision = changes.value?.revision ?? 0;
  return inTurn(() =>
    request(path, { tab, revision, ...body }).finally(() => {
      listedFor = null;
      return fetchAll();
    }),
  );
}

export function fetchEarlierChanges() {
  stepsWanted += STEPS_AT_ONCE;
  return refresh();
}

export async function poll() {
  await refresh();
  const jobs = [folder.value?.indexing, training.value, procedure.value, models.value?.switching];
  setTimeout(poll, jobs.some((job) => job?.running) ? 500 : 1500);
}

window.onfocus = refresh; // timers run slowly in a tab that is out of sight
