"""An encoder for a varying number of vectors a step."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..errors import InputError
from ..registry import MODELS
from .layers import Linear, masked


@MODELS.register_module()
class ObjectEncoder(nn.Module):
    """Turns objects ``(N, T, K, in_dim)`` and their mask ``(N, T, K)`` into ``(N, T, out_dim)`` and its mask.

    Each object goes through one layer, and a step keeps each channel's largest value. So neither the order nor the
    padding matters, and one object stands out as well among ten as alone. A step without objects is not valid.

    Args:
        out_dim: The width of the video tokens.
        in_dim: The width of an object's features.
        width: That of the layer, whose outputs are max-pooled.
    """

    def __init__(self, *, out_dim: int = 384, in_dim: int = 512, width: int = 512) -> None:
        super().__init__()
        self.step_shape = "objects", in_dim
        self.embed = Linear(in_dim, width)
        self.object_norm, self.step_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.proj = Linear(width, out_dim)

    def forward(self, objects: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        if objects.shape[-1] != self.embed.in_features:
            raise InputError(f"ObjectEncoder's in_dim is {self.embed.in_features}, but objects are {objects.shape[-1]}")
        each = F.relu(self.object_norm(self.embed(masked(objects, mask))))
        seen = mask.any(-1)
        return masked(self.proj(self.step_norm(torch.amax(masked(each, mask), 2))), seen), seen
