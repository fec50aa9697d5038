"""Curves over time, and the spans that their peaks cover."""

from collections.abc import Iterator

import numpy as np


def smoothed(values: np.ndarray, sigma: float) -> np.ndarray:
    """Gaussian smoothing over ``sigma`` rows. The first and last values are taken to go on."""
    reach = int(3 * sigma + 0.5)
    window = np.exp(-0.5 * (np.arange(-reach, reach + 1) / max(sigma, 1e-6)) ** 2)
    padded = np.concatenate([values[:1].repeat(reach), values, values[-1:].repeat(reach)])
    return np.convolve(padded, window / window.sum(), "valid")


def rises(values: np.ndarray, reach: int) -> np.ndarray:
    """For each row, the mean of the ``reach`` rows after it less that of those before. Past the ends is the mean."""
    sums = np.concatenate([[0], np.cumsum(values - values.mean())])
    rows = np.arange(len(values))
    first, stop = (rows - reach).clip(0), (rows + 1 + reach).clip(max=len(values))
    after = (sums[stop] - sums[rows + 1]) / (stop - rows - 1).clip(1)
    before = (sums[rows] - sums[first]) / (rows - first).clip(1)
    return after - before


def usual_level(curve: np.ndarray) -> float:
    """The median, or the mean if that is lower, as it is where a peak fills most of the curve."""
    return float(min(np.median(curve), curve.mean()))


def peak_spans(curve: np.ndarray, depth: float) -> Iterator[tuple[int, float, float]]:
    """Each peak's row, and the start and end of its span in rows, the highest peak first.

    A span ends where the curve has fallen by the share ``depth`` of the peak's height above the usual. One that would
    touch a better span is that span's shoulder, and is left out. At the curve's ends a span goes on for one more row.
    """
    usual, free = usual_level(curve), np.ones(len(curve), bool)
    padded = np.pad(curve, 1, constant_values=-np.inf)
    summits = np.flatnonzero((curve >= padded[:-2]) & (curve >= padded[2:]))
    for peak in summits[np.argsort(-curve[summits], kind="stable")]:
        if not free[peak]:
            continue
        level = curve[peak] - depth * abs(curve[peak] - usual)
        outside = np.flatnonzero(~np.pad(free & (curve >= level), 1)) - 1
        before, after = outside[outside < peak].max(), outside[outside > peak].min()
        is_shoulder = not free[max(before, 0) : after + 1].all()
        free[before + 1 : after] = False
        if not is_shoulder:
            yield int(peak), _crossing(curve, level, before, before + 1), _crossing(curve, level, after, after - 1)


def _crossing(curve: np.ndarray, level: float, outside: int, inside: int) -> float:
    if not 0 <= outside < len(curve):
        return float(outside)
    return float(np.interp(level, curve[[outside, inside]], [outside, inside]))
