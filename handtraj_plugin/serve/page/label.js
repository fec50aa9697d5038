// What labels have in common. One without a span says that its question never happens in its video.

import { range } from "./drawing.js";
import { labels } from "./server.js";

export const tidy = (text) => text.normalize("NFC").trim().split(/\s+/).join(" ");

/** Equal for two ways of typing one question. */
export const questionKey = (text) =>
  tidy(text)
    .toLowerCase()
    .replace(/[?. ]+$/, "");

export function labelsOf(question) {
  const key = questionKey(question);
  return labels.value.filter((label) => questionKey(label.question) === key);
}

/** The answers to a question in one video. */
export const answersIn = ({ question, content }) =>
  labelsOf(question).filter((label) => label.span && label.content === content);

export const length = ([start, end]) => end - start;
const shared = (a, b) => (Math.min(a[1], b[1]) - Math.max(a[0], b[0])) / (Math.min(length(a), length(b)) || 1);
export const distance = (a, b) => Math.abs(a[0] - b[0]) + Math.abs(a[1] - b[1]);

/** The label of the same occurrence, if there is one: it shares more than half of the shorter span. */
export function sameOccurrence({ question, content, span }) {
  if (!span) return undefined;
  return answersIn({ question, content })
    .filter((label) => shared(label.span, span) > 0.5)
    .sort((a, b) => distance(a.span, span) - distance(b.span, span))[0];
}

export const describe = ({ question, span, video }) => `“${question}”, ${span ? range(span) : "never"} in ${video}`;

export const notesOf = ({ notes }) => Object.entries(notes).map(([column, text]) => `${column}: ${text}`);
