"""The networks. They take and return tensors, and read no files."""

from .backbones.groundnlq import GroundNLQBackbone
from .backbones.match import MatchBackbone
from .backbones.objects import ObjectEncoder
from .backbones.trajectory import TrajectoryEncoder
from .heads.match_head import MatchHead
from .heads.segment_head import SegmentHead
from .localizers.base import BaseLocalizer
from .localizers.by_backbone import NLQLocalizer
from .localizers.groundnlq import GroundNLQ
from .localizers.match import Match
from .localizers.untrained import Untrained
from .necks.gated_fusion import GatedTrajectoryFusion
from .preprocessor import NLQDataPreprocessor

__all__ = [
    "BaseLocalizer",
    "GatedTrajectoryFusion",
    "GroundNLQ",
    "GroundNLQBackbone",
    "Match",
    "MatchBackbone",
    "MatchHead",
    "NLQDataPreprocessor",
    "NLQLocalizer",
    "ObjectEncoder",
    "SegmentHead",
    "TrajectoryEncoder",
    "Untrained",
]
