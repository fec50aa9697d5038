"""One's own labels: a table of video, query, start and end."""

import logging
import re
import unicodedata
from collections import Counter
from functools import partial
from pathlib import Path, PureWindowsPath

from ...errors import InputError
from ...structures import Query
from ..clip_ids import clip_name
from ..tables import Table, find_header
from .answer_columns import AnswerColumns, time_headings
from .entries import Entries, template, tidy, worded_id

logger = logging.getLogger("handtraj_plugin")

_COLUMNS = {
    "video": ("video", "clip_uid", "clip", "video_file", "video_name", "video_id", "file", "filename", "file_name"),
    "query": ("query", "question"),
    "template": ("template",),
    "stored_as": ("stored_as",),
}
_REQUIRED = ("video", "query")
# A spreadsheet runs a cell that starts with one of these marks, but not after an apostrophe.
_NEEDS_GUARD = re.compile(r"'*\s*[=+\-@]|'*\s")


def guarded(cell: str) -> str:
    return f"'{cell}" if _NEEDS_GUARD.match(cell) else cell


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _NEEDS_GUARD.match(cell) else cell


def has_header(text: str) -> bool:
    return find_header(text, _COLUMNS, _REQUIRED) is not None


def entries(text: str, path: Path) -> Entries:
    labels = LabelTable(text, path)
    for line, row in labels.table.rows:
        yield f"line {line}", partial(labels.query, row)


class LabelTable:
    """Turns rows into queries. It remembers the rows so far, for their ids and to notice two videos of one name."""

    def __init__(self, text: str, path: Path) -> None:
        header = find_header(text, _COLUMNS, _REQUIRED)
        times = time_headings(header.headings if header else [])
        self.table = Table(text, _COLUMNS | times, required=_REQUIRED, numeric=("start", "end"))
        self._answers = AnswerColumns(self.table)
        if ignored := self._answers.ignored():
            logger.warning(f"{path}: not read, though they look like times: the columns {', '.join(ignored)}")
        self._asked: Counter[str] = Counter()
        self._paths: dict[str, PureWindowsPath] = {}

    def video(self, row: list[str]) -> str:
        return unguarded(self.table.cells(row)["video"])

    def query(self, row: list[str]) -> Query:
        cells = self.table.cells(row)
        for name in _REQUIRED:
            if not cells[name]:
                raise InputError(f"the {name} cell is empty")
        clip_uid = unguarded(cells.get("stored_as", "")) or self._clip_uid(self.video(row))
        text = tidy(unguarded(cells["query"]))
        # From the name as typed, composed or not, since stored text features are filed under this id.
        annotation_uid, index = worded_id(clip_uid, text, self._asked)
        absent = self._answers.absent(cells)
        return Query(
            clip_uid=clip_uid,
            annotation_uid=annotation_uid,
            query_idx=index,
            text=text,
            span_sec=None if absent else self._answers.span(row, cells),
            absent=absent,
            template=template(cells.get("template", "")),
        )

    def _clip_uid(self, video: str) -> str:
        """The name of a video, however its path is typed."""
        composed = unicodedata.normalize("NFC", video)
        name, path = clip_name(composed), PureWindowsPath(composed)
        earlier = self._paths.get(name, path)
        folders = zip(earlier.parent.parts[::-1], path.parent.parts[::-1], strict=False)
        if any(one != other for one, other in folders if ".." not in (one, other)):
            raise InputError(
                f"{path.as_posix()} and {earlier.as_posix()} would both be the clip '{name}'; rename one,"
                " or name their features in a column 'stored_as'"
            )
        self._paths[name] = max(earlier, path, key=lambda one: len(one.parts))
        return clip_name(video)
