"""Telling a file's format from its content, and reading it."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...structures import Query
from ..arrays import reading
from ..tables import looks_like_json, numbered_lines, parse_json
from ..workbooks import read_table_text
from . import activitynet, charades, ego4d, epic_kitchens, goal_step, groundnlq, labels, moment_detr, tacos
from .entries import Entries, collect

_FIRST_LINES = 30
# Each has ``matches`` and ``entries``. The first that matches is used, and a table that none matches is one's own.
_DOCUMENTS = (goal_step, ego4d, tacos, activitynet)
_TEXTS = (charades, epic_kitchens)
_RECORDS = (groundnlq, moment_detr)  # one JSON object a query; these have ``query`` for ``entries``


def read_annotations(path: str | Path, on_fault: Callable[[str], None] | None = None) -> list[Query]:
    """The file's queries, in order. Either all are labelled or none is.

    A bad entry raises, or is reported to ``on_fault`` and skipped. A file that cannot be read at all always raises.
    A benchmark's flawed answers are returned as published: see ``Query.flaw``.
    """
    path = Path(path)
    faults: list[str] = []
    with reading(path):
        queries = collect(_entries(read_table_text(path, labels.has_header), path), faults if on_fault else None)
        if not queries and not faults:
            raise InputError("holds no queries")
    if on_fault:
        for fault in faults:
            on_fault(f"{path}: {fault}")
    return queries


def _entries(text: str, path: Path) -> Entries:
    first_lines = text.lstrip().split("\n", _FIRST_LINES)[:_FIRST_LINES]
    if read := _line_reader(first_lines):
        return ((f"line {number}", partial(_read_line, read, line)) for number, line in numbered_lines(text))
    if not looks_like_json(text):
        return next((form for form in _TEXTS if form.matches(first_lines)), labels).entries(text, path)
    content = parse_json(text)
    if isinstance(content, list) and content and (read := _record_reader(content[0])):
        return ((f"entry {index}", partial(read, entry)) for index, entry in enumerate(content))
    if isinstance(content, dict) and (form := next((form for form in _DOCUMENTS if form.matches(content)), None)):
        return form.entries(content)
    raise InputError(
        "is not an Ego4D NLQ annotation file, nor in the JSON form of Goal-Step, TACoS, ActivityNet Captions,"
        " GroundNLQ or Moment-DETR"
    )


def _record_reader(entry: Any) -> Callable[[Any], Query | None] | None:
    return next((form.query for form in _RECORDS if isinstance(entry, dict) and form.matches(entry)), None)


def _line_reader(first_lines: list[str]) -> Callable[[Any], Query | None] | None:
    """How to read each line, if the lines are JSON objects. A damaged first line does not hide that."""
    if first_lines[0].startswith("["):
        return None
    for line in first_lines:
        if line.startswith("{") and any(f'"{key}"' in line for key in ("query_id", "qid", "video_id")):
            with suppress(InputError):
                if read := _record_reader(parse_json(line)):
                    return read
    return None


def _read_line(read: Callable[[Any], Query | None], line: str) -> Query | None:
    return read(parse_json(line))
