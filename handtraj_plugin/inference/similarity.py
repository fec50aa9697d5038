"""Answers without a trained model: the peaks, over time, of a question's similarity to the frames."""

import numpy as np

from ..structures import Prediction, Query

_SMOOTH_SEC = 1.0  # to each side. One frame may be blurred or blocked, and an action lasts seconds.
_MAX_SPANS = 5


def similarity_answer(query: Query, embedding: np.ndarray, frames: np.ndarray, step_sec: float) -> Prediction:
    """Each span is a peak at half its height above the video's median, and its score is the peak's cosine."""
    return curve_answer(query, similarity_curve(embedding, frames, np.linalg.norm(frames, axis=1), step_sec), step_sec)


def similarity_curve(embedding: np.ndarray, frames: np.ndarray, norms: np.ndarray, step_sec: float) -> np.ndarray:
    cosine = frames @ embedding.astype(frames.dtype) / (norms * np.linalg.norm(embedding)).clip(1e-12)
    return _smoothed(cosine, round(_SMOOTH_SEC / step_sec))


def curve_answer(query: Query, curve: np.ndarray, step_sec: float) -> Prediction:
    peaks, rows = zip(*_peaks(curve), strict=True)
    return Prediction(
        clip_uid=query.clip_uid,
        annotation_uid=query.annotation_uid,
        query_idx=query.query_idx,
        spans_sec=_to_seconds(np.array(rows), len(curve), step_sec, query.duration_sec or len(curve) * step_sec),
        scores=curve[list(peaks)],
        timeline=(curve - curve.min()) / max(np.ptp(curve), 1e-12),
    )


def _smoothed(values: np.ndarray, reach: int) -> np.ndarray:
    window = np.ones(2 * reach + 1)
    return (np.convolve(values, window) / np.convolve(np.ones(len(values)), window))[reach : reach + len(values)]


def _peaks(curve: np.ndarray) -> list[tuple[int, tuple[int, int]]]:
    """The highest peaks, each with its first row and the row after its last. Their spans do not overlap."""
    median, free = np.median(curve), np.ones(len(curve), bool)
    padded = np.pad(curve, 1, constant_values=-np.inf)
    summits = np.flatnonzero((curve >= padded[:-2]) & (curve >= padded[2:]))
    peaks: list[tuple[int, tuple[int, int]]] = []
    for peak in summits[np.argsort(-curve[summits], kind="stable")]:
        if free[peak] and len(peaks) < _MAX_SPANS:
            inside = free & (curve >= curve[peak] - abs(curve[peak] - median) / 2)
            outside = np.flatnonzero(~np.pad(inside, 1)) - 1
            start, stop = outside[outside < peak].max() + 1, outside[outside > peak].min()
            free[start:stop] = False
            peaks.append((peak, (start, stop)))
    return peaks


def _to_seconds(rows: np.ndarray, num_rows: int, step_sec: float, duration_sec: float) -> np.ndarray:
    """A row covers half a step to each side of its own time, and the last one the rest of the video."""
    return np.where(rows == num_rows, duration_sec, (rows - 0.5) * step_sec).clip(0, duration_sec)
