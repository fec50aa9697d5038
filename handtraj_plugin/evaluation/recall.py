"""Scoring predictions against answers. For recall and mean IoU, spans rank by their order."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import InputError
from ..structures import Prediction, Query, all_answers, span_iou
from .absence import absence
from .groups import break_down, sections
from .precision import THRESHOLDS, average_precision
from .scoring import METRIC_NAMES as METRIC_NAMES
from .scoring import Metric, Scoring, choose_scoring
from .text_tables import TextTable, text_table
from .units import unit_problem

logger = logging.getLogger("handtraj_plugin")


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


def outcomes(
    aligned: Sequence[Prediction | None],
    queries: Sequence[Query],
    *,
    metrics: Sequence[str] = METRIC_NAMES,
    any_answer: bool | None = None,
) -> np.ndarray:
    """``(queries, metrics)`` in percent: each metric is the mean of its column, without the absent queries' NaN.

    A query without a prediction scores 0, and so does one with a flawed answer.
    """
    if not all(query.is_labelled for query in queries):
        raise InputError("the annotations hold no answers to score against; only its server has a test split's")
    scoring, parsed = choose_scoring(queries, any_answer=any_answer), [Metric.parse(name) for name in metrics]
    answers = all_answers(queries) if scoring.any_answer else [(one.span_sec, *one.more_spans_sec) for one in queries]
    values = np.zeros((len(queries), len(parsed)))
    for row, prediction, query, own in zip(values, aligned, queries, answers, strict=True):
        if query.absent:
            row[:] = np.nan
        elif prediction is not None and len(prediction.spans_sec) and not query.flaw():
            ious = span_iou(np.asarray(prediction.spans_sec, float).reshape(-1, 1, 2), np.array(own))
            row[:] = [_outcome(metric, ious, prediction.scores, scoring.inclusive) for metric in parsed]
    return 100 * values


def _outcome(metric: Metric, ious: np.ndarray, scores: np.ndarray | None, inclusive: bool) -> float:
    if metric.kind == "mAP":
        return average_precision(ious, scores, [metric.iou] if metric.iou else THRESHOLDS)
    best = float(ious[: metric.rank].max())
    if metric.iou is None:
        return best
    return best >= metric.iou if inclusive else best > metric.iou


def count_missing(aligned: Sequence[Prediction | None], *, submitted_only: bool = False, source: str = "") -> int:
    """How many queries have no prediction. Any at all are logged as a warning."""
    if missing := sum(prediction is None for prediction in aligned):
        fate = "are left out" if submitted_only else "count as misses"
        logger.warning(f"{source}{missing:,} of {len(aligned):,} queries have no prediction and {fate}")
    return missing


def evaluate(
    predictions: Sequence[Prediction],
    queries: Sequence[Query],
    submitted_only: bool = False,
    *,
    metrics: Sequence[str] | None = None,
    any_answer: bool | None = None,
) -> dict[str, Any]:
    """``overall``, ``groups`` and ``templates``, each with ``n`` and the metrics in percent, and the count ``missing``.

    A query without a prediction is a miss. ``submitted_only`` leaves it out instead, as Ego4D's evaluator does. With
    ``any_answer``, the rows that repeat a question in a clip are all its answers. That and ``metrics`` default to the
    benchmark's own. Where they apply, there are also the keys of ``remarks``, and ``absent`` (see ``absence``).
    """
    scoring = choose_scoring(queries, metrics, any_answer)
    aligned = align(predictions, queries)
    values = outcomes(aligned, queries, metrics=scoring.metrics, any_answer=any_answer)
    if not (predictions if submitted_only else queries):
        raise InputError("there are no predictions to score")
    if problem := unit_problem(aligned, queries):
        logger.warning(problem.message)
    present = [index for index, query in enumerate(queries) if not query.absent]
    counted = [index for index in present if aligned[index] is not None or not submitted_only]
    values = values[counted]

    def summarise(indices: list[int]) -> dict[str, float]:
        means = values[indices].sum(0) / max(len(indices), 1)
        return {"n": len(indices), **dict(zip(scoring.metrics, means.tolist(), strict=True))}

    scored = [queries[index] for index in counted]
    result = break_down(scored, summarise)
    result["missing"] = count_missing([aligned[index] for index in present], submitted_only=submitted_only)
    if len(present) < len(queries):
        result["absent"] = absence(aligned, queries)
    return result | remarks(scored, scoring)


def remarks(queries: Sequence[Query], scoring: Scoring) -> dict[str, Any]:
    """A result's keys that are there only when true: ``inclusive``, ``any_answer``, and the count ``flawed``."""
    flawed = sum(query.flaw() is not None for query in queries)
    found = {"inclusive": scoring.inclusive, "any_answer": scoring.any_answer, "flawed": flawed}
    return {key: value for key, value in found.items() if value}


def metrics_of(result: dict[str, Any]) -> list[str]:
    """The metrics in a result of ``evaluate`` or ``compare``."""
    return [name for name in result["overall"] if name not in ("n", "clips")]


def score_notes(result: dict[str, Any]) -> list[str]:
    """What a reader of the figures of ``evaluate`` or ``compare`` must know."""
    notes = []
    if result.get("inclusive"):
        notes.append("An IoU that equals the threshold is a hit, as is usual on this benchmark.")
    if result.get("any_answer"):
        notes.append("Any answer counts: rows that repeat a question in a clip are all its answers.")
    if flawed := result.get("flawed"):
        notes.append(f"Answers that are reversed or start past their clip count as misses: {flawed:,}.")
    if absent := result.get("absent"):
        notes.append(f"Questions about what never happens are left out of these figures: {absent['n']:,}.")
        if (auroc := absent.get("AUROC")) is not None:
            notes.append(f"The top score tells them from the others with an AUROC of {auroc:.1f}% (chance is 50%).")
    return notes


def score_table(result: dict[str, Any]) -> TextTable:
    metrics = metrics_of(result)
    blocks = [
        [[name, f"{row['n']:,}", *(f"{row[metric]:.2f}" for metric in metrics)] for name, row in rows.items()]
        for rows in sections(result)
    ]
    return TextTable(["Queries", "N", *metrics], blocks)


def format_scores(result: dict[str, Any]) -> str:
    return "\n\n".join(filter(None, [text_table(*score_table(result)), "\n".join(score_notes(result))]))
