"""From the pipeline's results for several clips to a localizer's inputs."""

import zlib
from collections.abc import Sequence

import numpy as np
import torch

from ..registry import FUNCTIONS
from ..structures import Query, TimeGrid
from ..structures.data_sample import NLQDataSample


def _padded(arrays: Sequence[np.ndarray], length: int, fill: float = 0) -> torch.Tensor:
    batch = np.zeros((len(arrays), length, *np.max([x.shape for x in arrays], 0)[1:]), arrays[0].dtype)
    if fill:
        batch.fill(fill)
    for row, array in zip(batch, arrays, strict=True):
        row[tuple(map(slice, array.shape))] = array
    return torch.from_numpy(batch)


def _with_mask(name: str, arrays: Sequence[np.ndarray], length: int) -> dict[str, torch.Tensor]:
    valid = [np.ones(len(array), bool) for array in arrays]
    return {name: _padded(arrays, length), f"{name}_mask": _padded(valid, length)}


def question_inputs(tokens: Sequence[np.ndarray]) -> dict[str, torch.Tensor]:
    return _with_mask("text", tokens, max(map(len, tokens)))


def _number(name: str) -> int:
    return zlib.crc32(name.encode(errors="replace"))


def data_sample(query: Query, grid: TimeGrid) -> NLQDataSample:
    sample = NLQDataSample()
    for name, value in ("query", query), ("grid", grid):
        sample.set_field(value, name, field_type="metainfo")  # both are frozen: spare the constructor's deep copy
    return sample


@FUNCTIONS.register_module()
def nlq_collate(clips: Sequence[dict], round_steps: int = 1) -> dict:
    """Pad to the batch's largest clip and query. Each key ``K`` that has a ``K_mask`` is passed on as a stream.

    Lengths that are multiples of ``round_steps`` recur, which pays for small models: a CPU compiles its convolutions
    anew for each length.
    """
    videos, texts = [clip["video"] for clip in clips], [text for clip in clips for text in clip["texts"]]
    steps = -(-max(map(len, videos)) // round_steps) * round_steps
    inputs = _with_mask("video", videos, steps) | question_inputs(texts)
    inputs["step_sec"] = torch.tensor([clip["grid"].step_sec for clip in clips])
    for name in clips[0]:
        if f"{name}_mask" in clips[0]:
            inputs |= {key: _padded([clip[key] for clip in clips], steps) for key in (name, f"{name}_mask")}
    inputs["clip_index"] = torch.tensor([i for i, clip in enumerate(clips) for _ in clip["queries"]])
    if "embeddings" in clips[0]:
        inputs["embeddings"] = torch.from_numpy(np.concatenate([clip["embeddings"] for clip in clips]))
    if all("spans_sec" in clip for clip in clips):
        inputs["spans"] = torch.from_numpy(np.concatenate([c["grid"].to_steps(c["spans_sec"]) for c in clips])).float()
        inputs["query_ids"] = torch.tensor([_number(query.uid) for c in clips for query in c["queries"]])
        others = [c["grid"].to_steps(spans) for c in clips for spans in c.get("other_spans_sec", ())]
        if len(others) == len(texts) and (most := max(map(len, others))):
            inputs["other_spans"] = _padded(others, most, np.nan).float()
    samples = [data_sample(query, c["grid"]) for c in clips for query in c["queries"]]
    return dict(inputs=inputs, data_samples=samples)
