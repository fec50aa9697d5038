"""Both hands' skeletons through a clip."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from .resampling import resample
from .time_grid import TimeGrid

NUM_JOINTS = 21
_CHAINS = ((0, 1, 2, 3, 4), (0, 5, 6, 7, 8), (9, 10, 11, 12), (13, 14, 15, 16), (0, 17, 18, 19, 20), (5, 9, 13, 17))
HAND_BONES = tuple(bone for chain in _CHAINS for bone in pairwise(chain))


@dataclass(frozen=True, eq=False)
class HandTrack:
    """``landmarks (N, 2, 21, 4)`` at rising ``times (N,)`` in clip seconds, a row for every frame examined.

    Left hand, then right; MediaPipe's joint order; x and y as fractions of the frame, z relative to the wrist, and
    v, the detector's score, where 0 means undetected. Coordinates of an undetected landmark mean nothing.
    ``frame_size`` is the frame's width and height in pixels, where known. Unless ``on_picture``, the frame is
    not the video's but a view one metre wide, and z is the depth from the hands' usual place.
    ``method`` is that of the ``HandDetector`` which found the hands, and is stored with them.
    """

    landmarks: np.ndarray
    times: np.ndarray
    frame_size: tuple[int, int] | None = None
    on_picture: bool = True
    method: str | None = None

    def __post_init__(self) -> None:
        for name in ("landmarks", "times"):
            object.__setattr__(self, name, np.asarray(getattr(self, name)))

    @classmethod
    def empty(cls) -> "HandTrack":
        return cls(np.zeros((0, 2, NUM_JOINTS, 4), np.float32), np.zeros(0))

    @property
    def detected(self) -> np.ndarray:
        """``(N, 2, 21)``: which landmarks were found."""
        return self.landmarks[..., 3] > 0

    def sample(self, at: np.ndarray, *, reach_sec: float, max_gap_sec: float = 0) -> tuple[np.ndarray, np.ndarray]:
        """Landmarks ``(*at.shape, 2, 21, 4)`` and their mask. Each hand is resampled by itself: see ``resample``."""
        sampled = np.stack(
            [resample(self.times, *hand, at, reach_sec=reach_sec, max_gap_sec=max_gap_sec)[0] for hand in self._hands],
            axis=-3,
        )
        mask = sampled[..., 3] > 0
        sampled[~mask] = 0
        return sampled, mask

    @cached_property
    def _hands(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each hand's values and the rows that have it. An undetected landmark's v survives interpolation."""
        detected = self.detected
        values = np.where(detected[..., None], self.landmarks, np.array([0, 0, 0, -1e6], np.float32))
        return [(values[:, side].astype(np.float32), seen) for side, seen in enumerate(detected.max(-1).T)]

    def steps_seen(self, grid: TimeGrid) -> np.ndarray:
        """``(T,)``: the steps at which a model gets at least one hand."""
        seen = np.asarray(self.detected.any((1, 2)))
        return resample(self.times, seen, seen, grid.sample_times()[:, 0], reach_sec=grid.step_sec / 2)[1]
