"""One running time for MPEG-TS and its kin, whose clock jumps where files were joined and wraps after 26.5 hours."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..errors import require

JUMPING_FORMATS = ("mpegts", "mpeg")
_BACK_SEC, _AHEAD_SEC = 0.1, 10  # a larger step is a jump of the clock, not a pause, as for FFmpeg's own tools


class Clock:
    """Restamps packets so that the picture goes on after a jump where it had ended. Times are in the stream's units."""

    def __init__(self, picture: Any, offset: int = 0) -> None:
        self._index, self._tick_sec = picture.index, float(picture.time_base)
        self.offset, self.end = offset, -(2**63)
        self._last_dts: int | None = None

    def restamp(self, packet: Any) -> None:
        if packet.stream.index == self._index and (dts := packet.dts) is not None:
            shown = dts if packet.pts is None else packet.pts
            if self._last_dts is not None and not -_BACK_SEC <= (dts - self._last_dts) * self._tick_sec <= _AHEAD_SEC:
                self.offset = self.end - shown
            self._last_dts, self.end = dts, max(self.end, shown + self.offset + (packet.duration or 0))
        if packet.pts is not None:
            packet.pts += self.offset
        if packet.dts is not None:
            packet.dts += self.offset


@dataclass(frozen=True)
class Survey:
    """What such a file has no header for."""

    end_sec: float
    has_jumps: bool
    key_frames: list[tuple[float, int, int]]  # each one's time in seconds, its byte, and the clock's offset there


def survey(path: Path) -> Survey:
    """Reads the whole file, once in a process, and decodes nothing."""
    stat = path.stat()
    return _survey(path.absolute(), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


@lru_cache(maxsize=64)
def _survey(path: Path, *state: int) -> Survey:
    with open_container(path) as container:
        picture = container.streams.best("video")
        clock, key_frames, has_jumps = Clock(picture), [], False
        for packet in container.demux(picture):
            clock.restamp(packet)
            has_jumps |= bool(clock.offset)
            if packet.is_keyframe and packet.pts is not None and packet.pos is not None:
                key_frames.append((float(packet.pts * picture.time_base), packet.pos, clock.offset))
        return Survey(float(clock.end * picture.time_base), has_jumps, key_frames)


def open_container(path: Path) -> Any:
    options = {"protocol_whitelist": "file"}  # a playlist can pose as a video and name other hosts
    return require("av", "video").open(str(path.absolute()), container_options=options, metadata_errors="replace")
