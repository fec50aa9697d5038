"""Multi-head attention: among steps, and from steps to a few text tokens."""

import torch
from torch import Tensor, nn

from .joint_window import JointWindow
from .linear import Linear, TimeConv
from .window import Window, excluding


class Attention(nn.Module):
    """The four projections, applied through a ``Window``. A key's bias changes nothing, so it is optional."""

    def __init__(self, width: int, num_heads: int, *, key_bias: bool = False) -> None:
        super().__init__()
        if width % num_heads:
            raise ValueError(f"a width of {width} cannot be split into {num_heads} heads")
        self.num_heads = num_heads
        self.query = Linear(width, width)
        self.key = Linear(width, width, bias=key_bias)
        self.value = Linear(width, width)
        self.proj = Linear(width, width)

    def attend(self, x: Tensor, key: Tensor, value: Tensor, window: Window | JointWindow) -> Tensor:
        """Attention from ``x`` to keys and values that are already projected."""
        return self.proj(window.attend(self.query(x), key, value, self.num_heads))

    def forward(self, x: Tensor, window: Window | JointWindow) -> Tensor:
        return self.attend(x, self.key(x), self.value(x), window)


class ConvAttention(Attention):
    """GroundNLQ's self-attention: query, key and value each begin with a depthwise convolution and a norm."""

    def __init__(self, width: int, num_heads: int, *, stride: int = 1) -> None:
        super().__init__(width, num_heads, key_bias=True)
        self.query_conv, self.key_conv, self.value_conv = (
            nn.Sequential(TimeConv(width, width, stride=stride, groups=width), nn.LayerNorm(width)) for _ in range(3)
        )

    def forward(self, x: Tensor, window: Window | JointWindow) -> Tensor:
        return self.attend(self.query_conv(x), self.key(self.key_conv(x)), self.value(self.value_conv(x)), window)


class TextAttention(Attention):
    """Attention from ``T`` steps to ``L`` tokens.

    ``L`` is small, so the query and output projections are folded into the keys and values and never touch the steps.
    """

    def forward(self, x: Tensor, text: Tensor, text_mask: Tensor) -> Tensor:  # type: ignore[override]
        heads = (self.num_heads, -1)
        key, value = self.key(text).unflatten(-1, heads), self.value(text).unflatten(-1, heads)
        key = key * key.shape[-1] ** -0.5
        keys = torch.einsum("blhd,hdc->bhlc", key, self.query.weight.unflatten(0, heads))
        offsets = torch.einsum("blhd,hd->bhl", key, self.query.bias.view(heads))
        offsets = excluding(offsets, text_mask[:, None])
        values = torch.einsum("blhd,chd->bhlc", value, self.proj.weight.unflatten(1, heads))
        values = values + self.proj.bias / self.num_heads  # each head's weights sum to 1
        scores = torch.baddbmm(offsets.flatten(1)[..., None], keys.flatten(1, 2), x.mT)
        weights = scores.unflatten(1, heads).softmax(2)
        return weights.flatten(1, 2).mT @ values.flatten(1, 2)
