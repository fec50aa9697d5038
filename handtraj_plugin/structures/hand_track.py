"""Both hands' skeletons through a clip."""

from dataclasses import dataclass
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
    """

    landmarks: np.ndarray
    times: np.ndarray

    @classmethod
    def empty(cls) -> "HandTrack":
        return cls(np.zeros((0, 2, NUM_JOINTS, 4), np.float32), np.zeros(0))

    @property
    def detected(self) -> np.ndarray:
        """``(N, 2, 21)``: which landmarks were found."""
        return self.landmarks[..., 3] > 0

    def sample(self, at: np.ndarray, *, reach_sec: float, max_gap_sec: float = 0) -> tuple[np.ndarray, np.ndarray]:
        """Landmarks ``(*at.shape, 2, 21, 4)`` and their mask. Each hand is resampled by itself: see ``resample``."""
        detected = self.detected
        values = np.zeros((*detected.shape, 5), np.float32)  # the fifth channel carries the mask through interpolation
        np.copyto(values[..., :4], self.landmarks, where=detected[..., None])
        values[..., 4] = detected
        hands = [
            resample(self.times, values[:, side], seen, at, reach_sec=reach_sec, max_gap_sec=max_gap_sec)[0]
            for side, seen in enumerate(detected.any(-1).T)
        ]
        sampled = np.stack(hands, axis=-3)
        mask = sampled[..., 4] > 0.999
        return sampled[..., :4] * mask[..., None], mask

    def steps_seen(self, grid: TimeGrid) -> np.ndarray:
        """``(T,)``: the steps at which a model gets at least one hand."""
        seen = self.detected.any((1, 2))
        return resample(self.times, seen, seen, grid.sample_times()[:, 0], reach_sec=grid.step_sec / 2)[1]
