"""One self-contained HTML page about a set of predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..evaluation.compare import compare
from ..evaluation.compare_format import comparison_notes, comparison_tables
from ..evaluation.groups import group_of
from ..evaluation.recall import METRIC_NAMES, align, evaluate, outcomes, score_table
from ..extractors.outputs import source_video
from ..fileio.annotations import VIDEO_SUFFIXES, find_annotations, has_split, read_annotations
from ..fileio.atomic import write_text
from ..fileio.features import FeatureStore
from ..fileio.hands import read_hands
from ..fileio.overwrite import refuse_overwrite
from ..fileio.predictions import read_predictions
from ..structures import Prediction, Query
from ..visualization.cards import HandsByClip, build_cards
from ..visualization.page import Panel, render_page
from .evaluation import check_fit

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


def report_file(
    predictions: str | Path,
    out: str | Path,
    *,
    data_root: str | Path | None = None,
    annotations: str | Path | None = None,
    videos: str | Path | None = None,
    baseline: str | Path | None = None,
    title: str | None = None,
) -> None:
    """``handtraj report``: the split, the hands and the videos are looked for in ``data_root`` unless given."""
    if Path(out).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out}: a report's name must end in .html")
    for folder in (data_root, videos):
        if folder is not None and not Path(folder).is_dir():
            raise InputError(f"{folder}: no such folder")
    answers = read_predictions(predictions)
    if annotations is None:
        if data_root is None:
            raise InputError("a report needs the questions: give --data-root or --annotations")
        annotations = _find_split(Path(data_root), answers)
    refuse_overwrite(out, [predictions, annotations, baseline])
    queries = read_annotations(annotations)
    check_fit(answers, queries, predictions, annotations)
    rivals = None if baseline is None else check_fit(read_predictions(baseline), queries, baseline, annotations)
    hand_files, video_files = {}, {}
    if data_root is not None:
        queries = _with_durations(queries, FeatureStore(Path(data_root, "video")))
        paths = {query.clip_uid: Path(data_root, "hands", f"{query.clip_uid}.npz") for query in queries}
        hand_files = {clip_uid: path for clip_uid, path in paths.items() if path.is_file()}
        if videos is None:
            sources = {clip_uid: source for clip_uid, path in hand_files.items() if (source := source_video(path))}
            video_files = _videos_in(Path(data_root, "clips"), queries) | sources
    if videos is not None and not (video_files := _videos_in(Path(videos), queries)):
        raise InputError(f"{videos}: has no video named after one of the clips, such as {queries[0].clip_uid}.mp4")
    write_report(
        out,
        answers,
        queries,
        hands=lambda clip_uid: read_hands(hand_files[clip_uid]) if clip_uid in hand_files else None,
        videos=video_files,
        title=title or DEFAULT_TITLE,
        note=f"{Path(predictions).name} on {Path(annotations).name}"
        + (f", against the baseline {Path(baseline).name}." if baseline else "."),
        baseline=rivals,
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


def _find_split(data_root: Path, predictions: Sequence[Prediction]) -> Path:
    """The annotation file that knows most of the predictions."""
    wanted, shared = {prediction.uid for prediction in predictions}, {}
    for split in [split for split in ("val", "test", "train") if has_split(data_root, split)] or ["val"]:
        path = find_annotations(data_root, split)
        shared[path] = len(wanted.intersection(query.uid for query in read_annotations(path)))
        if shared[path] == len(wanted):
            return path
    if not any(shared.values()):
        names = ", ".join(path.name for path in shared)
        raise InputError(f"{data_root}: none of the predictions is for a query in {names}; give --annotations")
    return max(shared, key=shared.__getitem__)


def _with_durations(queries: list[Query], features: FeatureStore) -> list[Query]:
    """A CSV gives no durations, and a timeline needs one: take the length of the features that the model saw."""
    unknown = {query.clip_uid for query in queries if query.duration_sec is None}
    if not unknown or (step_sec := features.meta.step_sec) is None:
        return queries
    durations = {clip_uid: len(features.read(clip_uid)) * step_sec for clip_uid in unknown & features.keys()}
    return [replace(query, duration_sec=query.duration_sec or durations.get(query.clip_uid)) for query in queries]


def _videos_in(folder: Path, queries: Sequence[Query]) -> dict[str, Path]:
    wanted = {query.clip_uid for query in queries}
    found: dict[str, Path] = {}
    for path in sorted(folder.rglob("*")):
        if path.stem in wanted and path.suffix.lower() in VIDEO_SUFFIXES and found.setdefault(path.stem, path) != path:
            raise InputError(f"{path} and {found[path.stem]} are both the clip '{path.stem}'; keep one of them")
    return found
