"""Recall and mean IoU, as Ego4D's evaluator defines them: spans rank by their order, and IoU must exceed the bar."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import InputError
from ..structures import Prediction, Query, span_iou
from .groups import break_down, sections
from .layout import TextTable, text_table

logger = logging.getLogger("handtraj_plugin")

_RECALLS = [(rank, iou) for rank in (1, 5) for iou in (0.3, 0.5)]
METRIC_NAMES = (*(f"R{rank}@{iou}" for rank, iou in _RECALLS), "mIoU")


def align(predictions: Sequence[Prediction], queries: Sequence[Query]) -> list[Prediction | None]:
    """Each query's prediction. Raises for a prediction that is repeated or belongs to no query."""
    clip_of = {query.uid: query.clip_uid for query in queries}
    if unknown := [one for one in predictions if clip_of.get(one.uid) != one.clip_uid]:
        if set(clip_of.values()).isdisjoint(one.clip_uid for one in predictions):
            cause = "They share no clip: is this the wrong split or dataset?"
        else:
            cause = "Were they made with another version of the annotations (Ego4D v1 or v2, or a CSV since edited)?"
        raise InputError(
            f"{len(unknown):,} of {len(predictions):,} predictions have ids unknown to the annotations, such as"
            f" '{unknown[0].uid}' in clip '{unknown[0].clip_uid}'. {cause}"
        )
    by_uid: dict[str, Prediction] = {}
    for prediction in predictions:
        if prediction.uid in by_uid:
            raise InputError(f"query '{prediction.uid}' has a duplicate prediction")
        spans = np.reshape(prediction.spans_sec, (-1, 2))
        if not np.isfinite(spans).all() or (spans[:, 0] > spans[:, 1]).any():
            raise InputError(f"the prediction for '{prediction.uid}' has a reversed or non-finite span")
        by_uid[prediction.uid] = prediction
    return [by_uid.get(query.uid) for query in queries]


def outcomes(aligned: Sequence[Prediction | None], queries: Sequence[Query]) -> np.ndarray:
    """``(queries, metrics)`` in percent: each metric is the mean of its column. No prediction scores 0."""
    ious = np.zeros((len(queries), 5))
    for row, prediction, query in zip(ious, aligned, queries, strict=True):
        if query.span_sec is None:
            raise InputError(
                "the annotations hold no answers to score against; only Ego4D's server has the test split's"
            )
        if prediction is not None:
            spans = np.asarray(prediction.spans_sec, float).reshape(-1, 2)[:5]
            row[: len(spans)] = span_iou(spans, np.array(query.span_sec))
    return 100 * np.column_stack([*((ious[:, :rank] > iou).any(1) for rank, iou in _RECALLS), ious[:, 0]])


def count_missing(aligned: Sequence[Prediction | None], *, submitted_only: bool = False, source: str = "") -> int:
    """How many queries have no prediction. Any at all are logged as a warning."""
    if missing := sum(prediction is None for prediction in aligned):
        fate = "are left out" if submitted_only else "count as misses"
        logger.warning(f"{source}{missing:,} of {len(aligned):,} queries have no prediction and {fate}")
    return missing


def evaluate(
    predictions: Sequence[Prediction], queries: Sequence[Query], submitted_only: bool = False
) -> dict[str, Any]:
    """``overall``, ``groups`` and ``templates``, each with ``n`` and the metrics in percent, and the count ``missing``.

    A query without a prediction is a miss. ``submitted_only`` leaves it out instead, as the official evaluator does.
    """
    aligned = align(predictions, queries)
    values = outcomes(aligned, queries)
    counted = [index for index, prediction in enumerate(aligned) if prediction is not None or not submitted_only]
    if not counted:
        raise InputError("there are no predictions to score")
    values = values[counted]

    def summarise(indices: list[int]) -> dict[str, float]:
        return {"n": len(indices), **dict(zip(METRIC_NAMES, values[indices].mean(0).tolist(), strict=True))}

    result = break_down([queries[index] for index in counted], summarise)
    return {**result, "missing": count_missing(aligned, submitted_only=submitted_only)}


def score_table(result: dict[str, Any]) -> TextTable:
    blocks = [
        [[name, f"{row['n']:,}", *(f"{row[metric]:.2f}" for metric in METRIC_NAMES)] for name, row in rows.items()]
        for rows in sections(result)
    ]
    return TextTable(["Queries", "N", *METRIC_NAMES], blocks)


def format_scores(result: dict[str, Any]) -> str:
    return text_table(*score_table(result))
