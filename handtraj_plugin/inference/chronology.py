"""Several videos on one clock."""

import re
from collections.abc import Mapping
from datetime import datetime

from ..extractors.wording import EARLIER
from ..structures import Clip, Moment


class Chronology:
    """Videos on one clock, each at its recording time.

    One that has none follows the video before it by name. So does one with the same time as that video, since cameras
    give all chapters of a recording one time.
    """

    def __init__(self, clips: Mapping[str, Clip]) -> None:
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


def _with_numbers(name: str) -> list[str | int]:
    """A key by which ``clip2`` comes before ``clip10``."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name.casefold()))]
