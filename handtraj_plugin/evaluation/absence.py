"""How well a model's top score tells what happens in a clip from what never does."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..structures import Prediction, Query


def absence(aligned: Sequence[Prediction | None], queries: Sequence[Query]) -> dict[str, Any]:
    """``n`` absent queries, and ``AUROC``: in percent, how often a present one has the higher top score of a pair.

    Ties count half, so chance is 50. It is None without scores, or without a prediction of each kind.
    """
    tops: dict[bool, list[float]] = {False: [], True: []}
    for prediction, query in zip(aligned, queries, strict=True):
        if prediction is not None and not query.flaw():
            tops[query.absent].append(_top_score(prediction))
    present, absent = np.array(tops[False]), np.sort(tops[True])
    auroc = None
    if len(present) and len(absent) and not np.isnan([*present, *absent]).any():
        beaten = np.searchsorted(absent, present, "left") + np.searchsorted(absent, present, "right")
        auroc = float(50 * beaten.mean() / len(absent))
    return {"n": sum(query.absent for query in queries), "AUROC": auroc}


def _top_score(prediction: Prediction) -> float:
    if not len(prediction.spans_sec):
        return -np.inf
    return np.nan if prediction.scores is None else float(prediction.scores[0])
