"""What tells one video from another, and whether an extracted file is still that of its video."""

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..fileio.arrays import Npz, reading
from ..fileio.atomic import atomic_write
from ..fileio.folders import data_dir, private_folder
from .headers import boxes
from .reader import READER_VERSION, is_read_alike

_PROBES, _PROBE_BYTES = 16, 2**16
_MAX_INDEX_BYTES = 2**26
_EARLIER_READER = 2  # the first whose results were cached
_NOTED = ("index", "digest", "modified_ns", "reader", "place")


def fingerprint(video: Path) -> str:
    """A hash of the file's size and of 1 MiB spread over it: quick at any size, and kept by a copy or a move."""
    return identity(video)[0]


def identity(video: Path) -> tuple[str, str]:
    """The fingerprint, and a hash of the index of an MP4 or MOV, where editors turn or trim a video in place."""
    with reading(video):
        if not video.is_file():  # reading a pipe would block
            raise InputError("no such video file")
        stat = video.stat()
        return _identity(video.absolute(), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


@lru_cache(maxsize=2**14)
def _identity(video: Path, size: int, *times_ns: int) -> tuple[str, str]:
    probes, index = hashlib.sha256(str(size).encode()), hashlib.sha256()
    with video.open("rb") as file:
        for probe in range(_PROBES):
            file.seek(max(0, size - _PROBE_BYTES) * probe // (_PROBES - 1))
            probes.update(file.read(_PROBE_BYTES))
        for name, start, length in boxes(file, 0, size):
            if name == b"moov":
                file.seek(start)
                index.update(file.read(min(length, _MAX_INDEX_BYTES)))
    return probes.hexdigest()[:32], index.hexdigest()[:32]


def _is_header_probed(video: Path, size: int) -> bool:
    """Whether the fingerprint covers the display matrix, which lies near the start of an MP4's index."""
    with reading(video), video.open("rb") as file:
        starts = [start for name, start, _ in boxes(file, 0, size) if name == b"moov"]
    return not any(_PROBE_BYTES // 2 < start < size - _PROBE_BYTES for start in starts)


def _digest(video: Path) -> str:
    digest = hashlib.sha256()
    with reading(video), video.open("rb") as file:
        while chunk := file.read(2**20):
            digest.update(chunk)
    return digest.hexdigest()[:32]


@dataclass(frozen=True)
class Origin:
    """The video that the file ``extracted`` was made from.

    That file may be handed on, so it does not say where the video is, unless the video lies in or beside the data
    root. It holds a hash of the path, and the user's private data folder holds the path itself.
    """

    extracted: Path
    source: str  # the video's name, or its path from the file's folder; in files of older versions, the absolute path
    fingerprint: str  # empty in another tool's file
    index: str | None = None
    digest: str | None = None  # of the whole file
    modified_ns: int | None = None
    reader: int = 1
    place: str | None = None  # a hash of the absolute path

    @classmethod
    def of(cls, video: Path, extracted: Path) -> "Origin":
        """Take it before decoding, so that a file which is still being copied is done again next time."""
        hashes, modified_ns = identity(video), video.stat().st_mtime_ns
        real, folder = video.resolve(), extracted.parent.resolve()
        around = folder.parent.parent  # what holds the data root
        is_near = real.is_relative_to(around) and around != around.parent and around not in Path.home().parents
        source = Path(os.path.relpath(real, folder)).as_posix() if is_near else real.name
        return cls(extracted, source, *hashes, _digest(video), modified_ns, READER_VERSION, _hash(real))

    @classmethod
    def read(cls, archive: Npz, extracted: Path) -> "Origin | None":
        """None for a file that says nothing of a video."""
        notes = {name: str(archive.array(name)) for name in ("recipe", "source", "origin") if name in archive.names}
        made_by, more = (_object(notes.get(name, "")) for name in ("recipe", "origin"))
        if "video" not in made_by and "source" not in notes:
            return None
        known = {name: more[name] for name in _NOTED if name in more}
        return cls(extracted, notes.get("source", ""), made_by.get("video", ""), **known)

    @classmethod
    def in_file(cls, extracted: Path) -> "Origin | None":
        """None too for a file that is missing or damaged, which its own reader reports."""
        with suppress(InputError), reading(extracted), Npz(extracted) as archive:
            return cls.read(archive, extracted)
        return None

    def notes(self) -> dict[str, str]:
        """For the extracted file, beside a ``recipe`` whose ``video`` is the fingerprint."""
        return {"source": self.source, "origin": json.dumps({name: getattr(self, name) for name in _NOTED})}

    def video(self) -> Path | None:
        """The file that is now where the video was, if this account knows the place."""
        return next(filter(os.path.isfile, self._places()), None)

    def last_seen(self) -> Path | None:
        """Where the video is or was."""
        return self.video() or next(iter(self._places()), None)

    def is_at(self, video: Path) -> bool:
        """Whether ``video`` is where this one was, whatever it holds."""
        known = self.video()
        return os.path.samefile(known, video) if known else _hash(video.resolve()) == self.place

    def remember(self, video: Path) -> None:
        """Note, for this account alone, that the video is here, unless it is still at a place that is known."""
        known, is_first = self.video(), _hash(video.resolve()) == self.place and not os.path.exists(self._note)
        if is_first or known is None or not (os.path.samefile(known, video) or self.is_of(known)):
            with suppress(InputError, OSError):  # a cluster's nodes may not write to the home folder
                private_folder(data_dir())
                with atomic_write(self._note) as file:
                    file.write(os.fsencode(video.resolve()))

    def is_of(self, video: Path) -> bool:
        """Whether ``video`` has the content that the file was made from. One with a new date is read whole."""
        (probes, index), stat = identity(video), video.stat()
        if probes != self.fingerprint:
            return False
        if self.digest is None:  # a turn that the probes miss shows only in the dates
            is_edited = str(video.resolve()) == self.source and stat.st_mtime_ns > self.extracted.stat().st_mtime_ns
            return not is_edited or _is_header_probed(video, stat.st_size)
        return index == self.index and (stat.st_mtime_ns == self.modified_ns or _digest(video) == self.digest)

    @property
    def _note(self) -> Path:
        return data_dir() / "video_places" / _hash(f"{self.place or self.source} {self.fingerprint}")

    def _places(self) -> list[Path]:
        """The surest first: where the video has moved to, where the file says, and where it was extracted from."""
        is_path = os.path.basename(self.source) != self.source
        stated = [Path(os.path.realpath(self.extracted.parent / self.source))] if is_path else []
        try:
            noted = Path(os.fsdecode(self._note.read_bytes()))
        except OSError:
            return stated
        return [*stated, noted] if _hash(noted) == self.place else [noted, *stated]


def _hash(text: str | Path) -> str:
    return hashlib.sha256(str(text).encode(errors="surrogatepass")).hexdigest()[:32]


def _object(text: str) -> dict[str, Any]:
    try:
        return value if isinstance(value := json.loads(text), dict) else {}
    except ValueError:
        return {}


def stale_reason(path: str | Path) -> str | None:
    """Why a file of ``video/`` or ``hands/`` is out of date. None too where it names no video that is still there."""
    with suppress(InputError):  # a video that cannot be read may be unchanged
        origin = Origin.in_file(Path(path))
        if origin and origin.fingerprint and (video := origin.video()) and not origin.is_of(video):
            return f"is stale: {video} has changed since it was extracted; run `handtraj extract` again"
    return None


def source_video(*extracted: Path) -> Path | None:
    """The video that a clip's files were extracted from, if it is still there. Raises if one of them is stale."""
    for path in extracted:
        if reason := stale_reason(path):
            raise InputError(f"{path}: {reason}")
    return next((video for path in extracted if (origin := Origin.in_file(path)) and (video := origin.video())), None)


def stored_reader(video: Path, is_stored: Callable[[int], bool]) -> int:
    """The ``READER_VERSION`` to file a video's results under: the earlier one if it has some that are still right."""
    return _EARLIER_READER if is_stored(_EARLIER_READER) and _is_alike(video, identity(video)) else READER_VERSION


@lru_cache(maxsize=2**14)
def _is_alike(video: Path, content: tuple[str, str]) -> bool:
    return is_read_alike(video, _EARLIER_READER)
