"""Answers without a trained model: the peaks, over time, of a question's similarity to the frames."""

import numpy as np

from ..structures import UNTRAINED, Prediction, Query
from ..structures.peaks import cosines, peak_spans, smoothed


def similarity_answer(query: Query, embedding: np.ndarray, frames: np.ndarray, step_sec: float) -> Prediction:
    """Each span is a peak at half its height above the video's median, and its score is the peak's cosine."""
    return curve_answer(query, smoothed(cosines(np.asarray(frames), np.asarray(embedding)), step_sec), step_sec)


def curve_answer(query: Query, curve: np.ndarray, step_sec: float) -> Prediction:
    spans, scores, timeline = peak_spans(curve)
    return Prediction(
        clip_uid=query.clip_uid,
        annotation_uid=query.annotation_uid,
        query_idx=query.query_idx,
        spans_sec=(spans * step_sec).clip(0, query.duration_sec or len(curve) * step_sec),
        scores=scores,
        timeline=timeline,
        source=UNTRAINED,
    )
