"""All that can be done to a folder's labels. Each change is on the disk when the call returns, and can be undone."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from ...errors import InputError
from ...fileio.atomic import atomic_write
from .following import Videos
from .history import ELSEWHERE, PAGE, UPKEEP, Change, History
from .row import Edits, Row, Rows, applied, differences, merged, new_id
from .saved_sheet import sheet_changes
from .sheet import read_sheet, sheet_bytes

SHEET_FILE, HISTORY_FILE = "labels.csv", "history.jsonl"
_SETTLE_SEC = 0.5  # a spreadsheet may still be writing a file that is younger


class Step(NamedTuple):
    """A change that a person made."""

    number: int
    change: Change
    replaced: Edits
    is_undone: bool


class LabelStore:
    """``contents`` gives the fingerprint of each video by name. Threads and processes may share a ``folder``."""

    def __init__(self, folder: Path, contents: Callable[[], Mapping[str, str]]) -> None:
        self.path, self._history, self._contents = folder / SHEET_FILE, History(folder / HISTORY_FILE), contents
        self.sheet_error: str | None = None  # why labels.csv is behind; the history has everything all the same
        self._thread_lock, self._file_lock = threading.Lock(), FileLock(folder / ".lock")
        self._videos: Videos | None = None
        self._taken: bytes | None = None  # the sheet, as last read or written
        self._shown: int | None = None  # the revision that it shows

    def rows(self) -> dict[str, Row]:
        with self._current():
            return self._history.rows

    def revision(self) -> int:
        with self._current():
            return self._history.revision

    def steps(self) -> list[Step]:
        """Oldest first."""
        with self._current():
            history = self._history
            return [
                Step(number, change, history.replaced[number], number in history.undone)
                for number, change in enumerate(history.changes)
                if change.edits and change.by != UPKEEP and change.reverts is None
            ]

    def add(self, rows: Sequence[Row]) -> list[str]:
        """Returns their ids. An answer takes the place of a "never" in its video, and nothing is added twice."""
        with self._current():
            by_subject: dict[tuple[str, str], dict[str, Row]] = defaultdict(dict)
            for key, row in self._history.rows.items():
                by_subject[row.subject][key] = row
            edits, keys = Edits(), []
            for row in rows:
                _refuse_never(row, (alike := by_subject[row.subject]).values())
                key = next((key for key, one in alike.items() if one.span_sec in (row.span_sec, None)), new_id())
                edits[key] = alike[key] = replace(alike[key], span_sec=row.span_sec) if key in alike else row
                keys.append(key)
            self._record(Change(PAGE, edits))
            return keys

    def correct(self, key: str, row: Row) -> None:
        """The label keeps its id and its notes."""
        with self._current():
            present = self._history.rows
            if (old := present.pop(key, None)) is None:
                raise InputError("That label has been removed meanwhile. Save this one as a new label.")
            _refuse_never(row, present.values())
            self._record(Change(PAGE, _joined({key: replace(row, notes=old.notes)}, present)))

    def attach(self, keys: Iterable[str], video: str, content: str) -> None:
        """Say which video some labels are of."""
        with self._current():
            present = self._history.rows
            edits: Edits = {key: replace(present[key], video=video, content=content) for key in keys if key in present}
            self._record(Change(PAGE, _joined(edits, present)))

    def remove(self, keys: Iterable[str]) -> int | None:
        """Returns the change's number, or None if they were gone already."""
        with self._current():
            number = self._history.revision
            self._record(Change(PAGE, dict.fromkeys(keys)))
            return number if number < self._history.revision else None

    def set_undone(self, number: int, is_undone: bool) -> None:
        """Undo one change, or do it again. Later changes stay, also to other parts of the same label."""
        with self._current() as videos:
            history, present = self._history, self._history.rows
            if not 0 <= number < history.revision or history.changes[number].by == UPKEEP:
                raise InputError("There is no such change.")
            if (number in history.undone) == is_undone:
                return
            last = max(index for index, one in enumerate(history.changes) if number in (index, one.reverts))
            edits: Edits = {}
            for key, wanted in history.replaced[last].items():
                made = history.changes[last].edits[key]
                if not (made and wanted):
                    edits[key] = wanted and videos.followed(present.get(key, wanted))
                elif key in present:
                    edits[key] = videos.followed(merged(made, wanted, present[key]))
            self._record(Change(PAGE, _joined(edits, present), reverts=number))

    def take_from(self, other: History) -> None:
        """Bring over what was done on another folder's page, later than here, to labels of videos that are here."""
        with self._current() as videos:
            present, theirs = self._history.rows, other.rows
            ours_at, theirs_at = self._history.edited_at(), other.edited_at()
            news: Edits = {
                key: videos.followed(theirs[key]) if key in theirs else None
                for key, time_sec in theirs_at.items()
                if time_sec > ours_at.get(key, -1) and (row := theirs.get(key) or present.get(key)) and videos.has(row)
            }
            removals: Edits = {key: None for key, row in news.items() if not row}
            for edits in removals, _joined({key: row for key, row in news.items() if row}, present):
                self._record(Change(ELSEWHERE, edits, made_at={key: theirs_at[key] for key in edits if key in news}))

    @contextmanager
    def _current(self) -> Iterator[Videos]:
        """Inside the block the history has all that others did, and after it the sheet shows the history."""
        videos = Videos(self._contents())
        with self._thread_lock, self._file_lock:
            if not self._history.read():
                self._taken = self._shown = None
            revision = self._history.revision
            self.sheet_error = self._read_sheet(videos)
            # Not at every call, or two servers that know a video by different names would rename it for ever.
            if not self._videos or self._videos.contents != videos.contents or self._history.revision != revision:
                self._record(Change(UPKEEP, {key: videos.followed(row) for key, row in self._history.rows.items()}))
            self._videos = videos
            yield videos
            self.sheet_error = self.sheet_error or self._write_sheet()

    def _record(self, change: Change) -> None:
        """A "never" goes when its video gains an answer, since a labels file cannot hold both."""
        present = self._history.rows
        rows = applied(present, change.edits)
        answered = {row.subject for row in rows.values() if row.span_sec}
        rows = {key: row for key, row in rows.items() if row.span_sec or row.subject not in answered}
        if (edits := differences(present, rows)) or change.saved or change.reverts is not None:
            self._history.add(replace(change, edits=edits))

    def _sheet_now(self) -> bytes | None:
        return self.path.read_bytes() if self.path.exists() else None

    def _sheet_due(self) -> bytes:
        return sheet_bytes(self._history.rows, self._history.layout, self._history.revision)

    def _read_sheet(self, videos: Videos) -> str | None:
        try:
            if (content := self._sheet_now()) == self._taken:
                return None
            if content not in (None, self._sheet_due()):
                time.sleep(min(max(self.path.stat().st_mtime + _SETTLE_SEC - time.time(), 0), _SETTLE_SEC))
                content, (lines, layout) = self._sheet_now(), read_sheet(self.path)
                self._require_sheet(content)
                for change in sheet_changes(lines, layout, self._history, videos):
                    self._record(change)
        except (InputError, OSError) as error:
            return str(error)
        self._taken, self._shown = content, None
        return None

    def _require_sheet(self, content: bytes | None) -> None:
        if self._sheet_now() != content:
            raise InputError(f"{self.path} is being saved by another program")

    def _write_sheet(self) -> str | None:
        if (revision := self._history.revision) in (0, self._shown):
            return None
        if (content := self._sheet_due()) != self._taken:
            try:
                with atomic_write(self.path) as file:
                    file.write(content)
                    self._require_sheet(self._taken)
            except InputError as error:  # Windows locks a file that Excel has open
                return str(error)
        self._taken, self._shown = content, revision
        return None


def _refuse_never(row: Row, others: Iterable[Row]) -> None:
    if row.span_sec is None and any(one.span_sec and one.subject == row.subject for one in others):
        raise InputError(f"You marked an answer to this question in {row.video}. Remove that first.")


def _joined(edits: Edits, present: Rows) -> Edits:
    """The edits, where a label that comes to say the same as another takes that one's place and notes."""
    others = {(row.subject, row.span_sec): key for key, row in present.items() if key not in edits}
    joined = dict(edits)
    for key, row in edits.items():
        if row and (twin := others.pop((row.subject, row.span_sec), None)):
            joined |= {twin: None, key: replace(row, notes=present[twin].notes | row.notes)}
    return joined
