"""One's own labels: a table of video, query, start and end."""

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...structures import Query
from ..clip_ids import clip_ids, clip_uids
from ..tables import Table, find_header
from .answer_columns import AnswerColumns, time_headings
from .entries import Entries, template, tidy, worded_id

logger = logging.getLogger("handtraj_plugin")

_COLUMNS: dict[str, Sequence[str]] = {
    "video": ("video", "clip_uid", "clip", "video_file", "video_name", "video_id", "file", "filename", "file_name"),
    "query": ("query", "question"),
    "template": ("template",),
    "stored_as": ("stored_as",),
}
_REQUIRED = ("video", "query")
_ALSO_QUESTIONS = ("label", "sentence", "caption", "description", "text", "annotation", "action", "step")
_JSON = re.compile(r'\[?\s*\{\s*".*":.*\}\s*\]?', re.DOTALL)
# A spreadsheet runs a cell that starts with one of these marks, but not after an apostrophe.
_NEEDS_GUARD = re.compile(r"'*\s*[=+\-@]|'*\s")


def guarded(cell: str) -> str:
    return f"'{cell}" if _NEEDS_GUARD.match(cell) else cell


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _NEEDS_GUARD.match(cell) else cell


def time_cell(time_sec: float) -> str:
    """Never with three decimals, which the spreadsheets of many countries take for thousands."""
    return re.sub(r"\.\d{3}$", r"\g<0>0", str(time_sec))


def has_header(text: str) -> bool:
    return find_header(text, _COLUMNS, _REQUIRED) is not None


def other_question_headings(text: str) -> list[str]:
    """The headings such as ``label`` in a table of videos and times that has no ``query``."""
    header = find_header(text, _COLUMNS | {"query": _ALSO_QUESTIONS}, _REQUIRED)
    has_times = header and all(set(names) & set(header.headings) for names in time_headings(header.headings).values())
    return [name for name in _ALSO_QUESTIONS if name in header.headings] if header and has_times else []


def entries(text: str, path: Path) -> Entries:
    labels = LabelTable(text, path)
    for line, row in labels.table.rows:
        yield f"line {line}", partial(_worded, labels, row)


def _worded(labels: "LabelTable", row: list[str]) -> Query:
    if _JSON.fullmatch(labels.table.cells(row)["query"]):
        raise InputError("the query is JSON, not a question, and is not in a form of Label Studio's that is read")
    return labels.query(row)


class OwnQueries:
    """Gives one's own labels their ids, from each video's clip and the repeats so far."""

    def __init__(self, clip_uids: Mapping[str, str]) -> None:
        self._clip_uids = clip_uids
        self._asked: Counter[str] = Counter()

    def query(
        self, video: str, text: str, span_sec: tuple[float, float] | None, *, stored_as: str = "", **fields: Any
    ) -> Query:
        clip_uid, text = stored_as or self._clip_uids[video], tidy(text)
        # From the name as typed, composed or not, since stored text features are filed under this id.
        annotation_uid, index = worded_id(clip_uid, text, self._asked)
        return Query(
            clip_uid=clip_uid, annotation_uid=annotation_uid, query_idx=index, text=text, span_sec=span_sec, **fields
        )


class LabelTable:
    """Turns rows into queries, in order. With ``exact_paths``, a video's whole path alone says which it is."""

    def __init__(self, text: str, path: Path, *, exact_paths: bool = False) -> None:
        others = [] if has_header(text) else other_question_headings(text)
        if len(others) > 1:
            raise InputError(f"the columns {' and '.join(others)} could each hold the question; rename one 'query'")
        columns = _COLUMNS | {"query": others or _COLUMNS["query"]}
        if exact_paths:
            del columns["stored_as"]
        header = find_header(text, columns, _REQUIRED)
        times = time_headings(header.headings if header else [])
        self.table = Table(text, columns | times, required=_REQUIRED, numeric=("start", "end"))
        self._answers = AnswerColumns(self.table)
        if ignored := self._answers.ignored():
            logger.warning(f"{path}: not read, though they look like times: the columns {', '.join(ignored)}")
        rows = (self.table.cells(row[: len(self.table.headings)]) for _, row in self.table.rows)
        videos = [unguarded(cells["video"]) for cells in rows if cells["video"] and not cells.get("stored_as")]
        self._own = OwnQueries(clip_uids(videos) if exact_paths else clip_ids(videos, path))

    def video(self, row: list[str]) -> str:
        return unguarded(self.table.cells(row)["video"])

    def query(self, row: list[str]) -> Query:
        cells = self.table.cells(row)
        for name in _REQUIRED:
            if not cells[name]:
                raise InputError(f"the {name} cell is empty")
        absent = self._answers.absent(cells)
        return self._own.query(
            self.video(row),
            unguarded(cells["query"]),
            None if absent else self._answers.span(row, cells),
            stored_as=unguarded(cells.get("stored_as", "")),
            absent=absent,
            template=template(cells.get("template", "")),
        )
