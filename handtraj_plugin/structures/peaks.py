"""The untrained answer: the peaks, over time, of a question's similarity to the frames."""

import numpy as np

_SMOOTH_SEC = 1.0  # to each side. One frame may be blurred or blocked, and an action lasts seconds.
MAX_SPANS = 5


def cosines(frames: np.ndarray, embedding: np.ndarray) -> np.ndarray:
    """``(T,)``, of ``frames (T, C)`` and a question's ``embedding (C,)``."""
    return frames @ embedding / (np.linalg.norm(frames, axis=1) * np.linalg.norm(embedding)).clip(1e-12)


def smoothed(cosine: np.ndarray, step_sec: float) -> np.ndarray:
    """The curve whose peaks are the answers."""
    reach = round(_SMOOTH_SEC / step_sec)
    window = np.ones(2 * reach + 1)
    return (np.convolve(cosine, window) / np.convolve(np.ones(len(cosine)), window))[reach : reach + len(cosine)]


def peak_spans(curve: np.ndarray, max_spans: int = MAX_SPANS) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Spans ``(K, 2)`` in steps, best first; the curve at their peaks; and the curve stretched to fill 0 to 1.

    A span is a peak at half its height above the median. One that would touch a better span is that span's shoulder,
    and is left out. A row covers half a step to each side of its own time, and the last one the rest of the video.
    """
    median, free = np.median(curve), np.ones(len(curve), bool)
    padded = np.pad(curve, 1, constant_values=-np.inf)
    summits = np.flatnonzero((curve >= padded[:-2]) & (curve >= padded[2:]))
    peaks, rows = [], []
    for peak in summits[np.argsort(-curve[summits], kind="stable")]:
        if not free[peak]:
            continue
        inside = free & (curve >= curve[peak] - abs(curve[peak] - median) / 2)
        outside = np.flatnonzero(~np.pad(inside, 1)) - 1
        start, stop = outside[outside < peak].max() + 1, outside[outside > peak].min()
        is_shoulder = not free[max(start - 1, 0) : stop + 1].all()
        free[start:stop] = False
        if not is_shoulder:
            peaks.append(peak)
            rows.append((start, stop))
        if len(peaks) == max_spans:
            break
    ends = np.array(rows)
    timeline = (curve - curve.min()) / max(np.ptp(curve), 1e-12)
    return np.where(ends == len(curve), ends + 1, ends - 0.5), curve[peaks], timeline
