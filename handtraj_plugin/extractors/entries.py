"""Where the cache keeps its arrays: in files of a folder, and the latest in memory too."""

import logging
import shutil
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
from cachetools import LRUCache
from filelock import FileLock, Timeout

from ..errors import InputError, SetupError
from ..fileio.arrays import Npz, reading
from ..fileio.atomic import atomic_write
from ..fileio.folders import private_folder

logger = logging.getLogger(__name__)

Entry = dict[str, Any]  # arrays by name
_HELD_BYTES = 2**27
_HOLDING = threading.Lock()


class Entries:
    """An entry is ``<key>.npz``. What comes bit by bit is kept as parts, in a folder ``<key>``.

    Without a ``folder`` nothing touches the disk. A failure to write is only a warning, since it is no reason to
    withhold an answer. With ``must_keep``, filling the folder is the whole job: it raises, and nothing stays in memory.
    """

    def __init__(self, folder: Path | None, *, must_keep: bool = False) -> None:
        self._folder, self._must_keep = folder, must_keep
        self._held: LRUCache[str, Entry] = LRUCache(_HELD_BYTES, _held_bytes)
        self._warned: set[str] = set()

    def has(self, key: str) -> bool:
        return key in self._held or bool(self._read(key, only="duration_sec"))

    def damage(self, key: str) -> str:
        """What could not be decoded of the entry's video. Nothing else is loaded."""
        with _HOLDING:
            held = self._held.get(key)
        return str((held or self._read(key, only="damage")).get("damage", ""))

    def warn_once(self, subject: str, message: str) -> None:
        if subject not in self._warned:
            self._warned.add(subject)
            logger.warning(message)

    def load(self, key: str) -> Entry:
        """Empty where the entry is absent or damaged."""
        with _HOLDING:
            held = self._held.get(key)
        return held or self._hold(key, self._read(key))

    def save(self, key: str, **arrays: Any) -> Entry:
        if self._folder is not None:
            try:
                with atomic_write(private_folder(self._folder) / f"{key}.npz") as file:
                    np.savez(file, **arrays)
            except (InputError, OSError) as error:
                self._failed(error)
        return self._hold(key, arrays)

    def parts(self, key: str) -> list[Entry]:
        names = set(self._held_parts(key))
        with suppress(OSError):  # another process may be removing them
            names |= {f"{key}/{path.stem}" for path in (self._folder / key).glob("*.npz")} if self._folder else set()
        return list(filter(None, map(self.load, sorted(names))))

    def add_part(self, key: str, **arrays: Any) -> None:
        self.save(f"{key}/{uuid4().hex}", **arrays)

    def drop_parts(self, key: str) -> None:
        for name in self._held_parts(key):
            self._hold(name, {})
        if self._folder is not None:
            shutil.rmtree(self._folder / key, ignore_errors=True)

    @contextmanager
    def filling(self, key: str) -> Iterator[None]:
        """With ``must_keep``, tells other processes that this one is adding the entry's parts."""
        with ExitStack() as stack:
            if self._must_keep and self._folder is not None:
                with suppress(OSError):  # two are at it, or the disk has no locks or no room: writing will tell
                    private_folder(self._folder).joinpath(key).mkdir(exist_ok=True)
                    stack.enter_context(FileLock(self._folder / key / "lock", timeout=0.2))
            yield

    def is_being_filled(self, key: str) -> bool:
        if self._must_keep or self._folder is None or not (self._folder / key / "lock").exists():
            return False
        try:
            with FileLock(self._folder / key / "lock", timeout=0):
                return False
        except OSError as error:
            return isinstance(error, Timeout)

    def _read(self, key: str, only: str | None = None) -> Entry:
        if self._folder is not None:
            with suppress(InputError), reading(key), Npz(self._folder / f"{key}.npz") as archive:
                return {name: archive.array(name) for name in ([only] if only else archive.names)}
        return {}

    def _held_parts(self, key: str) -> list[str]:
        with _HOLDING:
            return [name for name in self._held if name.startswith(f"{key}/")]

    def _hold(self, key: str, entry: Entry) -> Entry:
        with _HOLDING:
            self._held.pop(key, None)
            if entry and not self._must_keep:
                self._held[key] = entry
        return entry

    def _failed(self, error: Exception) -> None:
        if self._must_keep:
            remedy = "Make room there, or set HANDTRAJ_CACHE to another folder, and run this again"
            raise SetupError(f"the index cannot be kept. {error}. {remedy}") from None
        self.warn_once("writing", f"Not cached: {error}")


def _held_bytes(entry: Entry) -> int:
    """Half of the room at most, so that the longest video's features and its hands can both be held."""
    return min(sum(np.asarray(array).nbytes for array in entry.values()), _HELD_BYTES // 2)
