"""ELAN's tab-delimited text and CSV: a row an annotation without headings, or a column for each tier."""

import csv
import math
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from ...errors import InputError
from ..clip_ids import clip_name
from ..tables import numbered_lines
from .entries import Entries
from .events import Event, event_entries
from .forms import AnnotationFile
from .labels import has_header

# A time's heading is in the user's language, such as "Begin Time - ss.msec", but its format is not.
_HEADING = re.compile(r"(?P<bound>.+) - (?P<format>hh:mm:ss\.ms|ss\.msec|msec|PAL.*|NTSC.*)", re.IGNORECASE)
_FORMATS = {  # in the order in which ELAN writes those that were chosen
    "hh:mm:ss.ms": re.compile(r"\d{1,9}:\d\d:\d\d([.,]\d+)?"),
    "ss.msec": re.compile(r"\d{1,9}[.,]\d+"),
    "msec": re.compile(r"\d{1,12}"),
    "frames": re.compile(r"\d\d:\d\d:\d\d[:;]\d\d"),
}
_NUMBER = re.compile(r"\d{1,12}([.,]\d+)?(e[+-]?\d\d?)?", re.IGNORECASE)
_MEDIA = re.compile(r'"?#(?P<url>.+?) -- offset: (?P<offset>-?\d+)')
_SPLIT_NAMES = ("train", "val", "test", "labels")


class _Times(NamedTuple):
    start: int  # this and the next are columns
    end: int
    format: str
    after: int = 0  # without headings, the column of the annotation


def read(file: AnnotationFile) -> Entries | None:
    if has_header(file.head):
        return None
    for delimiter in "\t,;":
        for cells in (_cells(line, delimiter) for line in file.first_lines):
            if any(map(_HEADING.fullmatch, cells)):
                return event_entries(list(_places(file, delimiter, cells)), file.path)
            if (times := _times_in(cells)) and _is_elan(cells, times, file.text):
                return event_entries(list(_places(file, delimiter, None)), file.path)
    return None


def _cells(line: str, delimiter: str) -> list[str]:
    """Line by line, since tab-delimited text leaves an annotation's quotes as they are."""
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, strict=True), [])]
    except csv.Error:
        return [cell.strip() for cell in line.split(delimiter)]


def _seconds(cell: str, form: str) -> float:
    if not (_FORMATS[form] if ":" in form else _NUMBER).fullmatch(cell):
        raise InputError(f"the time '{cell}' is not in the format {form}")
    parts = reversed(cell.replace(",", ".").split(":"))
    return round(sum(float(part) * 60**place for place, part in enumerate(parts)) / (1000 if form == "msec" else 1), 9)


def _times_in(cells: list[str]) -> _Times | None:
    """After the tier and the participant, if there, come the start, the end and maybe the duration in each format."""
    forms = [next((name for name, pattern in _FORMATS.items() if pattern.fullmatch(cell)), "") for cell in cells[:16]]
    for start, form in enumerate(forms[:3]):
        if form not in ("hh:mm:ss.ms", "ss.msec") or form not in forms[start + 1 : start + 5]:
            continue
        end = forms.index(form, start + 1)
        after = 2 * end - start
        if after < len(forms) - 1 and forms[after] == form:
            first, last, duration = (_seconds(cells[column], form) for column in (start, end, after))
            after += (end - start) * math.isclose(last - first, duration, abs_tol=0.0021)
        if after <= len(cells) and all(forms[start:after]):
            return _Times(start, end, form, after)
    return None


def _is_elan(cells: list[str], times: _Times, text: str) -> bool:
    """Two times and some words could be anyone's table without headings. ELAN's has more, and no column of videos."""
    has_more = times.after - times.start > 2 or re.search(r"\.eaf\b| -- offset: ", text) is not None
    return has_more and all(clip_name(cell) == cell for cell in cells[: times.start])


def _headed_times(headings: list[str]) -> _Times:
    """In another language than English, the start and the end are known by their order."""
    matches = [(index, match) for index, heading in enumerate(headings) if (match := _HEADING.fullmatch(heading))]
    for form in ("ss.msec", "hh:mm:ss.ms", "msec"):
        bounds = {index: match["bound"].lower() for index, match in matches if match["format"].lower() == form}
        columns = [index for index, bound in bounds.items() if not bound.startswith(("dur", "duur", "dauer"))]
        if len(columns) > 1:
            start, end, *_ = sorted(columns, key=lambda index: bounds[index].startswith("end"))
            return _Times(start, end, form)
    raise InputError("is from ELAN, but lacks a Begin Time and an End Time in hh:mm:ss.ms, ss.msec or msec")


def _places(
    file: AnnotationFile, delimiter: str, headings: list[str] | None
) -> Iterator[tuple[str, Callable[[], list[Event]]]]:
    """Lines about a document and its media come before its annotations. Of its media, the first video counts."""
    times, video, is_linked = _headed_times(headings) if headings else None, "", False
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


def _events(cells: list[str], headings: list[str] | None, times: _Times | None, video: str, path: Path) -> list[Event]:
    if not (times := times or _times_in(cells)):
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
    if path.stem.lower() in _SPLIT_NAMES or not path.suffix:
        raise InputError(
            "does not say which video it is about. In ELAN, use 'Export Multiple Files As' with the column of file"
            " names, or include the lines about media"
        )
    return path.stem
