"""Upright RGB frames from video files, chosen by presentation time. A clip's time starts at its first frame."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError, require
from ..limits import MAX_CLIP_SEC, MAX_CLIP_STEPS

_ROUNDING_SEC = 0.002  # Matroska keeps times in whole milliseconds
_MISSING_SEC = 0.25  # how far, beyond one frame, a whole file may end before its header says
_REORDERED = 16  # how many packets apart H.264 may store two frames that follow each other
_SEEK_SEC = 2.0  # a frame nearer than this is reached sooner by decoding on


class Video:
    """The picture stream of an open file: see ``open_video``. Frames are scaled down to ``max_side`` pixels."""

    def __init__(self, path: Path, container: Any, max_side: int) -> None:
        self.path = path
        self._container, self._max_side = container, max_side
        self._stream = container.streams.best("video")
        if self._stream is None or self._stream.disposition & self._stream.disposition.attached_pic:
            raise InputError(f"{path}: is cut off, or has no video stream")
        if self._stream.codec_context is None or container.format.name == "tty":  # FFmpeg plays text files
            raise InputError(f"{path}: is cut off, or not a video that FFmpeg can decode")
        self._stream.thread_type = "AUTO"
        self._origin_sec = float((self._stream.start_time or 0) * self._stream.time_base)
        self._frame_sec = float(1 / (self._stream.average_rate or self._stream.guessed_rate or 30))
        self._scaler = require("av.video.reformatter", "video").VideoReformatter()
        self.declared_sec: float = (container.duration or 0) / 1e6  # 0 where the header does not say
        self.frame_size = (0, 0)  # upright width and height before scaling, once a frame has been read
        self.decoded_sec = 0.0  # the clip's true length, once ``sample`` has ended

    def sample(self, step_sec: float, per_step: int = 1) -> Iterator[tuple[float, np.ndarray]]:
        """The frame on screen at each multiple of ``step_sec / per_step``, with the time that it shows."""
        self._check_length(self.declared_sec, step_sec)
        count, last_sec = 0, -math.inf
        for frame, start_sec, end_sec in self._shown(self._decode(step_sec / per_step)):
            self._check_length(end_sec, step_sec)
            self.decoded_sec, image = end_sec, None
            while (due_sec := count * step_sec / per_step) < end_sec - _ROUNDING_SEC:
                image = self._upright(frame) if image is None else image
                is_new = last_sec + _ROUNDING_SEC < start_sec <= due_sec + _ROUNDING_SEC
                count, last_sec = count + 1, start_sec if is_new else due_sec
                yield last_sec, image
        if not count:
            raise InputError(f"{self.path}: is cut off or empty: it has no frames")

    def seek(self, times_sec: Sequence[float]) -> Iterator[np.ndarray]:
        """The frame on screen at each of the rising ``times_sec``; past the end, the last one."""
        frame, end_sec = None, -math.inf
        shown: Iterator[tuple[Any, float, float]] = iter(())
        for time_sec in times_sec:
            if time_sec > end_sec + _SEEK_SEC:
                shown = self._shown_from(time_sec)
            while time_sec >= end_sec - _ROUNDING_SEC and (following := next(shown, None)):
                frame, _, end_sec = following
            if frame is None:
                raise InputError(f"{self.path}: has no frame at {time_sec:.1f} s")
            yield self._upright(frame)

    def _shown_from(self, time_sec: float) -> Iterator[tuple[Any, float, float]]:
        """Without an index, as in MPEG-TS, a seek lands after the key frame that it needs: so aim ever earlier."""
        early_sec = 0.0
        while True:
            target_sec = max(0, self._origin_sec + time_sec - early_sec)
            self._container.seek(int(target_sec / self._stream.time_base), stream=self._stream)
            shown = self._shown(self._container.decode(self._stream))
            first = list(islice(shown, 1))
            if early_sec > time_sec or (first and first[0][1] <= time_sec + _ROUNDING_SEC):
                return chain(first, shown)
            early_sec = 2 * early_sec + _SEEK_SEC

    def _check_length(self, length_sec: float, step_sec: float) -> None:
        if length_sec > MAX_CLIP_SEC or length_sec > MAX_CLIP_STEPS * step_sec:
            raise InputError(
                f"{self.path}: lasts {length_sec:,.0f} s, past the limit of {MAX_CLIP_SEC // 3600} hours"
                f" and {MAX_CLIP_STEPS:,} steps (of {step_sec:g} s); split it"
            )

    def _decode(self, interval_sec: float) -> Iterator[Any]:
        """The frames, less some that are on screen at no multiple of ``interval_sec`` and that no other refers to."""
        codec, can_skip = self._stream.codec_context, False
        # In other codecs, and between the fields of one frame, skipping breaks what is kept. AVI's times are guesses.
        is_skippable = codec.name == "h264" and self._container.format.name != "avi"
        for packet, next_pts in _with_next_pts(self._packets()):
            is_due = True
            if can_skip and next_pts is not None:
                start_sec, end_sec = (
                    float(pts * packet.time_base) - self._origin_sec for pts in (packet.pts, next_pts)
                )
                is_due = math.ceil((start_sec - _ROUNDING_SEC) / interval_sec) * interval_sec < end_sec - _ROUNDING_SEC
            codec.skip_frame = "DEFAULT" if is_due else "NONREF"
            for frame in packet.decode():
                can_skip = is_skippable and not frame.interlaced_frame
                yield frame

    def _packets(self) -> Iterator[Any]:
        reached_sec = 0.0  # over all streams, as the header's duration is: sound may outlast the picture
        for packet in self._container.demux():
            if packet.stream.index == self._stream.index:
                if packet.is_corrupt:
                    raise InputError(f"{self.path}: is cut off or damaged at {reached_sec:.1f} s")
                yield packet
            if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                reached_sec = max(reached_sec, float((stamp + (packet.duration or 0)) * packet.time_base))
        if reached_sec < self.declared_sec - self._frame_sec - _MISSING_SEC:
            raise InputError(f"{self.path}: is cut off: it ends at {reached_sec:.1f} s of {self.declared_sec:.1f} s")

    def _shown(self, frames: Iterator[Any]) -> Iterator[tuple[Any, float, float]]:
        """Each frame, with the times at which it comes on screen and leaves it."""
        held, start_sec = None, 0.0
        for frame in frames:
            if frame.time is None:
                raise InputError(f"{self.path}: its frames have no times; put the stream in a container such as MP4")
            if held is not None:
                yield held, start_sec, frame.time - self._origin_sec
            held, start_sec = frame, frame.time - self._origin_sec
        if held is not None:
            yield held, start_sec, start_sec + self._frame_sec

    def _upright(self, frame: Any) -> np.ndarray:
        size = np.array([frame.width * float(self._stream.sample_aspect_ratio or 1), frame.height])
        width, height = (max(1, round(side)) for side in size * min(1, self._max_side / size.max()))
        image = self._scaler.reformat(frame, width, height, "rgb24", interpolation="AREA").to_ndarray()
        turns = round(frame.rotation / 90)  # counter-clockwise
        self.frame_size = round(size[turns % 2]), round(size[1 - turns % 2])
        return np.ascontiguousarray(np.rot90(image, turns))


def _with_next_pts(packets: Iterator[Any]) -> Iterator[tuple[Any, int | None]]:
    """Each packet, with the nearest later presentation time among the packets around it."""
    coming = deque(islice(packets, _REORDERED))
    stamps = deque((packet.pts for packet in coming), maxlen=2 * _REORDERED)
    while coming:
        packet = coming.popleft()
        later = [] if packet.pts is None else [pts for pts in stamps if pts is not None and pts > packet.pts]
        yield packet, min(later, default=None)
        for following in islice(packets, 1):
            coming.append(following)
            stamps.append(following.pts)


@contextmanager
def open_video(path: str | Path, max_side: int) -> Iterator[Video]:
    """Open a local file. Whatever FFmpeg raises inside the block becomes an ``InputError``."""
    av, path = require("av", "video"), Path(path)
    if not path.is_file():
        raise InputError(f"{path}: no such video file")
    try:
        # A playlist can pose as a video and name other hosts.
        options = {"protocol_whitelist": "file"}
        with av.open(str(path.absolute()), container_options=options, metadata_errors="replace") as container:
            yield Video(path, container, max_side)
    except av.FFmpegError as error:
        cause = "cannot be read" if isinstance(error, PermissionError) else "is cut off, damaged or not a video"
        raise InputError(f"{path}: {cause} ({error.strerror})") from None


def frames_at(path: str | Path, times_sec: Sequence[float], max_side: int) -> list[np.ndarray]:
    """``(height, width, 3)`` uint8 frames at times in any order, found by seeking."""
    rising = sorted({max(0.0, time_sec) for time_sec in times_sec})
    with open_video(path, max_side) as video:
        frames = dict(zip(rising, video.seek(rising), strict=True))
    return [frames[max(0.0, time_sec)] for time_sec in times_sec]
