"""Arrays and tensors from files of unknown origin: no object is unpickled, and the declared size is checked first."""

import io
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
    """Turn what reading and parsing raise into an error that names the file. For work on its content use ``naming``."""
    try:
        yield
    except _DAMAGE as error:
        cause = error if isinstance(error, InputError) else f"cannot be read: {getattr(error, 'strerror', '') or error}"
        raise InputError(f"{name}: {cause}") from None


def check_size(shape: tuple[int, ...], item_bytes: int) -> None:
    if math.prod(shape) * max(item_bytes, 4) > MAX_ARRAY_BYTES:  # narrow types grow to float32
        raise InputError(f"declares an array of shape {shape}, past the limit of {MAX_ARRAY_BYTES >> 30} GiB")


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """An ``.npy`` file's shape, whether it is in Fortran's order, and its type."""
    read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, fortran_order, dtype = read(file)
    if dtype.hasobject:
        raise InputError("holds pickled Python objects, which are never loaded; save a numeric array")
    check_size(shape, dtype.itemsize)
    return shape, fortran_order, dtype


def read_npy(file: IO[bytes]) -> np.ndarray:
    read_header(file)
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


class Npz(zipfile.ZipFile):
    """An ``.npz`` archive whose arrays are read only when asked for."""

    @property
    def names(self) -> list[str]:
        return [name.removesuffix(".npy") for name in self.namelist()]

    def array(self, name: str) -> np.ndarray:
        with self._member(name) as file:
            return read_npy(file)

    def header(self, name: str) -> tuple[tuple[int, ...], np.dtype]:
        with self._member(name) as file:
            shape, _, dtype = read_header(file)
        return shape, dtype

    def _member(self, name: str) -> IO[bytes]:
        if f"{name}.npy" not in self.namelist():
            raise InputError(f"has no array '{name}' (it has: {', '.join(self.names) or 'none'})")
        return self.open(f"{name}.npy")


class BufferFile(io.BufferedIOBase):
    """A buffer as a file. Unlike ``BytesIO`` it copies only what is read."""

    def __init__(self, buffer: memoryview) -> None:
        self._buffer, self._position = buffer, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(0, offset + (0, self._position, len(self._buffer))[whence])
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        content = bytes(self._buffer[self._position :][: None if size is None or size < 0 else size])
        self._position += len(content)
        return content

    def close(self) -> None:
        self._buffer = memoryview(b"")  # its owner may be about to unmap it
        super().close()


def read_torch(path: Path, max_bytes: int = MAX_ARRAY_BYTES, *, lazily: bool = False) -> Any:
    """What ``torch.save`` wrote, if that is only tensors and plain data. ``lazily`` maps the file, where it can."""
    import torch

    if is_zip := zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > max_bytes:
                raise InputError(f"declares more data than the limit of {max_bytes >> 30} GiB")
    with path.open("rb") as file:
        try:
            if lazily and is_zip:
                return torch.load(path, map_location="cpu", weights_only=True, mmap=True)
            return torch.load(file, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:
            raise InputError("is not a torch file of tensors and plain data; other objects are never loaded") from None
        except Exception as error:  # torch's unpickler fails in many ways on damaged bytes
            if isinstance(error, MemoryError) or "allocate memory" in str(error):
                raise InputError("does not fit into the memory that is free") from None
            raise InputError("is cut off, damaged or not a torch file") from None
