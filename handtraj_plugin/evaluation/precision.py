"""Average precision of one query's spans, as QVHighlights defines it."""

from collections.abc import Sequence

import numpy as np

THRESHOLDS = tuple(percent / 100 for percent in range(50, 100, 5))  # plain mAP is the mean over these
MAX_SPANS = 10


def average_precision(ious: np.ndarray, scores: np.ndarray | None, thresholds: Sequence[float]) -> float:
    """The mean over ``thresholds``, from ``ious (spans, answers)``.

    The first ``MAX_SPANS`` spans, by falling score, each take the free answer that they overlap most, if the IoU
    reaches the threshold. The precision at a hit is the best at that or any later rank.
    """
    ious = ious[:MAX_SPANS]
    if scores is not None:
        ious = ious[np.argsort(-np.asarray(scores, float)[:MAX_SPANS], kind="stable")]
    if not ious.size:
        return 0.0
    bars, each = np.array(thresholds), np.arange(len(thresholds))
    taken = np.zeros((len(bars), ious.shape[1]), bool)
    hits = np.zeros((len(ious), len(bars)), bool)
    for hit, overlaps in zip(hits, ious, strict=True):
        free = np.where(taken, -1, overlaps)
        hit[:] = free.max(1) >= bars
        taken[each, free.argmax(1)] |= hit
    precision = hits.cumsum(0) / np.arange(1, len(hits) + 1)[:, None]
    best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
    return float((best_from_here * hits).sum(0).mean() / ious.shape[1])
