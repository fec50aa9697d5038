"""A study's summary: how often, for how long and when first each step happens in each video."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from ..structures.query import text_key
from ..structures.segments import Row, distinct_steps
from .annotations.label_files import csv_text
from .annotations.labels import guarded, time_cell


class StepSummary(NamedTuple):
    video: str
    step: str
    count: int  # type: ignore[assignment]
    total_sec: float
    first_sec: float | None


def summarise(rows: Iterable[Row], steps: Iterable[str] = ()) -> list[StepSummary]:
    """A line for every video and every step. ``steps`` come first, and the others in the order of the rows."""
    rows = list(rows)
    spellings = {text_key(step): step for step in distinct_steps([*steps, *(step for _, step, _ in rows)])}
    videos: dict[str, dict[str, set[tuple[float, float]]]] = defaultdict(lambda: defaultdict(set))
    for video, step, span_sec in rows:
        videos[video][text_key(step)].update([span_sec] if span_sec else [])
    return [
        StepSummary(video, step, len(spans[key]), _covered_sec(spans[key]), min(spans[key], default=[None])[0])
        for video, spans in videos.items()
        for key, step in spellings.items()
    ]


def summary_csv(rows: Iterable[Row], steps: Iterable[str] = ()) -> str:
    """``summarise`` as the text of a file that a spreadsheet opens."""
    lines = [
        [guarded(video), guarded(step), count, time_cell(total_sec), "" if first_sec is None else time_cell(first_sec)]
        for video, step, count, total_sec, first_sec in summarise(rows, steps)
    ]
    return csv_text([StepSummary._fields, *lines])


def _covered_sec(spans_sec: Iterable[tuple[float, float]]) -> float:
    """Time that two spans share counts once."""
    total_sec, reached_sec = 0.0, float("-inf")
    for start_sec, end_sec in sorted(spans_sec):
        total_sec += max(end_sec - max(start_sec, reached_sec), 0)
        reached_sec = max(reached_sec, end_sec)
    return round(total_sec, 6)
