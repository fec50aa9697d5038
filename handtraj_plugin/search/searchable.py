"""A clip, and all that is known of it before a question."""

from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

import numpy as np

from ..extractors.defaults import DEFAULT_STEP_SEC
from ..extractors.encoded_clip import EncodedClip
from ..structures import Query, TimeGrid
from ..structures.untrained_score import UntrainedScore

if TYPE_CHECKING:
    from .trained_model import ModelClip


@dataclass(frozen=True, eq=False)
class Scene:
    """What the untrained answer reads. Features with more steps than an untrained index are thinned to answer alike."""

    grid: TimeGrid
    frames: np.ndarray  # (T, C), a view of the clip's features
    between: np.ndarray | None  # those half a step later, where the features have them
    inverse_norms: np.ndarray
    rarity: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray, grid: TimeGrid, stride: int, score: UntrainedScore) -> "Scene":
        half = round(DEFAULT_STEP_SEC / grid.step_sec) if grid.step_sec < 1.5 * DEFAULT_STEP_SEC else 0
        every = max(1, half * stride)
        frames = features[::every]
        thinned = TimeGrid(len(frames), grid.step_sec * every, grid.start_sec)
        between = features[half::every] if half and stride > 1 else None
        return cls(thinned, frames, between, inverse_norms(frames), score.rarity(frames, thinned.step_sec))

    @property
    def is_coarse(self) -> bool:
        return self.grid.step_sec >= 1.5 * DEFAULT_STEP_SEC

    def cosines(self, embedding: np.ndarray) -> np.ndarray:
        """``(T,)``, for an embedding of length 1."""
        return self.frames @ embedding.astype(self.frames.dtype) * self.inverse_norms


@dataclass(frozen=True, eq=False)
class Searchable:
    clip: EncodedClip  # without its hands
    scene: Scene | None  # None where frames and text share no space
    encoded: "ModelClip | None" = None  # by the trained model
    recorded_at: datetime | None = None

    @property
    def duration_sec(self) -> float:
        return clip_duration_sec(self.clip)

    def query(self, text: str) -> Query:
        ids: dict[str, Any] = dict(clip_uid=self.clip.name, annotation_uid="question", query_idx=0)
        return Query(**ids, text=text, duration_sec=self.duration_sec)


def inverse_norms(rows: np.ndarray) -> np.ndarray:
    return 1 / np.linalg.norm(rows, axis=-1).clip(1e-12)


def clip_duration_sec(clip: EncodedClip) -> float:
    return clip.duration_sec or len(clip.features) * (clip.meta.step_sec or 0)
