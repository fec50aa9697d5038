"""The words "first", "last", "before" and "after", applied to candidate moments in one video or several."""

from collections.abc import Sequence
from dataclasses import replace

from ...extractors.wording import EARLIER, LATER, Wording, plain_wording, read_wording
from ...registry import TASK_UTILS
from ...structures import UNTRAINED, Moment, Prediction
from ...structures.prediction import Grounds
from ..chronology import Chronology
from ..predictor import Search
from .grounds import curve_of


@TASK_UTILS.register_module()
class WordsOfOrder:
    """The zero-shot model is asked for each part of the question, and the order of their moments decides.

    A trained model reads the whole question itself. If it gives probabilities, "first" and "last" then choose among its
    moments. Steps that are given in order are left alone.

    Args:
        again_height: A zero-shot peak with this share of the best one's height is another time that it happened.
        again_probability: So is a trained moment with this share of the best one's probability.
        candidates: The zero-shot moments of each part that are considered, at least.
        inside_sec: What happened just before or after an anchor begins this far within the anchor.
        outside_sec: It goes on for this long beyond.
    """

    def __init__(
        self,
        *,
        again_height: float = 0.85,
        again_probability: float = 0.5,
        candidates: int = 12,
        inside_sec: float = 1.0,
        outside_sec: float = 2.5,
    ) -> None:
        self.again_height, self.again_probability, self.candidates = again_height, again_probability, candidates
        self.inside_sec, self.outside_sec = inside_sec, outside_sec

    def __call__(self, prediction: Prediction, search: Search) -> Prediction:
        wording, plain = read_wording(search.query.text), plain_wording(search.query.text)
        if search.is_step or wording == plain or not prediction.moments:
            return prediction
        if prediction.source != UNTRAINED:
            is_picked = wording.pick and search.predictor.model.gives_probability
            return self._trained(prediction, search, wording.pick) if is_picked else prediction
        if search.predictor.extractors is None:  # no part of the question can be embedded
            wording = replace(plain, pick=wording.pick)
        return self._zero_shot(search, wording)

    def _trained(self, prediction: Prediction, search: Search, pick: int) -> Prediction:
        chronology, predictor = Chronology(search.clips), search.predictor
        if len(prediction.by_clip) < len(search.clips) and (best := search.best_steps(predictor.model)):
            # The first or last time may be in any of a great many clips.
            least = self.again_probability * max(best.values())
            likely = [name for name in chronology.videos if best[name] >= least]
            wider = search.among([*prediction.by_clip, *likely[::-pick][: predictor.max_spans]])
            [prediction] = predictor.predict(predictor.model, [wider], len(wider.clips))
        least = self.again_probability * prediction.moments[0].score
        return prediction.with_moments(_picked(prediction.moments, pick, least, chronology))

    def _zero_shot(self, search: Search, wording: Wording) -> Prediction:
        descriptions = [part.description for part in (wording, wording.anchor) if part and part.description]
        parts = [search.about(description) for description in descriptions]
        found = [self._every_time(part) for part in parts]
        ranked = self._rank(wording, parts, [one.moments for one in found])

        grounds: dict[Moment, Grounds] = {
            moment: tuple(zip(descriptions, rests_on, strict=False)) for moment, rests_on in ranked
        }
        moments = list(grounds)[: search.predictor.candidates]
        by_clip = dict(found[0].by_clip)
        for name in {moment.video for moment in moments} - set(by_clip):  # the video beside an anchor's
            by_clip |= parts[0].among([name]).zero_shot(1).by_clip
        return replace(found[0].with_moments(moments), grounds=grounds, by_clip=by_clip)

    def _rank(
        self, wording: Wording, parts: Sequence[Search], found: Sequence[list[Moment]]
    ) -> list[tuple[Moment, tuple[Moment, ...]]]:
        """The moments, each with the moment of each part that it rests on, or with none if it is out of order."""
        chronology = Chronology(parts[0].clips)

        def by_time(moments: Sequence[Moment], part: Search, pick: int) -> list[Moment]:
            return _picked(moments, pick, self._again_score(part, moments[0]), chronology) if moments else []

        if wording.anchor is None:
            return [(one, (one,)) for one in by_time(found[0], parts[0], wording.pick)]

        anchors = by_time(found[-1], parts[-1], wording.anchor.pick)
        if wording.description is None:
            reach = self.inside_sec, self.outside_sec
            return [(chronology.beside(one, wording.side, *reach), (one,)) for one in anchors]

        anchor_of = _anchored(found[0], wording.side, anchors[:1] if wording.anchor.pick else anchors, chronology)
        nearest = EARLIER if wording.side == LATER else LATER
        in_order = [(one, (one, anchor_of[one])) for one in by_time(list(anchor_of), parts[0], wording.pick or nearest)]
        starts = {one[:2] for one in anchor_of}
        return [*in_order, *((one, ()) for one in found[0] if one[:2] not in starts)]

    def _every_time(self, part: Search) -> Prediction:
        """The best candidates, and beyond them all peaks that are nearly as high as the best."""
        wanted = count = max(self.candidates, part.predictor.candidates)
        prediction = part.zero_shot(count)
        least = self._again_score(part, prediction.moments[0])
        while len(prediction.spans_sec) == count and prediction.moments[-1].score >= least:
            prediction = part.zero_shot(count := 4 * count)
        moments = [one for rank, one in enumerate(prediction.moments) if rank < wanted or one.score >= least]
        return prediction.with_moments(moments)

    def _again_score(self, part: Search, best: Moment) -> float:
        height = part.predictor.zero_shot.height(*curve_of(part, best.video), best.score)
        return best.score - (1 - self.again_height) * height


def _picked(moments: Sequence[Moment], pick: int, least_score: float, chronology: Chronology) -> list[Moment]:
    """Those with ``least_score`` are times that it happened, and lead from the first on or from the last back."""
    if not pick:
        return list(moments)
    times = sorted((one for one in moments if one.score >= least_score), key=chronology.middle_sec)
    return [*times[:: 1 if pick == EARLIER else -1], *(one for one in moments if one.score < least_score)]


def _anchored(
    moments: Sequence[Moment], side: int, anchors: Sequence[Moment], chronology: Chronology
) -> dict[Moment, Moment]:
    """The moments that lie on that side of an anchor, best first, each with the best such anchor.

    The best anchor may be a wrong one, so the others count too: a moment loses what its anchor lacks of the best score.
    """
    pairs, best = {}, max(anchor.score for anchor in anchors)
    for one in moments:
        fitting = [a for a in anchors if side * (chronology.middle_sec(one) - chronology.middle_sec(a)) > 0]
        if anchor := max(fitting, key=lambda a: a.score, default=None):
            pairs[one._replace(score=one.score + anchor.score - best)] = anchor
    return dict(sorted(pairs.items(), key=lambda pair: -pair[0].score))
