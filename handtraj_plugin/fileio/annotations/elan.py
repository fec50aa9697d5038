"""ELAN's tab-delimited text and CSV: a row an annotation without headings, or a column for each tier."""

import csv
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from ...errors import InputError
from ..clip_ids import clip_name
from ..tables import numbered_lines
from .entries import Entries
from .events import Event, event_entries
from .forms import AnnotationFile
from .labels import has_header, other_question_headings

_CLOCK, _SECONDS, _MILLISECONDS = "hh:mm:ss.ms", "ss.msec", "msec"
# A time's heading is like "Begin Time - ss.msec". These are its words in the 14 languages that ELAN has.
_FORMATS = {
    _SECONDS: ("ss.msec", "ss.mseg", "ss.msek", "сс.мс", "秒.ミリ秒"),  # noqa: RUF001
    _CLOCK: ("hh:mm:ss.ms", "uu:mm:ss.ms", "hh:mm:ss:ff", "чч:мм:сс.мс", "時:分:秒.ミリ秒"),  # noqa: RUF001
    _MILLISECONDS: ("msec", "mseg", "msek", "миллисекунды", "ミリ秒"),
}
_DURATION = ("dur", "duur", "dauer", "tidslängd", "длительность", "間隔", "时长", "지속")
_HEADING = re.compile(
    rf"(?P<bound>.+) - (?P<format>{'|'.join(re.escape(name) for names in _FORMATS.values() for name in names)}"
    "|PAL.*|NTSC.*)",
    re.IGNORECASE,
)
_CLOCK_TIME = re.compile(r"\d{1,9}:\d\d:\d\d([.,]\d+)?")
_ANY_CLOCK = re.compile(r"\d{1,9}([:;]\d\d){1,3}([.,]\d+)?")  # also frames, and what a spreadsheet leaves of it
_NUMBER = re.compile(r"\d{1,12}([.,]\d+)?(e[+-]?\d\d?)?", re.IGNORECASE)
_ANNOTATION_ID = re.compile(r"(?:^| )\[a(?:nn)?\d+\]$")
_MEDIA = re.compile(r'"?#(?P<url>.+?) -- offset: (?P<offset>-?\d+)')
SPLIT_NAMES = ("train", "val", "test", "labels")


Places = list[tuple[str, Callable[[], list[Event]]]]


class _Times(NamedTuple):
    start: int  # this and the next are columns
    end: int
    format: str
    after: int = 0  # without headings, the column of the annotation


class _Layout(NamedTuple):
    """Without headings: the tier and the participant, if there, then each of the times in each of the formats."""

    first: int  # the column of the first time
    formats: int
    times: int  # the start, the end and maybe the duration

    @property
    def after(self) -> int:
        return self.first + self.formats * self.times


_LAYOUTS = [_Layout(*counts) for counts in product((2, 1, 0), (1, 2, 3, 4), (2, 3))]


def read(file: AnnotationFile) -> Entries | None:
    if has_header(file.head):
        return None
    for delimiter in "\t,;":
        rows = [_cells(line, delimiter) for line in file.first_lines]
        if headings := next((cells for cells in rows if any(map(_HEADING.fullmatch, cells))), None):
            places = list(_places(file, delimiter, headings, _headed_times(headings)))
            return event_entries(_joined_slices(places), file.path)
        if times := _unheaded_times(file, delimiter, rows):
            return event_entries(list(_places(file, delimiter, None, times)), file.path)
    return None


def _cells(line: str, delimiter: str) -> list[str]:
    """Line by line, since tab-delimited text leaves an annotation's quotes as they are."""
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, strict=True), [])]
    except csv.Error:
        return [cell.strip() for cell in line.split(delimiter)]


def _seconds(cell: str, form: str) -> float:
    if not (_CLOCK_TIME if form == _CLOCK else _NUMBER).fullmatch(cell):
        raise InputError(f"the time '{cell}' is not in the format {form}")
    return round(_value(cell) / (1000 if form == _MILLISECONDS else 1), 9)


def _value(cell: str) -> float:
    parts = reversed(re.split("[:;]", cell.replace(",", ".")))
    return sum(float(part) * 60**place for place, part in enumerate(parts))


def _fits(cells: list[str], layout: _Layout) -> bool:
    """A spreadsheet writes 4.0 as 4, so only their sums tell times from a participant or a label that is a number."""
    times = cells[layout.first : layout.after]
    if len(cells) < layout.after or not all(_NUMBER.fullmatch(cell) or _ANY_CLOCK.fullmatch(cell) for cell in times):
        return False
    if any(map(_is_document, cells[layout.after : layout.after + 1])):  # an annotation has a cell, even an empty one
        return False
    groups = [times[start : start + layout.formats] for start in range(0, len(times), layout.formats)]
    if len({tuple(":" in cell for cell in group) for group in groups}) > 1:
        return False
    values = []
    for group in groups:
        value, *in_ms = [_value(cell) for cell in group if ":" not in cell] or [_value(group[0])]
        if not all(math.isclose(1000 * value, other, abs_tol=1) for other in in_ms):
            return False
        values.append(value)
    start, end, *duration = values
    return start <= end and all(math.isclose(end - start, length, abs_tol=0.0021) for length in duration)


def _unheaded_times(file: AnnotationFile, delimiter: str, first_rows: list[list[str]]) -> _Times | None:
    """By the layout that most of the first rows fit; of several, that with the most times. None if it is not ELAN's."""
    votes = Counter(layout for cells in first_rows for layout in _LAYOUTS if _fits(cells, layout))
    if not votes or other_question_headings(file.head):
        return None
    layout = max(votes, key=lambda layout: (votes[layout], layout.formats * layout.times, layout.after))
    example = next(cells for cells in first_rows if _fits(cells, layout))
    # Two times and some words could be anyone's table. ELAN's has more, and no column of videos.
    names_elan = re.search(r"\.eaf\b| -- offset: ", file.text) is not None
    has_videos = any(clip_name(cell) != cell for cell in example[: layout.first])
    if has_videos or not (names_elan or layout.formats * layout.times > 2):
        return None

    def times(start: int, form: str) -> _Times:
        return _Times(start, start + layout.formats, form, layout.after)

    if numbers := [
        column for column in range(layout.first, layout.first + layout.formats) if ":" not in example[column]
    ]:
        rows = (_cells(line, delimiter) for _, line in numbered_lines(file.text))
        cells = (cell for row in rows for cell in row[numbers[0] : layout.after : layout.formats])
        if len(numbers) > 1 or any(_NUMBER.fullmatch(cell) and not cell.isdigit() for cell in cells):
            return times(numbers[0], _SECONDS)
    if _CLOCK_TIME.fullmatch(example[layout.first]):
        return times(layout.first, _CLOCK)
    if names_elan:
        raise InputError("is from ELAN, but does not show its times' unit; export it with hh:mm:ss.ms or ss.msec")
    return None


def _headed_times(headings: list[str]) -> _Times:
    """In another language than English, the start and the end are known by their order."""
    matches = [(index, match) for index, heading in enumerate(headings) if (match := _HEADING.fullmatch(heading))]
    for form, names in _FORMATS.items():
        bounds = {index: match["bound"].lower() for index, match in matches if match["format"].lower() in names}
        columns = [index for index, bound in bounds.items() if not bound.startswith(_DURATION)]
        if len(columns) > 1:
            start, end, *_ = sorted(columns, key=lambda index: bounds[index].startswith("end"))
            return _Times(start, end, form)
    raise InputError("is from ELAN, but lacks a Begin Time and an End Time in hh:mm:ss.ms, ss.msec or msec")


def _joined_slices(places: Places) -> Places:
    """With a column for each tier, ELAN repeats an annotation in every row that it spans. This makes it one again.

    Two cells are one annotation if they have one id. Without ids, they are if their rows overlap, which annotations of
    one tier never do, or if they meet where another tier changes, which is where ELAN cuts.
    """
    joined: Places = []
    latest: dict[Event, tuple[list[Event], int, set[Event]]] = {}  # by cell: its row's events, which, and the last row
    for place, read in places:
        try:
            events = [event for event in read() if event.text]
        except InputError:
            joined.append((place, read))
            continue
        cells, new = [event._replace(span_sec=(0, 0)) for event in events], list[Event]()
        for event, cell in zip(events, cells, strict=True):
            if cell in latest:
                earlier, index, row = latest[cell]
                (start, end), (earlier_start, earlier_end) = event.span_sec, earlier[index].span_sec
                overlaps, is_cut = (
                    start < earlier_end and earlier_start < end,
                    start == earlier_end and row != set(cells),
                )
                if _ANNOTATION_ID.search(event.text) or overlaps or is_cut:
                    earlier[index] = earlier[index]._replace(
                        span_sec=(min(start, earlier_start), max(end, earlier_end))
                    )
                    latest[cell] = earlier, index, set(cells)
                    continue
            latest[cell] = new, len(new), set(cells)
            new.append(event._replace(text=_ANNOTATION_ID.sub("", event.text)))
        joined.append((place, new.copy))  # which is called once the later rows have lengthened its events
    return joined


def _places(
    file: AnnotationFile, delimiter: str, headings: list[str] | None, times: _Times
) -> Iterator[tuple[str, Callable[[], list[Event]]]]:
    """Lines about a document and its media come before its annotations. Of its media, the first video counts."""
    video, is_linked = "", False
    documents: list[str] = []
    for number, line in numbered_lines(file.text):
        cells = _cells(line, delimiter)
        filled = [cell for cell in cells if cell]
        if media := _MEDIA.match(line):
            url = unquote(media["url"])
            if not is_linked and clip_name(url) != url.rpartition("/")[2]:
                if int(media["offset"]):
                    raise InputError(
                        f"line {number}: the video has an offset, and the file does not say whether its times hold"
                        " it. Export again with the master media's offset added, and without the lines about media"
                    )
                video, is_linked = url, True
        elif filled and all(map(_is_document, filled)):
            video, is_linked = filled[-1].lstrip("#")[:-4], False
        elif len(filled) > 1 and cells != headings:
            earlier, documents = documents, list(filter(_is_document, cells))
            if documents != earlier and not is_linked:  # the next document has no video of its own
                video = ""
            yield f"line {number}", partial(_events, cells, headings, times, video, file.path)
            is_linked = False


def _is_document(cell: str) -> bool:
    return cell.lower().endswith(".eaf")


def _events(cells: list[str], headings: list[str] | None, times: _Times, video: str, path: Path) -> list[Event]:
    if headings is None and len(cells) < times.after:
        raise InputError("has no start and end, as the other lines from ELAN do")
    cells = cells + [""] * max(len(headings or ()) - len(cells), 1)
    documents = [cell[:-4] for cell in cells if _is_document(cell)]
    video = video or max(documents, key=len, default="") or _named_after(path)
    span_sec = _seconds(cells[times.start], times.format), _seconds(cells[times.end], times.format)
    if headings is None:
        tiers = [(cells[0] if times.start else "", cells[times.after])]
    else:
        tiers = [(tier, cell) for tier, cell in zip(headings, cells, strict=False) if not _HEADING.fullmatch(tier)]
    return [Event(video, text, span_sec, tier) for tier, text in tiers if not _is_document(text)]


def _named_after(path: Path) -> str:
    if path.stem.lower() in SPLIT_NAMES or not path.suffix:
        raise InputError(
            "does not say which video it is about. In ELAN, use 'Export Multiple Files As' with the column of file"
            " names, or include the lines about media"
        )
    return path.stem
