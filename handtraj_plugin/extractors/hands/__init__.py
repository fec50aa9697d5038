"""Hand skeletons from a clip's frames, by either of two methods that share MediaPipe's hand model."""

import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ...errors import InputError, require
from ...structures import HandTrack
from ..defaults import DEFAULT_CONFIDENCE, DEFAULT_HAND_METHOD, DEFAULT_PER_STEP, HAND_METHODS
from .landmarker import LandmarkerTracker, native_log_silenced, open_landmarker
from .model import hand_model, model_digest, network_files

_MAX_PER_STEP = 16
_RUNTIMES = {"thorough": "ai_edge_litert", "plain": "mediapipe"}
# Stored files and the cache know a method by its number. Give it a new one when the same frames give other hands.
_VERSIONS = {"thorough": 2, "plain": 1}


def can_find_hands(method: str = DEFAULT_HAND_METHOD) -> bool:
    """Answered without the import, which takes up to half a second."""
    return find_spec(_RUNTIMES[method]) is not None


def require_hand_finder(method: str) -> None:
    if method not in HAND_METHODS:
        raise InputError(f"hands are found by the method {' or '.join(HAND_METHODS)}, not '{method}'")
    if can_find_hands(method):
        return
    if method == "plain" and (platform.system(), platform.machine()) == ("Linux", "aarch64"):
        raise InputError(
            "this model or data root has hands of the plain method. It needs MediaPipe, which has no usable release for"
            " Linux on aarch64. Run `handtraj extract hands --method plain` on another computer"
        )
    require(_RUNTIMES[method], "video")


class HandTracker(Protocol):
    """Takes the ``(height, width, 3)`` RGB frames of one clip, in order."""

    def add(self, time_sec: float, frame: np.ndarray) -> None: ...

    def finish(self) -> HandTrack: ...


@dataclass(frozen=True)
class HandDetector:
    """How to look for hands: in ``per_step`` frames of each step, keeping those that reach ``confidence``."""

    model: Path = field(default_factory=hand_model)
    per_step: int = DEFAULT_PER_STEP
    confidence: float = DEFAULT_CONFIDENCE
    method: str = DEFAULT_HAND_METHOD

    def __post_init__(self) -> None:
        require_hand_finder(self.method)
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
        version = _VERSIONS[self.method]
        return {"detector": self.name, "version": version, "per_step": self.per_step, "confidence": self.confidence}

    @contextmanager
    def tracker(self) -> Iterator[HandTracker]:
        """A tracker for one clip. It remembers the hands that it saw last, so none is used twice."""
        with ExitStack() as stack:
            try:
                with native_log_silenced():
                    tracker = self._start(stack)
            except InputError:
                raise
            except (ImportError, OSError) as error:  # from the dynamic loader
                raise InputError(
                    f"hands cannot be found ({error}). On Debian: apt install libgl1 libglib2.0-0 libegl1 libgles2"
                ) from None
            except (ValueError, RuntimeError) as error:
                raise InputError(f"{self.model}: cannot be loaded as a hand model: {error}") from None
            yield tracker

    def _start(self, stack: ExitStack) -> HandTracker:
        if self.method == "plain":
            return LandmarkerTracker(stack.enter_context(open_landmarker(self.model.read_bytes(), self.confidence)))
        from .networks import HandNetworks  # these import OpenCV
        from .search import HandSearch

        return HandSearch(HandNetworks(*network_files(self.model)), self.confidence)
