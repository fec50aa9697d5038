"""Curves over time, and the spans that their peaks cover."""

from functools import lru_cache

import numpy as np


def gaussian(sigma: float) -> np.ndarray:
    """A window over ``sigma`` rows, whose middle is 1."""
    reach = int(3 * sigma + 0.5)
    return np.exp(-0.5 * (np.arange(-reach, reach + 1) / max(sigma, 1e-6)) ** 2)


def smoothed(values: np.ndarray, sigma: float) -> np.ndarray:
    """Gaussian smoothing over ``sigma`` rows. Near the ends, it is the mean of the rows that there are."""
    window, own, totals = _smoothing(len(values), sigma)
    return np.convolve(values, window)[own] / totals


@lru_cache(1024)  # each question smooths every clip of a folder
def _smoothing(length: int, sigma: float) -> tuple[np.ndarray, slice, np.ndarray]:
    window = gaussian(sigma)
    own = slice(len(window) // 2, len(window) // 2 + length)
    return window, own, np.convolve(np.ones(length), window)[own]


def rises(values: np.ndarray, reach: int) -> np.ndarray:
    """For each row, the mean of the ``reach`` rows after it less that of those before. Past the ends is the mean."""
    sums = np.concatenate([[0], np.cumsum(values - values.mean())])
    rows = np.arange(len(values))
    first, stop = (rows - reach).clip(0), (rows + 1 + reach).clip(max=len(values))
    after = (sums[stop] - sums[rows + 1]) / (stop - rows - 1).clip(1)
    before = (sums[rows] - sums[first]) / (rows - first).clip(1)
    return after - before


def summits(curve: np.ndarray) -> list[int]:
    """The rows of the local maxima, the highest first."""
    padded = np.pad(curve, 1, constant_values=-np.inf)
    rows = np.flatnonzero((curve >= padded[:-2]) & (curve >= padded[2:]))
    return rows[np.argsort(-curve[rows], kind="stable")].tolist()


def extent(excess: np.ndarray, peak: int, free: np.ndarray, drop: float) -> tuple[int, int]:
    """The first and last of the ``free`` rows around ``peak`` that have the largest sum of ``excess``.

    This is BLAST's X-drop extension: a dip is crossed unless it costs more than the share ``drop`` of the sum so far.
    So a long span outlasts some noise, and two spans with a clear gap stay apart.
    """
    first = last = peak
    for _ in range(2):  # what one side has gained may carry the other over a dip
        first = peak - _reach(excess[:peak][::-1], free[:peak][::-1], excess[peak : last + 1].sum(), drop)
        last = peak + _reach(excess[peak + 1 :], free[peak + 1 :], excess[first : peak + 1].sum(), drop)
    return first, last


def crossing(excess: np.ndarray, inside: int, outside: int) -> float:
    """Where ``excess`` passes zero between two neighbouring rows. At the curve's ends, it goes on for one more row."""
    if not 0 <= outside < len(excess):
        return float(outside)
    if not excess[outside] < 0 <= excess[inside]:
        return (inside + outside) / 2
    return float(np.interp(0, excess[[outside, inside]], [outside, inside]))


def _reach(excess: np.ndarray, free: np.ndarray, gained: float, drop: float) -> int:
    """How many of these rows, from the first on, are added to a span whose sum is ``gained``."""
    sums = gained + np.concatenate([[0], np.cumsum(excess)])
    goes_on = free & (sums >= (1 - drop) * np.maximum.accumulate(sums))[1:]
    stop = np.append(goes_on, False).argmin()
    return int(sums[: stop + 1].argmax())
