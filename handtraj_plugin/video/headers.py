"""What containers say in their headers, and PyAV does not pass on."""

import struct
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

_MAX_PARTS = 64  # that are looked at side by side
_VISUAL_ENTRY_BYTES = 78  # the fixed fields of an MP4's picture description, after which its boxes follow
_SEGMENT, _TRACKS, _TRACK, _VIDEO, _CLUSTER = 0x18538067, 0x1654AE6B, 0xAE, 0xE0, 0x1F43B675
_PIXEL_CROP = 0x54CC, 0x54BB, 0x54DD, 0x54AA  # left, top, right, bottom


class Margins(NamedTuple):
    """The pixels at each edge of a stored frame that a player does not show."""

    left: int = 0
    top: int = 0
    right: int = 0
    bottom: int = 0


def boxes(file: BinaryIO, start: int, end: int) -> Iterator[tuple[bytes, int, int]]:
    """The name, start and length of the first of an MP4's boxes between two bytes."""
    for _ in range(_MAX_PARTS):
        if start + 16 > end:
            return
        file.seek(start)
        short, name, long = struct.unpack(">I4sQ", file.read(16).ljust(16, b"\0"))
        length = {0: end - start, 1: long}.get(short, short)
        yield name, start, length
        start += length


def margins(path: Path, format_name: str, track: int, width: int, height: int) -> Margins:
    """An MP4's or MOV's clean aperture, or Matroska's crop, for the stream at the index ``track``."""
    found, size = Margins(), path.stat().st_size
    with path.open("rb") as file:
        if "mp4" in format_name:
            found = _clean_aperture(file, size, track, width, height)
        elif "matroska" in format_name:
            found = _pixel_crop(file, size, track)
    is_sound = min(found) >= 0 and found.left + found.right < width and found.top + found.bottom < height - 1
    return found if is_sound else Margins()


def stated_bytes(path: Path, format_name: str) -> int:
    """The least size of a whole WMV or AVI, or 0. FFmpeg fits their length to whatever is left of them."""
    with path.open("rb") as file:
        if format_name == "asf":  # the header object, then the data object, each with its size after a 16-byte id
            header = _little(file, 16, 8)
            return header + _little(file, min(header, path.stat().st_size) + 16, 8)
        end = 0
        while format_name == "avi" and _read(file, start := end + end % 2, 4) == b"RIFF":  # one for each GiB
            if (length := _little(file, start + 4, 4)) in (0, 2**32 - 1):  # written to a pipe
                break
            end = start + 8 + length
        return end


def _clean_aperture(file: BinaryIO, size: int, track: int, width: int, height: int) -> Margins:
    def inside(places: list[tuple[int, int]], *names: bytes | None, skip: int = 0) -> list[tuple[int, int]]:
        for wanted in names:
            found = (box for start, end in places for box in boxes(file, start + skip, min(end, size)))
            places = [(at + 8, at + length) for name, at, length in islice(found, _MAX_PARTS) if wanted in (name, None)]
        return places

    table = inside(inside([(0, size)], b"moov", b"trak")[track : track + 1], b"mdia", b"minf", b"stbl", b"stsd")
    for start, _ in inside(inside(table, None, skip=8)[:1], b"clap", skip=_VISUAL_ENTRY_BYTES):
        numbers = struct.unpack(">8i", _read(file, start, 32).ljust(32, b"\0"))
        if all(numbers[1::2]):  # four fractions: the size, and how far its centre is from the frame's
            w, h, x, y = (above / below for above, below in zip(numbers[::2], numbers[1::2], strict=True))
            left, top = int((width - w) / 2 + x), int((height - h) / 2 + y)
            return Margins(left, top, width - left - round(w), height - top - round(h))
    return Margins()


def _pixel_crop(file: BinaryIO, size: int, track: int) -> Margins:
    def inside(places: list[tuple[int, int]], *names: int) -> list[tuple[int, int]]:
        for wanted in names:
            found = (element for start, end in places for element in _elements(file, start, min(end, size)))
            places = [(start, end) for name, start, end in islice(found, _MAX_PARTS) if name == wanted]
        return places

    video = inside(inside([(0, size)], _SEGMENT, _TRACKS, _TRACK)[track : track + 1], _VIDEO)
    sides = (next(iter(inside(video, name)), (0, 0)) for name in _PIXEL_CROP)
    return Margins(*(int.from_bytes(_read(file, start, min(end - start, 8)), "big") for start, end in sides))


def _elements(file: BinaryIO, start: int, end: int) -> Iterator[tuple[int, int, int]]:
    """The id of each of Matroska's elements up to the first frames, and where its content starts and ends."""
    while start < end and len(head := _read(file, start, 17)) == 17 and head[0]:
        id_bytes = 9 - head[0].bit_length()  # a number's leading zeros count its further bytes
        size_bytes = 9 - head[id_bytes].bit_length()
        if (name := int.from_bytes(head[:id_bytes], "big")) == _CLUSTER:
            return
        length = int.from_bytes(head[id_bytes : id_bytes + size_bytes], "big") % 2 ** (7 * size_bytes)
        start += id_bytes + size_bytes
        yield name, start, start + length
        start += length


def _little(file: BinaryIO, start: int, count: int) -> int:
    return int.from_bytes(_read(file, start, count), "little")


def _read(file: BinaryIO, start: int, count: int) -> bytes:
    file.seek(start)
    return file.read(count)
