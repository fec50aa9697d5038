"""Checks of an output's place, made before the work that fills it."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from ..errors import InputError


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
