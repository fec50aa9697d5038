"""Two models on the same queries: the paper's Tables 1 and 2, with what it takes to tell a gain from noise."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import InputError
from ..structures import Prediction, Query
from .bootstrap import paired_interval
from .groups import break_down
from .recall import METRIC_NAMES, align, count_missing, outcomes

Runs = Sequence[Sequence[Prediction]]


def compare(baseline: Runs, candidate: Runs, queries: Sequence[Query], *, seed: int = 0) -> dict[str, Any]:
    """Compare the means over each model's runs, which are lists of predictions from different training seeds.

    ``overall`` and each of ``groups`` and ``templates`` hold ``n``, ``clips`` and, for each metric, ``baseline``,
    ``candidate``, ``difference``, ``interval`` (None with too few clips), and the queries ``won`` and ``lost``.
    """
    if not baseline or not candidate:
        raise InputError("a comparison needs at least one run of each model")
    # Sorted, so that the order of an annotation file changes nothing.
    queries = sorted(queries, key=lambda query: query.uid)
    values, missing = {}, {}
    for side, runs in (("baseline", baseline), ("candidate", candidate)):
        aligned = [align(run, queries) for run in runs]
        values[side] = np.stack([outcomes(run, queries) for run in aligned])
        missing[side] = [count_missing(run, source=f"{side} run {number}: ") for number, run in enumerate(aligned, 1)]
    clips = np.array([query.clip_uid for query in queries])

    def summarise(indices: list[int]) -> dict[str, Any]:
        before, after = values["baseline"][:, indices], values["candidate"][:, indices]
        intervals = paired_interval(before, after, clips[indices], seed=seed)
        row: dict[str, Any] = {"n": len(indices), "clips": len(set(clips[indices]))}
        for column, name in enumerate(METRIC_NAMES):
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
    }
