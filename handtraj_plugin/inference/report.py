"""One self-contained HTML page about a set of predictions."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..evaluation.compare import compare
from ..evaluation.compare_format import comparison_notes, comparison_tables
from ..evaluation.groups import group_of
from ..evaluation.recall import METRIC_NAMES, align, evaluate, outcomes, score_table
from ..fileio.atomic import write_text
from ..fileio.overwrite import refuse_overwrite
from ..structures import Prediction, Query
from ..visualization.cards import HandsByClip, build_cards
from ..visualization.page import Panel, render_page

DEFAULT_TITLE = "Where in the video?"
_NAMES = ("Baseline", "This model")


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
) -> None:
    """``hands`` and ``videos`` are by clip. Queries with answers add the metrics, and a ``baseline`` the comparison."""
    refuse_overwrite(out, (videos or {}).values())
    aligned, rivals = align(predictions, queries), align(baseline or [], queries)
    clips, cards, notes = build_cards(queries, aligned, hands, videos or {})
    for card, query, rival in zip(cards, queries, rivals, strict=True):
        card["template"] = query.template
        if rival is not None and len(rival.spans_sec):
            card["baseline"] = [round(float(time_sec), 2) for time_sec in rival.spans_sec[0]]
    headline, panels = {}, []
    if queries and all(query.span_sec for query in queries):
        scores = evaluate(predictions, queries)
        headline = {
            "Questions": f"{len(queries):,}",
            **{name: f"{scores['overall'][name]:.2f}" for name in METRIC_NAMES},
        }
        if scores["missing"]:
            notes.append(f"{scores['missing']:,} questions have no prediction and count as misses.")
        panels = _score_panels(scores, unfolded=baseline is None)
        for card, query, row in zip(cards, queries, _named_outcomes(aligned, queries), strict=True):
            card |= {"hit1": row["R1@0.3"] > 0, "hit5": row["R5@0.3"] > 0, "iou": round(row["mIoU"] / 100, 3)}
            card["group"] = group_of(query.template) if scores["groups"] else None
        if baseline is not None:
            panels = _comparison_panels(compare([baseline], [predictions], queries)) + panels
            for card, row in zip(cards, _named_outcomes(rivals, queries), strict=True):
                card["baseline_hit1"] = row["R1@0.3"] > 0
    data = {"clips": clips, "questions": cards}
    write_text(
        out, render_page(title=title, notes=[note, " ".join(notes)], headline=headline, panels=panels, data=data)
    )


def _named_outcomes(aligned: Sequence[Prediction | None], queries: Sequence[Query]) -> list[dict[str, float]]:
    return [dict(zip(METRIC_NAMES, row, strict=True)) for row in outcomes(aligned, queries).tolist()]


def _score_panels(scores: dict[str, Any], *, unfolded: bool) -> list[Panel]:
    header, blocks = score_table(scores)
    panels = [Panel("Scores by group", header, blocks[:1], unfolded=unfolded)] if scores["groups"] else []
    return panels + ([Panel("Scores by template", header, blocks[1:])] if scores["templates"] else [])


def _comparison_panels(result: dict[str, Any]) -> list[Panel]:
    overall, *by_metric = comparison_tables(result, _NAMES, ("R1@0.3", "R1@0.5"))
    return [
        Panel("Against the baseline", *overall, notes=[" ".join(comparison_notes(result, _NAMES))], unfolded=True),
        *(Panel(f"{header[0]} differences by group", header, rows) for header, rows in by_metric),
    ]
