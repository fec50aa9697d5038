"""Convolution stacks and transformer blocks."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .attention import Attention, ConvAttention, TextAttention
from .joint_window import JointWindow
from .linear import Linear, TimeConv
from .window import Window


class ConvStack(nn.Module):
    """Twice a masked convolution, a norm and a ReLU. Masked steps come out as the norm's bias, as in GroundNLQ."""

    def __init__(self, in_dim: int, width: int, kernel: int = 3) -> None:
        super().__init__()
        self.convs = nn.ModuleList(TimeConv(a, b, kernel) for a, b in pairwise((in_dim, width, width)))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in self.convs)

    def forward(self, x: Tensor, mask: Tensor, inner: Tensor | None = None) -> Tensor:
        """Steps where ``inner`` is false stay zero, so that sequences laid end to end don't read each other."""
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = conv(x)
            x = norm(x * mask.unsqueeze(-1).to(x.dtype))
            x = (x if inner is None else x.mul_(inner.unsqueeze(-1).to(x.dtype))).relu_()
        return x


class FeedForward(nn.Sequential):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__(Linear(width, hidden), nn.GELU(), Linear(hidden, width))


class ScaledResidual(nn.Module):
    """A residual connection with LayerScale and stochastic depth."""

    def __init__(self, width: int, drop_path: float, init_scale: float) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.full((width,), init_scale))
        self.drop_path = drop_path

    def forward(self, x: Tensor, update: Tensor) -> Tensor:
        scale: Tensor = self.scale
        if self.training and self.drop_path:
            scale = scale * F.dropout(scale.new_ones(len(x), 1, 1), self.drop_path)
        if not self.training:  # in training the sum stays in float32, or an update at the first scale would be lost
            x, scale = x.to(update.dtype), scale.to(update.dtype)
        return torch.addcmul(x, update, scale)


class GroundBlock(nn.Module):
    """GroundNLQ's block: self-attention, perhaps at a stride of 2; optional attention to the text; feed-forward.

    It comes in two halves because the first does not read the query.
    """

    def __init__(
        self, width: int, num_heads: int, *, drop_path: float, init_scale: float, stride: int = 1, cross: bool = False
    ) -> None:
        super().__init__()
        self.stride = stride
        self.ln1, self.ln2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn = ConvAttention(width, num_heads, stride=stride)
        self.cross_attn = TextAttention(width, num_heads, key_bias=True) if cross else None
        self.ln3 = nn.LayerNorm(width) if cross else nn.Identity()
        self.mlp = FeedForward(width, 4 * width)
        self.add_attn, self.add_mlp = (ScaledResidual(width, drop_path, init_scale) for _ in range(2))

    def attend(self, x: Tensor, window: Window, *, zero_padding: bool = False) -> Tensor:
        """The self-attention's update. The last valid step reads its masked neighbour, unless ``zero_padding``."""
        x = self.ln1(x)
        return self.attn(x * window.mask.unsqueeze(-1) if zero_padding else x, window)

    def finish(self, x: Tensor, update: Tensor, mask: Tensor, text: tuple[Tensor, Tensor] | None = None) -> Tensor:
        if self.stride > 1:
            x = F.max_pool2d(x.unsqueeze(1).permute(0, 3, 1, 2), (1, 3), (1, self.stride), (0, 1))
            x = x.permute(0, 2, 3, 1).squeeze(1)
        x = self.add_attn(x, update)
        if self.cross_attn is not None and text is not None:
            x = self.add_attn(x, self.cross_attn(self.ln3(x), self.ln3(text[0]), text[1]))
        return self.add_mlp(x, self.mlp(self.ln2(x))).mul_(mask.unsqueeze(-1).to(x.dtype))

    def forward(self, x: Tensor, window: Window, text: tuple[Tensor, Tensor] | None = None) -> Tensor:
        """``window`` is that of the output's steps; ``text`` is tokens and their mask."""
        return self.finish(x, self.attend(x, window), window.mask, text)


class TransformerBlock(nn.Module):
    """A standard pre-norm block. With ``identity`` it starts out returning its input."""

    def __init__(self, width: int, num_heads: int, hidden: int, *, identity: bool = False) -> None:
        super().__init__()
        self.ln1, self.ln2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn = Attention(width, num_heads)
        self.mlp = FeedForward(width, hidden)
        if identity:
            self.attn.proj.zero_()
            nn.init.zeros_(self.mlp.get_parameter("2.weight"))

    def forward(self, x: Tensor, window: Window | JointWindow) -> Tensor:
        x = x + self.attn(self.ln1(x), window)
        return x + self.mlp(self.ln2(x))
