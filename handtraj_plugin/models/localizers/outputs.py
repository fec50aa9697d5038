"""A network's inputs and raw output, and the predictions that are made of it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...structures import Prediction
from ...structures.data_sample import NLQDataSample
from ..layers import full_precision
from .fallback import untrained_answer

Inputs = Mapping[str, Tensor]


class Outputs(NamedTuple):
    """For ``B`` queries. The last two need late fusion, and a space that frames and text share."""

    head: Any  # Points or Curves
    gates: dict[str, Tensor]  # by stream, (B, blocks)
    cosines: Tensor | None = None  # (B, T): the untrained score
    untrained: Tensor | None = None  # (B,): the queries that get the untrained answer


def all_spans(inputs: Inputs) -> Tensor:
    """``(B, K, 2)``: each query's own answer, and then the others to its question."""
    own = inputs["spans"][:, None]
    return torch.cat([own, inputs["other_spans"]], 1) if "other_spans" in inputs else own


def decode(head: Any, passes: Iterable[Outputs], samples: Sequence[NLQDataSample]) -> Sequence[NLQDataSample]:
    """Give each sample its ``prediction``. ``passes`` has a row for each, in order. The head's weights are not read."""
    for sample, (outputs, row, answer) in zip(samples, _rows(head, passes), strict=True):
        query, grid = sample.query, sample.grid
        gates = {name: gate[row].tolist() for name, gate in outputs.gates.items()}
        if outputs.cosines is not None and outputs.untrained is not None and outputs.untrained[row]:
            answer = untrained_answer(outputs.cosines[row], outputs.head.mask[row], grid.step_sec, head.max_spans)
            gates = {}
        spans, scores, timeline = answer
        sample.prediction = Prediction(
            clip_uid=query.clip_uid,
            annotation_uid=query.annotation_uid,
            query_idx=query.query_idx,
            spans_sec=np.clip(grid.to_seconds(spans), 0, query.duration_sec or grid.duration_sec),
            scores=scores,
            timeline=timeline,
            gates=gates,
        )
    return samples


def _rows(head: Any, passes: Iterable[Outputs]) -> Iterator[tuple[Outputs, int, tuple]]:
    for outputs in passes:
        with full_precision(outputs.head[0]):
            answers = head.predict(outputs.head)
        for row, answer in enumerate(answers):
            yield outputs, row, answer
