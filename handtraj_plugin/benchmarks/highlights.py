"""QVHighlights' second task: ranking a clip's stretches of two seconds as its annotators rated them."""

import numpy as np

from ..structures import Prediction, Query

STRETCH_SEC = 2
LEVELS = {"Fair": 2, "Good": 3, "VeryGood": 4}  # the least rating, from 0 to 4, that makes a highlight


def stretches(duration_sec: float) -> int:
    return int(duration_sec / STRETCH_SEC)


def saliency(prediction: Prediction, query: Query) -> np.ndarray | None:
    """A score for each stretch: the model's own, or its timeline's mean there, or else that of its best span there."""
    if prediction.saliency is not None or not query.duration_sec:
        return prediction.saliency
    edges = STRETCH_SEC * np.arange(max(stretches(query.duration_sec), 1) + 1)
    if (timeline := prediction.timeline) is not None and len(timeline):
        area = np.concatenate([[0], np.cumsum(timeline, dtype=float)]) * query.duration_sec / len(timeline)
        means = np.diff(np.interp(edges, np.linspace(0, query.duration_sec, len(area)), area)) / STRETCH_SEC
        return means.round(9)  # or rounding would break ties at random
    spans, middles = np.reshape(prediction.spans_sec, (-1, 2, 1)), edges[:-1] + STRETCH_SEC / 2
    inside = (spans[:, 0] <= middles) & (middles <= spans[:, 1])
    return (inside / np.arange(1, len(spans) + 1)[:, None]).max(0, initial=0)


def _highlights(query: Query, least: float) -> np.ndarray:
    """``(stretches, annotators)``, true for a highlight."""
    places, rows = zip(*query.ratings, strict=True)
    marked = np.zeros((stretches(query.duration_sec or 0), len(rows[0])), bool)
    marked[list(places)] = np.array(rows) >= least
    return marked


def highlight_hit(prediction: Prediction, query: Query, *, least: float) -> float:
    """Whether any annotator takes the best stretch for a highlight."""
    best = int(np.argmax(np.asarray(saliency(prediction, query))))
    return float(_highlights(query, least)[best : best + 1].any())


def highlight_precision(prediction: Prediction, query: Query, *, least: float) -> float:
    """The mean over annotators of the interpolated precision at each score that finds more of their highlights.

    As in the official evaluator, stretches without a score get 0, and an annotator without a highlight gives 0.
    """
    marked, given = _highlights(query, least), np.asarray(saliency(prediction, query))
    scores = np.pad(given, (0, len(marked)))[: len(marked)]
    order = np.argsort(-scores, kind="stable")
    ends = np.flatnonzero(np.diff(scores[order], append=-np.inf))  # of each run of equal scores
    found = marked[order].cumsum(0)[ends]
    precision = np.maximum.accumulate((found / (ends + 1)[:, None])[::-1])[::-1]
    finds_more = np.diff(found, axis=0, prepend=0) > 0
    return float(((precision * finds_more).sum(0) / np.maximum(finds_more.sum(0), 1)).mean())
