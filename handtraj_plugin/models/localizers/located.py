"""What a localizer takes and gives."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from ...errors import InputError
from ...structures import TRAINED, UNTRAINED, Prediction, TimeGrid
from ...structures.data_sample import NLQDataSample
from ...structures.untrained_score import UntrainedScore

Inputs = Mapping[str, Tensor]


class Located(NamedTuple):
    """One query's answer, as tensors or arrays. A plain tuple of the first two or three does as well."""

    spans_sec: Any  # (K, 2), best first
    scores: Any  # (K,)
    timeline: Any = None  # (T,), from 0 to 1
    gates: Mapping[str, list[float]] | None = None  # by stream, the mean gate of each fusion block
    source: str = TRAINED


def untrained_answer(cosines: Tensor, grid: TimeGrid, score: UntrainedScore | None = None, **options: Any) -> Located:
    """From one question's ``cosines (T,)``. ``options`` are those of ``UntrainedScore.locate``."""
    return Located(*(score or UntrainedScore()).locate(as_array(cosines), grid, **options), source=UNTRAINED)


def to_prediction(row: Located, sample: NLQDataSample) -> Prediction:
    query, grid = sample.query, sample.grid
    spans, scores = as_array(row.spans_sec).astype(float), as_array(row.scores)
    if scores.ndim != 1 or (spans.shape != (len(scores), 2) and spans.size + scores.size):
        raise InputError(f"a model must give spans (K, 2) and scores (K,), not {spans.shape} and {scores.shape}")
    if np.isnan(spans).any() or np.isnan(scores).any():
        raise InputError(f"the model gives NaN for '{query.uid}'")
    spans = np.maximum.accumulate(spans.reshape(-1, 2), axis=1)  # a reversed span is an empty one
    return Prediction(
        clip_uid=query.clip_uid,
        annotation_uid=query.annotation_uid,
        query_idx=query.query_idx,
        spans_sec=spans.clip(0, query.duration_sec or grid.duration_sec),
        scores=scores,
        timeline=None if row.timeline is None else as_array(row.timeline)[: grid.num_steps],
        gates=dict(row.gates or {}),
        source=row.source,
    )


def as_array(values: Any) -> np.ndarray:
    return values.detach().float().cpu().numpy() if isinstance(values, Tensor) else np.asarray(values)
