"""mmcv transforms. Each works on one clip, and says which keys it needs and adds."""

from .augment import CutAnswers, DropHands, JitterWindows, RandomHandView, RandomTimeWarp
from .kinematics import HandKinematics
from .objects import ObjectFeatures
from .streams import GazePoint, HandLandmark
from .summary import HandSummary

__all__ = [
    "CutAnswers",
    "DropHands",
    "GazePoint",
    "HandKinematics",
    "HandLandmark",
    "HandSummary",
    "JitterWindows",
    "ObjectFeatures",
    "RandomHandView",
    "RandomTimeWarp",
]
