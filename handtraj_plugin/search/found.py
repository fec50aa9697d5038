"""Whether a question's best moment stands out, judged against descriptions that have nothing to do with it."""

import hashlib
import math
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
# Between these, a match model's probability decides nothing: from few labels, present and absent things both get it.
UNLIKELY, LIKELY = 0.1, 0.7
COSINE_MARGIN, LOGIT_MARGIN = 0.65, 0.85  # for the encoder's scores, and a trained model's


def stands_out(score: float, unrelated: np.ndarray, num_steps: int, margin: float, least_spread: float = 1e-6) -> bool:
    """Whether ``score`` is far above the ``unrelated`` descriptions' scores for the same moment.

    The best of ``n`` chance scores lies about ``sqrt(2 ln n)`` deviations above their mean, so the bar is a ``margin``
    times that, for the steps searched. ``least_spread`` stands in for the deviation where they all score alike.
    """
    deviations = (score - unrelated.mean()) / max(unrelated.std(), least_spread)
    return bool(deviations > margin * math.sqrt(2 * math.log(max(num_steps, 10))))


def encode_unrelated(encoder: FrozenEncoder, folder: Path | None, *, as_tokens: bool) -> list[np.ndarray]:
    """Each description's tokens or embedding. They take seconds, so they are kept in ``folder`` unless that is None."""
    encode = encoder.encode_tokens if as_tokens else encoder.embed_texts
    if folder is None:
        return list(encode(list(UNRELATED)))
    key = hashlib.sha256(repr((encoder.frame_settings("exact"), UNRELATED, as_tokens)).encode()).hexdigest()
    path = folder / f"{key[:32]}.npz"
    with suppress(InputError), reading(path), Npz(path) as archive:
        return [archive.array(f"arr_{index}") for index in range(len(UNRELATED))]
    arrays = list(encode(list(UNRELATED)))
    with suppress(InputError), atomic_write(path) as file:
        np.savez(file, *arrays)
    return arrays
