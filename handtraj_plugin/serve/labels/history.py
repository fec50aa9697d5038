"""Every change of the labels, a line of JSON each. Lines are added and never rewritten."""

import json
import os
import time
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from ...errors import InputError
from .merging import Conflict
from .row import Edits, Row, applied
from .sheet import Layout

# Who made a change: the user on the page, in labels.csv, or on another folder's page; or else the program.
PAGE, SHEET, ELSEWHERE, UPKEEP = "page", "sheet", "elsewhere", "upkeep"


@dataclass(frozen=True)
class Change:
    by: str
    edits: Edits = field(default_factory=dict)
    time: float = field(default_factory=time.time)
    revision: int = 0  # of the labels after it; the history sets it
    tab: str | None = None  # the browser's tab that made it
    conflicts: dict[str, Conflict | None] = field(default_factory=dict)  # by id, those that it raises, or ends
    reverts: int | None = None  # the number of the change that it undoes, or does again
    layout: Layout | None = None  # of the sheet from now on
    saved: tuple[int, Edits] | None = None  # a saved sheet's revision, and how it differs from that sheet's last save
    taken: dict[str, list[float]] | None = None  # by label, the times of the changes that came from another folder
    made_at: dict[str, float] | None = None  # in older files: by label, the time up to which all of them came

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Change":
        def edits(rows: dict[str, Any]) -> Edits:
            return {key: row and Row.from_json(row) for key, row in rows.items()}

        parts: dict[str, Any] = {"edits": edits(fields["edits"]), "revision": int(fields["revision"])}
        parts["conflicts"] = {
            name: one and Conflict.from_json(one) for name, one in fields.get("conflicts", {}).items()
        }
        if "layout" in fields:
            parts["layout"] = Layout(**fields["layout"])
        if "saved" in fields:
            parts["saved"] = int(fields["saved"][0]), edits(fields["saved"][1])
        return cls(**fields | parts)

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}


class History:
    """A change's number is its place in ``changes``. The caller holds a lock.

    A revision names the labels as they were after a change. It is that change's time in milliseconds, so that a sheet
    which outlives its history never names other labels than it showed. Older files counted their changes, from 1.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._forget()

    def _forget(self) -> None:
        self.changes: list[Change] = []
        self.replaced: list[Change] = []  # for each change, the labels and conflicts as it found them
        self.undone: set[int] = set()
        self.layout = Layout()
        self.conflicts: dict[str, Conflict] = {}  # those that wait for a choice
        self._slots: Edits = {}  # a removed label keeps its place, for when it comes back
        self._read = b""

    @property
    def rows(self) -> dict[str, Row]:
        return applied({}, self._slots)

    @property
    def revision(self) -> int:
        return self.changes[-1].revision if self.changes else 0

    def knows(self, key: str | None) -> bool:
        return key in self._slots

    def has(self, revision: int) -> bool:
        return revision == 0 or any(change.revision == revision for change in reversed(self.changes))

    def read(self) -> None:
        """Take in what any process added. A last line that a crash cut off was never confirmed, and is left out."""
        content = self.path.read_bytes() if self.path.exists() else b""
        if not content.startswith(self._read):
            self._forget()
        whole = content[: content.rfind(b"\n") + 1]
        try:
            for line in whole[len(self._read) :].splitlines():
                self._take(Change.from_json({"revision": len(self.changes) + 1} | json.loads(line)))
        except (ValueError, TypeError, LookupError, AttributeError):
            line_number = len(self.changes) + 1
            self._forget()
            raise InputError(
                f"{self.path}: line {line_number} is damaged, or is from a newer version. Restore the file,"
                " or move it away to begin a new history from labels.csv"
            ) from None
        self._read = whole

    def add(self, change: Change) -> None:
        """Returns when the change is on the disk."""
        newest = max(self.revision, change.saved[0] if change.saved else 0)
        change = replace(change, revision=max(newest + 1, round(1000 * change.time)))
        line = json.dumps(change.to_json()).encode() + b"\n"
        try:
            with self.path.open("ab") as file:
                file.truncate(len(self._read))
                file.write(line)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise InputError(f"Not saved: {self.path} cannot be written: {error.strerror}") from None
        self._read += line
        self._take(change)

    def _take(self, change: Change) -> None:
        rows = {key: self._slots.get(key) for key in change.edits}
        conflicts = {name: self.conflicts.get(name) for name in change.conflicts}
        self.changes.append(change)
        self.replaced.append(Change(change.by, rows, conflicts=conflicts))
        self._slots |= change.edits
        self.conflicts = {name: one for name, one in (self.conflicts | change.conflicts).items() if one}
        self.layout = change.layout or self.layout
        if change.reverts is not None:
            self.undone ^= {change.reverts}

    def written(self, revision: int) -> tuple[dict[str, Row], Layout]:
        """What the page and the sheet showed at that revision."""
        slots: Edits = {}
        layout = Layout()
        for change in self.changes:
            if change.revision <= revision:
                slots |= change.edits
                layout = change.layout or layout
        return applied({}, slots), layout

    def last_saved(self, revision: int) -> dict[str, Row]:
        """What the sheet of that revision held when last seen. A spreadsheet that stays open saves it many times."""
        rows, _ = self.written(revision)
        for change in self.changes:
            if change.saved and change.saved[0] == revision:
                rows = applied(rows, change.saved[1])
        return rows
