"""The folders in which things are kept between runs. They tell of a person's videos, so only their owner reads them."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from platformdirs import PlatformDirs
from platformdirs.unix import Unix

_NAME = "handtraj"


def private_folder(path: str | Path) -> Path:
    """Make the folder if it is missing, and close it to other accounts. May raise ``OSError``.

    One that belongs to another account, or to all as ``/tmp`` does, is left as it is.
    """
    path = Path(path)
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = path.stat()
    is_own = os.name == "posix" and status.st_uid == os.geteuid() and not status.st_mode & stat.S_ISVTX
    if is_own and status.st_mode & 0o77:
        with suppress(OSError):  # memory cards and some network shares have no permissions
            path.chmod(stat.S_IMODE(status.st_mode) & ~0o77)
    return path


def cache_dir(part: str = "") -> Path:
    """``$HANDTRAJ_CACHE`` or the user's cache folder, or a ``part`` of it. Anything in it may be deleted.

    It is made, and private, where that is possible: whoever writes to it reports the cause if not.
    """
    top = Path(os.environ.get("HANDTRAJ_CACHE") or _user_folder("user_cache_path", "XDG_CACHE_HOME"))
    with suppress(OSError):
        private_folder(private_folder(top) / part)
    return top / part


def video_cache_dir() -> Path:
    return cache_dir("videos")


def data_dir() -> Path:
    """For what cannot be made again, such as the page's labels. Pass it to ``private_folder`` before writing."""
    return _user_folder("user_data_path", "XDG_DATA_HOME")


def _user_folder(kind: str, variable: str) -> Path:
    """The system's usual place. On macOS and Windows too, Linux's is used if it exists or ``variable`` names it."""
    as_on_linux: Path = getattr(Unix(_NAME), kind)
    if os.environ.get(variable) or os.path.isdir(as_on_linux):
        return as_on_linux
    return getattr(PlatformDirs(_NAME, appauthor=False), kind)
