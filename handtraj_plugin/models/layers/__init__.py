"""Channels-last layers that the models share.

Export traces the models, and a trace takes ``len(x)`` and each ``if`` on a size for constants: write ``x.shape[0]``.
"""

from .attention import Attention, TextAttention
from .blocks import ConvStack, GroundBlock, TransformerBlock
from .joint_window import JointWindow
from .linear import Linear, TimeConv, blurred, convolve, full_precision, masked, masked_mean, pad_steps, project
from .moments import Derived, Novelty, Standardiser
from .sums import WeightedSums
from .window import EXCLUDED, Window, excluding, head_slopes

__all__ = [
    "EXCLUDED",
    "Attention",
    "ConvStack",
    "Derived",
    "GroundBlock",
    "JointWindow",
    "Linear",
    "Novelty",
    "Standardiser",
    "TextAttention",
    "TimeConv",
    "TransformerBlock",
    "WeightedSums",
    "Window",
    "blurred",
    "convolve",
    "excluding",
    "full_precision",
    "head_slopes",
    "masked",
    "masked_mean",
    "pad_steps",
    "project",
]
