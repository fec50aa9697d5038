"""From a feature pyramid to scored spans."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ...registry import MODELS
from ...structures import soft_nms
from ..layers import ConvStack, TimeConv, masked, pad_steps
from .points import Points, assign, diou_loss, focal_loss, rank_loss

_PRIOR = 0.01
_MIN_SCORE = _MIN_STEPS = 0.001


@MODELS.register_module()
class SegmentHead(nn.Module):
    """GroundNLQ's head: at each point of each level, a score and the distances to a span's two ends.

    ``shift_steps=0.5`` and ``at_least_one=False`` bring back two of GroundNLQ's faults: answers half a step late, and
    no positive point for an answer that lies between two steps. ``rank_weight`` adds a loss that GroundNLQ does not
    have.
    """

    normaliser: Tensor

    def __init__(
        self,
        *,
        width: int = 384,
        num_levels: int = 7,
        max_spans: int = 5,
        nms_sigma: float = 0.75,
        shift_steps: float = 0.0,
        at_least_one: bool = True,
        init_normaliser: float = 200.0,
        rank_weight: float = 0.0,
    ) -> None:
        super().__init__()
        self.max_spans, self.nms_sigma, self.shift_steps = max_spans, nms_sigma, shift_steps
        self.at_least_one, self.rank_weight = at_least_one, rank_weight
        self.level_norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(num_levels))
        self.cls_tower, self.cls_out = ConvStack(width, width), TimeConv(width, 1, bias=True)
        self.reg_tower, self.reg_out = ConvStack(width, width), TimeConv(width, 2, bias=True)
        self.reg_scales = nn.Parameter(torch.ones(num_levels))
        self.register_buffer("normaliser", torch.tensor(init_normaliser))  # a running count of positives in a batch
        nn.init.constant_(self.get_parameter("cls_out.bias"), math.log(_PRIOR / (1 - _PRIOR)))
        nn.init.ones_(self.get_parameter("reg_out.bias"))  # where the ReLU passes a gradient

    def forward(self, levels: Sequence[Tensor], masks: Sequence[Tensor]) -> Points:
        """Level ``l`` is ``(B, T_l, C)`` with a ``(B, T_l)`` mask, and its point ``i`` lies at step ``i * 2**l``."""
        # All levels pass at once. Each ends with a masked step, which its last point reads, and then a zero divider.
        parts, divider = [], levels[0].new_zeros(len(levels[0]), 1, levels[0].shape[2])
        for norm, level, level_mask in zip(self.level_norms, levels, masks, strict=True):
            parts += [norm(pad_steps(masked(level, level_mask))), divider]
        x, mask = torch.cat(parts, 1), torch.cat([pad_steps(level_mask, 2) for level_mask in masks], 1)
        counts = [torch.arange(level.shape[1] + 2, device=x.device) for level in levels]
        level_of = torch.cat([torch.full_like(count, i) for i, count in enumerate(counts)])
        dividers = torch.stack([count[-1] + 1 for count in counts]).cumsum(0) - 1
        cls, reg = self.cls_tower(x, mask, dividers), self.reg_tower(x, mask, dividers)
        with torch.autocast(x.device.type, enabled=False):
            logits = self.cls_out(cls.float()).squeeze(-1)
            offsets = (self.reg_out(reg.float()) * self.reg_scales.index_select(0, level_of)[:, None]).relu()
        strides = 2.0**level_of
        return Points(logits, offsets, mask, torch.cat(counts) * strides, strides)

    def loss(self, points: Points, spans: Tensor) -> dict[str, Tensor]:
        """``loss_cls``, ``loss_reg`` and perhaps ``loss_rank``, for the true ``spans (B, 2)``, in steps."""
        top_stride = 2 ** (len(self.level_norms) - 1)
        positive, targets = assign(points, spans, top_stride=top_stride, at_least_one=self.at_least_one)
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
            usable = np.flatnonzero((scores > _MIN_SCORE) & (spans[:, 1] - spans[:, 0] > _MIN_STEPS))
            kept, kept_scores = soft_nms(spans[usable], scores[usable], max_spans=self.max_spans, sigma=self.nms_sigma)
            timeline = np.arange(np.argmin(mask))
            nearest = [start + ((timeline + (1 << level) // 2) >> level) for level, start in enumerate(starts)]
            results.append((spans[usable[kept]], kept_scores, scores[np.stack(nearest)].max(0)))
        return results
