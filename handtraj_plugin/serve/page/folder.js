// The line about the folder, and its indexing.

import { guarded, say, showProgress, warn } from "./controls.js";
import { $, counted, element } from "./drawing.js";
import { folder, send } from "./server.js";

folder.watch(({ path, is_missing, videos, failed, indexing }) => {
  say("folder", is_missing ? path : `${counted(videos.length, "video")} in ${path}`);
  $("folder").title = path;
  const unplugged = `${path} cannot be reached. Is its drive unplugged, or was it moved? Your labels are safe.`;
  warn("folder-trouble", is_missing ? unplugged : indexing.error);
  showProgress("indexing", indexing.running);
  $("rescan").hidden = Boolean(indexing.running);
  $("unread").hidden = !failed.length;
  $("unread").firstChild.textContent = `${counted(failed.length, "file")} could not be read`;
  $("unread").lastChild.replaceChildren(...failed.map((message) => element("li", "", message)));
});

$("rescan").onclick = guarded(() => send("index"));
