"""From a feature pyramid to scored spans."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ...registry import MODELS
from ...structures import soft_nms
from ..layers import ConvStack, TimeConv, full_precision, masked, pad_steps
from .points import MAX_POSITIVES, Points, assign, diou_loss, focal_loss, rank_loss

_PRIOR = 0.01
_MIN_STEPS = 0.001
_REACH = 3  # steps to each side that three convolutions read


def _branch(tower: ConvStack, out: TimeConv, x: Tensor, mask: Tensor, inner: Tensor) -> Tensor:
    x = tower(x, mask, inner)
    with full_precision(x):
        return out(x.float())


@MODELS.register_module()
class SegmentHead(nn.Module):
    """The paper's Temporal Segment Prediction: at each point of each level, a score and the distances to two ends.

    This is ActionFormer's anchor-free head, as in GroundNLQ. It is trained with the focal and the distance-IoU loss.

    Args:
        width: That of the pyramid.
        num_levels: Its number of levels.
        max_spans: How many spans an answer has at most.
        nms_sigma: Of the Gaussian Soft-NMS that chooses them.
        max_iou: A span that overlaps a better one by more is dropped, so that the answers are separate moments.
        min_score: Points below this score are dropped first.
        shift_steps: Added to each span. GroundNLQ's answers are half a step late.
        at_least_one: An answer that lies between two steps gets a positive point, which in GroundNLQ it lacks.
        init_normaliser: The first value of the running count of positive points, which divides the losses.
        rank_weight: That of a ranking loss over each clip's points, which GroundNLQ lacks.
    """

    normaliser: Tensor

    def __init__(
        self,
        *,
        width: int = 384,
        num_levels: int = 7,
        max_spans: int = 5,
        nms_sigma: float = 0.75,
        max_iou: float = 1.0,
        min_score: float = 0.001,
        shift_steps: float = 0.0,
        at_least_one: bool = True,
        init_normaliser: float = 200.0,
        rank_weight: float = 0.0,
    ) -> None:
        super().__init__()
        self.max_spans, self.nms_sigma, self.shift_steps = max_spans, nms_sigma, shift_steps
        self.min_score, self.at_least_one, self.rank_weight = min_score, at_least_one, rank_weight
        self.max_iou = max_iou
        self.level_norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(num_levels))
        self.cls_tower, self.cls_out = ConvStack(width, width), TimeConv(width, 1, bias=True)
        self.reg_tower, self.reg_out = ConvStack(width, width), TimeConv(width, 2, bias=True)
        self.reg_scales = nn.Parameter(torch.ones(num_levels))
        self.register_buffer("normaliser", torch.tensor(init_normaliser))  # a running count of positives in a batch
        nn.init.constant_(self.get_parameter("cls_out.bias"), math.log(_PRIOR / (1 - _PRIOR)))
        nn.init.ones_(self.get_parameter("reg_out.bias"))  # where the ReLU passes a gradient

    def forward(self, levels: Sequence[Tensor], masks: Sequence[Tensor], spans: Tensor | None = None) -> Points:
        """Level ``l`` is ``(B, T_l, C)`` with a ``(B, T_l)`` mask, and its point ``i`` lies at step ``i * 2**l``.

        Given the true ``spans``, offsets are computed only at the few points where ``loss`` reads them.
        """
        # All levels pass at once. Each ends with a masked step, which its last point reads, and then a zero divider.
        parts, divider = [], levels[0].new_zeros(levels[0].shape[0], 1, levels[0].shape[2])
        for norm, level, level_mask in zip(self.level_norms, levels, masks, strict=True):
            parts += [norm(pad_steps(masked(level, level_mask))), divider]
        x, mask = torch.cat(parts, 1), torch.cat([pad_steps(level_mask, 2) for level_mask in masks], 1)
        counts = [torch.arange(level.shape[1] + 2, device=x.device) for level in levels]
        level_of = torch.cat([torch.full_like(count, i) for i, count in enumerate(counts)])
        inner, strides = torch.cat([count < count.shape[0] - 1 for count in counts]), 2.0**level_of
        logits = _branch(self.cls_tower, self.cls_out, x, mask, inner).squeeze(-1)
        points = Points(logits, logits.new_zeros(*logits.shape, 2), mask, torch.cat(counts) * strides, strides)
        if spans is None:
            offsets = _branch(self.reg_tower, self.reg_out, x, mask, inner)
        else:
            most = MAX_POSITIVES * spans[0].numel() // 2
            chosen = self._assign(points, spans)[0].float().topk(min(most, len(inner))).indices
            # Before the first step comes the last, a divider, which stands for the convolutions' zero padding.
            near = (chosen[..., None] + torch.arange(-_REACH, _REACH + 1, device=x.device)) % len(inner)
            rows = torch.arange(len(x), device=x.device)[:, None, None]
            patches = (part.flatten(0, 1) for part in (x[rows, near], mask[rows, near], inner[near]))
            found = _branch(self.reg_tower, self.reg_out, *patches)[:, _REACH].view(*chosen.shape, 2)
            offsets = points.offsets.scatter(1, chosen[..., None].expand_as(found), found)
        return points._replace(offsets=(offsets * self.reg_scales.index_select(0, level_of)[:, None]).relu())

    def _assign(self, points: Points, spans: Tensor) -> tuple[Tensor, Tensor]:
        return assign(points, spans, top_stride=2 ** (len(self.level_norms) - 1), at_least_one=self.at_least_one)

    def loss(self, points: Points, spans: Tensor) -> dict[str, Tensor]:
        """``loss_cls``, ``loss_reg`` and perhaps ``loss_rank``, for the true ``spans``: see ``assign``."""
        positive, targets = self._assign(points, spans)
        normaliser = self.normaliser.lerp_(positive.sum().clamp(min=1).float(), 0.1).clone()
        losses = dict(
            loss_cls=torch.where(points.mask, focal_loss(points.logits, positive), 0).sum() / normaliser,
            loss_reg=torch.where(positive, diou_loss(points.offsets, targets), 0).sum() / normaliser,
        )
        if self.rank_weight:
            losses["loss_rank"] = self.rank_weight * rank_loss(points.logits, positive, points.mask).mean()
        return losses

    def predict(self, points: Points) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each query: spans ``(K, 2)`` in steps, best first; their scores; and the best score at each step."""
        logits, offsets, masks, steps, strides = (x.detach().cpu() for x in points)
        all_spans = (steps[:, None] + offsets * strides[:, None] * torch.tensor([-1, 1]) + self.shift_steps).numpy()
        starts = np.flatnonzero(steps.numpy() == 0)
        results = []
        for spans, scores, mask in zip(all_spans, (logits.sigmoid() * masks).numpy(), masks.numpy(), strict=True):
            usable = np.flatnonzero((scores > self.min_score) & (spans[:, 1] - spans[:, 0] > _MIN_STEPS))
            kept, kept_scores = soft_nms(
                spans[usable], scores[usable], max_spans=self.max_spans, sigma=self.nms_sigma, max_iou=self.max_iou
            )
            timeline = np.arange(np.argmin(mask))
            nearest = [start + ((timeline + (1 << level) // 2) >> level) for level, start in enumerate(starts)]
            results.append((spans[usable[kept]], kept_scores, scores[np.stack(nearest)].max(0)))
        return results
