"""The networks. They take and return tensors, and read no files."""

from .backbones.groundnlq import GroundNLQBackbone
from .backbones.trajectory import TrajectoryEncoder
from .heads.segment_head import SegmentHead
from .localizers.nlq_localizer import NLQLocalizer
from .necks.gated_fusion import GatedTrajectoryFusion

__all__ = ["GatedTrajectoryFusion", "GroundNLQBackbone", "NLQLocalizer", "SegmentHead", "TrajectoryEncoder"]
