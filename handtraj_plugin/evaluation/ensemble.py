"""One answer from several models: spans on which they agree are averaged, and their scores add up."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..structures import Prediction, span_iou

logger = logging.getLogger("handtraj_plugin")


def ensemble(
    runs: Sequence[Sequence[Prediction]],
    *,
    by_rank: bool = False,
    agreement_iou: float = 0.5,
    spans_read: int = 10,
    spans_kept: int = 5,
) -> list[Prediction]:
    """Fuse each query's predictions. A span votes with its score, or with ``1 / rank`` unless all share one scale."""
    by_uid = defaultdict(list)
    for run in runs:
        for prediction in run:
            by_uid[prediction.uid].append(prediction)
    if partial := sum(len(members) < len(runs) for members in by_uid.values()):
        logger.warning(
            f"{partial:,} of {len(by_uid):,} queries are not in every file; each uses the files that have it"
        )
    if not by_rank and (reason := _unlike_scales(by_uid.values())):
        logger.info(f"{reason}: spans vote with 1 / rank")
        by_rank = True
    fused = []
    for members in by_uid.values():
        spans, scores = _fuse(members, by_rank, agreement_iou, spans_read)
        shared = _shared(members, same_scale=not by_rank)
        fused.append(replace(members[0], spans_sec=spans[:spans_kept], scores=scores[:spans_kept], **shared))
    return fused


def _unlike_scales(queries: Collection[list[Prediction]]) -> str | None:
    if not all(_has_scores(member) for members in queries for member in members):
        return "Not every file has falling scores between 0 and 1"
    if any(len({member.source for member in members if len(member.spans_sec)}) > 1 for members in queries):
        return "The files' answers to a query differ in source, and so may their scores' scales"
    return None


def _has_scores(prediction: Prediction) -> bool:
    if prediction.scores is None:
        return not len(prediction.spans_sec)
    return bool((np.diff(prediction.scores, prepend=1, append=0) <= 0).all())


def _shared(members: list[Prediction], *, same_scale: bool) -> dict[str, Any]:
    """A fused prediction's other fields. What the members disagree on, or some do not know, is not known."""

    def agreed(values: list[Any]) -> Any:
        return values[0] if len(set(values)) == 1 else None

    def mean(values: list[Any]) -> Any:
        is_alike = all(value is not None and np.shape(value) == np.shape(values[0]) for value in values)
        return np.mean(values, axis=0) if is_alike else None

    return dict(
        source=agreed([member.source for member in members]),
        found=agreed([member.found for member in members]),
        confidence=mean([member.confidence for member in members]),
        timeline=mean([member.timeline for member in members]) if same_scale else None,
        saliency=mean([member.saliency for member in members]) if same_scale else None,
        gates={},
        in_order=any(member.in_order for member in members),
        out_of_order=all(member.out_of_order for member in members),
        text=next((member.text for member in members if member.text), None),
        dropped=tuple(stream for stream in members[0].dropped if all(stream in one.dropped for one in members)),
    )


def _fuse(
    members: list[Prediction], by_rank: bool, agreement_iou: float, spans_read: int
) -> tuple[np.ndarray, np.ndarray]:
    candidates = []
    for model, member in enumerate(members):
        for rank, span in enumerate(member.spans_sec[:spans_read]):
            candidates.append(
                (1 / (rank + 1) if by_rank or member.scores is None else member.scores[rank], model, *span)
            )
    table = np.array(sorted(candidates, key=lambda candidate: -candidate[0]), float).reshape(-1, 4)
    votes, models, spans = table[:, 0], table[:, 1], table[:, 2:]
    agrees = (span_iou(spans[:, None], spans) > agreement_iou) | (spans[:, None] == spans).all(-1)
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
    best = np.argsort(-np.array(scores), kind="stable")
    return np.reshape(fused, (-1, 2))[best], np.array(scores)[best]
