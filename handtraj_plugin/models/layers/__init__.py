"""Channels-last layers that the models share.

Export traces the models, and a trace takes ``len(x)`` and each ``if`` on a size for constants: write ``x.shape[0]``.
"""

from .attention import Attention, TextAttention
from .blocks import ConvStack, GroundBlock, TransformerBlock
from .cosine import Frames
from .in_clip import LEAST_VARIANCE, PLACES, centred, centred_frames, coverage, places, shares, standardised
from .joint_window import JointWindow
from .linear import (
    SMALL_START,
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
from .prior import Cues, LearnedPrior, idle_loss
from .statistics import Derived, Standardiser, of_every_rank
from .sums import WeightedSums
from .transfer import copies_in_order, sent
from .window import EXCLUDED, Window, excluding, head_slopes

__all__ = [
    "EXCLUDED",
    "LEAST_VARIANCE",
    "PLACES",
    "SMALL_START",
    "Attention",
    "ConvStack",
    "Cues",
    "Derived",
    "Frames",
    "GroundBlock",
    "JointWindow",
    "LearnedPrior",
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
    "centred",
    "centred_frames",
    "convolve",
    "copies_in_order",
    "coverage",
    "excluding",
    "full_precision",
    "head_slopes",
    "idle_loss",
    "masked",
    "masked_mean",
    "of_every_rank",
    "pad_steps",
    "places",
    "products",
    "project",
    "sent",
    "shares",
    "standardised",
]
