"""When a late-fusion model gives the untrained answer in place of its own."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from ...errors import InputError
from ...structures.peaks import peak_spans, smoothed
from ..layers import Novelty

_FRAMES_JUDGED = 32  # of a clip
_WORDING_RIDGE, _SCENE_RIDGE = 1e-3, 1e-2
_PRIOR = 0.7  # training learns its own answers by heart, and so undervalues the untrained score
_KNOWN_WORDING, _LEAN = 0.3, 3.0  # the novelty past which that score gains more weight, and how fast
NO_EMBEDDINGS = (
    "the model was trained with each question's embedding, which these text features lack;"
    " run `handtraj extract text` with the encoder that made the video features"
)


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

    def is_new(self, wording: Tensor, scene: Tensor) -> Tensor:
        """For these novelties, whether a query gets the untrained answer."""
        return (wording > self.max_wording) | (scene > self.max_scene)

    def is_familiar(self, wording: Tensor) -> Tensor:
        """For this novelty, whether no part of the wording counts as new."""
        return wording <= _KNOWN_WORDING

    def lean(self, wording: Tensor) -> Tensor:
        """For this novelty, the further weight of the untrained score, in logits for each of its deviations."""
        return _PRIOR + _LEAN * (wording - _KNOWN_WORDING).clamp(0, 1)

    def require(self, embeddings: Tensor | None) -> None:
        """Refuse to answer without embeddings if training had them."""
        if embeddings is None and self.wording.count > 0:
            raise InputError(NO_EMBEDDINGS)


def _spread_over(video: Tensor, mask: Tensor) -> Tensor:
    places = (torch.arange(_FRAMES_JUDGED, device=video.device) + 0.5) / _FRAMES_JUDGED
    return video.gather(1, (places * mask.sum(1, keepdim=True)).long()[..., None].expand(-1, -1, video.shape[2]))


def untrained_answer(
    cosine: Tensor, mask: Tensor, step_sec: float, max_spans: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return peak_spans(smoothed(cosine[mask].cpu().numpy(), step_sec), max_spans)
