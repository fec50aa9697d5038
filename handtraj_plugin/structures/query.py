"""A question about a clip."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True, kw_only=True)
class QueryId:
    """What identifies a query in Ego4D's files. ``query_idx`` counts skipped entries too."""

    clip_uid: str
    annotation_uid: str
    query_idx: int

    @property
    def uid(self) -> str:
        """The key of the query's text features, unique within a split."""
        return f"{self.annotation_uid}_{self.query_idx}"

    @property
    def ids(self) -> dict[str, Any]:
        return dict(clip_uid=self.clip_uid, annotation_uid=self.annotation_uid, query_idx=self.query_idx)


def split_uid(uid: str) -> tuple[str, int] | None:
    """The ``annotation_uid`` and ``query_idx`` that give ``uid``, if any do."""
    annotation_uid, joined, index = uid.rpartition("_")
    return (annotation_uid, int(index)) if joined and re.fullmatch(r"0|[1-9][0-9]{0,17}", index) else None


def published_ids(name: str) -> tuple[str, int]:
    """The ``annotation_uid`` and ``query_idx`` for a benchmark's own id of a query: ``7`` has the uid ``7_0``."""
    return split_uid(name) or (name, 0)


@dataclass(frozen=True, kw_only=True)
class Query(QueryId):
    """One annotation. Times are clip seconds; what the file does not say is None."""

    text: str
    span_sec: tuple[float, float] | None = None
    duration_sec: float | None = None
    template: str | None = None
    video_uid: str | None = None
    video_start_sec: float = 0.0  # where the clip begins in its video
    more_spans_sec: tuple[tuple[float, float], ...] = ()  # further answers that the same entry lists
    absent: bool = False  # labelled as never happening in this clip, so ``span_sec`` is None
    benchmark: str | None = None  # whose rules score it; None for one's own labels
    split: str | None = None  # in a file that holds several
    published_id: int | str | None = None  # in a benchmark whose ids are not Ego4D's
    ratings: tuple[tuple[int, tuple[float, ...]], ...] = ()  # for highlights: a stretch's number, and its ratings

    # Its features, on the way to a predictor.
    tokens: np.ndarray | None = field(default=None, compare=False, repr=False)  # (L, C)
    embedding: np.ndarray | None = field(default=None, compare=False, repr=False)  # (C,), in the frames' space

    @property
    def is_labelled(self) -> bool:
        return self.absent or self.span_sec is not None

    def flaw(self, slack_sec: float = 0.0) -> str | None:
        """Why nothing can find the answer, as happens in published files. It may start ``slack_sec`` past the clip."""
        if self.span_sec is None:
            return None
        start_sec, end_sec = self.span_sec
        if start_sec > end_sec:
            return f"is reversed: it starts at {start_sec:g} s and ends at {end_sec:g} s"
        if self.duration_sec and start_sec >= self.duration_sec + slack_sec:
            return f"starts at {start_sec:g} s, after its clip's {self.duration_sec:g} s"
        return None

    @property
    def question_key(self) -> tuple[str, str]:
        """Equal for rows that ask one question about one clip."""
        return self.clip_uid, text_key(self.text)


def text_key(text: str) -> str:
    """Equal for two spellings of one question or step."""
    return " ".join(text.casefold().split()).rstrip("?. ")


def all_answers(queries: Sequence[Query]) -> list[np.ndarray]:
    """For each query ``(K, 2)`` seconds: its own span first, then every other answer to its question in its clip."""
    keys = [query.question_key for query in queries]
    own = [[query.span_sec, *query.more_spans_sec] if query.span_sec else [] for query in queries]
    shared: dict[object, list[tuple[float, float]]] = defaultdict(list)
    for query, key, spans in zip(queries, keys, own, strict=True):
        shared[key] += [] if query.flaw() else spans
    unique = (dict.fromkeys(map(tuple, spans + shared[key])) for key, spans in zip(keys, own, strict=True))
    return [np.array(list(spans), float).reshape(-1, 2) for spans in unique]
