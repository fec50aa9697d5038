"""A segment head's raw output, and the targets and losses that train it."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ..layers import EXCLUDED

_CENTRE_RADIUS = 1.5  # strides
MAX_POSITIVES = 9  # three points within that radius, on each of the three levels whose ranges can hold an answer
_ALPHA, _GAMMA, _SMOOTHING = 0.25, 2, 0.1
_EPS = 1e-8


class Points(NamedTuple):
    """``P`` points, the pyramid's levels one after another, in float32."""

    logits: Tensor  # (B, P)
    offsets: Tensor  # (B, P, 2): strides back to the span's start, and on to its end
    mask: Tensor  # (B, P)
    steps: Tensor  # (P,): where each point lies
    strides: Tensor  # (P,): 2 to the power of its level


def assign(points: Points, spans: Tensor, *, top_stride: int, at_least_one: bool) -> tuple[Tensor, Tensor]:
    """Which points ``(B, P)`` are positive for ``spans`` in steps, and every point's target offsets.

    ``spans`` is ``(B, 2)``, or ``(B, K, 2)`` for several answers; NaN stands for none. A point that is positive for two
    answers takes the shorter.
    """
    if spans.ndim == 3:
        each = points._replace(mask=points.mask.repeat_interleave(spans.shape[1], 0))
        found = assign(each, spans.flatten(0, 1), top_stride=top_stride, at_least_one=at_least_one)
        positive, targets = (x.unflatten(0, spans.shape[:2]) for x in found)
        shortest = torch.where(positive, targets.sum(-1), torch.inf).argmin(1, keepdim=True)
        return positive.any(1), targets.take_along_dim(shortest[..., None], 1).squeeze(1)
    exists, spans = ~spans[:, :1].isnan(), spans.nan_to_num()
    steps, strides = points.steps, points.strides
    distances = torch.stack([steps - spans[:, :1], spans[:, 1:] - steps], -1)
    off_centre = (steps - spans.mean(1, keepdim=True)).abs() / strides
    far = distances.amax(-1) / strides
    # Level l answers for distances of 2^l to 2^(l+2) steps; the first has no lower bound and the last no upper one.
    in_range = ((far >= 1) | (strides == 1)) & ((far <= 4) | (strides == top_stride))
    positive = (distances.amin(-1) > 0) & (off_centre < _CENTRE_RADIUS) & in_range & points.mask
    if at_least_one:
        cost = torch.where(points.mask, off_centre + 1e3 * ~in_range, torch.inf)
        nearest = torch.arange(len(steps), device=steps.device) == cost.argmin(1, keepdim=True)
        positive = positive | (nearest & ~positive.any(1, keepdim=True))
    return positive & exists, distances.clamp(min=0) / strides[:, None]


def focal_loss(logits: Tensor, positive: Tensor) -> Tensor:
    """The sigmoid focal loss of each point, on smoothed targets."""
    target = positive * (1 - _SMOOTHING) + _SMOOTHING / 2
    wrong = torch.lerp(target, 1 - target, logits.sigmoid())
    alpha = _ALPHA * target + (1 - _ALPHA) * (1 - target)
    return alpha * wrong**_GAMMA * F.binary_cross_entropy_with_logits(logits, target, reduction="none")


def diou_loss(offsets: Tensor, targets: Tensor) -> Tensor:
    """The distance-IoU loss of two spans around each point, given as non-negative offsets."""
    overlap = torch.minimum(offsets, targets).sum(-1)
    hull = torch.maximum(offsets, targets).sum(-1).clamp(min=_EPS)
    error = offsets - targets
    return 1 - overlap / hull + ((error[..., 1] - error[..., 0]) / 2 / hull) ** 2


def rank_loss(logits: Tensor, positive: Tensor, mask: Tensor) -> Tensor:
    """For each query, minus the log of its positive points' share in a softmax over the clip; zero if it has none.

    The focal loss judges each point alone. This one sets the answer against the moments that look most like it.
    """
    total, inside = (torch.where(among, logits, EXCLUDED).logsumexp(1) for among in (mask, positive))
    return (total - inside) * positive.any(1)
