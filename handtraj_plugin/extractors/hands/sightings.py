"""Collecting the hands of each frame, in whatever order a tracker lists them, into a clip's left and right hands."""

from array import array
from collections.abc import Sequence

import numpy as np

from ...structures import NUM_JOINTS, HandTrack
from .sides import swapped_frames


class Sightings:
    """Takes 0.7 kB a frame."""

    def __init__(self) -> None:
        self._landmarks, self._right, self._times = array("f"), array("f"), array("d")

    def add(self, time_sec: float, hands: Sequence[tuple[np.ndarray, float]]) -> None:
        """Up to two hands: ``(21, 3)`` joints as fractions of the frame, and the probability of a right hand."""
        landmarks, rights = np.zeros((2, NUM_JOINTS, 4), np.float32), [0.5, 0.5]
        for place, (joints, right) in enumerate(hands):
            landmarks[place, :, :3], landmarks[place, :, 3], rights[place] = joints, max(right, 1 - right), right
        self._landmarks.frombytes(landmarks.tobytes())
        self._right.extend(rights)
        self._times.append(time_sec)

    def track(self, kept: np.ndarray) -> HandTrack:
        """The hands for which ``kept (N, 2)`` is true. It ends the collecting."""
        landmarks = np.frombuffer(self._landmarks, np.float32).reshape(-1, 2, NUM_JOINTS, 4)
        times, right = np.array(self._times), np.array(self._right).reshape(-1, 2)
        landmarks[~kept] = 0
        swapped = swapped_frames(landmarks[..., :2].mean(2), right, landmarks[:, :, 0, 3] > 0, times)
        landmarks[swapped] = landmarks[swapped, ::-1]
        return HandTrack(landmarks, times)
