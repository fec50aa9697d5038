"""One self-contained HTML page about a set of predictions."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..evaluation.compare import compare
from ..evaluation.compare_format import comparison_notes, comparison_tables
from ..evaluation.groups import NO_TEMPLATE, group_of
from ..evaluation.recall import align, by_question, evaluate, metrics_of, outcomes, score_notes, score_table
from ..evaluation.scoring import choose_scoring
from ..fileio.atomic import write_text
from ..fileio.overwrite import refuse_overwrite, require_writable
from ..structures import Prediction, Query, all_answers
from .cards import HandsByClip, build_cards
from .page import Panel, render_page

DEFAULT_TITLE = "Where in the video?"
_NAMES = ("Baseline", "This model")
_Card = dict[str, Any]


def write_report(
    out: str | Path,
    predictions: Sequence[Prediction],
    queries: Sequence[Query],
    *,
    hands: HandsByClip | None = None,
    videos: Mapping[str, Path] | None = None,
    title: str = DEFAULT_TITLE,
    note: str = "",
    baseline: Sequence[Prediction] | None = None,
    found: Mapping[str, bool] | None = None,
) -> None:
    """``hands`` and ``videos`` are by clip. Queries with answers add the metrics, and a ``baseline`` the comparison.

    ``found`` is by query id, and false where the model's spans are only its best guesses.
    """
    refuse_overwrite(out, (videos or {}).values())
    require_writable(out)
    rows, aligned, rivals = queries, align(predictions, queries), align(baseline or [], queries)
    if is_scored := any(row.span_sec for row in rows) and all(row.is_labelled for row in rows):
        (queries, aligned), (_, rivals) = _questions(rows, aligned), _questions(rows, rivals)
    clips, cards, notes = build_cards(queries, aligned, hands, videos or {})
    has_templates = any(query.template for query in queries)
    for card, query, rival in zip(cards, queries, rivals, strict=True):
        card["template"] = (query.template or NO_TEMPLATE) if has_templates else None
        if rival is not None and len(rival.spans_sec):
            card["baseline"] = [round(float(time_sec), 2) for time_sec in rival.spans_sec[0]]
    headline, panels = {}, []
    if is_scored:
        scores = evaluate(predictions, rows)
        _add_hits(cards, aligned, queries, with_groups=bool(scores["groups"]))
        figures = {name: f"{scores['overall'][name]:.2f}%" for name in metrics_of(scores)}
        headline = {"Questions": f"{scores['overall']['n']:,}", **figures}
        notes += _scoring_notes(scores, cards, queries)
        panels = _score_panels(scores, unfolded=baseline is None)
        if baseline is not None:
            panels = _comparison_panels(compare([baseline], [predictions], rows)) + panels
            for card, (hit, _) in zip(cards, _judged(rivals, queries, 0), strict=True):
                card["baseline_hit1"] = hit
    for card, query in zip(cards, queries, strict=True):
        card["outcome"] = _outcome(card, query, (found or {}).get(query.uid, True))
    data = {"clips": clips, "questions": cards}
    write_text(
        out, render_page(title=title, notes=[note, " ".join(notes)], headline=headline, panels=panels, data=data)
    )


def _questions(
    rows: Sequence[Query], aligned: Sequence[Prediction | None]
) -> tuple[list[Query], list[Prediction | None]]:
    """Rows that are scored as one question get one card, which has all their answers."""
    scoring = choose_scoring(rows)
    predictions, queries, _ = by_question(aligned, rows, scoring)
    if scoring.each_once:
        others = {row.uid: spans[1:].tolist() for row, spans in zip(rows, all_answers(rows), strict=True)}
        queries = [replace(query, more_spans_sec=tuple(map(tuple, others[query.uid]))) for query in queries]
    return queries, predictions


def _add_hits(
    cards: list[_Card], aligned: Sequence[Prediction | None], queries: Sequence[Query], *, with_groups: bool
) -> None:
    by_rank = (_judged(aligned, queries, rank) for rank in range(5))
    for card, query, *ranks in zip(cards, queries, *by_rank, strict=True):
        card["group"] = group_of(query.template) if with_groups else None
        if not query.absent:
            hits, ious = zip(*ranks, strict=True)
            card |= {"hit1": hits[0], "hit5": any(hits), "iou": ious[0]}
            if count := len(card.get("spans", ())):
                card |= {"hits": hits[:count], "ious": ious[:count]}


def _judged(aligned: Sequence[Prediction | None], queries: Sequence[Query], rank: int) -> list[tuple[bool, float]]:
    """For each query, whether its span of this rank hits, and the IoU, by the same rules as the metrics."""
    from_rank = [one and replace(one, spans_sec=one.spans_sec[rank:]) for one in aligned]
    rows = outcomes(from_rank, queries, metrics=("R1@0.3", "mIoU")).tolist()
    return [(recall > 0, round(iou / 100, 3)) for recall, iou in rows]


def _outcome(card: _Card, query: Query, is_found: bool) -> str:
    """One of the ``OUTCOMES`` of report.js."""
    if query.absent:
        return "absent"
    if not card.get("spans"):
        return "none"
    if "hit1" not in card:
        return "answered" if is_found else "unfound"
    return "found" if card["hit1"] else "top5" if card["hit5"] else "missed"


def _scoring_notes(scores: dict[str, Any], cards: list[_Card], queries: Sequence[Query]) -> list[str]:
    notes = ["A span hits (\N{CHECK MARK}) if its IoU with the answer is above 0.3.", *score_notes(scores)]
    pairs = list(zip(cards, queries, strict=True))
    if missing := sum(not card.get("spans") and not query.absent for card, query in pairs):
        notes.append(f"{missing:,} questions have no prediction and count as misses.")
    is_repeated = any(len(card.get("other_answers", ())) > len(query.more_spans_sec) for card, query in pairs)
    if is_repeated and not scores.get("any_answer"):
        notes.append("Where rows repeat a question, each card shows all their answers and is scored against its own.")
    return notes


def _with_units(header: Sequence[str], blocks: Any, in_percent: Container[str]) -> tuple[list[str], Any]:
    units = ["%" * (column > 0 and name in in_percent) for column, name in enumerate(header)]
    blocks = [[[cell + unit for cell, unit in zip(row, units, strict=True)] for row in rows] for rows in blocks]
    return [f"{name} (points)" if name == "Difference" else name for name in header], blocks


def _score_panels(scores: dict[str, Any], *, unfolded: bool) -> list[Panel]:
    header, blocks = _with_units(*score_table(scores), metrics_of(scores))
    panels = [Panel("Scores by group", header, blocks[:1], unfolded=unfolded)] if scores["groups"] else []
    return panels + ([Panel("Scores by template", header, blocks[1:])] if scores["templates"] else [])


def _comparison_panels(result: dict[str, Any]) -> list[Panel]:
    tables = comparison_tables(result, _NAMES, ("R1@0.3", "R1@0.5"))
    overall, *by_metric = (_with_units(*table, _NAMES) for table in tables)
    return [
        Panel("Against the baseline", *overall, notes=[" ".join(comparison_notes(result, _NAMES))], unfolded=True),
        *(Panel(f"{header[0]} differences by group", header, rows) for header, rows in by_metric),
    ]
