"""The plain way to find hands: MediaPipe's hand landmarker in video mode, which searches whole frames, forwards."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ...errors import require
from ...structures import HandTrack
from .sides import is_same_hand
from .sightings import Sightings

_PALM_SCORE = 0.3  # low, since a palm is only a proposal, which the landmark model then checks


@contextmanager
def native_log_silenced() -> Iterator[None]:
    """MediaPipe's and LiteRT's C++ write notes straight to descriptor 2, and have no setting for it."""
    stderr = os.dup(2)
    try:
        with open(os.devnull, "wb") as null:
            os.dup2(null.fileno(), 2)
        yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


def open_landmarker(bundle: bytes, confidence: float) -> Any:
    tasks = require("mediapipe", "video").tasks
    options = tasks.vision.HandLandmarkerOptions(
        tasks.BaseOptions(model_asset_buffer=bundle),
        tasks.vision.RunningMode.VIDEO,
        num_hands=2,
        min_hand_detection_confidence=min(confidence, _PALM_SCORE),
        min_hand_presence_confidence=confidence,
    )
    return tasks.vision.HandLandmarker.create_from_options(options)


class LandmarkerTracker:
    """Takes a clip's frames in order, and keeps nothing of them but the landmarks."""

    def __init__(self, landmarker: Any) -> None:
        self._landmarker = landmarker
        self._mediapipe = require("mediapipe", "video")
        self._sightings = Sightings()
        self._times: list[float] = []
        self._seen: list[bool] = []

    def add(self, time_sec: float, frame: np.ndarray) -> None:
        image = self._mediapipe.Image(self._mediapipe.ImageFormat.SRGB, frame)
        with native_log_silenced():
            # The landmarker wants strictly rising milliseconds, and uses only their order.
            result = self._landmarker.detect_for_video(image, len(self._times))
        hands = [
            (
                np.array([(joint.x, joint.y, joint.z) for joint in joints]),
                label.score if label.category_name == "Right" else 1 - label.score,
            )
            for joints, (label,) in zip(result.hand_landmarks, result.handedness, strict=True)
        ]
        if len(hands) == 2 and is_same_hand(*(joints[:, :2] * frame.shape[1::-1] for joints, _ in hands)):
            hands.pop(int(np.argmin([abs(right - 0.5) for _, right in hands])))
        self._sightings.add(time_sec, hands)
        self._times.append(time_sec)
        self._seen.append(bool(hands))

    def finish(self) -> HandTrack:
        return self._sightings.track(np.tile(~_flashes(np.array(self._seen, bool), np.array(self._times)), (2, 1)).T)


def _flashes(seen: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Frames with a hand although the several frames examined within a second have none: mostly hand-shaped things."""
    first, stop = np.searchsorted(times, [times - 1, times + 1])
    count = np.concatenate([[0], np.cumsum(seen)])
    return seen & (count[stop] - count[first] == 1) & (stop - first > 4)
