"""The untrained answer to a question about one clip or many, as ``ask``, ``serve`` and ``test`` all give it."""

import heapq
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, takewhile

import numpy as np

from ..extractors.defaults import UNTRAINED_STRIDE
from ..extractors.wording import EARLIER, LATER, Wording, plain_wording, read_wording
from ..structures import UNTRAINED, Prediction, TimeGrid
from ..structures.peaks import usual_level
from ..structures.untrained_score import Curve, UntrainedScore
from .answer import Answer, Moment, with_moments
from .confidence import Calibration, Chances, evidence_at
from .frozen import FrozenModels
from .order import Chronology, anchored, picked
from .refining import can_refine, finer_cosines, rows_to_refine
from .searchable import Scene, Searchable, inverse_norms

_KEPT_EMBEDDINGS = 4096
_LEAST_CANDIDATES = 12  # words of order choose among more moments than are listed


@dataclass(frozen=True)
class _Sought:
    """One description, and its fit to each clip."""

    wording: Wording
    embedding: np.ndarray
    curves: dict[str, Curve]
    peaks_sec: dict[tuple[str, float], float] = field(default_factory=dict)  # by a moment's video and start


@dataclass(eq=False)
class UntrainedSearch:
    """Without ``frozen`` it knows only the descriptions that it was told to ``remember``, and has no confidence.

    A moment is another time that the thing happened if it has ``again_share`` of the best one's height. What happened
    next to an anchor is taken to begin ``inside_sec`` within it and to go on for ``outside_sec`` beyond. Refining
    looks at ``refine_frames`` more frames, around the first ``refine_moments``.
    """

    frozen: FrozenModels | None
    score: UntrainedScore = field(default_factory=UntrainedScore)
    calibration: Calibration = field(default_factory=Calibration)
    again_share: float = 0.85
    inside_sec: float = 1.0
    outside_sec: float = 2.5
    refine_moments: int = 5
    refine_frames: int = 24

    def __post_init__(self) -> None:
        self.text_turn = threading.RLock()  # a user's encoder may not expect two threads
        self._embeddings: dict[str, np.ndarray] = {}

    def scene(self, features: np.ndarray, step_sec: float, start_sec: float = 0.0) -> Scene:
        stride = self.frozen.untrained_stride if self.frozen else UNTRAINED_STRIDE
        return Scene.of(features, TimeGrid(len(features), step_sec, start_sec), stride, self.score)

    def remember(self, descriptions: Sequence[str], embeddings: np.ndarray) -> None:
        with self.text_turn:
            if self.frozen and len(self._embeddings) > _KEPT_EMBEDDINGS:
                self._embeddings.clear()
            self._embeddings |= zip(descriptions, embeddings * inverse_norms(embeddings)[:, None], strict=True)

    def answer(
        self, clips: Mapping[str, Searchable], text: str, wanted: int, *, refine: bool, is_step: bool = False
    ) -> Answer:
        """With ``is_step``, words of order are not read."""
        wording = plain_wording(text) if is_step else read_wording(text)
        if self.frozen is None:
            wording = replace(plain_wording(text), pick=wording.pick)
        parts = [self._seek(clips, part) for part in (wording, wording.anchor) if part and part.description]
        ranked = self._rank(clips, wording, parts, wanted)
        best = [grounds for _, grounds in ranked[: self.refine_moments]]
        is_final = not any(can_refine(clips[one.video], self.frozen) for grounds in best for one in grounds)
        if refine and not is_final:
            parts = self._refined(clips, parts, best)
            ranked, is_final = self._rank(clips, wording, parts, wanted), True
        moments = [moment for moment, _ in ranked[:wanted]]
        chances = self._chances(clips, parts, ranked[0][1])
        confidence = chances.is_right if chances else None
        predictions = {
            name: with_moments(
                Prediction(
                    clip_uid=clips[name].clip.name,
                    annotation_uid="question",
                    query_idx=0,
                    spans_sec=np.zeros((0, 2)),
                    timeline=parts[0].curves[name].timeline,
                    source=UNTRAINED,
                ),
                [moment for moment in moments if moment.video == name],
            )
            for name in dict.fromkeys(moment.video for moment in moments)
        }
        return Answer(
            text, self.calibration.is_found(confidence), moments, predictions, UNTRAINED, confidence, is_final
        )

    def seen(self, clips: Mapping[str, Searchable], text: str) -> Chances | None:
        """The chances of the quick answer, words of order aside, where there is one."""
        if not all(one.scene for one in clips.values()):
            return None
        part = self._seek(clips, plain_wording(text))
        return self._chances(clips, [part], self._candidates(clips, part, 1, every_time=False))

    def _seek(self, clips: Mapping[str, Searchable], wording: Wording) -> _Sought:
        assert wording.description is not None
        with self.text_turn:
            if self.frozen and wording.description not in self._embeddings:
                self.remember([wording.description], self.frozen.text_encoder.embed_texts([wording.description]))
            embedding = self._embeddings[wording.description]
        curves = {
            name: self.score.curve(scene.cosines(embedding), scene.grid, scene.rarity, wording.phase)
            for name, one in clips.items()
            if (scene := one.scene)
        }
        return _Sought(wording, embedding, curves)

    def _rank(
        self, clips: Mapping[str, Searchable], wording: Wording, parts: Sequence[_Sought], wanted: int
    ) -> list[tuple[Moment, tuple[Moment, ...]]]:
        """The moments, each with its grounds: the peak of each part that it rests on, or none if it is out of order."""
        if not (wording.pick or wording.anchor):
            return [(one, (one,)) for one in self._candidates(clips, parts[0], wanted, every_time=False)]
        chronology = Chronology(clips)
        lists = [self._candidates(clips, part, max(wanted, _LEAST_CANDIDATES), every_time=True) for part in parts]

        def by_time(moments: Sequence[Moment], part: _Sought, pick: int) -> list[Moment]:
            return picked(moments, pick, self._again_score(part, moments[0]), chronology) if moments else []

        if wording.anchor is None:
            return [(one, (one,)) for one in by_time(lists[0], parts[0], wording.pick)]
        anchors = by_time(lists[-1], parts[-1], wording.anchor.pick)
        if wording.description is None:
            return [
                (chronology.beside(one, wording.side, self.inside_sec, self.outside_sec), (one,)) for one in anchors
            ]
        pairs = anchored(lists[0], wording.side, anchors[:1] if wording.anchor.pick else anchors, chronology)
        nearest = EARLIER if wording.side == LATER else LATER
        ranked = [(one, (one, pairs[one])) for one in by_time(list(pairs), parts[0], wording.pick or nearest)]
        return [*ranked, *((one, ()) for one in lists[0] if one[:2] not in {other[:2] for other in pairs})]

    def _again_score(self, part: _Sought, best: Moment) -> float:
        usual = usual_level(part.curves[best.video].scores)
        return min(best.score, usual + self.again_share * (best.score - usual))

    def _candidates(
        self, clips: Mapping[str, Searchable], part: _Sought, wanted: int, *, every_time: bool
    ) -> list[Moment]:
        """The ``wanted`` best peaks, and with ``every_time`` all that are nearly as high as the best."""
        tops = {name: float(curve.scores.max()) for name, curve in part.curves.items()}
        names = heapq.nlargest(wanted, tops, key=tops.__getitem__)
        least = self._again_score(part, Moment(names[0], 0, 0, tops[names[0]])) if every_time else np.inf
        moments = []
        for name in dict.fromkeys([*names, *(name for name, top in tops.items() if top >= least)]):
            numbered = zip(count(), self.score.peaks(part.curves[name]))
            for _, peak in takewhile(lambda pair: pair[0] < wanted or pair[1].score >= least, numbered):
                start_sec, end_sec = np.clip(peak[1:3], 0, clips[name].duration_sec).tolist()
                moments.append(Moment(name, start_sec, end_sec, peak.score))
                part.peaks_sec[name, start_sec] = peak.time_sec
        moments.sort(key=lambda moment: -moment.score)
        return [one for rank, one in enumerate(moments) if rank < wanted or one.score >= least]

    def _refined(
        self, clips: Mapping[str, Searchable], parts: Sequence[_Sought], best: Sequence[Sequence[Moment]]
    ) -> list[_Sought]:
        """The parts, with curves at half the step in the videos of the best moments."""
        marks_sec: dict[str, list[float]] = {}
        for part, one in (pair for grounds in best for pair in zip(parts, grounds, strict=False)):
            if can_refine(clips[one.video], self.frozen):
                marks_sec.setdefault(one.video, []).extend([part.peaks_sec[one[:2]], one.start_sec, one.end_sec])
        parts = [_Sought(part.wording, part.embedding, dict(part.curves)) for part in parts]
        for name, rows in rows_to_refine(clips, marks_sec, self.refine_frames).items():
            embeddings = np.stack([part.embedding for part in parts])
            cosines, grid, rarity = finer_cosines(clips[name], rows, embeddings, self.frozen)
            for part, own in zip(parts, cosines, strict=True):
                part.curves[name] = self.score.curve(own, grid, rarity, part.wording.phase)
        return parts

    def _chances(
        self, clips: Mapping[str, Searchable], parts: Sequence[_Sought], grounds: Sequence[Moment]
    ) -> Chances | None:
        """Those of the least sure of the first moment's grounds."""
        if self.frozen is None:
            return None
        with self.text_turn:
            unrelated = self.frozen.unrelated
        searched_sec, chances = sum(one.duration_sec for one in clips.values()), []
        for part, one in zip(parts, grounds, strict=False):
            if scene := clips[one.video].scene:
                evidence = evidence_at(scene, part.peaks_sec[one[:2]], part.embedding, unrelated, self.score.smooth_sec)
                evidence = evidence._replace(is_thing=part.wording.is_thing)
                chances.append(self.calibration.untrained(evidence, searched_sec))
        return min(chances, default=Chances(0.0, 0.0))
