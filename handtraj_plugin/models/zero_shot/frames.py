"""A clip's frames, as the zero-shot model reads them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...structures import TimeGrid
from .peaks import gaussian


@dataclass(frozen=True, eq=False)
class SampledFrames:
    frames: np.ndarray  # (T, C), a view of the clip's features
    inverse_norms: np.ndarray  # (T,)
    is_blank: np.ndarray  # (T,): it shows nothing, as a black frame does
    rarity: np.ndarray  # (T,), from -1 to 1
    every: float  # the clip's steps from one of these frames to the next
    between: np.ndarray | None = None  # the frames halfway to the next, where the features have them

    def grid(self, of_clip: TimeGrid) -> TimeGrid:
        return TimeGrid(len(self.frames), of_clip.step_sec * self.every, of_clip.start_sec)

    def cosines(self, embedding: np.ndarray) -> np.ndarray:
        """``(T,)``, for an embedding of length 1. A blank frame fits any text a little, so it gets the lowest."""
        cosines = self._products(embedding)
        if self.is_blank.any():
            cosines[self.is_blank] = -1 if self.is_blank.all() else cosines[~self.is_blank].min()
        return cosines

    def resemblance(self, row: int, sigma: float) -> np.ndarray:
        """``(T,)`` z-scores of how like each frame is to the other frames within about ``sigma`` rows of ``row``.

        The clip's mean frame is taken from all of them first.
        """
        window = gaussian(sigma)
        first = max(0, row - len(window) // 2)
        weights = window[first - row + len(window) // 2 :][: len(self.frames) - first]
        near = slice(first, first + len(weights))

        centred = self.frames[near] * self.inverse_norms[near, None] - self._mean
        prototype = weights @ centred
        products = self._products(prototype) - self._mean @ prototype
        products[near] -= weights * np.square(centred).sum(1)  # a frame's likeness to itself is no evidence
        return (products - products.mean()) / max(products.std(), 1e-6)

    def with_between(self, gaps: Sequence[int], frames: np.ndarray, is_blank: np.ndarray) -> "SampledFrames":
        """At half the step: ``frames`` fill these gaps, and the rest is interpolated. Gap ``i`` follows row ``i``."""
        units, blank = _doubled(self.frames * self.inverse_norms[:, None]), _doubled(self.is_blank * 1.0) > 0
        rows = 2 * np.array(gaps, int) + 1
        units[rows], blank[rows] = unit(frames), is_blank
        return SampledFrames(units, np.ones(len(units), np.float32), blank, _doubled(self.rarity), self.every / 2)

    @cached_property
    def _mean(self) -> np.ndarray:
        return self.inverse_norms @ self.frames / len(self.frames)

    def _products(self, vector: np.ndarray) -> np.ndarray:
        return self.frames @ vector.astype(self.frames.dtype) * self.inverse_norms


def unit(rows: np.ndarray) -> np.ndarray:
    return rows * inverse_norms(rows)[..., None]


def inverse_norms(rows: np.ndarray) -> np.ndarray:
    return 1 / np.linalg.norm(rows, axis=-1).clip(1e-12)


def _doubled(rows: np.ndarray) -> np.ndarray:
    """With the mean of each two neighbours between them."""
    doubled = rows.repeat(2, 0)[:-1]
    doubled[1::2] = (rows[:-1] + rows[1:]) / 2
    return doubled
