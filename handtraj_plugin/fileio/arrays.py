"""Arrays and tensors from files of unknown origin: no object is unpickled, and the declared size is checked first."""

import math
import pickle
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from ..errors import InputError
from ..limits import MAX_ARRAY_BYTES

_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, TokenError, zipfile.BadZipFile, zlib.error)


@contextmanager
def reading(name: str | Path) -> Iterator[None]:
    """Turn what the functions of this module raise into an error that names the file."""
    try:
        yield
    except _DAMAGE as error:
        cause = error if isinstance(error, InputError) else f"cannot be read: {getattr(error, 'strerror', '') or error}"
        raise InputError(f"{name}: {cause}") from None


def check_size(shape: tuple[int, ...], item_bytes: int) -> None:
    if math.prod(shape) * max(item_bytes, 4) > MAX_ARRAY_BYTES:  # narrow types grow to float32
        raise InputError(f"declares an array of shape {shape}, past the limit of {MAX_ARRAY_BYTES >> 30} GiB")


def read_npy(file: IO[bytes]) -> np.ndarray:
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise InputError("holds pickled Python objects, which are never loaded; save a numeric array")
    check_size(shape, dtype.itemsize)
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


class Npz(zipfile.ZipFile):
    """An ``.npz`` archive whose arrays are read only when asked for."""

    @property
    def names(self) -> list[str]:
        return [name.removesuffix(".npy") for name in self.namelist()]

    def array(self, name: str) -> np.ndarray:
        if f"{name}.npy" not in self.namelist():
            raise InputError(f"has no array '{name}' (it has: {', '.join(self.names) or 'none'})")
        with self.open(f"{name}.npy") as file:
            return read_npy(file)


def read_torch(path: Path, max_bytes: int = MAX_ARRAY_BYTES) -> Any:
    """What ``torch.save`` wrote, if that is only tensors and plain data."""
    import torch

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > max_bytes:
                raise InputError(f"declares more data than the limit of {max_bytes >> 30} GiB")
    with path.open("rb") as file:
        try:
            return torch.load(file, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:
            raise InputError("is not a torch file of tensors and plain data; other objects are never loaded") from None
        except Exception:  # torch's unpickler fails in many ways on damaged bytes
            raise InputError("is cut off, damaged or not a torch file") from None
