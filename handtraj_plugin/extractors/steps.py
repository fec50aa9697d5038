"""Steps' frames through an encoder: in batches, on all cores, and checked."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from itertools import islice

import numpy as np

from ..errors import SetupError
from .encoders import FrozenEncoder
from .threads import core_threads, device_turn

Step = tuple[int, Sequence[np.ndarray]]  # a number that tells it from others, and the frames that the encoder needs
Row = tuple[int, np.ndarray]
_BATCH_FRAMES = 16
_ONE_CALL = threading.Lock()


def encode_steps(encoder: FrozenEncoder, method: str, steps: Iterable[Step]) -> Iterator[Row]:
    """Each step's number with its features, in order. ``steps`` is read only a little ahead."""
    steps = iter(steps)
    if encoder.runs_on_each_core:
        yield from _on_each_core(encoder, method, steps)
        return
    while batch := list(islice(steps, max(1, _BATCH_FRAMES // encoder.num_frames))):
        if encoder.is_thread_safe:
            rows = _encode(encoder, method, batch)
        else:
            with device_turn(encoder.device), _ONE_CALL:
                rows = _encode(encoder, method, batch)
        yield from rows


def _on_each_core(encoder: FrozenEncoder, method: str, steps: Iterator[Step]) -> Iterator[Row]:
    threads, cores = core_threads("frames")
    coming: deque[Future[list[Row]]] = deque()
    try:
        for step in steps:
            coming.append(threads.submit(_encode, encoder, method, [step]))
            if len(coming) > 2 * cores:
                yield from coming.popleft().result()
        while coming:
            yield from coming.popleft().result()
    finally:
        for future in coming:
            future.cancel()


def _encode(encoder: FrozenEncoder, method: str, batch: Sequence[Step]) -> list[Row]:
    numbers, clips = zip(*batch, strict=True)
    if encoder.num_frames == 1:
        features = np.asarray(encoder.encode_frames_by(method, [frame for (frame,) in clips]))
    else:
        features = np.asarray(encoder.encode_clips(clips))
    name = f"{encoder.source} ({type(encoder).__name__})"
    if features.ndim != 2 or len(features) != len(batch):
        raise SetupError(
            f"{name}: gave features of shape {features.shape} for {len(batch)} steps; it must give one row for each"
        )
    if not np.isfinite(features).all():
        raise SetupError(f"{name}: gave features that are not finite numbers")
    return list(zip(numbers, features, strict=True))
