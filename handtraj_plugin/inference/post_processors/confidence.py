"""Calibration: the chance that an answer's first moment is right, and from it whether anything was found."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...extractors.wording import plain_wording
from ...models.zero_shot.peaks import smoothed
from ...registry import TASK_UTILS
from ...structures import UNTRAINED, Moment, Prediction
from ..predictor import Search
from .grounds import frames_of, grounds_of, peak_sec, sought_in


class Evidence(NamedTuple):
    margin: float  # of the description's cosine at the moment, over the mean of unrelated descriptions'
    spread: float  # its cosine's deviation through the video: a description that fits all frames alike tells no time
    is_thing: bool = False
    cover: float = 0.0  # the moment's share of its video: one that fills it cannot be the wrong one


class Chances(NamedTuple):
    is_right: float
    is_there: float


@TASK_UTILS.register_module()
@dataclass(frozen=True, kw_only=True)
class Confidence:
    """Sets ``confidence`` and ``found``. It changes no span. Blank frames are never found, whatever the model.

    Zero-shot, the confidence is the chance that the thing is there times the chance that this is its moment. Both are
    logistic regressions (Platt scaling), fitted with the default encoder.

    A trained model's is its probability, if it gives one. From few labels that is high for things that are not there
    at all, so it is checked against the zero-shot chances. Those are the most that a question gets that was not taught.

    Args:
        margin_weight: With ``margin_bias``, the regression for being there.
        spread_weight: With ``spread_bias`` and ``cover_weight``, the regression for being the moment.
        thing_margin: Credited to a thing that is seen in passing. Its name fits a frame less well than an act does.
        fitted_sec: The longest video of the fit. The best of ``n`` chance scores lies about ``sqrt(2 ln n)`` deviations
            high, so a longer search needs that much more margin.
        most: The highest zero-shot confidence. Real video gave no evidence for more.
        found_from: The least confidence of an answer that is ``found``.
        seen_from: Where the zero-shot chance of being there is lower, a trained model's confidence falls.
        sure_from: If it has this probability for a taught question all the same, there is no telling: the encoder may
            not know what the words mean.
    """

    margin_weight: float = 70.0
    margin_bias: float = -4.3
    spread_weight: float = 50.0
    spread_bias: float = -2.05
    cover_weight: float = 3.0
    thing_margin: float = 0.03
    fitted_sec: float = 300.0
    most: float = 0.7
    found_from: float = 0.125
    seen_from: float = 0.4
    sure_from: float = 0.7

    def __call__(self, prediction: Prediction, search: Search) -> Prediction:
        moments, is_zero_shot = prediction.moments, prediction.source == UNTRAINED
        if moments and _shows_nothing(search, moments[0]):
            return replace(prediction, confidence=0.0, found=False)
        if not (is_zero_shot or search.predictor.model.gives_probability):
            return prediction
        confidence: float | None
        if not moments:
            confidence = 0.0
        elif is_zero_shot:
            chances = self._chances(prediction, search)
            confidence = chances.is_right if chances else None
        else:
            listed = search.among(one.video for one in moments[: search.predictor.max_spans])
            can_check = listed.has_zero_shot and search.predictor.extractors
            chances = self._chances(listed.zero_shot(1), listed) if can_check else None
            confidence = self.trained(moments[0].score, chances, is_taught=prediction.is_taught)
        found = None if confidence is None else confidence >= self.found_from
        return replace(prediction, confidence=confidence, found=found)

    def calibrated(self, evidence: Evidence, searched_sec: float) -> Chances:
        luck = math.sqrt(2 * math.log(max(searched_sec, self.fitted_sec))) - math.sqrt(2 * math.log(self.fitted_sec))
        credit = self.thing_margin * evidence.is_thing * (1 - evidence.cover)
        margin = evidence.margin + credit - luck * evidence.spread
        is_there = _sigmoid(self.margin_weight * margin + self.margin_bias)
        is_now = _sigmoid(self.spread_weight * evidence.spread + self.cover_weight * evidence.cover + self.spread_bias)
        return Chances(is_there * min(is_now, self.most), is_there)

    def trained(self, probability: float, chances: Chances | None, *, is_taught: bool) -> float | None:
        if chances is None:
            return probability if is_taught else None
        if chances.is_there >= self.seen_from:
            return probability if is_taught else min(probability, chances.is_right)
        if is_taught and probability >= self.sure_from:
            return None
        return min(probability, chances.is_right) * chances.is_there

    def _chances(self, prediction: Prediction, search: Search) -> Chances | None:
        """Those of the least sure of the first moment's grounds. A moment that is out of order has none."""
        if search.predictor.extractors is None:
            return None
        searched_sec = sum(clip.duration_sec for clip in search.clips.values())
        grounds = [pair for first in prediction.moments[:1] for pair in grounds_of(prediction, first, search)]
        chances = [self.calibrated(_evidence(search, part, one), searched_sec) for part, one in grounds]
        return min(chances, default=Chances(0.0, 0.0))


def _shows_nothing(search: Search, moment: Moment) -> bool:
    """Whether most of its frames are blank."""
    if not (search.predictor.extractors and search.query.embedding is not None):
        return False
    clip = search.clips[moment.video]
    first, last = clip.grid.to_steps(np.array(moment[1:3])).round().clip(0, len(clip.features) - 1).astype(int)
    return bool(search.predictor.blank_frames(clip.features[first : last + 1]).mean() > 0.5)


def _evidence(search: Search, part: Search, moment: Moment) -> Evidence:
    assert search.predictor.extractors is not None
    frames, grid = frames_of(search, moment.video, indexed=True)
    row = grid.to_steps(np.array(peak_sec(part, moment)))
    sought = sought_in(part)
    sigma = search.predictor.zero_shot.sigma(grid, sought)

    def at_peak(cosines: np.ndarray) -> float:
        return float(np.interp(row, np.arange(len(cosines)), smoothed(cosines, sigma)))

    cosines = frames.cosines(sought.embedding)
    own, unrelated = at_peak(cosines), at_peak(frames.cosines(search.predictor.extractors.references.unrelated.mean(0)))
    # Words of order may force a moment that is no peak at all. What varies elsewhere does not speak for it.
    spread = min(float(cosines.std()), own - float(cosines.min()))
    shown_sec = max(1, int((~frames.is_blank).sum())) * grid.step_sec
    cover = min(1.0, (moment.end_sec - moment.start_sec) / shown_sec)
    return Evidence(own - unrelated, spread, plain_wording(part.query.text).is_thing, cover)


def _sigmoid(logit: float) -> float:
    return (1 + math.tanh(logit / 2)) / 2
