"""Every change of the labels, a line of JSON each. Lines are added and never rewritten."""

import json
import os
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ...errors import InputError
from .row import Edits, Row, applied
from .sheet import Layout

# Who made a change: the user on the page, in labels.csv, or on another folder's page; or else the program.
PAGE, SHEET, ELSEWHERE, UPKEEP = "page", "sheet", "elsewhere", "upkeep"


@dataclass(frozen=True)
class Change:
    by: str
    edits: Edits
    time: float = field(default_factory=time.time)
    reverts: int | None = None  # the number of the change that it undoes, or does again
    layout: Layout | None = None  # of the sheet from now on
    saved: tuple[int, Edits] | None = None  # a saved sheet's revision, and how it differs from that sheet's last save
    made_at: dict[str, float] | None = None  # for labels that came from another folder, when each was last edited

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Change":
        def edits(rows: dict[str, Any]) -> Edits:
            return {key: row and Row.from_json(row) for key, row in rows.items()}

        parts: dict[str, Any] = {"edits": edits(fields["edits"])}
        if "layout" in fields:
            parts["layout"] = Layout(**fields["layout"])
        if "saved" in fields:
            parts["saved"] = int(fields["saved"][0]), edits(fields["saved"][1])
        return cls(**fields | parts)

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}


class History:
    """A change's number is its place in ``changes``, and a revision is a count of changes. The caller holds a lock."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._forget()

    def _forget(self) -> None:
        self.changes: list[Change] = []
        self.replaced: list[Edits] = []  # for each change, what its labels were before
        self.undone: set[int] = set()
        self.layout = Layout()
        self._slots: Edits = {}  # a removed label keeps its place, for when it comes back
        self._read = b""

    @property
    def rows(self) -> dict[str, Row]:
        return applied({}, self._slots)

    @property
    def revision(self) -> int:
        return len(self.changes)

    def knows(self, key: str) -> bool:
        return key in self._slots

    def read(self) -> bool:
        """Take in what any process added. Returns whether that goes on from what was read before, or begins anew.

        A last line that a crash cut off is left out, since it was never confirmed to anyone.
        """
        content = self.path.read_bytes() if self.path.exists() else b""
        if not content.startswith(self._read):
            self._forget()
        goes_on, whole = bool(self._read), content[: content.rfind(b"\n") + 1]
        try:
            for line in whole[len(self._read) :].splitlines():
                self._take(Change.from_json(json.loads(line)))
        except (ValueError, TypeError, LookupError, AttributeError):
            line_number = self.revision + 1
            self._forget()
            raise InputError(
                f"{self.path}: line {line_number} is damaged, or is from a newer version. Restore the file,"
                " or move it away to begin a new history from labels.csv"
            ) from None
        self._read = whole
        return goes_on

    def add(self, change: Change) -> None:
        """Returns when the change is on the disk."""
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
        self.changes.append(change)
        self.replaced.append({key: self._slots.get(key) for key in change.edits})
        self._slots |= change.edits
        self.layout = change.layout or self.layout
        if change.reverts is not None:
            self.undone ^= {change.reverts}

    def written(self, revision: int) -> tuple[dict[str, Row], Layout]:
        """What the sheet of that revision held when it was written."""
        slots: Edits = {}
        layout = Layout()
        for change in self.changes[:revision]:
            slots |= change.edits
            layout = change.layout or layout
        return applied({}, slots), layout

    def last_saved(self, revision: int) -> dict[str, Row]:
        """What the sheet of that revision held when last seen. A spreadsheet that stays open saves it many times."""
        rows, _ = self.written(revision)
        for change in self.changes[revision:]:
            if change.saved and change.saved[0] == revision:
                rows = applied(rows, change.saved[1])
        return rows

    def edited_at(self) -> dict[str, float]:
        """When each label, removed ones too, was last changed by a person. One that was only taken over has 0."""
        times = dict.fromkeys(self._slots, 0.0)
        for change in self.changes:
            if change.by != UPKEEP:
                times |= {key: (change.made_at or {}).get(key, change.time) for key in change.edits}
        return times
