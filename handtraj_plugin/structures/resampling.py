"""Reading a signal with gaps, recorded at any rate, at other times."""

import numpy as np


def resample(
    times: np.ndarray, values: np.ndarray, seen: np.ndarray, at: np.ndarray, *, reach_sec: float, max_gap_sec: float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Sample ``values (N, ...)``, recorded at rising ``times (N,)`` and valid where ``seen (N,)``, at the times ``at``.

    A time between two valid rows at most ``max_gap_sec`` apart gets their interpolation. Any other gets the nearest
    valid row within ``reach_sec``, or within half the recording's own interval if that is longer. Returns
    float32 values, zero where nothing was in reach, and their mask.
    """
    times, values, at = np.asarray(times), np.asarray(values), np.asarray(at)
    rows = np.flatnonzero(seen)
    if not len(rows):
        return np.zeros(at.shape + values.shape[1:], np.float32), np.zeros(at.shape, bool)
    if len(times) > 1:
        reach_sec = max(reach_sec, float(np.median(np.diff(times))) / 2)
    after = np.searchsorted(times[rows], at)
    before, after = rows[np.maximum(after - 1, 0)], rows[np.minimum(after, len(rows) - 1)]
    to_before, to_after, gap = np.abs(at - times[before]), np.abs(times[after] - at), times[after] - times[before]
    bridged = (gap > 0) & (gap <= max_gap_sec)
    mask = bridged | (np.minimum(to_before, to_after) <= reach_sec * (1 + 1e-4))
    share = np.where(bridged, to_before / np.where(bridged, gap, 1), to_after < to_before)
    weights = np.stack([1 - share, share]).astype(np.float32) * mask
    weights = weights.reshape(weights.shape + (1,) * (values.ndim - 1))
    return weights[0] * values[before] + weights[1] * values[after], mask


def bursts(times: np.ndarray, *, keep: float, burst_sec: float, rng: np.random.Generator) -> np.ndarray:
    """A random mask over rising ``times`` that is true ``keep`` of the time, in runs that average ``burst_sec``."""
    mean_sec = np.array([burst_sec, burst_sec * (1 - keep) / keep])
    starts_off = int(rng.random() >= keep)
    ends = [float(times[0])] if len(times) else [0.0]
    while len(times) and ends[-1] <= times[-1]:
        ends.append(ends[-1] + rng.exponential(mean_sec[(starts_off + len(ends) - 1) % 2]))
    return (np.searchsorted(ends, times, side="right") - 1 + starts_off) % 2 == 0
