"""What tells one video from another, and whether an extracted file is still that of its video."""

import hashlib
import json
import struct
from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

from ..errors import InputError
from ..fileio.arrays import Npz, reading

READER_VERSION = 2  # raise it when a video's frames or times come out differently; 1 recorded no version
_PROBES, _PROBE_BYTES = 16, 2**16
_MAX_BOXES, _MAX_INDEX_BYTES = 64, 2**26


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
        for name, start, length in _boxes(file, size):
            if name == b"moov":
                file.seek(start)
                index.update(file.read(min(length, _MAX_INDEX_BYTES)))
    return probes.hexdigest()[:32], index.hexdigest()[:32]


def _boxes(file: BinaryIO, size: int) -> Iterator[tuple[bytes, int, int]]:
    """The name, start and length of an MP4's first top-level boxes."""
    start = 0
    for _ in range(_MAX_BOXES):
        if start + 16 > size:
            return
        file.seek(start)
        short, name, long = struct.unpack(">I4sQ", file.read(16).ljust(16, b"\0"))
        length = {0: size - start, 1: long}.get(short, short)
        yield name, start, length
        start += length


def _is_header_probed(video: Path, size: int) -> bool:
    """Whether the fingerprint covers the display matrix, which lies near the start of an MP4's index."""
    with reading(video), video.open("rb") as file:
        starts = [start for name, start, _ in _boxes(file, size) if name == b"moov"]
    return not any(_PROBE_BYTES // 2 < start < size - _PROBE_BYTES for start in starts)


def _digest(video: Path) -> str:
    digest = hashlib.sha256()
    with reading(video), video.open("rb") as file:
        while chunk := file.read(2**20):
            digest.update(chunk)
    return digest.hexdigest()[:32]


@dataclass(frozen=True)
class Origin:
    """The video that a file was extracted from. The first release recorded only ``source`` and ``fingerprint``."""

    source: str
    fingerprint: str
    index: str | None = None
    digest: str | None = None  # of the whole file
    modified_ns: int | None = None
    reader: int = 1

    @classmethod
    def of(cls, video: Path) -> "Origin":
        """Take it before decoding, so that a file which is still being copied is done again next time."""
        hashes, modified_ns = identity(video), video.stat().st_mtime_ns
        return cls(str(video.resolve()), *hashes, _digest(video), modified_ns, READER_VERSION)

    @classmethod
    def read(cls, archive: Npz) -> "Origin | None":
        """None for a file that was not extracted from a video by this package."""
        notes = {name: str(archive.array(name)) for name in ("recipe", "source", "origin") if name in archive.names}
        made_by, more = (_object(notes.get(name, "")) for name in ("recipe", "origin"))
        if "video" not in made_by:
            return None
        known = {field.name: more[field.name] for field in fields(cls)[2:] if field.name in more}
        return cls(notes.get("source", ""), made_by["video"], **known)

    def notes(self) -> dict[str, str]:
        """For the extracted file, beside a ``recipe`` whose ``video`` is the fingerprint."""
        more = {name: value for name, value in asdict(self).items() if name not in ("source", "fingerprint")}
        return {"source": self.source, "origin": json.dumps(more)}

    def is_of(self, video: Path, extracted: Path) -> bool:
        """Whether ``video`` has the content that ``extracted`` was made from. One with a new date is read whole."""
        (probes, index), stat = identity(video), video.stat()
        if probes != self.fingerprint:
            return False
        if self.digest is None:  # a turn that the probes miss shows only in the dates
            is_edited = str(video.resolve()) == self.source and stat.st_mtime_ns > extracted.stat().st_mtime_ns
            return not is_edited or _is_header_probed(video, stat.st_size)
        return index == self.index and (stat.st_mtime_ns == self.modified_ns or _digest(video) == self.digest)


def _object(text: str) -> dict[str, Any]:
    try:
        return value if isinstance(value := json.loads(text), dict) else {}
    except ValueError:
        return {}


def stale_reason(path: str | Path) -> str | None:
    """Why a file of ``video/`` or ``hands/`` is out of date. None too where it names no video that is still there."""
    path = Path(path)
    try:
        with reading(path), Npz(path) as archive:
            origin = Origin.read(archive)
        if origin is None or origin.is_of(Path(origin.source), path):
            return None
    except InputError:  # a damaged file is reported by its reader
        return None
    return f"is stale: {origin.source} has changed since it was extracted; run `handtraj extract` again"
