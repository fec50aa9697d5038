"""A video divided among the steps of a procedure."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from .query import Query, text_key

#: A row of a label file: a video, a step, and its start and end in seconds, or None if it never happens there.
Row = tuple[str, str, tuple[float, float] | None]


class Segment(NamedTuple):
    """One occurrence of a step."""

    step: str
    start_sec: float
    end_sec: float
    confidence: float


@dataclass(frozen=True, kw_only=True)
class Segmentation:
    """What happens in one video. Time that no segment covers is something else. Confidences run from 0 to 1."""

    video: str
    duration_sec: float
    segments: tuple[Segment, ...]  # by time, and never overlapping
    skipped: dict[str, float]  # each step that did not happen, with the confidence of that
    confidence: float  # of the whole video: the lower, the more a person's check is worth
    path: Path | None = None  # the video's file, where that is known

    def rows(self) -> list[Row]:
        """The segments, and then the skipped steps."""
        found: list[Row] = [(self.video, one.step, (one.start_sec, one.end_sec)) for one in self.segments]
        return found + [(self.video, step, None) for step in self.skipped]

    def confidences(self) -> list[float]:
        """One for each of ``rows``."""
        return [*(one.confidence for one in self.segments), *self.skipped.values()]


def label_rows(queries: Iterable[Query]) -> list[Row]:
    """Every answer of some labelled queries, under its clip's name. A benchmark's flawed answers are left out."""
    return [
        (query.clip_uid, query.text, span_sec and (max(span_sec[0], 0.0), span_sec[1]))
        for query in queries
        for span_sec in ((None,) if query.flaw() else (query.span_sec, *query.more_spans_sec))
    ]


def distinct_steps(steps: Iterable[str]) -> list[str]:
    """Each in its first spelling."""
    spellings: dict[str, str] = {}
    for step in steps:
        spellings.setdefault(text_key(step), step)
    return list(spellings.values())
