"""All that can be done to a folder's labels. Each change is on the disk when the call returns, and can be undone.

A write names the ``revision`` that its author was looking at, and is merged with what others have done since.
"""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from ...errors import InputError
from .elsewhere import news_from
from .following import Videos
from .history import ELSEWHERE, PAGE, SHEET, UPKEEP, Change, History
from .merging import Conflict, Edit, contradicted, is_same, joined, merged
from .row import Edits, Row, applied, differences, new_id
from .saved_sheet import saved_sheet
from .sheet import Layout, Line
from .sheet_file import Seen, SheetFile

logger = logging.getLogger("handtraj_plugin")

HISTORY_FILE = "history.jsonl"
STORED, OTHER, BOTH = "stored", "other", "both"  # what can be chosen of a conflict


class Step(NamedTuple):
    """A change that a person made."""

    number: int
    change: Change
    replaced: Change
    is_undone: bool


class View(NamedTuple):
    """The labels at one revision."""

    revision: int
    rows: dict[str, Row]
    conflicts: dict[str, Conflict]  # each with the label as it is, and as it would be
    steps: list[Step]  # oldest first


class LabelStore:
    """``contents`` gives the fingerprint of each video by name. Threads and processes may share a ``folder``."""

    def __init__(self, folder: Path, contents: Callable[[], Mapping[str, str]]) -> None:
        self._history, self._contents = History(folder / HISTORY_FILE), contents
        self._sheet = SheetFile(folder, self._history)
        self.path = self._sheet.path
        self.sheet_error: str | None = None  # why labels.csv is behind; the history has everything all the same
        self._thread_lock, self._file_lock = threading.Lock(), FileLock(folder / ".lock")
        self._videos = Videos({})

    def rows(self) -> dict[str, Row]:
        with self._current() as history:
            return history.rows

    def revision(self) -> int:
        with self._current() as history:
            return history.revision

    def view(self) -> View:
        with self._current() as history:
            rows = history.rows
            conflicts = {
                name: replace(one, kept=rows.get(one.key), other=self._followed(one.offered(rows.get(one.key))))
                for name, one in history.conflicts.items()
            }
            steps = [
                Step(number, change, history.replaced[number], number in history.undone)
                for number, change in enumerate(history.changes)
                if (change.edits or change.conflicts) and change.by != UPKEEP and change.reverts is None
            ]
            return View(history.revision, rows, conflicts, steps)

    def add(self, rows: Sequence[Row], revision: int = 0, tab: str | None = None) -> list[str]:
        """Returns their ids. Nothing is added twice, and an answer takes the place of a "never" that its author saw."""
        with self._current() as history:
            present, seen = history.rows, history.written(revision)[0]
            said = {(row.subject, row.span_sec): key for key, row in present.items()}
            edits, keys = {}, []
            for row in rows:
                if (row.subject, row.span_sec) not in said:
                    if (key := said.pop((row.subject, None), "")) in seen:
                        edits[key] = Edit(seen[key], replace(seen[key], span_sec=row.span_sec))
                    else:
                        edits[key := new_id()] = Edit(None, row)
                    said[row.subject, row.span_sec] = key
                keys.append(said[row.subject, row.span_sec])
            self._write(Change(PAGE, tab=tab), edits)
            return keys

    def edit(
        self, keys: Iterable[str], change: Callable[[Row], Row | None], revision: int, tab: str | None = None
    ) -> int | None:
        """Correct or remove labels: ``change`` is given each as its author saw it. Returns the change's number."""
        with self._current() as history:
            keys, seen = list(keys), history.written(revision)[0]
            if not seen.keys() >= set(keys):
                raise InputError("The history has no such label. Save this one as a new label.")
            return self._write(Change(PAGE, tab=tab), {key: Edit(seen[key], change(seen[key])) for key in keys})

    def choose(self, names: Sequence[str], choice: str, revision: int, tab: str | None = None) -> None:
        """End conflicts, with the ``STORED`` version, the ``OTHER`` one, or ``BOTH`` as two labels."""
        with self._current() as history:
            if choice not in (STORED, OTHER, BOTH):
                raise InputError("There is no such choice.")
            if not history.conflicts.keys() >= set(names):
                raise InputError("Someone has chosen between those versions meanwhile.")
            seen, edits = history.written(revision)[0], dict[str, Edit]()
            for conflict in map(history.conflicts.__getitem__, names):
                base, so_far = edits.get(conflict.key, (seen.get(conflict.key),) * 2)
                if choice == OTHER:
                    edits[conflict.key] = Edit(base, conflict.offered(so_far))
                elif choice == BOTH:
                    edits[new_id()] = Edit(None, conflict.offered(base))
            self._write(Change(PAGE, tab=tab, conflicts=dict.fromkeys(names)), edits)

    def set_undone(self, number: int, is_undone: bool) -> None:
        """Undo one change, or do it again: a write whose base is what that change left, or found."""
        with self._current() as history:
            if not 0 <= number < len(history.changes) or history.changes[number].by == UPKEEP:
                raise InputError("There is no such change.")
            if (number in history.undone) == is_undone:
                return
            last = max(index for index, one in enumerate(history.changes) if number in (index, one.reverts))
            edits = _edits(history.changes[last], history.replaced[last])
            first = history.changes[number], history.replaced[number]
            edits |= _edits(*(first if is_undone else first[::-1]))  # all of it, even if a part clashed last time
            self._write(Change(PAGE, conflicts=history.replaced[last].conflicts, reverts=number), edits)

    def take_from(self, other: History) -> None:
        """Bring over what was done on another folder's page to labels of videos that are here."""
        with self._current() as history:
            edits, times = news_from(other, history, self._videos)
            for part in _removals_first(edits):
                self._write(Change(ELSEWHERE, taken={key: times[key] for key in part}), part)

    @contextmanager
    def _current(self) -> Iterator[History]:
        """Inside the block the history has all that others did, and after it the sheet shows the history."""
        videos, history = Videos(self._contents()), self._history
        with self._thread_lock, self._file_lock:
            earlier = history.revision
            history.read()
            are_names_stale = self._videos.contents != videos.contents or not history.has(earlier)
            self._videos = videos
            self.sheet_error = _failure(lambda: self._sheet.take_in(self._take_sheet))
            # Not at every call, or two servers that know a video by different names would rename it for ever.
            if are_names_stale:
                self._record(Change(UPKEEP, {key: videos.followed(row) for key, row in history.rows.items()}))
            try:
                yield history
            finally:
                self.sheet_error = self.sheet_error or _failure(self._sheet.show)  # Windows locks what Excel has open

    def _take_sheet(self, lines: list[Line], layout: Layout, seen: Seen) -> None:
        """A first sheet is just taken over."""
        history, waiting = self._history, set(self._history.conflicts)
        sheet = saved_sheet(lines, layout, seen, history, self._videos)
        removals, rest = _removals_first(sheet.edits)
        self._write(Change(SHEET), removals)
        change = Change(SHEET if history.changes else UPKEEP, conflicts={new_id(): one for one in sheet.doubts})
        if sheet.news or sheet.layout != history.layout:
            change = replace(change, layout=sheet.layout, saved=(sheet.revision, sheet.news))
        self._write(change, rest)
        if count := len(history.conflicts.keys() - waiting):
            logger.warning("%s: labels that now have two versions: %d. Choose on the page.", self.path, count)

    def _followed(self, row: Row | None) -> Row | None:
        return row and self._videos.followed(row)

    def _write(self, change: Change, edits: Mapping[str, Edit]) -> int | None:
        """Merge the edits into the labels, as a part of ``change``. Returns its number, unless it changes nothing."""
        present, rows, conflicts = self._history.rows, Edits(), dict(change.conflicts)
        for key, edit in edits.items():
            kept, other = merged(*map(self._followed, (*edit, present.get(key))))
            if not is_same(kept, self._followed(present.get(key))):
                rows[key] = kept
            if not is_same(kept, other):
                conflicts[new_id()] = Conflict(key, change.by, kept, other)
        if change.by == PAGE and change.reverts is None:
            for key, row in contradicted(rows, present).items():
                if key in rows:
                    raise InputError(f"You marked an answer to this question in {row.video}. Remove that first.")
        rows = rows if change.by in (SHEET, UPKEEP) else joined(rows, present)  # a sheet's rows stay as they were typed
        return self._record(replace(change, edits=rows, conflicts=conflicts))

    def _record(self, change: Change) -> int | None:
        """A "never" gives way to an answer, as a conflict. A conflict ends when it offers nothing of its own."""
        history, present = self._history, self._history.rows
        nevers = contradicted(change.edits, present)
        rows = applied(present, change.edits | dict.fromkeys(nevers))
        conflicts = history.conflicts | change.conflicts
        conflicts |= {new_id(): Conflict(key, UPKEEP, None, row) for key, row in nevers.items()}
        versions: dict[str, list[Row | None]] = {}
        for name, conflict in conflicts.items():
            if conflict:
                shown = versions.setdefault(conflict.key, [self._followed(rows.get(conflict.key))])
                offered = self._followed(conflict.offered(shown[0]))
                conflicts[name] = None if any(is_same(offered, one) for one in shown) else conflict
                shown.append(offered)
        conflicts = {name: one for name, one in conflicts.items() if one != history.conflicts.get(name)}
        change = replace(change, edits=differences(present, rows), conflicts=conflicts)
        if not (change.edits or change.conflicts or change.saved or change.taken or change.reverts is not None):
            return None
        history.add(change)
        return len(history.changes) - 1


def _edits(base: Change, wanted: Change) -> dict[str, Edit]:
    return {key: Edit(row, wanted.edits[key]) for key, row in base.edits.items()}


def _removals_first(edits: Mapping[str, Edit]) -> tuple[dict[str, Edit], dict[str, Edit]]:
    """Removals that were made off the page are a change of their own, so that they can be taken back alone."""
    removals = {key: edit for key, edit in edits.items() if not edit.row}
    return removals, {key: edit for key, edit in edits.items() if edit.row}


def _failure(work: Callable[[], None]) -> str | None:
    try:
        work()
    except (InputError, OSError) as error:
        return str(error)
    return None
