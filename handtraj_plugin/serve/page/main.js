// The page of `handtraj serve`. Each module wires its own part of index.html, and redraws it when what it watches changes.

import "./all_labels.js";
import "./asking.js";
import "./changes.js";
import "./conflicts.js";
import "./editor.js";
import "./folder.js";
import "./keys.js";
import "./models.js";
import "./steps.js";
import "./timeline.js";
import { poll } from "./server.js";

poll();
