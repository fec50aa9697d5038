"""Two models on the same queries: the paper's Tables 1 and 2, with what it takes to tell a gain from noise."""

import logging
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from ..errors import InputError
from ..structures import Prediction, Query
from ..structures.prediction import conditions
from .bootstrap import paired_interval
from .groups import break_down
from .recall import align, by_question, count_missing, marked, remarks
from .scoring import choose_scoring
from .subsets import Division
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
    by: Mapping[str, Division] | None = None,
) -> dict[str, Any]:
    """Compare the means over each model's runs, which are lists of predictions from different training seeds.

    ``overall`` and each of ``groups`` and ``templates`` hold ``n``, ``clips`` and, for each metric, ``baseline``,
    ``candidate``, ``difference``, ``interval`` (None with too few clips, or if no query differs),
    and the queries ``won`` and ``lost``.
    ``metrics`` and ``any_answer`` are as in ``evaluate``. Absent queries are only counted, under ``absent``.
    If either model was given the order or had a stream hidden, ``conditions`` says so for each. Each name in
    ``by`` gets, under ``by``, its ``title`` and such ``rows`` for the parts that have a query.
    """
    if not baseline or not candidate:
        raise InputError("a comparison needs at least one run of each model")
    # Sorted, so that the order of an annotation file changes nothing.
    rows = sorted(queries, key=lambda query: query.uid)
    if all(query.absent for query in rows):
        raise InputError("no question has an answer, so there is nothing to compare")
    scoring = choose_scoring(rows, metrics, any_answer)
    values, marks = {}, {}
    missing: dict[str, list[int]] = {}
    for side, runs in (("baseline", baseline), ("candidate", candidate)):
        marks[side], missing[side], outcomes = conditions(runs[0]), [], []
        for number, run in enumerate(runs, 1):
            name = f"{side} run {number}"
            if conditions(run) != marks[side]:
                raise InputError(
                    f"{marked(name, conditions(run))} and {marked('run 1', marks[side])} were not made alike, so they"
                    " cannot be averaged; give --in-order and --drop to all of a model's runs, or to none"
                )
            if problem := unit_problem(aligned := align(run, rows), rows):
                logger.warning(f"{name}: {problem.message}")
            aligned, asked, outcome = by_question(aligned, rows, scoring)
            present = [not query.absent for query in asked]
            outcomes.append(outcome[present])
            missing[side].append(count_missing(list(compress(aligned, present)), run=f"{name}: "))
        values[side] = np.stack(outcomes)
    queries = list(compress(asked, present))
    clips = np.array([query.clip_uid for query in queries])

    def summarise(indices: list[int]) -> dict[str, Any]:
        before, after = values["baseline"][:, indices], values["candidate"][:, indices]
        intervals = paired_interval(before, after, clips[indices], seed=seed)
        row: dict[str, Any] = {"n": len(indices), "clips": len(set(clips[indices]))}
        for column, name in enumerate(scoring.metrics):
            old, new = before[..., column].mean(0), after[..., column].mean(0)
            # Where no question differs, resampling has nothing to go by.
            bounds = intervals[column].tolist() if intervals is not None and np.ptp(intervals[column]) > 1e-9 else None
            row[name] = {
                "baseline": float(old.mean()),
                "candidate": float(new.mean()),
                "difference": float(new.mean() - old.mean()),
                "interval": bounds,
                "won": int((new - old > 1e-9).sum()),
                "lost": int((old - new > 1e-9).sum()),
            }
        return row

    def divided(division: Division) -> dict[str, Any]:
        parts = np.array([division.part_of[query.uid] for query in queries])
        rows = {part: summarise(np.flatnonzero(parts == part).tolist()) for part in division.parts if part in parts}
        return {"title": division.title, "rows": rows}

    return {
        **break_down(queries, summarise),
        **({"by": {name: divided(division) for name, division in by.items()}} if by else {}),
        "runs": {"baseline": len(baseline), "candidate": len(candidate)},
        "covers_seeds": len(baseline) + len(candidate) > 2,
        "missing": missing,
        **({"absent": {"n": len(asked) - len(queries)}} if len(queries) < len(asked) else {}),
        **({"conditions": marks} if any(marks.values()) else {}),
        **remarks(queries, scoring),
    }
