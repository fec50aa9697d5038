"""Hand skeletons from a clip's frames, with MediaPipe's hand landmarker in video mode."""

import os
import platform
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError, require
from ..structures import NUM_JOINTS, HandTrack
from .defaults import DEFAULT_CONFIDENCE, DEFAULT_PER_STEP
from .hand_model import hand_model, model_digest
from .hand_sides import is_same_hand, swapped_frames

_MAX_PER_STEP = 16
PALM_CONFIDENCE = 0.3  # low, since a palm is only a proposal, which the landmark model then checks
TRACKER_VERSION = 1  # raise it when the same frames give other hands, so that cached ones are not used


def has_mediapipe() -> bool:
    """Answered without the import, which takes half a second."""
    return find_spec("mediapipe") is not None


def require_mediapipe() -> None:
    if has_mediapipe():
        return
    if (platform.system(), platform.machine()) in (("Linux", "aarch64"), ("Darwin", "x86_64")):
        raise InputError(
            f"finding hands needs MediaPipe, which has no usable release for {platform.system()} on"
            f" {platform.machine()}. Use a model without hands, or run `handtraj extract hands` on another computer"
        )
    require("mediapipe", "video")


@dataclass(frozen=True)
class HandDetector:
    """How to look for hands: in ``per_step`` frames of each step, keeping those that reach ``confidence``."""

    model: Path = field(default_factory=hand_model)
    per_step: int = DEFAULT_PER_STEP
    confidence: float = DEFAULT_CONFIDENCE

    def __post_init__(self) -> None:
        if not 1 <= self.per_step <= _MAX_PER_STEP:
            raise InputError(f"the frames a step must be from 1 to {_MAX_PER_STEP}, not {self.per_step}")
        if not 0 < self.confidence < 1:
            raise InputError(f"the confidence must lie between 0 and 1, not {self.confidence}")

    @cached_property
    def name(self) -> str:
        return f"mediapipe hand landmarker {model_digest(self.model)}"

    @property
    def settings(self) -> dict[str, Any]:
        """All that the result depends on, beside the video and the step."""
        return {"detector": self.name, "per_step": self.per_step, "confidence": self.confidence}

    @contextmanager
    def tracker(self) -> Iterator["HandTracker"]:
        """A tracker for one clip. A landmarker remembers the hands that it saw last, so none is used twice."""
        require_mediapipe()
        try:
            tasks = require("mediapipe", "video").tasks
            options = tasks.vision.HandLandmarkerOptions(
                tasks.BaseOptions(model_asset_buffer=self.model.read_bytes()),
                tasks.vision.RunningMode.VIDEO,
                num_hands=2,
                min_hand_detection_confidence=min(self.confidence, PALM_CONFIDENCE),
                min_hand_presence_confidence=self.confidence,
            )
            with _native_log_silenced():
                landmarker = tasks.vision.HandLandmarker.create_from_options(options)
        except InputError:
            raise
        except (ImportError, OSError) as error:  # from the dynamic loader
            raise InputError(
                f"MediaPipe cannot start ({error}). On Debian: apt install libgl1 libglib2.0-0 libegl1 libgles2"
            ) from None
        except (ValueError, RuntimeError) as error:
            raise InputError(f"{self.model}: MediaPipe cannot load this hand model: {error}") from None
        with landmarker:
            yield HandTracker(landmarker)


class HandTracker:
    """Takes a clip's frames in order, and keeps nothing of them but the landmarks."""

    def __init__(self, landmarker: Any) -> None:
        self._landmarker = landmarker
        self._mediapipe = require("mediapipe", "video")
        self._landmarks, self._right, self._times = array("f"), array("f"), array("d")

    def add(self, time_sec: float, frame: np.ndarray) -> None:
        image = self._mediapipe.Image(self._mediapipe.ImageFormat.SRGB, frame)
        with _native_log_silenced():
            # The landmarker wants strictly rising milliseconds, and uses only their order.
            result = self._landmarker.detect_for_video(image, len(self._times))
        hands, right = np.zeros((2, NUM_JOINTS, 4), np.float32), [0.5, 0.5]
        for place, (joints, (label,)) in enumerate(zip(result.hand_landmarks, result.handedness, strict=True)):
            hands[place] = [(joint.x, joint.y, joint.z, label.score) for joint in joints]
            right[place] = label.score if label.category_name == "Right" else 1 - label.score
        scores = hands[:, 0, 3]
        if scores.all() and is_same_hand(*(hands[..., :2] * frame.shape[1::-1])):
            hands[scores.argmin()] = 0
        self._landmarks.frombytes(hands.tobytes())
        self._right.extend(right)
        self._times.append(time_sec)

    def finish(self) -> HandTrack:
        landmarks = np.frombuffer(self._landmarks, np.float32).reshape(-1, 2, NUM_JOINTS, 4)
        times, right = np.array(self._times), np.array(self._right).reshape(-1, 2)
        landmarks[_flashes(landmarks[:, :, 0, 3].max(1) > 0, times)] = 0
        swapped = swapped_frames(landmarks[..., :2].mean(2), right, landmarks[:, :, 0, 3] > 0, times)
        landmarks[swapped] = landmarks[swapped, ::-1]
        return HandTrack(landmarks, times)


def _flashes(seen: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Frames with a hand although the several frames examined within a second have none: mostly hand-shaped things."""
    first, stop = np.searchsorted(times, [times - 1, times + 1])
    count = np.concatenate([[0], np.cumsum(seen)])
    return seen & (count[stop] - count[first] == 1) & (stop - first > 4)


@contextmanager
def _native_log_silenced() -> Iterator[None]:
    """MediaPipe's C++ writes warnings straight to descriptor 2, and has no setting for it."""
    stderr = os.dup(2)
    try:
        with open(os.devnull, "wb") as null:
            os.dup2(null.fileno(), 2)
        yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
