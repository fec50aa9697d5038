"""What is kept for a folder of videos and cannot be made again: its labels, and the models trained on them."""

import hashlib
import json
import os
import re
import shutil
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock

from ..errors import InputError
from ..fileio.annotations import Label, read_labels, write_labels
from ..fileio.annotations.entries import tidy
from ..fileio.arrays import reading
from ..fileio.atomic import write_text
from ..fileio.overwrite import require_writable
from ..fileio.tables import parse_json, read_text
from ..structures import Query

_OWN_HEADER = re.compile(rb"(\xef\xbb\xbf)?video,query,start,end(,stored_as)?\r?\n")


def default_work_dir(videos: Path) -> Path:
    """In the user's data folder. The cache will not do, since that may be deleted."""
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share").resolve()
    if data.is_relative_to(videos := videos.resolve()):
        raise InputError(f"{videos}: holds the usual place for labels, {data}; choose one with --work-dir")
    name = re.sub(r"\W", "_", videos.name)[:50]
    return data / "handtraj" / f"{name}-{hashlib.sha256(os.fsencode(videos)).hexdigest()[:8]}"


class Workspace:
    """The files are the only copy, so a spreadsheet or a second server may change them between two calls."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).absolute()
        self.labels_path, self._state_path = self.path / "labels.csv", self.path / "state.json"
        require_writable(self.labels_path)
        self._parsed: tuple[bytes, list[Label]] | None = None

    def labels(self, question: str | None = None) -> list[Label]:
        """All of them, or those of one question."""
        if not self.labels_path.exists():
            return []
        content, parsed = self.labels_path.read_bytes(), self._parsed
        if parsed is None or parsed[0] != content:
            parsed = self._parsed = content, read_labels(self.labels_path)
        wanted = question and _key(question)
        return [label for label in parsed[1] if wanted is None or _key(label.query) == wanted]

    def relabel(self, add: Sequence[Label], remove: Sequence[Label], videos: Iterable[str]) -> None:
        """An answer replaces a "never" in its video. A "never" is refused where there is an answer, to lose none."""
        with self._lock():
            rows = {_identity(label): label for label in self.labels()}
            for label in remove:
                rows.pop(_identity(label), None)
            answered = {(video, question) for video, question, span in rows if span}
            for label in add:
                if label.span_sec:
                    rows.pop(_identity(label._replace(span_sec=None)), None)
                elif (label.video, _key(label.query)) in answered:
                    raise InputError(f"You marked an answer to this question in {label.video}. Remove that first.")
                rows.setdefault(_identity(label), label)
            if self._parsed and self.labels_path.exists() and not _OWN_HEADER.match(self._parsed[0]):
                shutil.copy(self.labels_path, self.path / f"labels-{timestamp()}.csv")  # it may have more columns
            write_labels(self.labels_path, rows.values(), among=videos)

    def state(self) -> dict[str, Any]:
        """``model``, the last one accepted; ``is_own``, whether it answers; and the last training's ``result``."""
        if not self._state_path.exists():
            return {}
        with reading(self._state_path):
            state = parse_json(read_text(self._state_path))
            if not isinstance(state, dict) or not isinstance(state.get("model", ""), str):
                raise InputError("is damaged; delete it and train again")
        return state

    def remember(self, **changes: Any) -> None:
        with self._lock():
            write_text(self._state_path, json.dumps(self.state() | changes, indent=1))

    def own_model(self) -> Path | None:
        return self.path / name if (name := self.state().get("model")) else None

    def _lock(self) -> FileLock:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        return FileLock(self.path / ".lock")


def timestamp() -> str:
    return time.strftime("%Y%m%d-%H%M%S")


def _key(question: str) -> str:
    return Query(clip_uid="", annotation_uid="", query_idx=0, text=tidy(question)).question_key[1]


def _identity(label: Label) -> tuple[str, str, tuple[float, float] | None]:
    return label.video, _key(label.query), label.span_sec
