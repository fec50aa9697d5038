"""What tells one video from another, and whether an extracted file is still that of its video."""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError
from ..fileio.arrays import Npz, reading
from ..fileio.atomic import atomic_write
from ..fileio.folders import data_dir, private_folder
from .headers import mp4_index
from .reader import READER_VERSION

_PROBES, _PROBE_BYTES = 16, 2**16
_MAX_INDEX_BYTES = 2**26
_NOTED = ("index", "reader", "place", "is_part", "damage")


class Identity(NamedTuple):
    """Two files are the same video if these are equal. Quick at any size, and kept by a copy or a move."""

    fingerprint: str  # a hash of the file's size and of 1 MiB spread over it
    moov: str  # a hash of the index of an MP4 or MOV, where editors turn or trim a video in place


def fingerprint(video: Path) -> str:
    """What labels know a recording by. Turning a long MP4 in place changes only its ``Identity.moov``."""
    return identity(video).fingerprint


def identity(video: Path) -> Identity:
    with reading(video):
        if not video.is_file():  # reading a pipe would block
            raise InputError("no such video file")
        stat = video.stat()
        return _identity(video.absolute(), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


@lru_cache(maxsize=2**14)
def _identity(video: Path, size: int, *times_ns: int) -> Identity:
    with video.open("rb") as file:

        def read(start: int, count: int) -> bytes:
            file.seek(start)
            return file.read(count)

        starts = [max(0, size - _PROBE_BYTES) * probe // (_PROBES - 1) for probe in range(_PROBES)]
        probes = b"".join(read(start, _PROBE_BYTES) for start in starts)
        index = mp4_index(file, size)[:_MAX_INDEX_BYTES]
        return Identity(_hash(str(size).encode() + probes), _hash(read(index.start, len(index))))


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
    reader: int = 1
    place: str | None = None  # a hash of the absolute path
    is_part: bool = False  # the clip is only a part of the video, and has its own time
    damage: str = ""  # what could not be decoded

    @classmethod
    def of(cls, video: Path, extracted: Path) -> "Origin":
        """Take it before decoding, so that a file which is still being copied is done again next time."""
        real, folder = video.resolve(), extracted.parent.resolve()
        around = folder.parent.parent  # what holds the data root
        is_near = real.is_relative_to(around) and around != around.parent and around not in Path.home().parents
        source = Path(os.path.relpath(real, folder)).as_posix() if is_near else real.name
        return cls(extracted, source, *identity(video), READER_VERSION, _hash(real))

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
        """Whether ``video`` has the content that the file was made from."""
        if self.index or fingerprint(video) != self.fingerprint:
            return identity(video) == (self.fingerprint, self.index)
        # The first release noted no index. A turn that lies between the probes then shows only in the dates.
        stat = video.stat()
        with reading(video), video.open("rb") as file:
            is_unprobed = _PROBE_BYTES // 2 < mp4_index(file, stat.st_size).start < stat.st_size - _PROBE_BYTES
        is_later = str(video.resolve()) == self.source and stat.st_mtime_ns > self.extracted.stat().st_mtime_ns
        return not (is_unprobed and is_later)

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


def _hash(content: bytes | str | Path) -> str:
    content = content if isinstance(content, bytes) else str(content).encode(errors="surrogatepass")
    return hashlib.sha256(content).hexdigest()[:32]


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
    origins = [origin for origin in map(Origin.in_file, extracted) if origin and not origin.is_part]
    return next(filter(None, map(Origin.video, origins)), None)
