"""The path through a localizer whose video never reads the question."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ...errors import InputError
from ...structures.peaks import peak_spans, smoothed
from ..heads.match_head import products
from ..layers import Novelty
from .exemplars import Resemblances

_FRAMES_JUDGED = 32  # of a clip
_WORDING_RIDGE, _SCENE_RIDGE = 1e-3, 1e-2
_PRIOR = 0.7  # training learns its own answers by heart, and so undervalues the untrained score
_KNOWN_WORDING, _LEAN = 0.3, 3.0  # the novelty past which that score gains more weight, and how fast
NO_EMBEDDINGS = (
    "the model was trained with each question's embedding, which these text features lack;"
    " run `handtraj extract text` with the encoder that made the video features"
)


class EncodedSteps(NamedTuple):
    """All that is known of ``N`` clips before a question is read."""

    steps: Tensor  # (N, T, C)
    mask: Tensor
    gates: dict[str, Tensor]  # by stream, (N, blocks)
    frames: Tensor  # the input itself, not a copy
    inverse_norms: Tensor  # (N, T), of the frames; 0 for a blank one
    novelty: Tensor  # (N,), of the scene
    resemblances: Resemblances | None = None


class EncodedQueries(NamedTuple):
    """All that is known of ``B`` questions before a clip is seen. The last two need a space shared with frames."""

    vectors: Tensor  # (B, C)
    pooled: Tensor  # (B, 2 * text_dim): what they were made of
    embeddings: Tensor | None  # (B, video_dim) unit vectors
    novelty: Tensor | None  # (B,), of the wording


class UntrainedFallback(nn.Module):
    """Keeps training from doing harm: wording or a scene unlike any in training gets the untrained answer.

    ``max_wording`` and ``max_scene`` bound their ``Novelty``. Wording that is partly new, such as a known action on a
    new object, leans on the untrained score by degrees. A model that was never trained knows nothing.
    """

    def __init__(self, *, video_dim: int, max_wording: float = 1.2, max_scene: float = 1.2) -> None:
        super().__init__()
        self.max_wording, self.max_scene = max_wording, max_scene
        self.wording, self.scenes = Novelty(video_dim, _WORDING_RIDGE), Novelty(video_dim, _SCENE_RIDGE)

    def observe(self, inputs: Mapping[str, Tensor]) -> None:
        if "embeddings" in inputs:
            self.wording.observe(inputs["embeddings"])
            self.scenes.observe(_spread_over(inputs["video"], inputs["video_mask"]).flatten(0, 1))

    def scene_novelty(self, video: Tensor, mask: Tensor) -> Tensor:
        return self.scenes(_spread_over(video, mask)).mean(1)

    def is_unknown(self, clips: EncodedSteps, queries: EncodedQueries, clip_index: Tensor) -> Tensor:
        """``(B,)``: the queries that get the untrained answer."""
        if queries.novelty is None:
            return torch.zeros_like(clip_index, dtype=torch.bool)
        is_new = (queries.novelty > self.max_wording) | (clips.novelty[clip_index] > self.max_scene)
        return is_new & (clips.inverse_norms.sum(1) > 0)[clip_index]  # blank video has no untrained answer

    def lean(self, queries: EncodedQueries) -> Tensor | None:
        """``(B,)``: the further weight of the untrained score, in logits for each of its deviations."""
        return None if queries.novelty is None else _PRIOR + _LEAN * (queries.novelty - _KNOWN_WORDING).clamp(0, 1)

    def require(self, embeddings: Tensor | None) -> None:
        """Refuse to answer without embeddings if training had them."""
        if embeddings is None and self.wording.count > 0:
            raise InputError(NO_EMBEDDINGS)


def _spread_over(video: Tensor, mask: Tensor) -> Tensor:
    places = (torch.arange(_FRAMES_JUDGED, device=video.device) + 0.5) / _FRAMES_JUDGED
    return video.gather(1, (places * mask.sum(1, keepdim=True)).long()[..., None].expand(-1, -1, video.shape[2]))


def inverse_norms(frames: Tensor, mask: Tensor) -> Tensor:
    norms = torch.linalg.vector_norm(frames, dim=-1)
    return torch.where(mask & (norms > 1e-12), 1 / norms, 0)


def cosines(clips: EncodedSteps, queries: EncodedQueries, clip_index: Tensor) -> Tensor | None:
    """``(B, T)``: the untrained score."""
    if queries.embeddings is None:
        return None
    found = products(queries.embeddings[:, None], clips.frames, clip_index)[:, 0] * clips.inverse_norms[clip_index]
    return torch.where(clips.mask[clip_index], found, 0)


def untrained_answer(
    cosine: Tensor, mask: Tensor, step_sec: float, max_spans: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return peak_spans(smoothed(cosine[mask].cpu().numpy(), step_sec), max_spans)
