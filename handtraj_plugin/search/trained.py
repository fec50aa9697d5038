"""What a model that gives probabilities cannot know itself: which time was the first, and how far to trust it."""

from collections.abc import Mapping
from dataclasses import replace

from ..extractors.wording import read_wording
from .answer import Answer
from .confidence import Calibration
from .order import Chronology, picked
from .searchable import Searchable

AGAIN_SHARE = 0.5


def judged(
    answer: Answer,
    most: float | None,
    clips: Mapping[str, Searchable] | None,
    *,
    is_step: bool = False,
    again_share: float = AGAIN_SHARE,
) -> Answer:
    """The answer with "first" and "last" applied, and its confidence. ``clips`` is needed if there are several.

    A moment with ``again_share`` of the best probability is another time that it happened. The confidence is the first
    moment's probability, up to ``most``: for a wording that was not taught, that may be high for no reason.
    """
    moments = answer.moments
    if not moments:
        return replace(answer, found=False, confidence=0.0)
    if not is_step and (pick := read_wording(answer.query).pick):
        moments = picked(moments, pick, again_share * moments[0].score, Chronology(clips or {}))
    confidence = None if most is None else min(moments[0].score, most)
    return replace(answer, moments=moments, confidence=confidence, found=Calibration().is_found(confidence))
