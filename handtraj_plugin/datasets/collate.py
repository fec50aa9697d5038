"""From the pipeline's results for several clips to a localizer's inputs."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from ..registry import FUNCTIONS
from ..structures.data_sample import NLQDataSample


def _padded(arrays: Sequence[np.ndarray]) -> torch.Tensor:
    return pad_sequence([torch.from_numpy(np.ascontiguousarray(array)) for array in arrays], batch_first=True)


@FUNCTIONS.register_module()
def nlq_collate(clips: Sequence[dict]) -> dict:
    """Pad to the batch's longest clip and query. Each key ``K`` that has a ``K_mask`` is passed on as a stream."""
    inputs = {}
    for name, arrays in ("video", [c["video"] for c in clips]), ("text", [t for c in clips for t in c["texts"]]):
        inputs[name], inputs[f"{name}_mask"] = _padded(arrays), _padded([np.ones(len(a), bool) for a in arrays])
    for name in clips[0]:
        if f"{name}_mask" in clips[0]:
            inputs |= {key: _padded([clip[key] for clip in clips]) for key in (name, f"{name}_mask")}
    inputs["clip_index"] = torch.tensor([i for i, clip in enumerate(clips) for _ in clip["queries"]])
    if "spans_sec" in clips[0]:
        inputs["spans"] = torch.from_numpy(np.concatenate([c["grid"].to_steps(c["spans_sec"]) for c in clips])).float()
    samples = [NLQDataSample(metainfo=dict(query=query, grid=c["grid"])) for c in clips for query in c["queries"]]
    return dict(inputs=inputs, data_samples=samples)
