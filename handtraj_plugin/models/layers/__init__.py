"""Channels-last layers that the models share.

Export traces the models, and a trace takes ``len(x)`` and each ``if`` on a size for constants: write ``x.shape[0]``.
"""

from .attention import Attention, TextAttention
from .blocks import ConvStack, GroundBlock, TransformerBlock
from .cosine import Frames
from .joint_window import JointWindow
from .linear import (
    Linear,
    TimeConv,
    apart,
    as_array,
    blurred,
    convolve,
    full_precision,
    masked,
    masked_mean,
    pad_steps,
    products,
    project,
)
from .statistics import Derived, Standardiser, of_every_rank
from .sums import WeightedSums
from .transfer import copies_in_order, sent
from .window import EXCLUDED, Window, excluding, head_slopes

__all__ = [
    "EXCLUDED",
    "Attention",
    "ConvStack",
    "Derived",
    "Frames",
    "GroundBlock",
    "JointWindow",
    "Linear",
    "Standardiser",
    "TextAttention",
    "TimeConv",
    "TransformerBlock",
    "WeightedSums",
    "Window",
    "apart",
    "as_array",
    "blurred",
    "convolve",
    "copies_in_order",
    "excluding",
    "full_precision",
    "head_slopes",
    "masked",
    "masked_mean",
    "of_every_rank",
    "pad_steps",
    "products",
    "project",
    "sent",
]
