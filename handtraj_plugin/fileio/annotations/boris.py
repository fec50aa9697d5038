"""BORIS's events: aggregated, with a row a state, or tabular, with a row for each START and STOP."""

import logging
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate

from ...errors import InputError
from ..tables import Table, find_header
from .entries import Entries
from .events import Event, event_entries
from .forms import AnnotationFile
from .labels import has_header

logger = logging.getLogger("handtraj_plugin")

_COLUMNS = {  # today's names, then those of older versions
    "behavior": ("behavior",),
    "type": ("behavior_type", "status"),
    "start": ("start_s", "time"),
    "stop": ("stop_s",),
    "video": ("media_file_name", "media_file", "media_file_path"),
    "source": ("source",),
    "durations": ("media_duration_s",),
    "offset": ("time_offset_s",),
    "observation": ("observation_id",),
    "subject": ("subject",),
    "category": ("behavioral_category",),
}
_REQUIRED = ("behavior", "type", "start", "video")
_OFFSET_ABOVE = re.compile(r'^"?Time offset \(s\)"?[\t,;]"?(-?\d+(?:\.\d+)?)', re.MULTILINE)
_DATES_FROM_SEC = 7 * 24 * 3600  # BORIS takes a later time for seconds since 1970
Cells = dict[str, str]


def read(file: AnnotationFile) -> Entries | None:
    if has_header(file.head) or not find_header(file.head, _COLUMNS, _REQUIRED):
        return None
    return event_entries(list(_Export(file).places()), file.path)


class _Export:
    def __init__(self, file: AnnotationFile) -> None:
        self._path = file.path
        self._table = Table(file.text, _COLUMNS, required=_REQUIRED, numeric=("start", "stop"))
        self._offset = match[1] if (match := _OFFSET_ABOVE.search(file.text)) else "0"
        self._videos: dict[str, str] = {}

    def _cells(self, row: list[str]) -> Cells:
        """A question is the behaviour followed by its modifiers."""
        cells = dict.fromkeys(_COLUMNS, "") | self._table.cells(row)
        pairs = zip(self._table.headings, row, strict=False)
        modifiers = [word for name, cell in pairs if name.startswith("modifier") for word in cell.split("|")]
        return cells | {"text": " ".join([cells["behavior"], *(word for word in modifiers if word != "None")])}

    def places(self) -> Iterator[tuple[str, Callable[[], list[Event]]]]:
        started: dict[tuple[str, ...], tuple[int, Cells]] = {}
        points = 0
        for line, row in self._table.rows:
            cells = self._cells(row)
            key, kind = (cells["observation"], cells["subject"], *cells["text"].split()), cells["type"].upper()
            if kind == "POINT":
                points += 1
            elif kind == "START" and key not in started:
                started[key] = line, cells
            elif kind == "STOP" and key in started:
                line, first = started.pop(key)
                yield f"line {line}", partial(self._events, first | {"stop": cells["start"]})
            else:
                yield f"line {line}", partial(self._events, cells)
        for line, cells in started.values():
            yield f"line {line}", partial(self._events, cells)
        if points and points == len(self._table.rows):
            raise InputError("has only point events, and an answer needs a start and an end: code state events")
        if points:
            logger.warning(f"{self._path}: {points:,} point events are left out, since an answer needs a length")

    def _events(self, cells: Cells) -> list[Event]:
        """Times run on through an observation's videos, so a state that spans two is an answer in each."""
        if not cells["stop"]:
            raise InputError(f"the {cells['type']} of '{cells['behavior']}' is not one of a pair of START and STOP")
        offset_sec = self._number(cells["offset"] or self._offset)
        start_sec, end_sec = (self._table.seconds(cells[name], name) - offset_sec for name in ("start", "stop"))
        if start_sec > _DATES_FROM_SEC:
            raise InputError(
                "its time is a date, and the export does not say when the video began, as when the observation uses the"
                " media's creation time as its offset. Put that time, in seconds since 1970, under 'Time offset (s)'"
            )
        videos, starts_sec = self._playlist(cells)
        events = []
        for index, (video, zero_sec) in enumerate(zip(videos, starts_sec, strict=True)):
            first_sec = max(start_sec, zero_sec) if index else start_sec
            last_sec = min(end_sec, starts_sec[index + 1]) if index + 1 < len(videos) else end_sec
            if first_sec < last_sec or (first_sec, last_sec) == (start_sec, end_sec):
                span_sec = round(first_sec - zero_sec, 6), round(last_sec - zero_sec, 6)
                events.append(Event(video, cells["text"], span_sec, cells["category"]))
        return events

    def _playlist(self, cells: Cells) -> tuple[list[str], list[float]]:
        """The first player's videos, and the time at which each starts."""
        if match := re.match(r"player #1:([^|]+)", cells["source"]):
            if len(videos := match[1].split(";")) == 1:
                return videos, [0]
            if len(durations := cells["durations"].split("|")[0].split(";")) == len(videos):
                return videos, [0, *accumulate(map(self._number, durations[:-1]))]
        if (video := cells["video"]) in ("", "NA", "LIVE", "Not found"):
            raise InputError("is an event without a video, as in a live observation")
        if match or self._videos.setdefault(cells["observation"], video) != video:
            raise InputError(
                "its observation plays several videos in a row, and their lengths are not given; export it with"
                " a recent BORIS, which adds the columns 'Source' and 'Media duration (s)'"
            )
        return [video], [0]

    def _number(self, cell: str) -> float:
        return self._table.number(cell, "a time offset or a video's duration")
