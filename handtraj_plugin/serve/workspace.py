"""Where a folder of videos keeps what cannot be made again: its labels, and the models trained on them."""

import hashlib
import json
import logging
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock

from ..errors import InputError
from ..fileio.annotations import read_labels
from ..fileio.arrays import reading
from ..fileio.atomic import write_text
from ..fileio.folders import data_dir, private_folder
from ..fileio.overwrite import require_writable
from ..fileio.tables import parse_json, read_text
from .labels.history import History
from .labels.sheet_file import SHEET_FILE
from .labels.store import HISTORY_FILE

logger = logging.getLogger("handtraj_plugin")


class Workspace:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).absolute()
        self._state_path = self.path / "state.json"

    def open_for(self, folder: Path) -> None:
        """Make it, readable by its owner only, and note whose videos it is for."""
        require_writable(self.path, folder=True)
        private_folder(self.path)
        self.remember(folder=str(folder.resolve()))

    def state(self) -> dict[str, Any]:
        """The videos' ``folder``, the own ``model`` last chosen, whether it answers (``is_own``), and more."""
        if not self._state_path.exists():
            return {}
        with reading(self._state_path):
            state = parse_json(read_text(self._state_path))
            if not isinstance(state, dict) or not all(
                isinstance(state.get(key, ""), str) for key in ("model", "folder")
            ):
                raise InputError("is damaged; delete it, which loses no label and no model")
        return state

    def remember(self, **changes: Any) -> None:
        with FileLock(self.path / ".lock"):
            write_text(self._state_path, json.dumps(self.state() | changes, indent=1))

    def history(self) -> History:
        """For a look from outside. A damaged one is empty here, and is reported when it is used."""
        history = History(self.path / HISTORY_FILE)
        with suppress(InputError, OSError):
            history.read()
        return history

    def neighbours(self) -> Iterator[History]:
        """The histories of the user's other folders, if this one is in the usual place beside them."""
        if self.path.parent == data_dir().absolute():
            yield from (other.history() for other, _ in _in_data_dir() if other.path != self.path)


def default_workspace(folder: Path, contents: Callable[[], Mapping[str, str]]) -> Workspace:
    """The one in the user's data folder that ``folder`` had before, perhaps at another place; or else a new one.

    ``contents`` gives the fingerprint of each of its videos by name.
    """
    if data_dir().resolve().is_relative_to(folder := folder.resolve()):
        raise InputError(f"{folder}: holds the usual place for labels, {data_dir()}; choose one with --work-dir")
    require_writable(data_dir(), folder=True)
    stem = re.sub(r"\W", "_", folder.name)[:50]
    usual = private_folder(data_dir()) / f"{stem}-{hashlib.sha256(os.fsencode(folder)).hexdigest()[:8]}"
    for other, place in _in_data_dir():  # even if its history is damaged, or has been moved away
        if place == str(folder) and any((other.path / name).exists() for name in (HISTORY_FILE, SHEET_FILE)):
            return other
    if (usual / SHEET_FILE).exists() and Workspace(usual).state().get("folder", str(folder)) == str(folder):
        return Workspace(usual)
    for other, place in _in_data_dir():
        if place and _has_moved(other.history(), Path(place), contents()):
            return other
    _tell_of_labels_by_name(contents)
    places = (Workspace(f"{usual}-{number}" if number > 1 else usual) for number in count(1))
    return next(one for one in places if one.state().get("folder", str(folder)) == str(folder))


def _in_data_dir() -> Iterator[tuple[Workspace, str | None]]:
    """Each workspace, with its videos' folder."""
    for path in sorted(data_dir().glob("*/state.json")):
        with suppress(InputError):
            yield Workspace(path.parent), Workspace(path.parent).state().get("folder")


def _has_moved(history: History, place: Path, contents: Mapping[str, str]) -> bool:
    """Whether most of the labelled videos are among ``contents``, and none is at ``place`` any more."""
    videos = {row.content: row.video for row in history.rows.values() if row.content}
    is_here = 2 * len(videos.keys() & contents.values()) > len(videos)
    return is_here and not any(os.path.exists(place / name) for name in videos.values())


def _tell_of_labels_by_name(contents: Callable[[], Mapping[str, str]]) -> None:
    """Labels without a history know only their videos' names, which other cameras' files may have too."""
    for sheet in sorted(data_dir().glob(f"*/{SHEET_FILE}")):
        with suppress(InputError):
            if not sheet.with_name(HISTORY_FILE).exists() and contents().keys() & {
                one.video for one in read_labels(sheet)
            }:
                logger.warning(
                    "%s has labels for videos with the same names as these. If they are the same videos,"
                    " start once with --work-dir %s",
                    sheet,
                    sheet.parent,
                )
