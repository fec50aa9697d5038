"""Large compressed arrays, inflated once and then read from the cache folder."""

import hashlib
import logging
import shutil
import struct
import zipfile
from contextlib import suppress
from functools import cache
from io import BytesIO
from pathlib import Path

import deflate
import numpy as np

from ..errors import InputError
from .arrays import Npz, read_header
from .atomic import atomic_write
from .folders import cache_dir

MIN_BYTES = 2**20  # anything smaller inflates in a few milliseconds
_SPARE_BYTES = 10 * 2**30  # of the disk, which the cache leaves free
_HEADER_BYTES = 2**14  # of an .npy file, at most


def unpacked_array(archive: Npz, name: str, *, keep: bool) -> np.ndarray:
    """``archive.array(name)``, faster. With ``keep``, a copy is found again by its checksum, so none is ever stale."""
    shape, dtype = archive.header(name)
    member, size = archive.getinfo(f"{name}.npy"), int(np.prod(shape)) * dtype.itemsize
    if member.compress_type != zipfile.ZIP_DEFLATED or not MIN_BYTES <= size < member.file_size < size + _HEADER_BYTES:
        return archive.array(name)
    if not keep:
        return _as_array(_inflate(archive, member))
    identity = repr((shape, dtype.str, member.CRC, member.compress_size))
    copy = cache_dir("unpacked") / f"{hashlib.sha256(identity.encode()).hexdigest()[:32]}.npy"
    if (content := _kept(copy, member)) is None:
        _keep(copy, content := _inflate(archive, member))
    return _as_array(content)


def _inflate(archive: Npz, member: zipfile.ZipInfo) -> np.ndarray:
    """libdeflate takes half of zlib's time, but zipfile cannot be told to use it."""
    assert archive.fp is not None
    archive.fp.seek(member.header_offset + 26)  # the lengths of the name and the extra field, which precede the data
    archive.fp.seek(sum(struct.unpack("<HH", archive.fp.read(4))), 1)
    with suppress(deflate.DeflateError):
        content = deflate.deflate_decompress(archive.fp.read(member.compress_size), member.file_size)
        if deflate.crc32(content) == member.CRC:
            return np.frombuffer(content, np.uint8)
    raise InputError("is damaged: its compressed data does not match its checksum")


def _kept(copy: Path, member: zipfile.ZipInfo) -> np.ndarray | None:
    with suppress(OSError):
        if deflate.crc32(content := np.fromfile(copy, np.uint8, member.file_size)) == member.CRC:
            return content
    return None


def _keep(copy: Path, content: np.ndarray) -> None:
    try:
        if shutil.disk_usage(copy.parent).free < _SPARE_BYTES:
            raise InputError("the disk is nearly full")
        with atomic_write(copy) as file:
            file.write(content.data)
        _say(f"Keeping unpacked features in {copy.parent}, for speed; dataset.unpack=False turns that off")
    except (OSError, InputError):
        _say(f"{copy.parent}: is full or read-only, so features are unpacked at each read; HANDTRAJ_CACHE moves it")


@cache
def _say(message: str) -> None:
    logging.getLogger("handtraj_plugin").info(message)


def _as_array(content: np.ndarray) -> np.ndarray:
    shape, fortran_order, dtype = read_header(header := BytesIO(content[:_HEADER_BYTES].tobytes()))
    return content[header.tell() :].view(dtype).reshape(shape, order="F" if fortran_order else "C")
