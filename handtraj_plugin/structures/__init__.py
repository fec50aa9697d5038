"""The types that the other packages exchange.

Shapes, here and everywhere: ``N`` clips, ``B`` queries, ``T`` steps, ``L`` tokens, ``C`` channels. A mask is true
where valid.
"""

from .._lazy import lazy_exports
from .clip import Clip
from .hand_track import HAND_BONES, NUM_JOINTS, HandTrack
from .prediction import TRAINED, UNTRAINED, Moment, Prediction
from .query import Query, all_answers
from .spans import soft_nms, span_iou
from .time_grid import TimeGrid

__getattr__ = lazy_exports(__name__, {"NLQDataSample": ".data_sample"})
__all__ = [
    "HAND_BONES",
    "NUM_JOINTS",
    "TRAINED",
    "UNTRAINED",
    "Clip",
    "HandTrack",
    "Moment",
    "Prediction",
    "Query",
    "TimeGrid",
    "all_answers",
    "soft_nms",
    "span_iou",
]
