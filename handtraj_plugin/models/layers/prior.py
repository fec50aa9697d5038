"""A learned reading of the zero-shot score."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .in_clip import centred, standardised
from .linear import convolve, full_precision, masked, masked_mean

_REACHES = 1, 3, 8  # steps on each side of a boundary
_DILATIONS = 1, 2, 4, 8
_MIN_CHANGE = 1e-3  # of a unit frame: less is rounding, as in blank or frozen video


class Cues(NamedTuple):
    """What a ``LearnedPrior`` knows of ``N`` clips before a question is read."""

    values: Tensor  # (N, T, 4): how usual the frame is, and at each reach how alike the frames before and from it are
    inverse_changes: Tensor  # (N, T): of the frame's distance from the clip's mean
    mask: Tensor

    @classmethod
    def of(cls, video: Tensor, mask: Tensor) -> "Cues":
        with full_precision(video):
            frames = F.normalize(masked(video, mask), dim=-1)
            mean = masked_mean(frames, mask)[:, None]
            values, changes = [standardised((frames * mean).sum(-1), mask)], masked(frames - mean, mask)
            inverse = 1 / torch.linalg.vector_norm(changes, dim=-1).clamp(min=_MIN_CHANGE)
            changes = (changes * inverse[..., None]).mT
            for reach in _REACHES:
                means = F.avg_pool1d(F.pad(changes, (reach, reach - 1)), reach, 1)
                means = F.normalize(means, dim=1, eps=0.01)
                values.append(3 * (means[..., :-reach] * means[..., reach:]).sum(1))  # it then varies by about 1
            return cls(torch.stack(values, -1), inverse, mask)


class LearnedPrior(nn.Module):
    """Dilated convolutions over a question's cosine with each frame, and over the clip's change points.

    It sees only similarities, never what a frame shows or a question says. So it cannot learn an answer by heart, and
    what it learns holds for new wording. Its output starts at zero, and the optimizer does not decay its weights.
    """

    def __init__(self, width: int, out_dim: int) -> None:
        super().__init__()
        self.embed = _initial(width, 3 + len(_REACHES), 1)
        self.kernels = nn.ParameterList(_initial(width, width, 3) for _ in _DILATIONS)
        self.biases = nn.Parameter(torch.zeros(1 + len(_DILATIONS), width))
        self.out = nn.Parameter(torch.zeros(out_dim, width))

    def forward(self, cues: Cues, cosines: Tensor, clip_index: Tensor) -> Tensor:
        """``(B, T, out_dim)``, zero under the mask, from ``cosines (B, T)``."""
        values, inverse_changes, mask = (x[clip_index] for x in cues)
        with full_precision(cosines):
            scores = cosines, centred(cosines, mask) * inverse_changes  # with the frame, and with what sets it apart
            x = torch.cat([*(standardised(score, mask)[..., None] for score in scores), values], -1)
            x = F.linear(x, self.embed[..., 0], self.biases[0])
            for index, dilation in enumerate(_DILATIONS):
                x = x + F.gelu(
                    convolve(masked(x, mask), self.kernels[index], self.biases[index + 1], dilation=dilation)
                )
            return masked(F.linear(x, self.out), mask)


def _initial(*shape: int) -> nn.Parameter:
    return nn.Parameter(nn.init.kaiming_uniform_(torch.empty(shape), a=5**0.5))  # as torch's convolutions start


def idle_loss(module: nn.Module) -> Tensor:
    """Zero. Distributed training wants a gradient for every weight, also for those that the data gives no work."""
    return 0 * torch.stack([weight.sum() for weight in module.parameters()]).sum()
