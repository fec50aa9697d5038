"""A clip, as the predictor takes it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .hand_track import HandTrack
from .time_grid import TimeGrid


@dataclass(frozen=True, eq=False)
class Clip:
    """What is not known, or was not asked for, is None."""

    name: str
    features: np.ndarray  # (T, C)
    grid: TimeGrid
    duration_sec: float
    kind: str | None = None  # the encoder that made the features
    method: str | None = None  # and by which of its methods
    hands: HandTrack | None = None
    video: Path | None = None
    recorded_at: datetime | None = None
    is_partial: bool = False  # it is still being encoded, and ``features`` end before ``duration_sec``
    streams: Mapping[str, Any] = field(default_factory=dict)  # for the pipeline: where a data root has its streams
    encoded: dict[object, Any] = field(default_factory=dict, repr=False)  # by model, the work that no question changes

    @cached_property
    def is_blank(self) -> bool:
        return not self.features.any()
