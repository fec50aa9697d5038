"""One decoding pass over a video, which feeds the hand tracker, the frame encoder or both."""

from collections import deque
from collections.abc import Callable, Container, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ..errors import InputError
from ..structures import HandTrack
from ..video.reader import open_video
from .hands import HandDetector

if TYPE_CHECKING:
    from .encoders import FrozenEncoder

T = TypeVar("T")
Progress = Callable[[float], object]  # is told the share of the video that is done
MAX_SIDE = 640  # both models look at about 224 pixels: the encoder of the frame, the landmarker of each hand
_FRAMES_AHEAD = 16


@dataclass(frozen=True, eq=False)
class Scan:
    features: np.ndarray | None  # (T, C); row i is of the frame on screen at i * step_sec * stride
    hands: HandTrack | None
    duration_sec: float
    frame_size: tuple[int, int]  # width and height, upright
    damage: str = ""  # what could not be decoded, in words


def damage_warning(video: Path, damage: str) -> str:
    return f"{video}: is {damage}; all that can be decoded is used"


def check_step(step_sec: float) -> None:
    if not 0.033 <= step_sec <= 60:
        raise InputError(f"the step must be from 0.033 to 60 seconds, not {step_sec:g}")


def leading_rows(rows: Container[int], start: int = 0) -> int:
    """How many rows there are before the first gap, which is not before ``start``."""
    return next(row for row in count(start) if row not in rows)


def scan_video(
    path: Path,
    step_sec: float,
    *,
    encoder: "FrozenEncoder | None" = None,
    detector: HandDetector | None = None,
    progress: Progress = lambda share: None,
    method: str = "exact",
    stride: int = 1,
    rows: dict[int, np.ndarray] | None = None,
    damage: list[str] | None = None,
    span_sec: tuple[float, float] | None = None,
) -> Scan:
    """Hands are tracked in every step, and one step in ``stride`` is encoded, by one of the encoder's methods.

    ``rows`` holds features by row. Those that it has are not encoded again, and the others are added as they come.
    ``damage`` is added to in the same way. With ``span_sec``, that part of the video stands for all of it.
    """
    check_step(step_sec)
    rows = {} if rows is None else rows
    if encoder and detector and encoder.num_frames > 1:  # they need different frames
        hands = scan_video(path, step_sec, detector=detector, progress=lambda share: progress(share / 2)).hands
        options: dict[str, Any] = dict(encoder=encoder, method=method, stride=stride, rows=rows, damage=damage)
        scan = scan_video(path, step_sec, progress=lambda share: progress((1 + share) / 2), **options)
        return replace(scan, hands=hands)
    row_sec, features = step_sec * stride, None
    first = 0 if detector else leading_rows(rows)
    num_rows = first
    with open_video(path, MAX_SIDE) as video, ExitStack() as stack:
        video.damage = [] if damage is None else damage
        if span_sec:
            video.narrow(*span_sec)
        tracker = stack.enter_context(detector.tracker()) if detector else None

        def steps() -> Iterator[Sequence[np.ndarray]]:
            if encoder and encoder.num_frames > 1:
                windows = video.windows(row_sec, encoder.num_frames, stride * encoder.per_step(step_sec), first)
                yield from stack.enter_context(closing(_ahead(windows, 2)))
                return
            per_row = stride * detector.per_step if detector else 1
            frames = stack.enter_context(closing(_ahead(video.sample(row_sec, per_row, first), _FRAMES_AHEAD)))
            for index, (time_sec, frame) in enumerate(frames):
                if tracker:
                    tracker.add(time_sec, frame)
                if index % per_row == 0:
                    yield [frame]

        def unknown(declared_sec: float) -> Iterator[tuple[int, Sequence[np.ndarray]]]:
            nonlocal num_rows
            for row, frames in enumerate(steps(), first):
                num_rows = row + 1
                if row not in rows:
                    yield row, frames
                progress(row / max(declared_sec / row_sec, row + 1))

        if encoder:
            from .steps import encode_steps  # hands alone need no torch

            rows.update(encode_steps(encoder, method, unknown(video.declared_sec)))
            features = np.stack([rows[row] for row in range(num_rows)])
        else:
            deque(unknown(video.declared_sec), maxlen=0)
    hands = replace(tracker.finish(), frame_size=video.frame_size) if tracker else None
    return Scan(features, hands, video.decoded_sec, video.frame_size, ", and ".join(video.damage))


def scan_times(
    path: Path, times_sec: Sequence[float], encoder: "FrozenEncoder", method: str, step_sec: float
) -> np.ndarray:
    """``(len(times_sec), C)``: the rows that ``scan_video`` would give for steps at these rising times."""
    from .steps import encode_steps

    offsets_sec = (np.arange(encoder.num_frames) - encoder.num_frames // 2) * step_sec / encoder.per_step(step_sec)
    with open_video(path, MAX_SIDE) as video:
        if encoder.num_frames == 1:
            steps = ([frame] for frame in video.seek(times_sec))
        else:
            steps = (list(video.seek((time_sec + offsets_sec).clip(0).tolist())) for time_sec in times_sec)
        return np.stack([row for _, row in encode_steps(encoder, method, enumerate(steps))])


def _ahead(items: Iterator[T], ahead: int) -> Generator[T, None, None]:
    """``items``, computed a few ahead in another thread. FFmpeg and the models both release the GIL."""
    with ThreadPoolExecutor(1) as thread:
        coming = deque(thread.submit(next, items, None) for _ in range(ahead))
        while (item := coming.popleft().result()) is not None:
            coming.append(thread.submit(next, items, None))
            yield item
