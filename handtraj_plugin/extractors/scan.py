"""One decoding pass over a video, which feeds the hand tracker, the frame encoder or both."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from ..errors import InputError
from ..structures import HandTrack
from ..video.reader import open_video
from .hands import HandDetector

if TYPE_CHECKING:
    from .encoders import FrozenEncoder

T = TypeVar("T")
MAX_SIDE = 640  # both models look at about 224 pixels: the encoder of the frame, the landmarker of each hand
_BATCH_FRAMES = 16
_FRAMES_AHEAD = 16


@dataclass(frozen=True, eq=False)
class Scan:
    features: np.ndarray | None  # (T, C); row i is of the frame on screen at i * step_sec
    hands: HandTrack | None
    duration_sec: float
    frame_size: tuple[int, int]  # width and height, upright


def check_step(step_sec: float) -> None:
    if not 0.033 <= step_sec <= 60:
        raise InputError(f"the step must be from 0.033 to 60 seconds, not {step_sec:g}")


def scan_video(
    path: Path,
    step_sec: float,
    *,
    encoder: "FrozenEncoder | None" = None,
    detector: HandDetector | None = None,
    progress: Callable[[float], object] = lambda share: None,
    method: str = "exact",
) -> Scan:
    """``progress`` is told, once a step, the share of the video that is done. ``method`` is one of the encoder's."""
    check_step(step_sec)
    per_step = detector.per_step if detector else 1
    batch: list[np.ndarray] = []
    features: list[np.ndarray] = []
    with open_video(path, MAX_SIDE) as video, ExitStack() as stack:
        tracker = stack.enter_context(detector.tracker()) if detector else None
        frames = stack.enter_context(closing(_ahead(video.sample(step_sec, per_step))))
        for index, (time_sec, frame) in enumerate(frames):
            if tracker:
                tracker.add(time_sec, frame)
            if index % per_step:
                continue
            if encoder:
                if len(batch) == _BATCH_FRAMES:
                    features.append(encoder.encode_frames_by(method, batch))
                    batch = []
                batch.append(frame)
            progress(time_sec / max(video.declared_sec, time_sec + step_sec))
    return Scan(
        np.concatenate([*features, encoder.encode_frames_by(method, batch)]) if encoder else None,
        replace(tracker.finish(), frame_size=video.frame_size) if tracker else None,
        video.decoded_sec,
        video.frame_size,
    )


def _ahead(items: Iterator[T]) -> Generator[T, None, None]:
    """``items``, computed a few ahead in another thread. FFmpeg and the models both release the GIL."""
    with ThreadPoolExecutor(1) as thread:
        coming = deque(thread.submit(next, items, None) for _ in range(_FRAMES_AHEAD))
        while (item := coming.popleft().result()) is not None:
            coming.append(thread.submit(next, items, None))
            yield item
