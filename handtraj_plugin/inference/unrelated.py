"""Descriptions that fit few frames, against which a zero-shot confidence is judged."""

import hashlib
from contextlib import suppress
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..extractors.encoders import FrozenEncoder
from ..fileio.arrays import Npz, reading
from ..fileio.atomic import atomic_write

# Everyday sights of many kinds, so that few of them describe any one frame.
UNRELATED = (
    *("washing the dishes", "a phone", "driving a car", "a chair", "folding clothes", "a cardboard box"),
    *("typing on a laptop", "a pair of shoes", "sweeping the floor", "a window", "walking down a street", "a tree"),
    *("reading a book", "a plastic bag", "watering the plants", "a cat", "painting a wall", "the television"),
    *("tightening a bolt", "the bed", "talking to someone", "a ladder", "opening a door", "the bathroom sink"),
    *("paying at a shop", "a backpack", "playing cards", "a ball", "cutting wood", "a wrist watch"),
    *("climbing the stairs", "a parked truck"),
)


def encode_unrelated(encoder: FrozenEncoder, folder: Path | None) -> np.ndarray:
    """The mean of their unit embeddings. That takes seconds, so it is kept in ``folder`` unless that is None."""
    key = hashlib.sha256(repr((encoder.frame_settings("exact"), UNRELATED)).encode()).hexdigest()
    path = None if folder is None else folder / f"{key[:32]}.npz"
    if path:
        with suppress(InputError), reading(path), Npz(path) as archive:
            return archive.array("mean")
    rows = encoder.embed_texts(list(UNRELATED))
    mean = (rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)).mean(0)
    if path:
        with suppress(InputError), atomic_write(path) as file:
            np.savez(file, mean=mean)
    return mean
