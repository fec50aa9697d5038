"""Ablations of Eq. 4 that join each video token with the stream's own step, in place of attending to the stream."""

import torch
from torch import Tensor, nn

from ..layers import Linear, Window


class Addition(nn.Module):
    """The update is a projection of the stream. It is called as an ``Attention`` is."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.key = self.value = nn.Identity()
        self.proj = Linear(width, width)

    def attend(self, x: Tensor, key: Tensor, value: Tensor, window: Window) -> Tensor:
        return self.proj(value)


class Concatenation(Addition):
    """The update is an MLP of the video token and the stream side by side. One linear layer would only add them."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.mix = nn.Sequential(Linear(2 * width, width), nn.GELU())

    def attend(self, x: Tensor, key: Tensor, value: Tensor, window: Window) -> Tensor:
        return self.proj(self.mix(torch.cat([x, value], -1)))
