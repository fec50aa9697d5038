"""How well two sets of labels agree, by the measures of temporal action segmentation.

Edit score and segmental F1 are those of MS-TCN (Abu Farha and Gall, 2019), with exact times in place of frames.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..fileio.summary import summarise
from ..structures import span_iou
from ..structures.query import text_key
from ..structures.segments import Row, distinct_steps
from .printing import format_table

OVERLAPS = (10, 25, 50)  # the percentages of IoU at which F1 is given
_NO_STEP = 0  # the class of unlabelled time; steps count from 1
_ROUNDING = 1e-9  # an IoU that equals a threshold is a hit, also with times such as 0.1


class _Runs(NamedTuple):
    """The longest stretches of one step each, in the order of time."""

    classes: np.ndarray  # (K,)
    spans_sec: np.ndarray  # (K, 2)


def agreement(
    rows: Sequence[Row], reference: Sequence[Row], durations_sec: Mapping[str, float] | None = None
) -> dict[str, Any]:
    """The scores of ``rows`` against ``reference``, which label the same videos. All but kappa are percentages.

    A video without a duration ends with its last label. A score that is undefined is None.
    """
    keys = dict.fromkeys(text_key(step) for _, step, _ in (*reference, *rows))
    classes = {key: number for number, key in enumerate(keys, _NO_STEP + 1)}
    sides = _by_video(rows, classes), _by_video(reference, classes)
    totals_sec = np.zeros((2, len(classes) + 1))  # of each class, on each side
    agreed_sec, edits, hits, num_runs = 0.0, [], np.zeros(len(OVERLAPS)), 0
    for video in sides[1]:
        labels = [side[video] for side in sides]
        ends_sec = [time_sec for side in labels for span_sec, _ in side for time_sec in span_sec]
        cuts_sec = np.unique([0.0, (durations_sec or {}).get(video, 0.0), *ends_sec])
        lengths_sec = np.diff(cuts_sec)
        painted = [_painted(side, cuts_sec) for side in labels]
        agreed_sec += lengths_sec[painted[0] == painted[1]].sum()
        totals_sec += [np.bincount(side, lengths_sec, len(classes) + 1) for side in painted]
        found, true = (_runs(side, cuts_sec) for side in painted)
        edits.append(_edit_score(found.classes, true.classes))
        hits += _hits(found, true)
        num_runs += len(found.classes) + len(true.classes)
    total_sec = totals_sec[0].sum()
    by_chance_sec = totals_sec[0] @ totals_sec[1] / (total_sec or 1)
    f1 = {f"F1@{overlap}": _ratio(200 * count, num_runs) for overlap, count in zip(OVERLAPS, hits, strict=True)}
    return {
        "videos": len(sides[1]),
        "time_sec": float(total_sec),
        "agreement": _ratio(100 * agreed_sec, total_sec),
        "kappa": _ratio(agreed_sec - by_chance_sec, total_sec - by_chance_sec),
        **f1,
        "edit": float(np.mean(edits)),
        "steps": _step_errors(rows, reference),
    }


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole > _ROUNDING else None


_Labels = list[tuple[tuple[float, float], int]]


def _by_video(rows: Sequence[Row], classes: Mapping[str, int]) -> dict[str, _Labels]:
    videos: dict[str, _Labels] = {video: [] for video, _, _ in rows}
    for video, step, span_sec in rows:
        if span_sec:
            videos[video].append((span_sec, classes[text_key(step)]))
    return videos


def _painted(labels: _Labels, cuts_sec: np.ndarray) -> np.ndarray:
    """The class between each two cuts. Where labels overlap, the later start wins, and then the shorter label."""
    classes = np.full(len(cuts_sec) - 1, _NO_STEP)
    for span_sec, number in sorted(labels, key=lambda label: (label[0][0], -label[0][1], label[1])):
        classes[slice(*cuts_sec.searchsorted(span_sec))] = number
    return classes


def _runs(classes: np.ndarray, cuts_sec: np.ndarray) -> _Runs:
    changes = np.flatnonzero(np.diff(classes, prepend=-1, append=-1))
    firsts, stops = changes[:-1], changes[1:]
    is_step = classes[firsts] != _NO_STEP
    return _Runs(classes[firsts][is_step], cuts_sec[np.stack([firsts, stops], 1)][is_step])


def _edit_score(found: np.ndarray, true: np.ndarray) -> float:
    """100, less the Levenshtein distance of two sequences of steps as a percentage of the longer."""
    distances = places = np.arange(len(true) + 1)  # from what has been read of ``found`` to each beginning of ``true``
    for count, step in enumerate(found, 1):
        replaced_or_deleted = np.minimum(distances[:-1] + (true != step), distances[1:] + 1)
        distances = np.minimum.accumulate(np.r_[count, replaced_or_deleted] - places) + places  # or inserted
    return float(100 * (1 - distances[-1] / max(len(found), len(true), 1)))


def _hits(found: _Runs, true: _Runs) -> list[int]:
    """For each of ``OVERLAPS``, how many true runs are the best match of a found one, and overlap it that much."""
    best_ious = np.zeros(len(true.classes))
    for step, span_sec in zip(*found, strict=True):
        if (ious := span_iou(span_sec, true.spans_sec) * (true.classes == step)).any():
            best_ious[ious.argmax()] = max(best_ious[ious.argmax()], ious.max())
    return [int((best_ious >= overlap / 100 - _ROUNDING).sum()) for overlap in OVERLAPS]


def _step_errors(rows: Sequence[Row], reference: Sequence[Row]) -> dict[str, dict[str, Any]]:
    """Each side's totals, and the mean absolute difference in a video."""
    steps = distinct_steps(step for _, step, _ in (*reference, *rows))
    sides = [sorted(summarise(side, steps), key=lambda line: line.video) for side in (rows, reference)]
    counts = np.array([[line.count for line in side] for side in sides]).reshape(2, -1, len(steps))
    totals_sec = np.array([[line.total_sec for line in side] for side in sides]).reshape(counts.shape)
    errors = {}
    for step, count, total_sec in zip(steps, counts.T, totals_sec.T, strict=True):  # (videos, sides)
        errors[step] = {
            "count_a": int(count[:, 0].sum()),
            "count_b": int(count[:, 1].sum()),
            "count_error": float(np.abs(np.diff(count)).mean()),
            "total_sec_a": round(float(total_sec[:, 0].sum()), 6),
            "total_sec_b": round(float(total_sec[:, 1].sum()), 6),
            "duration_error_sec": round(float(np.abs(np.diff(total_sec)).mean()), 6),
            "videos_only_a": int(((count[:, 0] > 0) & (count[:, 1] == 0)).sum()),
            "videos_only_b": int(((count[:, 0] == 0) & (count[:, 1] > 0)).sum()),
        }
    return errors


def format_agreement(result: Mapping[str, Any]) -> str:
    scores = {"Time in agreement": "agreement", "Kappa": "kappa"}
    scores |= {f"F1@{overlap}": f"F1@{overlap}" for overlap in OVERLAPS} | {"Edit": "edit"}
    overall = [_shown(result[key], 3 if key == "kappa" else 1) for key in scores.values()]
    columns = {
        "count_a": ("Count A", 0),
        "count_b": ("B", 0),
        "count_error": ("Error", 2),
        "total_sec_a": ("Seconds A", 1),
        "total_sec_b": ("B", 1),
        "duration_error_sec": ("Error", 1),
        "videos_only_a": ("Only A", 0),
        "videos_only_b": ("Only B", 0),
    }
    steps = [
        [step, *(_shown(errors[key], digits) for key, (_, digits) in columns.items())]
        for step, errors in result["steps"].items()
    ]
    return "\n\n".join(
        [
            format_table(["Videos", *scores], [[[str(result["videos"]), *overall]]]),
            format_table(["Step", *(title for title, _ in columns.values())], [steps]),
            "Error: the mean difference in a video. Only A, Only B: videos in which only that file has the step.",
        ]
    )


def _shown(value: float | None, digits: int) -> str:
    return "-" if value is None else f"{value:.{digits}f}"
