"""Scoring, comparing and fusing prediction files. Nothing here imports torch."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..evaluation import subsets
from ..evaluation.compare import compare
from ..evaluation.ensemble import ensemble
from ..evaluation.recall import align, asked, evaluate
from ..evaluation.scoring import choose_scoring, metric_names
from ..evaluation.units import unit_problem
from ..extractors.defaults import DEFAULT_STEP_SEC
from ..fileio.annotations import read_annotations
from ..fileio.data_root import DataRoot
from ..fileio.features import FeatureStore
from ..fileio.overwrite import refuse_overwrite, require_writable
from ..fileio.predictions import challenge_of, read_predictions, spans_wanted, write_predictions
from ..structures import Prediction, Query, TimeGrid

Paths = Sequence[str | Path]


def evaluate_file(
    predictions: str | Path,
    annotations: str | Path,
    *,
    submitted_only: bool = False,
    metrics: Sequence[str] | None = None,
    any_answer: bool | None = None,
) -> dict[str, Any]:
    """What ``handtraj evaluate --json`` prints."""
    queries, (run,) = _read_fitting([predictions], annotations)
    return evaluate(run, queries, submitted_only, metrics=metrics, any_answer=any_answer)


def compare_files(
    baseline: Paths,
    candidate: Paths,
    annotations: str | Path | None = None,
    *,
    seed: int = 0,
    metrics: Sequence[str] = (),
    any_answer: bool | None = None,
    by: Sequence[str] = (),
    data_root: str | Path | None = None,
    data_prefix: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """What ``handtraj compare --json`` prints. Each model has one file for each of its training seeds.

    ``metrics`` are computed beside the benchmark's own. ``by`` names any of ``length``, ``position``, ``hands`` and
    ``order``. Hands and the clips' lengths come from ``data_root``, by default the one that holds ``annotations``.
    """
    if data_root is None:
        if annotations is None:
            raise InputError("a comparison needs the answers: give --annotations or --data-root")
        folder = Path(annotations).absolute().parent
        data_root = folder.parent if folder.name == "annotations" else folder
    elif not Path(data_root).is_dir():
        raise InputError(f"{data_root}: no such folder")
    root = DataRoot(data_root, data_prefix)
    annotations = annotations or find_split(root, read_predictions(baseline[0]))
    for paths in (baseline, candidate):
        if len({Path(path).resolve() for path in paths}) < len(paths):
            raise InputError(f"{', '.join(map(str, paths))}: one file is given twice, which would hide seed variation")
    queries, runs = _read_fitting([*baseline, *candidate], annotations)
    names = (*choose_scoring(queries).metrics, *metric_names(metrics))
    sides = runs[: len(baseline)], runs[len(baseline) :]
    questions = subsets.answered(queries, any_answer=choose_scoring(queries, any_answer=any_answer).any_answer)
    divisions = {name: _divided(name, questions, root) for name in by if questions}
    return compare(*sides, queries, seed=seed, metrics=names, any_answer=any_answer, by=divisions)


def _divided(name: str, questions: subsets.Answered, root: DataRoot) -> subsets.Division:
    match name:
        case "length":
            return subsets.by_length(questions)
        case "order":
            return subsets.by_order(questions)
        case "position":
            queries = with_durations([query for query, _ in questions], root.video)
            return subsets.by_position(questions, {q.clip_uid: q.duration_sec for q in queries if q.duration_sec})
        case "hands":
            if not root.folder("hands").is_dir():
                raise InputError(f"{root.folder('hands')}: no such folder; --by hands needs a --data-root with hands")
            step_sec = root.joined_video(DEFAULT_STEP_SEC).step_sec
            grid = TimeGrid(round(max(spans.max() for _, spans in questions) / step_sec) + 1, step_sec)
            return subsets.by_hands(questions, lambda clip_uid: root.read_hands(clip_uid).steps_seen(grid), step_sec)
    raise InputError(f"cannot compare by '{name}'; choose length, position, hands or order")


def ensemble_files(paths: Paths, out: str | Path, *, by_rank: bool = False) -> list[Prediction]:
    """Fuse prediction files for one split, and write the result to ``out``."""
    if len(paths) < 2:
        raise InputError("an ensemble needs at least two prediction files")
    refuse_overwrite(out, paths)
    require_writable(out, folder=False)
    runs = [read_predictions(path) for path in paths]
    first = {(prediction.clip_uid, prediction.uid) for prediction in runs[0]}
    for path, run in zip(paths[1:], runs[1:], strict=True):
        if first.isdisjoint((prediction.clip_uid, prediction.uid) for prediction in run):
            raise InputError(f"{path}: shares no query with {paths[0]}; are they for different splits?")
    fused = ensemble(runs, by_rank=by_rank, spans_kept=spans_wanted((), out))
    write_predictions(out, fused, challenge=challenge_of(paths[0]))
    return fused


def check_fit(
    predictions: list[Prediction], queries: Sequence[Query], path: str | Path, annotations: str | Path
) -> list[Prediction]:
    """Return ``predictions`` if all are for ``queries``, and in seconds. The error names the two files."""
    try:
        if (problem := unit_problem(align(predictions, queries), queries)) and problem.certain:
            raise InputError(problem.message)
    except InputError as error:
        raise InputError(f"{path} does not fit {annotations}: {error}") from None
    return predictions


def find_split(root: DataRoot, predictions: Sequence[Prediction]) -> Path:
    """The annotation file that knows most of the predictions."""
    wanted, shared = {prediction.uid for prediction in predictions}, {}
    for split in [split for split in ("val", "test", "train") if root.has_split(split)] or ["val"]:
        path = root.annotations(split)
        shared[path] = len(wanted.intersection(query.uid for query in read_annotations(path)))
        if shared[path] == len(wanted):
            return path
    if not any(shared.values()):
        names = ", ".join(path.name for path in shared)
        raise InputError(f"{root.path}: none of the predictions is for a query in {names}; give --annotations")
    return max(shared, key=shared.__getitem__)


def with_durations(queries: list[Query], features: FeatureStore) -> list[Query]:
    """A CSV gives no durations, so take the length of the features that the model saw."""
    unknown = {query.clip_uid for query in queries if query.duration_sec is None}
    if not unknown or (step_sec := features.meta.step_sec) is None:
        return queries
    durations = {clip_uid: features.shape(clip_uid)[0] * step_sec for clip_uid in unknown if clip_uid in features}
    return [replace(query, duration_sec=query.duration_sec or durations.get(query.clip_uid)) for query in queries]


def _read_fitting(paths: Paths, annotations: str | Path) -> tuple[list[Query], list[list[Prediction]]]:
    queries, runs = read_annotations(annotations), [read_predictions(path) for path in paths]
    queries = asked(runs[0], queries)
    if not queries[0].is_labelled:
        raise InputError(f"{annotations}: has no answers to score against; it is an unannotated split")
    return queries, [check_fit(run, queries, path, annotations) for run, path in zip(runs, paths, strict=True)]
