"""One answer from several models: spans on which they agree are averaged, and their scores add up."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..structures import Prediction, span_iou

logger = logging.getLogger("handtraj_plugin")

_AGREEMENT_IOU = 0.5
_SPANS_READ = 10
_SPANS_KEPT = 5


def ensemble(runs: Sequence[Sequence[Prediction]], *, by_rank: bool = False) -> list[Prediction]:
    """Fuse each query's predictions. A span votes with its score, or with ``1 / rank`` if any model lacks scores."""
    if not by_rank and not all(_has_scores(prediction) for run in runs for prediction in run):
        logger.info("Not every file has falling, non-negative scores: spans vote with 1 / rank")
        by_rank = True
    by_uid = defaultdict(list)
    for run in runs:
        for prediction in run:
            by_uid[prediction.uid].append(prediction)
    if partial := sum(len(members) < len(runs) for members in by_uid.values()):
        logger.warning(
            f"{partial:,} of {len(by_uid):,} queries are not in every file; each uses the files that have it"
        )
    return [_fuse(members, by_rank) for members in by_uid.values()]


def _has_scores(prediction: Prediction) -> bool:
    if prediction.scores is None:
        return not len(prediction.spans_sec)
    return bool((np.diff(prediction.scores, append=0) <= 0).all())


def _fuse(members: list[Prediction], by_rank: bool) -> Prediction:
    candidates = []
    for model, member in enumerate(members):
        for rank, span in enumerate(member.spans_sec[:_SPANS_READ]):
            candidates.append(
                (1 / (rank + 1) if by_rank or member.scores is None else member.scores[rank], model, *span)
            )
    table = np.array(sorted(candidates, key=lambda candidate: -candidate[0]), float).reshape(-1, 4)
    votes, models, spans = table[:, 0], table[:, 1], table[:, 2:]
    agrees = (span_iou(spans[:, None], spans) > _AGREEMENT_IOU) | (spans[:, None] == spans).all(-1)
    free, fused, scores = np.ones(len(spans), bool), [], []
    while free.any():
        # The strongest span left, and the strongest that agrees with it from each other model.
        leader = free.argmax()
        near = np.flatnonzero(free & agrees[leader])
        cluster = near[np.unique(models[near], return_index=True)[1]]
        free[cluster] = False
        shift = np.average(spans[cluster] - spans[leader], axis=0, weights=votes[cluster] + 1e-12)
        fused.append(spans[leader] + shift)
        scores.append(votes[cluster].sum() / len(members))
    best = np.argsort(-np.array(scores), kind="stable")[:_SPANS_KEPT]
    timelines = [member.timeline for member in members if member.timeline is not None]
    alike = len(timelines) == len(members) and len(set(map(len, timelines))) == 1
    return replace(
        members[0],
        spans_sec=np.reshape(fused, (-1, 2))[best],
        scores=np.array(scores)[best],
        timeline=np.mean(timelines, axis=0) if alike else None,
        gates={},
    )
