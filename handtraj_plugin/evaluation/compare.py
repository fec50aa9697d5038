"""Two models on the same queries: the paper's Tables 1 and 2, with what it takes to tell a gain from noise."""

import logging
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from ..errors import InputError
from ..structures import Prediction, Query
from .bootstrap import paired_interval
from .groups import break_down
from .recall import align, count_missing, outcomes, remarks
from .scoring import choose_scoring
from .units import unit_problem

logger = logging.getLogger("handtraj_plugin")

Runs = Sequence[Sequence[Prediction]]


def compare(
    baseline: Runs,
    candidate: Runs,
    queries: Sequence[Query],
    *,
    seed: int = 0,
    metrics: Sequence[str] | None = None,
    any_answer: bool | None = None,
) -> dict[str, Any]:
    """Compare the means over each model's runs, which are lists of predictions from different training seeds.

    ``overall`` and each of ``groups`` and ``templates`` hold ``n``, ``clips`` and, for each metric, ``baseline``,
    ``candidate``, ``difference``, ``interval`` (None with too few clips), and the queries ``won`` and ``lost``.
    ``metrics`` and ``any_answer`` are as in ``evaluate``. Absent queries are only counted, under ``absent``.
    """
    if not baseline or not candidate:
        raise InputError("a comparison needs at least one run of each model")
    # Sorted, so that the order of an annotation file changes nothing.
    asked = sorted(queries, key=lambda query: query.uid)
    if not (queries := [query for query in asked if not query.absent]):
        raise InputError("no question has an answer, so there is nothing to compare")
    scoring = choose_scoring(queries, metrics, any_answer)
    values, missing = {}, {}
    for side, runs in (("baseline", baseline), ("candidate", candidate)):
        aligned = [list(compress(align(run, asked), (not query.absent for query in asked))) for run in runs]
        values[side] = np.stack(
            [outcomes(run, queries, metrics=scoring.metrics, any_answer=any_answer) for run in aligned]
        )
        missing[side] = [count_missing(run, source=f"{side} run {number}: ") for number, run in enumerate(aligned, 1)]
        for number, run in enumerate(aligned, 1):
            if problem := unit_problem(run, queries):
                logger.warning(f"{side} run {number}: {problem.message}")
    clips = np.array([query.clip_uid for query in queries])

    def summarise(indices: list[int]) -> dict[str, Any]:
        before, after = values["baseline"][:, indices], values["candidate"][:, indices]
        intervals = paired_interval(before, after, clips[indices], seed=seed)
        row: dict[str, Any] = {"n": len(indices), "clips": len(set(clips[indices]))}
        for column, name in enumerate(scoring.metrics):
            old, new = before[..., column].mean(0), after[..., column].mean(0)
            row[name] = {
                "baseline": float(old.mean()),
                "candidate": float(new.mean()),
                "difference": float(new.mean() - old.mean()),
                "interval": None if intervals is None else intervals[column].tolist(),
                "won": int((new - old > 1e-9).sum()),
                "lost": int((old - new > 1e-9).sum()),
            }
        return row

    return {
        **break_down(queries, summarise),
        "runs": {"baseline": len(baseline), "candidate": len(candidate)},
        "covers_seeds": len(baseline) + len(candidate) > 2,
        "missing": missing,
        **({"absent": {"n": len(asked) - len(queries)}} if len(queries) < len(asked) else {}),
        **remarks(queries, scoring),
    }
