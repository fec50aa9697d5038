"""What can happen to a network's answer. A config lists them in order, under ``post_processors``.

Each is called with a ``Prediction`` and its ``Search``, and returns a ``Prediction``.
"""

from .closer_look import CloserLook
from .confidence import Confidence
from .fallback import ZeroShotFallback
from .words_of_order import WordsOfOrder

__all__ = ["CloserLook", "Confidence", "WordsOfOrder", "ZeroShotFallback"]
