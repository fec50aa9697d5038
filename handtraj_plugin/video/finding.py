"""The video files that a command was given, and their names as clips."""

import logging
import os
import unicodedata
from collections import deque
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from ..errors import InputError
from ..fileio.clip_ids import STREAM_SUFFIXES, VIDEO_SUFFIXES

logger = logging.getLogger(__name__)

_CONTAINERS = VIDEO_SUFFIXES.difference(STREAM_SUFFIXES)
# Thumbnails, snapshots and deleted files. Hidden folders, such as .Trashes and .@__thumb, are passed over as well.
_HOUSEKEEPING = frozenset(
    name.casefold()
    for name in (
        *("@eaDir", "#recycle", "#snapshot", "@tmp", "@sharebin", "@SynoResource"),  # Synology, Asustor
        *("@Recycle", "@Recently-Snapshot", "@Transcode", "@__thumb"),  # QNAP
        *("~snapshot", "trashbox", "Recycle Bin"),  # NetApp, Buffalo, Netgear
        *("$RECYCLE.BIN", "RECYCLER", "System Volume Information"),  # Windows
        *("__MACOSX", "Network Trash Folder", "Temporary Items"),  # macOS
        *("lost+found", "LOST.DIR"),  # Linux, Android
    )
)


def video_stem(video: str | Path) -> str:
    """The file's name without its extension, with accents composed as people type them; macOS takes them apart."""
    return _composed(Path(video).stem)


def list_videos(paths: Iterable[str | Path]) -> list[Path]:
    """The files named, and the videos anywhere in the folders named: each once, absolute and in order of path."""
    found: dict[str, Path] = {}
    for video in sorted(_videos_of(paths), key=os.path.islink):
        found.setdefault(os.path.realpath(video), video)
    return sorted(found.values(), key=lambda video: _composed(str(video)))


def _videos_of(paths: Iterable[str | Path]) -> Iterator[Path]:
    for path in map(existing_path, [paths] if isinstance(paths, str | Path) else paths):
        videos = list(videos_below(path)) if path.is_dir() else [path]
        if not videos:
            raise InputError(f"{path}: holds no video ({', '.join(sorted(VIDEO_SUFFIXES))})")
        yield from videos


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def existing_path(path: str | Path) -> Path:
    """The absolute path as the disk spells it, whichever way its accents were typed."""
    path = Path(path).absolute()
    if os.path.exists(path):
        return path
    found = Path(path.anchor)
    for part in path.parts[1:]:
        if not os.path.exists(found / part) and os.access(found, os.R_OK) and found.is_dir():
            part = next((name for name in os.listdir(found) if _composed(name) == _composed(part)), part)
        found /= part
    if not os.path.exists(found):
        raise InputError(f"{path}: no such file or folder")
    return found


@cache
def _warn_once(message: str) -> None:
    """A server lists its folder every few seconds."""
    logger.warning(message)


def videos_below(top: Path) -> Iterator[Path]:
    """Linked folders come last, so that one inside ``top`` goes by its own name. None that leads up is followed."""
    seen, waiting = set(top.resolve().parents), deque([top])
    while waiting:
        folder = waiting.popleft()
        if (real := folder.resolve()) in seen:
            continue
        seen.add(real)
        try:
            paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
        except OSError as error:
            _warn_once(f"{folder}: left out, since it cannot be read: {error.strerror}")
            continue
        wrapped = {path.stem for path in paths if path.suffix.lower() in _CONTAINERS}
        for path in paths:
            if not os.path.isdir(path):
                # A bare stream is listed, to be refused with advice, until a copy in a container is beside it.
                if path.suffix.lower() in (_CONTAINERS if wrapped & {path.stem, path.name} else VIDEO_SUFFIXES):
                    yield path
            elif path.name.casefold() not in _HOUSEKEEPING:
                (waiting.append if path.is_symlink() else waiting.appendleft)(path)
