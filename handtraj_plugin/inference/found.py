"""Whether a question's best moment stands out, judged against descriptions that have nothing to do with it."""

import hashlib
import math
from contextlib import suppress
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..extractors.encoders import FrozenEncoder
from ..fileio.arrays import read_npy, reading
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
LEAST_PROBABILITY = 0.2
_MARGIN = 0.65


def stands_out(score: float, unrelated: np.ndarray, num_steps: int, *, width: int) -> bool:
    """Whether ``score`` is far above the ``unrelated`` descriptions' scores for the same moment.

    The best of ``n`` chance scores lies about ``sqrt(2 ln n)`` deviations above their mean, so the bar rises in that
    way with the steps searched. Where those all score alike, a quarter of the deviation of random directions in
    ``width`` dimensions stands in.
    """
    deviations = (score - unrelated.mean()) / max(unrelated.std(), 0.25 / math.sqrt(width))
    return bool(deviations > _MARGIN * math.sqrt(2 * math.log(max(num_steps, 10))))


def unrelated_embeddings(encoder: FrozenEncoder, folder: Path | None) -> np.ndarray:
    """``(len(UNRELATED), C)``. They take seconds to make, so they are kept in ``folder`` unless that is None."""
    if folder is None:
        return encoder.embed_texts(list(UNRELATED))
    key = hashlib.sha256(repr((encoder.settings("exact"), UNRELATED)).encode()).hexdigest()[:32]
    path = folder / f"{key}.npy"
    with suppress(InputError), reading(path), path.open("rb") as file:
        return read_npy(file)
    embeddings = encoder.embed_texts(list(UNRELATED))
    with suppress(InputError), atomic_write(path) as file:
        np.save(file, embeddings)
    return embeddings
