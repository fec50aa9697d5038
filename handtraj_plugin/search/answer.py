"""An answer over one or more videos: distinct moments, best first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..structures import UNTRAINED, Prediction

MAX_MOMENTS = 5


class Moment(NamedTuple):
    video: str
    start_sec: float
    end_sec: float
    score: float


@dataclass(frozen=True, eq=False)
class Answer:
    """Where ``found`` is false, the moments are only the best guesses. ``predictions`` are those of their videos.

    ``confidence`` is roughly the chance that the first moment is right. It and ``found`` are None where the model
    cannot tell. An answer that is not ``is_final`` may get better when it is asked again with ``refine``. One that is
    ``in_order`` was chosen together with the other steps of a list.
    """

    query: str
    found: bool | None
    moments: list[Moment]
    predictions: dict[str, Prediction]
    source: str = UNTRAINED
    confidence: float | None = None
    is_final: bool = True
    in_order: bool = False


def with_moments(prediction: Prediction, moments: Sequence[Moment]) -> Prediction:
    rows = np.array([moment[1:] for moment in moments]).reshape(-1, 3)
    return replace(prediction, spans_sec=rows[:, :2], scores=rows[:, 2])


def ranked_moments(predictions: Mapping[str, Prediction], *, apart_sec: float | None = None) -> list[Moment]:
    """With ``apart_sec``, a span that overlaps a better one or is nearer to it than that is the same moment."""
    moments = [
        Moment(video, float(start_sec), float(end_sec), float(score))
        for video, prediction in predictions.items()
        if prediction.scores is not None
        for (start_sec, end_sec), score in zip(prediction.spans_sec, prediction.scores, strict=True)
    ]
    if apart_sec is None:
        return moments
    kept: list[Moment] = []
    for one in sorted(moments, key=lambda moment: -moment.score):
        gaps_sec = (max(one.start_sec - k.end_sec, k.start_sec - one.end_sec) for k in kept if k.video == one.video)
        if one.end_sec > one.start_sec and all(gap_sec >= apart_sec for gap_sec in gaps_sec):
            kept.append(one)
    return kept
