"""The chance that an answer's first moment is right, and from it whether anything was found."""

import hashlib
import math
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..extractors.encoders import FrozenEncoder
from ..fileio.arrays import Npz, reading
from ..fileio.atomic import atomic_write
from ..structures.peaks import smoothed
from .searchable import Scene, inverse_norms

# Everyday sights of many kinds, so that few of them describe any one frame.
UNRELATED = (
    *("washing the dishes", "a phone", "driving a car", "a chair", "folding clothes", "a cardboard box"),
    *("typing on a laptop", "a pair of shoes", "sweeping the floor", "a window", "walking down a street", "a tree"),
    *("reading a book", "a plastic bag", "watering the plants", "a cat", "painting a wall", "the television"),
    *("tightening a bolt", "the bed", "talking to someone", "a ladder", "opening a door", "the bathroom sink"),
    *("paying at a shop", "a backpack", "playing cards", "a ball", "cutting wood", "a wrist watch"),
    *("climbing the stairs", "a parked truck"),
)


class Evidence(NamedTuple):
    lead: float  # of the description's cosine at the moment, over the mean of the unrelated descriptions'
    spread: float  # its cosine's deviation through the video: a description that fits all frames alike tells no time
    is_thing: bool = False


class Chances(NamedTuple):
    is_right: float
    is_there: float


@dataclass(frozen=True)
class Calibration:
    """The chance that the thing is there, from the lead, times the chance that this is its moment, from the spread.

    Both are logistic regressions, fitted with the default encoder on videos of up to ``fitted_sec``. The best of ``n``
    chance scores lies about ``sqrt(2 ln n)`` deviations high, so a longer search needs that much more lead. Real video
    gave no evidence strong enough to vouch for more than ``most``. The name of a thing fits a frame less well than an
    act does, present or not, and is credited with ``thing_lead``.
    """

    lead_weight: float = 31.0
    lead_bias: float = -1.3
    spread_weight: float = 40.0
    spread_bias: float = -1.9
    thing_lead: float = 0.03
    fitted_sec: float = 300.0
    most: float = 0.7
    found_from: float = 0.125

    def untrained(self, evidence: Evidence, searched_sec: float) -> Chances:
        luck = math.sqrt(2 * math.log(max(searched_sec, self.fitted_sec))) - math.sqrt(2 * math.log(self.fitted_sec))
        lead = evidence.lead + self.thing_lead * evidence.is_thing - luck * evidence.spread
        is_there = _sigmoid(self.lead_weight * lead + self.lead_bias)
        is_now = min(_sigmoid(self.spread_weight * evidence.spread + self.spread_bias), self.most)
        return Chances(is_there * is_now, is_there)

    def is_found(self, confidence: float | None) -> bool | None:
        return None if confidence is None else confidence >= self.found_from


def evidence_at(
    scene: Scene, time_sec: float, embedding: np.ndarray, unrelated: np.ndarray, smooth_sec: float
) -> Evidence:
    cosines = scene.cosines(embedding)
    row, sigma = scene.grid.to_steps(np.array(time_sec)), smooth_sec / scene.grid.step_sec
    own, others = (
        float(np.interp(row, np.arange(len(cosines)), smoothed(some, sigma)))
        for some in (cosines, scene.cosines(unrelated))
    )
    # Words of order may force a moment that is no peak at all. What varies elsewhere does not speak for it.
    return Evidence(own - others, min(float(cosines.std()), own - float(cosines.min())))


def encode_unrelated(encoder: FrozenEncoder, folder: Path | None) -> np.ndarray:
    """The mean of their unit embeddings. That takes seconds, so it is kept in ``folder`` unless that is None."""
    key = hashlib.sha256(repr((encoder.frame_settings("exact"), UNRELATED)).encode()).hexdigest()
    path = None if folder is None else folder / f"{key[:32]}.npz"
    if path:
        with suppress(InputError), reading(path), Npz(path) as archive:
            return archive.array("mean")
    rows = encoder.embed_texts(list(UNRELATED))
    mean = (rows * inverse_norms(rows)[:, None]).mean(0)
    if path:
        with suppress(InputError), atomic_write(path) as file:
            np.savez(file, mean=mean)
    return mean


def _sigmoid(logit: float) -> float:
    return (1 + math.tanh(logit / 2)) / 2
