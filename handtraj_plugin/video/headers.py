"""What containers say in their headers, and PyAV has no attribute for."""

import re
import struct
import threading
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from ..errors import require

_MAX_BOXES = 64
_TAIL_BYTES = 256  # more than a packet of MPEG-TS
_RIFF = int.from_bytes(b"RIFF", "little")
_LOGGING = threading.Lock()


class Margins(NamedTuple):
    """The pixels at each edge of a stored frame that a player does not show."""

    left: int = 0
    right: int = 0
    top: int = 0
    bottom: int = 0


def margins(stream: Any) -> Margins:
    """An MP4's or MOV's clean aperture, or Matroska's crop, from FFmpeg's description of the stream."""
    log = require("av.logging", "video")
    with _LOGGING:  # the description is written to FFmpeg's log, which is otherwise off
        level = log.get_level()
        log.set_level(log.INFO)
        try:
            description = stream.container.dumps_format()
        finally:
            log.set_level(level)
    own = [part for part in description.split("  Stream #0:") if re.match(rf"{stream.index}\D", part)]
    crop = re.search(r"(?im)^ +frame cropping: (\d+)/(\d+)/(\d+)/(\d+)", "".join(own))
    found = Margins(*map(int, crop.groups())) if crop else Margins()
    leaves_picture = found.left + found.right < stream.width and found.top + found.bottom < stream.height - 1
    return found if leaves_picture else Margins()


def mp4_index(file: BinaryIO, size: int) -> range:
    """The bytes of an MP4's or MOV's ``moov`` box, which lists its frames and says how they are shown. May be empty."""
    start = 0
    for _ in range(_MAX_BOXES):
        file.seek(min(start, size))
        short, name, long = struct.unpack(">I4sQ", file.read(16).ljust(16, b"\0"))
        end = start + {0: size - start, 1: long}.get(short, short)
        if name == b"moov":
            return range(start, end)
        start = end
    return range(0)


def ends_in_zeros(path: Path, container: Any) -> bool:
    """Of a file that is written as it is recorded, and so states no length: a loss of power leaves it so."""
    name, size = container.format.name, path.stat().st_size
    with path.open("rb") as file:
        file.seek(max(0, size - _TAIL_BYTES))
        if any(file.read()):
            return False
        if "mp4" in name:
            file.seek((index := mp4_index(file, size)).start)
            return b"mvex" in file.read(len(index))  # it is fragmented
    return name == "mpegts" or ("matroska" in name and not container.duration)


def stated_bytes(path: Path, format_name: str) -> int:
    """The least size of a whole WMV or AVI, or 0. FFmpeg fits their length to whatever is left of them."""
    with path.open("rb") as file:

        def number(start: int, count: int) -> int:
            file.seek(start)
            return int.from_bytes(file.read(count), "little")

        if format_name == "asf":  # the header object, then the data object, each with its size after a 16-byte id
            header = number(16, 8)
            return header + number(min(header, path.stat().st_size) + 16, 8)
        end = 0
        while format_name == "avi" and number(start := end + end % 2, 4) == _RIFF:  # one for each GiB
            if (length := number(start + 4, 4)) in (0, 2**32 - 1):  # written to a pipe
                break
            end = start + 8 + length
        return end
