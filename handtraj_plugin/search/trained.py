"""What a model that gives probabilities cannot know itself: which time was the first, and how far to trust it."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from ..extractors.wording import read_wording
from .answer import Answer
from .confidence import Calibration
from .order import Chronology, picked
from .searchable import Searchable

AGAIN_SHARE = 0.5


def judged(
    answer: Answer,
    clips: Mapping[str, Searchable],
    seen: Callable[[], float | None],
    *,
    is_taught: bool,
    is_step: bool = False,
    again_share: float = AGAIN_SHARE,
    sure_from: float = 0.7,
) -> Answer:
    """The answer with "first" and "last" applied, and its confidence. ``clips`` may be empty if there is only one.

    A moment with ``again_share`` of the best probability is another time that it happened.

    From few labels, a model gives fair probabilities to things that are not there at all. ``seen`` gives the untrained
    answer's confidence, if there is one, which is the most that a wording gets that was not taught. A taught one keeps
    its probability, unless that is below ``sure_from`` and the untrained answer finds nothing.
    """
    moments, rule = answer.moments, Calibration()
    if not moments:
        return replace(answer, found=False, confidence=0.0)
    if not is_step and (pick := read_wording(answer.query).pick):
        moments = picked(moments, pick, again_share * moments[0].score, Chronology(clips))
    probability = moments[0].score
    confidence: float | None = probability
    if not (is_taught and probability >= sure_from):
        most = seen()
        if not is_taught or rule.is_found(most) is False:
            confidence = None if most is None else min(probability, most)
    return replace(answer, moments=moments, confidence=confidence, found=rule.is_found(confidence))
