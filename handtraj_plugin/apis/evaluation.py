"""Scoring, comparing and fusing prediction files. Nothing here imports torch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..evaluation.compare import compare
from ..evaluation.ensemble import ensemble
from ..evaluation.recall import align, evaluate
from ..evaluation.scoring import choose_scoring, metric_names
from ..evaluation.units import unit_problem
from ..fileio.annotations import read_annotations
from ..fileio.overwrite import refuse_overwrite, require_writable
from ..fileio.predictions import challenge_of, read_predictions, spans_wanted, write_predictions
from ..structures import Prediction, Query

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
    queries = _answered_queries(annotations)
    run = check_fit(read_predictions(predictions), queries, predictions, annotations)
    return evaluate(run, queries, submitted_only, metrics=metrics, any_answer=any_answer)


def compare_files(
    baseline: Paths,
    candidate: Paths,
    annotations: str | Path,
    *,
    seed: int = 0,
    metrics: Sequence[str] = (),
    any_answer: bool | None = None,
) -> dict[str, Any]:
    """What ``handtraj compare --json`` prints. Each model has one file for each of its training seeds.

    ``metrics`` are computed beside the benchmark's own.
    """
    queries = _answered_queries(annotations)
    for paths in (baseline, candidate):
        if len({Path(path).resolve() for path in paths}) < len(paths):
            raise InputError(f"{', '.join(map(str, paths))}: one file is given twice, which would hide seed variation")
    runs = [check_fit(read_predictions(path), queries, path, annotations) for path in (*baseline, *candidate)]
    names = (*choose_scoring(queries).metrics, *metric_names(metrics))
    sides = runs[: len(baseline)], runs[len(baseline) :]
    return compare(*sides, queries, seed=seed, metrics=names, any_answer=any_answer)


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


def _answered_queries(annotations: str | Path) -> list[Query]:
    queries = read_annotations(annotations)
    if not queries[0].is_labelled:
        raise InputError(f"{annotations}: has no answers to score against; it is an unannotated split")
    return queries
