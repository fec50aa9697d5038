"""Channels-last layers that the models share."""

from .attention import Attention, TextAttention
from .blocks import ConvStack, GroundBlock, TransformerBlock
from .linear import Linear, TimeConv, masked, masked_mean, pad_steps
from .window import EXCLUDED, Window, head_slopes

__all__ = [
    "EXCLUDED",
    "Attention",
    "ConvStack",
    "GroundBlock",
    "Linear",
    "TextAttention",
    "TimeConv",
    "TransformerBlock",
    "Window",
    "head_slopes",
    "masked",
    "masked_mean",
    "pad_steps",
]
