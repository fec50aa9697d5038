"""Words of order, applied to candidate moments in one video or several."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

import numpy as np

from ..extractors.wording import EARLIER
from ..structures import Prediction
from ..structures.in_order import decode_in_order
from .answer import Answer, Moment
from .searchable import Searchable


class Chronology:
    """Videos on one clock, each at its recording time.

    One that has none follows the video before it by name. So does one with the same time as that video, since cameras
    give all chapters of a recording one time.
    """

    def __init__(self, clips: Mapping[str, Searchable]) -> None:
        self._clips, self._starts_sec = clips, {}
        ends_sec: dict[datetime | None, float] = {}
        time = None
        for name in sorted(clips, key=_with_numbers):
            time = clips[name].recorded_at or time
            self._starts_sec[name] = ends_sec.get(time, time.timestamp() if time else 0.0)
            ends_sec[time] = self._starts_sec[name] + clips[name].duration_sec

    @property
    def videos(self) -> list[str]:
        return sorted(self._starts_sec, key=self._starts_sec.__getitem__)

    def span_sec(self, moment: Moment) -> tuple[float, float]:
        start_sec = self._starts_sec.get(moment.video, 0.0)
        return start_sec + moment.start_sec, start_sec + moment.end_sec

    def middle_sec(self, moment: Moment) -> float:
        return sum(self.span_sec(moment)) / 2

    def beside(self, anchor: Moment, side: int, inside_sec: float, outside_sec: float) -> Moment:
        """The moment around the anchor's start or end. Where the video stops there, it is in the neighbouring one."""
        name, videos = anchor.video, self.videos
        edge_sec = anchor.start_sec if side == EARLIER else anchor.end_sec
        room_sec = edge_sec if side == EARLIER else self._clips[name].duration_sec - edge_sec
        if room_sec < inside_sec and 0 <= (place := videos.index(name) + side) < len(videos):
            name = videos[place]
            edge_sec = self._clips[name].duration_sec if side == EARLIER else 0.0
        start_sec, end_sec = sorted((edge_sec - side * inside_sec, edge_sec + side * outside_sec))
        return Moment(name, max(start_sec, 0.0), min(end_sec, self._clips[name].duration_sec), anchor.score)


def picked(moments: Sequence[Moment], pick: int, least_score: float, chronology: Chronology) -> list[Moment]:
    """Those with ``least_score`` are times that it happened, and lead from the first on or from the last back."""
    if not pick:
        return list(moments)
    times = sorted((one for one in moments if one.score >= least_score), key=chronology.middle_sec)
    return [*times[:: 1 if pick == EARLIER else -1], *(one for one in moments if one.score < least_score)]


def anchored(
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


def in_given_order(steps: Sequence[Answer], chronology: Chronology) -> list[Answer]:
    """The answers to steps that were done in this order, each led by the moment that fits, or not found."""
    spans = [np.array([chronology.span_sec(one) for one in step.moments]).reshape(-1, 2) for step in steps]
    alone = [
        Prediction(
            clip_uid="",
            annotation_uid="",
            query_idx=0,
            source=step.source,
            found=step.found,
            confidence=step.confidence,
            spans_sec=own,
            scores=np.array([one.score for one in step.moments]),
        )
        for step, own in zip(steps, spans, strict=True)
    ]
    answers = []
    for step, own, decoded in zip(steps, spans, decode_in_order(alone), strict=True):
        moments = list(step.moments)
        if moments:
            moments.insert(0, moments.pop(own.tolist().index(decoded.spans_sec[0].tolist())))
        answers.append(
            replace(step, moments=moments, found=decoded.found, confidence=decoded.confidence, in_order=True)
        )
    return answers


def _with_numbers(name: str) -> list[str | int]:
    """A key by which ``clip2`` comes before ``clip10``."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name.casefold()))]
