"""Noticing predictions whose times are not seconds."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..limits import MAX_CLIP_SEC
from ..structures import Prediction, Query

_FAR = 2  # times the clip's length
_FAR_FROM_ANSWERS = 8  # times the clip's last answer, which is all that some files say about its length
_FASTEST_FPS = 120


class UnitProblem(NamedTuple):
    message: str
    certain: bool


def unit_problem(aligned: Sequence[Prediction | None], queries: Sequence[Query]) -> UnitProblem | None:
    """What is wrong with the range of the times. It is ``certain`` when most lie far past their clip's known end."""
    last_answer_sec: dict[str, float] = defaultdict(float)
    for query in queries:
        last_answer_sec[query.clip_uid] = max(last_answer_sec[query.clip_uid], *query.span_sec or (0,))
    pairs = [(one, query) for one, query in zip(aligned, queries, strict=True) if one and len(one.spans_sec)]
    if not pairs:
        return None
    ends = np.array([np.max(prediction.spans_sec) for prediction, _ in pairs], float)
    known = np.array([query.duration_sec is not None for _, query in pairs])
    extents = np.array([max(q.duration_sec or 0, last_answer_sec[q.clip_uid]) or MAX_CLIP_SEC for _, q in pairs])
    if len(pairs) >= 5 and ends.max() <= 1 and extents.min() > 5:
        return UnitProblem("no predicted time is above 1. Are they fractions of the clip? They must be seconds", False)
    ratios = ends / np.maximum(extents, 1)
    impossible = (known & (ratios > _FAR)) | (ends > MAX_CLIP_SEC)
    far = impossible | (ratios > _FAR_FROM_ANSWERS)
    if not impossible.any() and far.mean() <= 0.5:
        return None
    worst = int(np.where(far, ratios, 0).argmax())
    unit = "milliseconds" if ratios[worst] > _FASTEST_FPS or ends[worst] > MAX_CLIP_SEC * 30 else "frames"
    bound = "the clip ends" if known[worst] else "the clip's last answer ends"
    return UnitProblem(
        f"{far.sum():,} of {len(pairs):,} predictions lie far out of range: '{pairs[worst][0].uid}' reaches"
        f" {ends[worst]:,.0f}, and {bound} at {extents[worst]:,.1f} s. Are they {unit}? They must be seconds",
        bool(impossible.mean() > 0.5),
    )
