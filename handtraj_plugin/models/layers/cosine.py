"""The cosine of a question's embedding with each frame."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from .linear import full_precision, products


class Frames(NamedTuple):
    """``N`` clips' features, ready to be compared with questions."""

    video: Tensor  # (N, T, C): the input itself, not a copy
    mask: Tensor
    inverse_norms: Tensor  # (N, T); 0 for a blank frame

    @classmethod
    def of(cls, inputs: Mapping[str, Tensor]) -> "Frames":
        video, mask = inputs["video"], inputs["video_mask"]
        norms = torch.linalg.vector_norm(video, dim=-1)
        return cls(video, mask, torch.where(mask & (norms > 1e-12), 1 / norms, 0))

    def cosines(self, embeddings: Tensor, clip_index: Tensor | None = None) -> Tensor:
        """``(B, T)``, for ``embeddings (B, C)``. Without ``clip_index`` there is one clip, and it is not padded."""
        if clip_index is None:  # a folder has hundreds of clips, so as little as can be is done for each
            return F.linear(self.video[0], F.normalize(embeddings, dim=-1)).T * self.inverse_norms
        with full_precision(self.video):
            found = products(F.normalize(embeddings, dim=-1)[:, None], self.video, clip_index)[:, 0]
        return torch.where(self.mask[clip_index], found * self.inverse_norms[clip_index], 0)
