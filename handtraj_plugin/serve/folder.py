"""The served folder of videos, kept indexed while files come, go and change."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..video.origin import fingerprint
from .job import Job

if TYPE_CHECKING:
    from ..inference.library import Library, NamedProgress

WATCH_SEC = 2.0
_WATCH_SHARE = 0.02  # of the time at most, since a large or remote folder is slow to list


class _Outdated(BaseException):
    """Ends a pass of indexing. It is no ``Exception``, so that no reader takes it for a fault of its file."""


class Folder:
    def __init__(self, library: "Library", path: str | Path) -> None:
        self.library, self.path, self.indexing = library, Path(path).absolute(), Job("Indexing")
        self.passes = 0  # of indexing, after each of which more hands may be known
        self._closed, self._has_changed = threading.Event(), threading.Event()
        self._drive = _drive(self.path)
        self._before_pass: Callable[[], None] = lambda: None

    def start(self, before_pass: Callable[[], None]) -> None:
        self._before_pass = before_pass
        self.index()
        threading.Thread(target=self._watch, daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self.indexing.close()

    def contents(self) -> dict[str, str]:
        """The fingerprint of each video by name, whether or not it is indexed yet."""
        contents = {}
        for name, path in self.library.videos.items():
            with suppress(InputError):  # it has gone since it was listed
                contents[name] = fingerprint(path)
        return contents

    def name_of(self, content: str, name: str) -> str:
        """The name of the indexed video with this fingerprint, which the page last knew as ``name``."""
        for candidate in sorted(self.library.indexed, key=name.__ne__):
            with suppress(InputError, KeyError):
                if fingerprint(self.library.videos[candidate]) == content:
                    return candidate
        raise InputError(f"{name} is not in the folder any more, or has been replaced.")

    def status(self) -> dict[str, Any]:
        self.library.drop_stale()
        revision, contents = self.library.revision, self.contents()
        return {
            "path": str(self.path),
            "is_missing": not contents and _drive(self.path) != self._drive,
            "revision": revision,
            "passes": self.passes,
            "videos": [{"video": name, "content": contents[name]} for name in self.library.indexed if name in contents],
            "failed": list(self.library.failed.values()),
            "indexing": self.indexing.status(),
        }

    def index(self) -> None:
        self.indexing.start(self._index)

    def _index(self) -> None:
        """Frames come first, since the untrained model needs no hands. Those can take hours, and give way to news."""

        def report_hands(share: float, video: str) -> None:
            if self._has_changed.is_set():
                raise _Outdated
            self.indexing.report("Tracking hands", share, video)

        while True:
            self._pass(partial(self.indexing.report, "Indexing"), hands=False)
            self._has_changed.clear()
            with suppress(_Outdated):
                return self._pass(report_hands, hands=True)

    def _pass(self, progress: "NamedProgress", *, hands: bool) -> None:
        self._before_pass()
        self.library.index(progress, hands=hands)
        self.passes += 1

    def _watch(self) -> None:
        pause_sec = WATCH_SEC
        while not self._closed.wait(pause_sec):
            began = time.monotonic()
            with suppress(InputError, OSError):  # an unplugged drive may come back
                if has_changes := self.library.has_changes():
                    self._has_changed.set()
                if (has_changes or self.library.partial) and not self.indexing.error:
                    self.index()
            pause_sec = max(WATCH_SEC, (time.monotonic() - began) / _WATCH_SHARE)


def _drive(folder: Path) -> int | None:
    """None if the folder cannot be listed. An unplugged drive may also leave an empty folder on another one."""
    with suppress(OSError), os.scandir(folder):
        return folder.stat().st_dev
    return None
