"""Overlap and suppression of time spans, ``(..., 2)`` arrays of start and end in any one unit."""

import numpy as np


def span_iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Intersection over union, broadcast over the leading axes. Spans without length overlap nothing."""
    overlap = np.minimum(a[..., 1], b[..., 1]) - np.maximum(a[..., 0], b[..., 0])
    hull = np.maximum(a[..., 1], b[..., 1]) - np.minimum(a[..., 0], b[..., 0])
    return np.maximum(overlap, 0) / np.where(hull > 0, hull, 1)


def soft_nms(
    spans: np.ndarray,
    scores: np.ndarray,
    *,
    max_spans: int = 5,
    sigma: float = 0.75,
    min_score: float = 0.001,
    max_iou: float = 1.0,
) -> tuple[np.ndarray, np.ndarray]:
    """Gaussian Soft-NMS that stops after ``max_spans``. Returns the indices kept, best first, and their scores.

    A span that overlaps a kept one by more than ``max_iou`` is dropped outright.
    """
    remaining = np.array(scores, dtype=np.float64)
    kept: list[int] = []
    kept_scores: list[float] = []
    for _ in range(min(max_spans, len(remaining))):
        best = int(remaining.argmax())
        if remaining[best] < min_score:
            break
        kept.append(best)
        kept_scores.append(remaining[best])
        ious = span_iou(spans[best], spans)
        remaining *= np.exp(-(ious**2) / sigma) * (ious <= max_iou)
        remaining[kept] = -1
    return np.array(kept, dtype=np.intp), np.array(kept_scores)
