"""From the pipeline's results for several clips to a localizer's inputs."""

from collections.abc import Sequence

import numpy as np
import torch

from ..registry import FUNCTIONS
from ..structures.data_sample import NLQDataSample


def _padded(arrays: Sequence[np.ndarray], length: int) -> torch.Tensor:
    batch = np.zeros((len(arrays), length, *arrays[0].shape[1:]), arrays[0].dtype)
    for row, array in zip(batch, arrays, strict=True):
        row[: len(array)] = array
    return torch.from_numpy(batch)


@FUNCTIONS.register_module()
def nlq_collate(clips: Sequence[dict], round_steps: int = 1) -> dict:
    """Pad to the batch's longest clip and query. Each key ``K`` that has a ``K_mask`` is passed on as a stream.

    Lengths that are multiples of ``round_steps`` recur, which pays for small models: a CPU compiles its convolutions
    anew for each length.
    """
    videos, texts = [clip["video"] for clip in clips], [text for clip in clips for text in clip["texts"]]
    steps, inputs = -(-max(map(len, videos)) // round_steps) * round_steps, {}
    for name, arrays, length in ("video", videos, steps), ("text", texts, max(map(len, texts))):
        inputs[name] = _padded(arrays, length)
        inputs[f"{name}_mask"] = _padded([np.ones(len(array), bool) for array in arrays], length)
    for name in clips[0]:
        if f"{name}_mask" in clips[0]:
            inputs |= {key: _padded([clip[key] for clip in clips], steps) for key in (name, f"{name}_mask")}
    inputs["clip_index"] = torch.tensor([i for i, clip in enumerate(clips) for _ in clip["queries"]])
    if "spans_sec" in clips[0]:
        inputs["spans"] = torch.from_numpy(np.concatenate([c["grid"].to_steps(c["spans_sec"]) for c in clips])).float()
    samples = [NLQDataSample(metainfo=dict(query=query, grid=c["grid"])) for c in clips for query in c["queries"]]
    return dict(inputs=inputs, data_samples=samples)
