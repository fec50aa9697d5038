"""What a question's figure shows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..structures import HandTrack, Prediction, Query, TimeGrid


class Still(NamedTuple):
    time_sec: float
    image: np.ndarray | None  # RGB
    pose: np.ndarray | None  # (2, 21, 4)


@dataclass(frozen=True)
class Case:
    """``strips`` are rows of stills by their title."""

    query: Query
    prediction: Prediction
    answers_sec: np.ndarray  # (K, 2): every true answer to the question
    grid: TimeGrid
    track: HandTrack | None
    strips: Mapping[str, Sequence[Still]]
    baseline: Prediction | None = None  # another model's answer
