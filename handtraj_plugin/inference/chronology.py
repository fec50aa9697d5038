"""Several videos on one clock."""

from collections.abc import Mapping

from ..extractors.wording import EARLIER
from ..structures import Clip, Moment
from ..video.recording_order import starts_sec


class Chronology:
    """Videos on one clock, in the order of their recording."""

    def __init__(self, clips: Mapping[str, Clip]) -> None:
        times = {name: clip.recorded_at for name, clip in clips.items()}
        self._clips = clips
        self._starts_sec = starts_sec(times, {name: clip.duration_sec for name, clip in clips.items()})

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
