"""What a model that gives probabilities cannot know itself: which time was the first, and how far to trust it."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from ..extractors.wording import read_wording
from .answer import Answer
from .confidence import Calibration, Chances
from .order import Chronology, picked
from .searchable import Searchable

AGAIN_SHARE = 0.5


def judged(
    answer: Answer,
    clips: Mapping[str, Searchable],
    seen: Callable[[], Chances | None],
    *,
    is_taught: bool,
    is_step: bool = False,
    again_share: float = AGAIN_SHARE,
    sure_from: float = 0.7,
    seen_from: float = 0.6,
) -> Answer:
    """The answer with "first" and "last" applied, and its confidence. ``clips`` may be empty if there is only one.

    A moment with ``again_share`` of the best probability is another time that it happened.

    From few labels, a model gives high probabilities to things that are not there at all. ``seen`` gives the untrained
    answer's chances, if there is one. Its confidence is the most that a wording gets that was not taught. Where the
    frames' chance that the thing is there is below ``seen_from``, the confidence falls further. But if the model is
    sure of a taught wording then, there is no telling: the encoder may not know what the words mean.
    """
    moments, rule = answer.moments, Calibration()
    if not moments:
        return replace(answer, found=False, confidence=0.0)
    if not is_step and (pick := read_wording(answer.query).pick):
        moments = picked(moments, pick, again_share * moments[0].score, Chronology(clips))
    probability, chances = moments[0].score, seen()
    confidence: float | None = probability if is_taught else None
    if chances and chances.is_there < seen_from:
        is_sure = is_taught and probability >= sure_from
        confidence = None if is_sure else min(probability, chances.is_right) * chances.is_there
    elif chances and not is_taught:
        confidence = min(probability, chances.is_right)
    return replace(answer, moments=moments, confidence=confidence, found=rule.is_found(confidence))
