"""The video files that a command was given, and what tells one from another."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from ..errors import InputError
from ..fileio.annotations import VIDEO_SUFFIXES
from ..fileio.arrays import reading

_PROBES, _PROBE_BYTES = 16, 2**16


def find_videos(paths: Iterable[str | Path]) -> list[Path]:
    """The files named, and the videos anywhere in the folders named, as absolute paths in order of clip name."""
    by_name: dict[str, Path] = {}
    for path in (Path(path).absolute() for path in paths):
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        videos = _videos_in(path) if path.is_dir() else [path]
        if not videos:
            raise InputError(f"{path}: holds no video ({', '.join(sorted(VIDEO_SUFFIXES))})")
        for video in videos:
            other = by_name.setdefault(video.stem.casefold(), video)  # many file systems ignore case
            if other.resolve() != video.resolve():
                raise InputError(f"{other} and {video}: two videos have the name '{video.stem}'; rename one")
    return [by_name[name] for name in sorted(by_name)]


def _videos_in(folder: Path) -> list[Path]:
    return [
        path
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in VIDEO_SUFFIXES
        and not path.is_dir()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]


def fingerprint(video: Path) -> str:
    """A hash of the file's size and of 1 MiB spread over it: quick at any size, and kept by a copy or a move."""
    if not video.is_file():  # reading a pipe would block
        raise InputError(f"{video}: no such video file")
    with reading(video), video.open("rb") as file:
        size = video.stat().st_size
        digest = hashlib.sha256(str(size).encode())
        for probe in range(_PROBES):
            file.seek(max(0, size - _PROBE_BYTES) * probe // (_PROBES - 1))
            digest.update(file.read(_PROBE_BYTES))
    return digest.hexdigest()[:32]
