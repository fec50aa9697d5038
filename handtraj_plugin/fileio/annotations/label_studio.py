"""Label Studio's JSON, JSON-MIN, CSV and TSV: timeline labels in frames, and labels on a synced audio track."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import unquote

from ...errors import InputError
from ..clip_ids import VIDEO_SUFFIXES
from ..tables import Table, find_header, finite, member, parse_json
from .entries import Entries
from .events import Event, event_entries
from .forms import AnnotationFile

_COLUMNS = {"task": ("annotation_id", "id", "video", "video_url")}
_REGIONS = re.compile(r'"(timeline)?labels"+: ?\[')
_RATE_NAMES = ("fps", "framerate", "frame_rate")
_UPLOADED = re.compile(r".*\bupload/(?:\d+/)?([0-9a-f]{8})-(?=[^/]+$)")
Fields = dict[str, Any]


def read(file: AnnotationFile) -> Entries | None:
    places: list[tuple[str, Callable[[], list[Event]]]]
    if any("annotation_id" in task or {"data", "annotations"} <= task.keys() for task in file.samples):
        if not isinstance(tasks := [file.document] if file.document else file.content, list):
            return None
        places = [(f"entry {index}", partial(_of_task, task)) for index, task in enumerate(tasks)]
    elif file.first_lines and _REGIONS.search(file.text) and find_header(file.text, _COLUMNS, ["task"]):
        table = Table(file.text, _COLUMNS, required=["task"], numeric=())
        places = [(f"line {line}", partial(_of_row, table, row)) for line, row in table.rows]
    else:
        return None
    return event_entries(places, file.path)


def _of_task(task: Any) -> list[Event]:
    if isinstance(task, dict) and "annotations" not in task:  # JSON-MIN: the data's fields beside lists of regions
        return _events(task, [region for value in task.values() if isinstance(value, list) for region in value])
    regions = [
        member(result, "value", dict)
        for annotation in member(task, "annotations", list)
        for result in member(annotation, "result", list)
        if not annotation.get("was_cancelled") and not (isinstance(result, dict) and result.get("type") == "relation")
    ]
    return _events(member(task, "data", dict), regions)


def _of_row(table: Table, row: list[str]) -> list[Event]:
    cells = zip(table.headings, row, strict=False)
    return _of_task({name: parse_json(cell) if _REGIONS.search(cell) else cell for name, cell in cells})


def _events(fields: Fields, regions: list[Any]) -> list[Event]:
    events = []
    for region in (region for region in regions if isinstance(region, dict)):
        # A box on the video is exported a second time as a timeline label without ranges.
        if "timelinelabels" in region and region.get("ranges"):
            labels, rate = member(region, "timelinelabels", list), _frame_rate(fields)
            spans = [_bounds(frames) for frames in member(region, "ranges", list)]
            spans = [((first - 1) / rate, last / rate) for first, last in spans]  # frames count from 1, ends included
        elif "labels" in region and "start" in region and "text" not in region:
            labels, spans = member(region, "labels", list), [_bounds(region)]
        else:
            continue
        events += [Event(_video(fields), str(label), span_sec) for label in labels for span_sec in spans]
    return events


def _bounds(region: Any) -> tuple[float, float]:
    stated = region if isinstance(region, dict) else {}
    return finite(stated.get("start"), "a region's start"), finite(stated.get("end"), "a region's end")


def _frame_rate(fields: Fields) -> float:
    if not (stated := next((value for name, value in fields.items() if name.lower() in _RATE_NAMES and value), None)):
        raise InputError(
            "has Label Studio's timeline labels, which count frames, but no frame rate. Add a column or a field 'fps'"
            " that holds the frameRate of the project's Video tag, which is 24 where the tag states none"
        )
    if not re.fullmatch(r"\d{1,4}([.,]\d+)?", str(stated)) or not (rate := float(str(stated).replace(",", "."))):
        raise InputError(f"the frame rate must be a number such as 29.97, not {str(stated)[:40]!r}")
    return rate if rate >= 1 else 1 / rate  # as the tool takes it: 0.04 is a frame's length


def _video(fields: Fields) -> str:
    """The path in the task's address. An upload's random prefix counts as a folder, to tell namesakes apart."""
    for name in sorted(fields, key=lambda name: not name.startswith("video")):
        path = unquote(str(fields[name]).rpartition("/local-files/?d=")[2].partition("?")[0])
        if f".{path.rpartition('.')[2].lower()}" in VIDEO_SUFFIXES:
            return _UPLOADED.sub(r"\1/", path)
    raise InputError("has labels, but none of its fields is the address of a video")
