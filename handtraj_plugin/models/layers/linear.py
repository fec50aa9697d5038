"""Linear layers and convolutions over channels-last ``(B, T, C)`` sequences."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .weight_gradient import WeightGradient, pays

SMALL_START = 0.1  # few labels never train most of a layer's first weights away, and what stays is noise
_MIN_CONV_PRODUCTS = 2**23  # below this many multiplications, calling a convolution costs more than it gains


def convolve(
    x: Tensor, weight: Tensor, bias: Tensor | None, stride: int = 1, groups: int = 1, dilation: int = 1
) -> Tensor:
    """``F.conv1d`` for ``x (B, T, C)``, zero-padded so that output ``i`` is centred on input ``i * stride``."""
    image = x.contiguous().unsqueeze(1).permute(0, 3, 1, 2)  # a channels-last image one pixel high: nothing is copied
    # A dilation across that one pixel changes nothing, but without it one thread gets torch's slow 1x1 kernel.
    dilations = (2, 1) if x.is_cpu and weight.shape[-1] == 1 else (1, dilation)
    padding = 0, weight.shape[-1] // 2 * dilation
    if stride == groups == dilation == 1 and pays(x, weight):
        fixed = weight.detach().unsqueeze(2), None if bias is None else bias.detach()
        out = WeightGradient.apply(F.conv2d(image, *fixed, 1, padding, dilations), x, weight, bias)
    else:
        out = F.conv2d(image, weight.unsqueeze(2), bias, (1, stride), padding, dilations, groups)
    return out.permute(0, 2, 3, 1).squeeze(1)


def project(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """``F.linear``. On a CPU, large float32 products run as 1x1 convolutions.

    Torch gives those to oneDNN, which uses the widest instructions of any maker's processor, and plain products to
    MKL, which on AMD's does not.
    """
    is_large = x.is_cpu and not torch.jit.is_tracing() and x.numel() * len(weight) >= _MIN_CONV_PRODUCTS
    if not is_large or torch.is_autocast_enabled("cpu"):
        return F.linear(x, weight, bias)
    return convolve(x.reshape(1, -1, x.shape[-1]), weight.unsqueeze(-1), bias).view(*x.shape[:-1], -1)


def blurred(x: Tensor, width: float, stride: int = 1) -> Tensor:
    """Gaussian means over the steps of ``x (N, T, C)``."""
    reach, channels = round(3 * width), int(x.shape[2])
    bell = (-0.5 * (torch.arange(-reach, reach + 1, device=x.device) / width) ** 2).softmax(0)
    return convolve(x, bell.repeat(channels, 1, 1), None, stride, groups=channels)


class Linear(nn.Linear):
    """``nn.Linear`` by way of ``project``, with a bias that starts at zero."""

    def reset_parameters(self) -> None:
        super().reset_parameters()
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, x: Tensor) -> Tensor:
        return project(x, self.weight, self.bias)

    def zero_(self) -> "Linear":
        """Start with an output of zero, so that a new branch leaves a trained model as it was."""
        nn.init.zeros_(self.weight)
        return self


class TimeConv(nn.Conv1d):
    """A convolution along ``T``: see ``convolve``."""

    def __init__(
        self, in_dim: int, out_dim: int, kernel: int = 3, *, stride: int = 1, groups: int = 1, bias: bool = False
    ) -> None:
        super().__init__(in_dim, out_dim, kernel, stride, kernel // 2, groups=groups, bias=bias)

    def forward(self, x: Tensor) -> Tensor:
        return convolve(x, self.weight, self.bias, self.stride[0], self.groups)


def full_precision(like: Tensor) -> AbstractContextManager:
    """Suspend any autocast on the device of ``like``."""
    return nullcontext() if like.is_meta else torch.autocast(like.device.type, enabled=False)


def masked(x: Tensor, mask: Tensor) -> Tensor:
    """``x`` with zeros where ``mask``, which lacks the last axis, is false. NaN does not get through."""
    return torch.where(mask.unsqueeze(-1), x, 0)


def masked_mean(x: Tensor, mask: Tensor) -> Tensor:
    """``(B, C)``: the mean of finite ``x (B, T, C)`` over the valid steps, and zero where there are none."""
    shares = mask.to(torch.promote_types(x.dtype, torch.float32)) / mask.sum(1, keepdim=True).clamp(min=1)
    return (shares.unsqueeze(1).to(x.dtype) @ x).squeeze(1)  # divided first, or float16 would overflow


def pad_steps(x: Tensor, after: int = 1) -> Tensor:
    """Append zeros, or masked steps, along axis 1."""
    return torch.cat([x, x.new_zeros(x.shape[0], after, *x.shape[2:])], 1)


def products(probes: Tensor, steps: Tensor, clip_index: Tensor, parts: int = 1) -> Tensor:
    """``(parts * B, P, T)``: each query's ``probes (B, P, C)`` times its own clip's ``steps (N, T, C)``, never copied.

    Each of ``parts`` sums over its share of ``C``.
    """
    rows = probes.flatten(0, 1)
    if parts == 1 and steps.is_contiguous():
        with_each = project(steps, rows).mT[None]
    else:
        with_each = apart(rows[None], parts) @ apart(steps, parts).mT
    with_each = with_each.unflatten(2, probes.shape[:2])
    if len(steps) > 1:
        with_each = with_each[:, clip_index, torch.arange(probes.shape[0], device=probes.device)]
    return with_each.flatten(0, -3)


def apart(x: Tensor, parts: int) -> Tensor:
    """From ``(N, T, C)`` to ``(parts, N, T, C / parts)``."""
    return x[None] if parts == 1 else x.unflatten(2, (parts, -1)).permute(2, 0, 1, 3)


def as_array(values: Any) -> np.ndarray:
    return values.detach().float().cpu().numpy() if isinstance(values, Tensor) else np.asarray(values)
