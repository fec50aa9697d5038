"""Attention among nearby steps, at a cost linear in the sequence's length."""

from collections.abc import Sequence

import torch
from einops import rearrange
from torch import Tensor
from torch.nn import functional as F

EXCLUDED = -1e9  # finite, so that a step with no key in reach gives a number to discard and not NaN
_BLOCK = 16  # steps that share one slice of the keys


def excluding(scores: Tensor, allowed: Tensor) -> Tensor:
    """``scores``, with a value that a softmax ignores where not ``allowed``. It stays finite in float16 too."""
    return torch.where(allowed, scores, _lowest(scores.dtype))


def _lowest(dtype: torch.dtype) -> float:
    return max(EXCLUDED, torch.finfo(dtype).min / 2)


class Window:
    """Which keys each step attends to, and with what bias. One serves every layer that has the same mask.

    A step sees the valid keys of ``mask (B, T)`` among the ``size`` steps centred on it, or all of them if ``size`` is
    None. With ``slopes``, one for each head, a key's score falls by its slope for each step of distance.
    ``leads`` measures each head's distance from that many steps later, so that heads tell before from after.
    """

    def __init__(
        self, mask: Tensor, size: int | None, slopes: Tensor | None = None, leads: Tensor | None = None
    ) -> None:
        self.mask = mask
        self.radius = None if size is None else size // 2
        steps = torch.arange(mask.shape[1] if size is None else _BLOCK, device=mask.device)
        if self.radius is None:
            allowed = mask[:, None]
            ahead = None if slopes is None else steps - steps[:, None]
        else:
            # The batch is laid end to end, so each step carries its sequence's number to keep neighbours apart.
            sequence = torch.arange(1, mask.shape[0] + 1, device=mask.device)[:, None, None].expand(*mask.shape, 1)
            keys = torch.arange(-self.radius, _BLOCK + self.radius, device=mask.device)
            ahead = keys - steps[:, None]
            same = self._blocks(sequence, 0) == self._blocks(sequence * mask[..., None], self.radius).mT
            allowed = same & (ahead.abs() <= self.radius)
        bias: Tensor | float = 0.0
        if slopes is not None and ahead is not None:
            bias = -slopes[:, None, None] * (ahead if leads is None else ahead - leads[:, None, None]).abs()
        self._allowed = allowed
        self._bias = torch.where(allowed[:, None], bias, EXCLUDED)

    @property
    def in_reach(self) -> Tensor:
        """``(B, T)``: the steps that have a key to attend to. What ``attend`` gives at the others means nothing."""
        found = self._allowed.any(-1)
        return found.expand_as(self.mask) if self.radius is None else self._unblock(found[..., None])[..., 0]

    def attend(self, query: Tensor, key: Tensor, value: Tensor, num_heads: int) -> Tensor:
        """Multi-head attention of finite ``(B, T, C)`` tensors."""
        if query.is_cpu and query.requires_grad and query.dtype.itemsize == 2:
            with torch.autocast("cpu", enabled=False):  # torch's backward pass is several times slower in bfloat16
                return self.attend(query.float(), key.float(), value.float(), num_heads)
        if self.radius is not None:
            query, key, value = self._blocks(query, 0), self._blocks(key, self.radius), self._blocks(value, self.radius)
        query, key, value = (x.unflatten(-1, (num_heads, -1)).transpose(1, 2) for x in (query, key, value))
        bias = self._bias.clamp(min=_lowest(query.dtype)) if query.dtype == torch.float16 else self._bias
        out = F.scaled_dot_product_attention(query, key, value, bias.to(query.dtype))
        out = rearrange(out, "b h t d -> b t (h d)")
        return out if self.radius is None else self._unblock(out)

    def _blocks(self, x: Tensor, margin: int) -> Tensor:
        """``(blocks, margin + _BLOCK + margin, C)``: overlapping views of the sequences laid end to end."""
        x = x.flatten(0, 1)
        before, after = x.new_zeros(margin, x.shape[1]), x.new_zeros(margin + -x.shape[0] % _BLOCK, x.shape[1])
        x = torch.cat([before, x, after])
        if margin and torch.jit.is_tracing():  # ONNX has no overlapping views
            starts = torch.arange(0, x.shape[0] - 2 * margin, _BLOCK, device=x.device)
            return x[starts[:, None] + torch.arange(_BLOCK + 2 * margin, device=x.device)]
        return _Overlap.apply(x, margin) if margin else x.view(-1, _BLOCK, x.shape[1])

    def _unblock(self, x: Tensor) -> Tensor:
        return x.flatten(0, 1)[: self.mask.numel()].unflatten(0, self.mask.shape)


class _Overlap(torch.autograd.Function):
    """``Tensor.unfold`` along the rows, with a backward pass several times faster than torch's general one."""

    @staticmethod
    def forward(ctx: torch.autograd.function.FunctionCtx, x: Tensor, margin: int) -> Tensor:
        return x.unfold(0, _BLOCK + 2 * margin, _BLOCK).mT

    @staticmethod
    def backward(ctx: torch.autograd.function.FunctionCtx, *grads: Tensor) -> tuple[Tensor, None]:
        blocks, length, width = grads[0].shape
        parts = grads[0].split(_BLOCK, dim=1)
        total = grads[0].new_zeros(blocks + len(parts) - 1, _BLOCK, width)
        for shift, part in enumerate(parts):
            total[shift : shift + blocks, : part.shape[1]] += part
        return total.flatten(0, 1)[: (blocks - 1) * _BLOCK + length], None


def head_slopes(slopes: Sequence[float] | None, num_heads: int) -> Tensor | None:
    if slopes is not None and len(slopes) != num_heads:
        raise ValueError(f"slopes needs one value for each of the {num_heads} heads, not {len(slopes)}")
    return None if slopes is None else torch.tensor(slopes, dtype=torch.float32)
