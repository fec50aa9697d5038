"""The networks. They take and return tensors, and read no files."""

from .base import BaseLocalizer
from .groundnlq.backbone import GroundNLQBackbone
from .groundnlq.head import SegmentHead
from .groundnlq.model import GroundNLQ
from .hands.trajectory_encoder import TrajectoryEncoder
from .hands.trajectory_fusion import GatedTrajectoryFusion
from .match.backbone import MatchBackbone
from .match.head import MatchHead
from .match.model import Match
from .objects import ObjectEncoder
from .preprocessor import NLQDataPreprocessor
from .zero_shot.model import ZeroShot

__all__ = [
    "BaseLocalizer",
    "GatedTrajectoryFusion",
    "GroundNLQ",
    "GroundNLQBackbone",
    "Match",
    "MatchBackbone",
    "MatchHead",
    "NLQDataPreprocessor",
    "ObjectEncoder",
    "SegmentHead",
    "TrajectoryEncoder",
    "ZeroShot",
]
