"""A wide convolution's weight gradient as plain products, for training on x86.

oneDNN's own takes up to four times as long as the forward pass, for the same number of multiplications.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

_MIN_WIDTH, _MIN_ROWS = 256, 512
_HAS_KERNEL = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")


def pays(x: Tensor, weight: Tensor) -> bool:
    """For ``x (B, T, C)`` and the ``weight`` of a convolution without stride, groups or dilation."""
    is_trained = _HAS_KERNEL and x.is_cpu and weight.requires_grad and torch.is_grad_enabled()
    is_float32 = x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return is_trained and is_float32 and min(weight.shape[:2]) >= _MIN_WIDTH and x[..., 0].numel() >= _MIN_ROWS


class WeightGradient(torch.autograd.Function):
    """Passes on ``out (B, C, 1, T)``, which was computed from ``x`` with ``weight`` and ``bias`` detached."""

    @staticmethod
    def forward(ctx: Any, out: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.mark_dirty(out)  # or it would be a view, which the caller could not change in place
        ctx.save_for_backward(x)
        ctx.taps = weight.shape[2]
        return out

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (x,), rows, reach = ctx.saved_tensors, gradients[0].squeeze(2).mT, ctx.taps // 2
        if reach:  # the sequences are laid end to end, with zeros between them
            x, rows = F.pad(x, (0, 0, reach, reach)), F.pad(rows, (0, 0, 0, 2 * reach))
        x, rows = x.flatten(0, 1), rows.flatten(0, 1)
        columns = rows[: len(rows) - 2 * reach].T.contiguous()
        taps = [
            torch.ops.mkldnn._linear_pointwise(columns, x[tap : tap + columns.shape[1]].T, None, "none", [], "")
            for tap in range(ctx.taps)
        ]
        return gradients[0], None, torch.stack(taps, 2), rows.sum(0) if ctx.needs_input_grad[3] else None
