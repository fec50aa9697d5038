"""``labels.csv`` on the disk. What a person put there is copied aside before it is written over."""

import hashlib
import json
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ...errors import InputError
from ...fileio.atomic import atomic_write, write_text
from .history import History
from .sheet import Layout, Line, read_sheet, sheet_bytes

SHEET_FILE, COPIES, _SEEN_FILE = "labels.csv", "saved_sheets", "sheet.json"
_SETTLE_SEC = 0.5  # a spreadsheet may still be writing a file that is younger


class Seen(NamedTuple):
    """The file as it was last read or written, by any server."""

    digest: str = ""
    taken_at: int = 0  # a revision that has all that it said
    shows: int = 0  # the revision that was last written
    videos: dict[str, str] | None = None  # the fingerprint behind each name in that one, should the history be lost


class SheetFile:
    """The caller holds a lock."""

    def __init__(self, folder: Path, history: History) -> None:
        self.path, self._seen_path, self._history = folder / SHEET_FILE, folder / _SEEN_FILE, history
        self._content: bytes | None = None  # as it was found
        self._made: tuple[int, bytes] = 0, b""  # the sheet of a revision

    def take_in(self, record: Callable[[list[Line], Layout, Seen], None]) -> None:
        """``record`` is given a sheet that someone has saved."""
        self._content, seen = self._now(), self._seen()
        if self._content is None or (_digest(self._content) == seen.digest and self._history.has(seen.taken_at)):
            return
        if self._content == self._due():
            return self._note_shown()
        time.sleep(min(max(self.path.stat().st_mtime + _SETTLE_SEC - time.time(), 0), _SETTLE_SEC))
        content, (lines, layout) = self.path.read_bytes(), read_sheet(self.path)
        self._require(content)
        self._keep(content)
        record(lines, layout, seen)
        self._content = content
        self._note(seen._replace(digest=_digest(content), taken_at=self._history.revision))

    def show(self) -> None:
        """Write the history's labels over what ``take_in`` found."""
        if self._history.changes and self._due() != self._content:
            with atomic_write(self.path) as file:
                file.write(self._due())
                self._require(self._content)
            self._note_shown()

    def _now(self) -> bytes | None:
        return self.path.read_bytes() if self.path.exists() else None

    def _due(self) -> bytes:
        history = self._history
        if self._made[0] != history.revision:
            self._made = history.revision, sheet_bytes(history.rows, history.layout, history.revision)
        return self._made[1]

    def _require(self, content: bytes | None) -> None:
        if self._now() != content:
            raise InputError(f"{self.path} is being saved by another program")

    def _keep(self, content: bytes) -> None:
        folder, ending = self.path.with_name(COPIES), f"{_digest(content)[:12]}.csv"
        if not any(folder.glob(f"*-{ending}")):
            with atomic_write(folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{ending}") as file:
                file.write(content)

    def _seen(self) -> Seen:
        with suppress(OSError, ValueError, TypeError):  # without it, the sheet is read once more
            return Seen(**json.loads(self._seen_path.read_bytes()))
        return Seen()

    def _note(self, seen: Seen) -> None:
        write_text(self._seen_path, json.dumps(seen._asdict()))

    def _note_shown(self) -> None:
        rows = self._history.rows.values()
        videos, revision = {row.video: row.content for row in rows if row.content}, self._history.revision
        self._note(Seen(_digest(self._due()), revision, revision, videos))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
