"""The answer to a question."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from .query import QueryId

TRAINED, UNTRAINED = "trained", "untrained"  # what gave an answer: a trained model, or the zero-shot one


class Moment(NamedTuple):
    """One row of a prediction."""

    video: str  # the clip's name
    start_sec: float
    end_sec: float
    score: float


#: What a zero-shot moment rests on: for each part of the question, its description and the moment that fits it.
Grounds = tuple[tuple[str, Moment], ...]


@dataclass(frozen=True, kw_only=True, eq=False)
class Prediction(QueryId):
    """Ranked answers to one query, in one clip or in several."""

    text: str | None = None  # the question, where a file gave it
    spans_sec: np.ndarray  # (K, 2), best first; K may be 0
    scores: np.ndarray | None = None  # (K,)
    timeline: np.ndarray | None = None  # scores in [0, 1] at even intervals from the clip's start to its end
    gates: dict[str, list[float]] = field(default_factory=dict)  # by stream, the mean gate of each fusion block
    source: str | None = None  # TRAINED or UNTRAINED; None in a file that does not say
    confidence: float | None = None  # roughly the chance that the first span is right; None where it is not known
    found: bool | None = None  # whether the model holds that it happens at all; None where it cannot tell
    saliency: np.ndarray | None = None  # for highlights: a score for each stretch of the clip
    in_order: bool = False  # the model was given the order in which the clip's questions happen
    out_of_order: bool = False  # and this one happened, but not at its place in that order
    dropped: tuple[str, ...] = ()  # the streams that were hidden from the model

    # The rest passes from the model through the post-processors, and no file holds it.
    videos: tuple[str, ...] = ()  # the clip of each span, unless all lie in ``clip_uid``
    by_clip: Mapping[str, "Prediction"] = field(default_factory=dict)  # the model's answer in each clip by itself
    is_new: bool = False  # the question is out of the training distribution
    is_taught: bool = True  # no part of it is new, as far as the model can tell
    grounds: Mapping[Moment, Grounds] = field(default_factory=dict)  # of moments that words of order chose
    is_final: bool = True  # no closer look could change it

    @property
    def moments(self) -> list[Moment]:
        videos = self.videos or (self.clip_uid,) * len(self.spans_sec)
        scores = np.zeros(len(videos)) if self.scores is None else self.scores
        rows = zip(videos, self.spans_sec.tolist(), scores.tolist(), strict=True)
        return [Moment(video, start, end, score) for video, (start, end), score in rows]

    def with_moments(self, moments: Sequence[Moment]) -> "Prediction":
        rows = np.array([moment[1:] for moment in moments]).reshape(-1, 3)
        return replace(self, spans_sec=rows[:, :2], scores=rows[:, 2], videos=tuple(one.video for one in moments))


def conditions(predictions: Sequence[Prediction]) -> dict[str, Any]:
    """What sets these answers apart from ordinary ones: ``in_order`` and ``dropped``, each only if it applies."""
    dropped = sorted({stream for prediction in predictions for stream in prediction.dropped})
    marks = {"in_order": any(prediction.in_order for prediction in predictions), "dropped": dropped}
    return {name: value for name, value in marks.items() if value}
