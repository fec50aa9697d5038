"""Scoring predictions against answers. For recall and mean IoU, spans rank by their order."""

import logging
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import InputError
from ..fileio.benchmark_registry import NLQ_METRICS
from ..structures import Prediction, Query, all_answers, span_iou
from ..structures.prediction import conditions
from .absence import absence
from .groups import break_down, sections
from .precision import THRESHOLDS, average_precision
from .printing import TextTable, format_table
from .scoring import Metric, Scoring, choose_scoring
from .units import unit_problem

logger = logging.getLogger("handtraj_plugin")


def asked(predictions: Sequence[Prediction], queries: Sequence[Query]) -> list[Query]:
    """The queries, or of a file that holds several splits, those of the splits that the predictions are for."""
    answered = {prediction.uid for prediction in predictions}
    splits = {query.split for query in queries if query.uid in answered}
    return [query for query in queries if not splits or query.split in splits]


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
    metrics: Sequence[str] = NLQ_METRICS,
    any_answer: bool | None = None,
) -> np.ndarray:
    """``(queries, metrics)`` in percent, and NaN for absent queries.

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
        elif prediction is not None and not query.flaw():
            ious = span_iou(np.asarray(prediction.spans_sec, float).reshape(-1, 1, 2), np.array(own))
            row[:] = [_outcome(metric, ious, prediction, query, scoring.inclusive) for metric in parsed]
    return 100 * values


def _outcome(metric: Metric, ious: np.ndarray, prediction: Prediction, query: Query, inclusive: bool) -> float:
    if metric.of_ratings:
        return metric.of_ratings(prediction, query) if query.ratings else 0.0
    if metric.kind == "mAP":
        return average_precision(ious, prediction.scores, [metric.iou] if metric.iou else THRESHOLDS)
    best = float(ious[: metric.rank].max(initial=0))
    if metric.iou is None:
        return best
    return best >= metric.iou if inclusive else best > metric.iou


def by_question(
    aligned: Sequence[Prediction | None], queries: Sequence[Query], scoring: Scoring
) -> tuple[list[Prediction | None], list[Query], np.ndarray]:
    """A prediction, a query and the ``outcomes`` for each question that counts.

    Where rows that count as one question were given different predictions, its outcome is their mean.
    """
    values = outcomes(aligned, queries, metrics=scoring.metrics, any_answer=scoring.any_answer)
    questions = scoring.questions(queries)
    answered = [[row for row in rows if aligned[row] and not queries[row].flaw()] or rows[:1] for rows in questions]
    means = np.array([values[rows].mean(0) for rows in answered]).reshape(-1, len(scoring.metrics))
    return [aligned[rows[0]] for rows in answered], [queries[rows[0]] for rows in questions], means


def count_missing(aligned: Sequence[Prediction | None], *, submitted_only: bool = False, run: str = "") -> int:
    """How many queries have no prediction. Any at all are logged as a warning."""
    if missing := sum(prediction is None for prediction in aligned):
        fate = "are left out" if submitted_only else "count as misses"
        logger.warning(f"{run}{missing:,} of {len(aligned):,} queries have no prediction and {fate}")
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
    ``any_answer``, the rows that repeat a question in a clip are all its answers, and in one's own labels they count
    once. That and ``metrics`` default to the benchmark's own. Where they apply, there are also the keys of ``remarks``
    and ``conditions``, ``absent`` (see ``absence``), and ``sources``: how many answers came from each.
    """
    queries = asked(predictions, queries)
    scoring = choose_scoring(queries, metrics, any_answer)
    aligned = align(predictions, queries)
    if not (predictions if submitted_only else queries):
        raise InputError("there are no predictions to score")
    if problem := unit_problem(aligned, queries):
        logger.warning(problem.message)
    aligned, queries, values = by_question(aligned, queries, scoring)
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
    if sources := Counter(prediction.source for prediction in aligned if prediction and prediction.source):
        result["sources"] = dict(sorted(sources.items()))
    return result | remarks(scored, scoring) | conditions(predictions)


def remarks(queries: Sequence[Query], scoring: Scoring) -> dict[str, Any]:
    """A result's keys that are there only when true: the rules of ``scoring``, and the count ``flawed``."""
    flawed = sum(query.flaw() is not None for query in queries)
    found = {"inclusive": scoring.inclusive, "any_answer": scoring.any_answer, "each_once": scoring.each_once}
    return {key: value for key, value in (found | {"flawed": flawed}).items() if value}


def metrics_of(result: dict[str, Any]) -> list[str]:
    """The metrics in a result of ``evaluate`` or ``compare``."""
    return [name for name in result["overall"] if name not in ("n", "clips")]


def score_notes(result: dict[str, Any]) -> list[str]:
    """What a reader of the figures of ``evaluate`` or ``compare`` must know."""
    notes = condition_notes(result)
    if result.get("inclusive"):
        notes.append("An IoU that equals the threshold is a hit, as is usual on this benchmark.")
    if result.get("each_once"):
        notes.append("Each distinct question in a clip counts once, and any of its answers is right.")
    elif result.get("any_answer"):
        notes.append("Any answer counts: rows that repeat a question in a clip are all its answers.")
    if flawed := result.get("flawed"):
        notes.append(f"Answers that are reversed or start past their clip count as misses: {flawed:,}.")
    if absent := result.get("absent"):
        notes.append(f"Questions about what never happens are left out of these figures: {absent['n']:,}.")
        if (auroc := absent.get("AUROC")) is not None:
            measure = "confidence" if absent["by"] == "confidence" else "top score"
            notes.append(f"The {measure} tells them from the others with an AUROC of {auroc:.1f}% (chance is 50%).")
    if sources := result.get("sources"):
        notes.append(f"Answers by source: {', '.join(f'{count:,} {source}' for source, count in sources.items())}.")
    return notes


def condition_notes(marks: dict[str, Any]) -> list[str]:
    """The ``conditions`` of some predictions, in sentences."""
    notes = []
    if marks.get("in_order"):
        notes.append("The order of the questions was given. That is extra knowledge, which ordinary figures lack.")
    if dropped := marks.get("dropped"):
        notes.append(f"Hidden from the model: {', '.join(dropped)}.")
    return notes


def marked(title: str, marks: dict[str, Any]) -> str:
    """A column's title with its ``conditions``, so that a table says them even without its notes."""
    words = ["order given"] * bool(marks.get("in_order")) + [f"no {stream}" for stream in marks.get("dropped", ())]
    return f"{title} ({', '.join(words)})" if words else title


def score_table(result: dict[str, Any], metrics: Sequence[str] = ()) -> TextTable:
    metrics = metrics or metrics_of(result)
    blocks = [
        [[name, f"{row['n']:,}", *(f"{row[metric]:.2f}" for metric in metrics)] for name, row in rows.items()]
        for rows in sections(result)
    ]
    return TextTable([marked("Queries", result), "N", *metrics], blocks)


def format_scores(result: dict[str, Any]) -> str:
    """The metrics of spans, those of highlights if there are any, and the notes."""
    rated = [name for name in metrics_of(result) if Metric.parse(name).of_ratings]
    parts = [name for name in metrics_of(result) if name not in rated], rated
    tables = [format_table(*score_table(result, names)) for names in parts if names]
    return "\n\n".join(filter(None, [*tables, "\n".join(score_notes(result))]))
