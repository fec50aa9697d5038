"""Fixed descriptions, against which a frame's fit to a question is judged."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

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
BLANK = "a blank black image"


class References(NamedTuple):
    """Their embeddings, of length 1."""

    unrelated: np.ndarray  # (32, C)
    blank: np.ndarray  # (C,)

    @classmethod
    def of(cls, encoder: FrozenEncoder, folder: Path | None) -> "References":
        """Encoding them takes seconds, so they are kept in ``folder`` unless that is None."""
        key = hashlib.sha256(repr((encoder.frame_settings("exact"), UNRELATED, BLANK)).encode()).hexdigest()
        path = None if folder is None else folder / f"{key[:32]}.npz"
        if path:
            with suppress(InputError), reading(path), Npz(path) as archive:
                return cls(archive.array("unrelated"), archive.array("blank"))
        rows = np.asarray(encoder.embed_texts([*UNRELATED, BLANK]), np.float32)
        rows = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)
        if path:
            with suppress(InputError), atomic_write(path) as file:
                np.savez(file, unrelated=rows[:-1], blank=rows[-1])
        return cls(rows[:-1], rows[-1])

    def is_blank(self, frames: np.ndarray, margin: float) -> np.ndarray:
        """``(T,)``: whether a frame's cosine with ``BLANK`` is more than ``margin`` above that with all the others."""
        leads = frames @ self.blank - (frames @ self.unrelated.T).max(1)
        return leads > margin * np.linalg.norm(frames, axis=1)
