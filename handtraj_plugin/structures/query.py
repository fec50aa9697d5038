"""A question about a clip, and a model's answer to it."""

from dataclasses import dataclass, field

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


@dataclass(frozen=True, kw_only=True)
class Query(QueryId):
    """One annotation. Times are clip seconds; what the file does not say is None."""

    text: str
    span_sec: tuple[float, float] | None = None
    duration_sec: float | None = None
    template: str | None = None
    video_uid: str | None = None
    video_start_sec: float = 0.0  # where the clip begins in its video


@dataclass(frozen=True, kw_only=True, eq=False)
class Prediction(QueryId):
    """Ranked answers to one query, with what a report shows about them."""

    spans_sec: np.ndarray  # (K, 2), best first; K may be 0
    scores: np.ndarray | None = None  # (K,)
    timeline: np.ndarray | None = None  # scores in [0, 1] at even intervals from the clip's start to its end
    gates: dict[str, list[float]] = field(default_factory=dict)  # by stream, the mean gate of each fusion block
