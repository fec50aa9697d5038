"""Attention over space and time at once."""

import torch
from einops import rearrange
from torch import Tensor
from torch.nn import functional as F

from .window import excluding


class JointWindow:
    """As a ``Window``, for ``L`` tokens a step: each sees every valid token of ``mask (B, T, L)`` in ``size`` steps.

    That costs ``L * L`` times as much as attention among steps.
    """

    def __init__(self, mask: Tensor, size: int | None, slopes: Tensor | None, leads: Tensor | None) -> None:
        self.radius = mask.shape[1] - 1 if size is None else size // 2
        ahead = torch.arange(-self.radius, self.radius + 1, device=mask.device).repeat_interleave(mask.shape[2])
        self._bias = torch.zeros(1, 1, device=mask.device)
        if slopes is not None:
            self._bias = -slopes[:, None] * (ahead if leads is None else ahead - leads[:, None]).abs()
        self._allowed = self._around(mask[..., None])[:, None, :, 0]

    def attend(self, query: Tensor, key: Tensor, value: Tensor, num_heads: int) -> Tensor:
        """Multi-head attention of finite ``(B, T, L, C)`` tensors."""
        heads = (
            x.unflatten(-1, (num_heads, -1)).transpose(1, 2)
            for x in (query.flatten(0, 1), self._around(key), self._around(value))
        )
        bias = excluding(self._bias.to(query.dtype), self._allowed)[:, :, None]
        out = F.scaled_dot_product_attention(*heads, bias)  # type: ignore[call-arg, arg-type]
        return rearrange(out, "n h l d -> n l (h d)").reshape(query.shape)

    def _around(self, x: Tensor) -> Tensor:
        """``(B * T, size * L, C)``: for each step, the tokens of the steps around it."""
        steps, x = x.shape[1], F.pad(x, (0, 0, 0, 0, self.radius, self.radius))
        return torch.cat([x[:, shift : shift + steps] for shift in range(2 * self.radius + 1)], 2).flatten(0, 1)
