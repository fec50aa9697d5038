"""Care for an output's place: checks before the work that fills it, and backups of what was there."""

import logging
import os
import tempfile
from collections.abc import Iterable
from itertools import count
from pathlib import Path

from ..errors import InputError
from .atomic import atomic_write

logger = logging.getLogger("handtraj_plugin")


def refuse_overwrite(out: str | Path, inputs: Iterable[str | Path | None]) -> None:
    if Path(out).exists() and any(path and Path(path).exists() and Path(out).samefile(path) for path in inputs):
        raise InputError(f"{out}: is also an input and would be lost; write to another file")


def require_writable(path: str | Path, *, folder: bool | None = None) -> None:
    """Refuse a file or folder that could not be made or written into. Nothing is left behind.

    ``folder`` says which of the two ``path`` is to be, so that the other in its place is refused too.
    """
    path = Path(path).absolute()
    is_folder = os.path.isdir(path)
    if folder is not None and os.path.exists(path) and folder != is_folder:
        raise InputError(f"{path}: cannot be written: it is a {'folder' if is_folder else 'file, not a folder'}")
    place = path if is_folder else next(parent for parent in path.parents if os.path.lexists(parent))
    try:
        tempfile.TemporaryFile(dir=place).close()  # permissions alone miss read-only mounts
    except OSError as error:
        where = "" if place == path else f" ({place})"
        raise InputError(f"{path}: cannot be written: {error.strerror or error}{where}") from None


def replace_with_backup(path: Path, content: bytes) -> None:
    """An earlier file may hold someone's corrections, so it stays, as ``cp --backup=numbered`` would keep it."""
    with atomic_write(path) as file:
        file.write(content)
        if path.is_file() and path.read_bytes() != content:
            backups = (path.with_name(f"{path.name}.~{number}~") for number in count(1))
            path.rename(backup := next(name for name in backups if not name.exists()))
            logger.info("Kept the earlier %s as %s", path, backup.name)
