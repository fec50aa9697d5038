"""How well a model tells what happens in a clip from what never does."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..structures import Prediction, Query


def absence(aligned: Sequence[Prediction | None], queries: Sequence[Query]) -> dict[str, Any]:
    """``n`` absent questions, and ``AUROC``: in percent, how often the model is surer of a present one of a pair.

    It goes ``by`` the confidence if every prediction has one, and otherwise by the top score. Ties count half, so
    chance is 50. It is None without a prediction of each kind, and without scores on one scale.
    """
    pairs = [(one, query.absent) for one, query in zip(aligned, queries, strict=True) if one and not query.flaw()]
    by_confidence = all(one.confidence is not None for one, _ in pairs)
    sureness = np.array([one.confidence if by_confidence else _top_score(one) for one, _ in pairs], float)
    is_absent = np.array([absent for _, absent in pairs], bool)
    present, absent = sureness[~is_absent], np.sort(sureness[is_absent])
    one_scale = by_confidence or len({one.source for one, _ in pairs if len(one.spans_sec)}) <= 1
    result: dict[str, Any] = {"n": sum(query.absent for query in queries), "AUROC": None}
    if len(present) and len(absent) and one_scale and not np.isnan(sureness).any():
        beaten = np.searchsorted(absent, present, "left") + np.searchsorted(absent, present, "right")
        result |= {"AUROC": float(50 * beaten.mean() / len(absent)), "by": "confidence" if by_confidence else "score"}
    return result


def _top_score(prediction: Prediction) -> float:
    if not len(prediction.spans_sec):
        return -np.inf
    return np.nan if prediction.scores is None else float(prediction.scores[0])
