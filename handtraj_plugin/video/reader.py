"""Frames from video files, chosen by the time that a player shows."""

import logging
import math
import re
import shlex
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError, require
from ..fileio.clip_ids import LENS_SUFFIXES, RAW_SUFFIXES
from ..limits import MAX_CLIP_SEC, MAX_CLIP_STEPS
from .headers import ends_in_zeros, stated_bytes
from .picture import Painter
from .recording_order import recording_time
from .stream_clock import JUMPING_FORMATS, Clock, open_container, survey

logger = logging.getLogger(__name__)

READER_VERSION = 3  # raise it when a video's frames or times come out differently
_ROUNDING_SEC = 0.002  # Matroska keeps times in whole milliseconds
_MISSING_SEC = 0.25  # how far, beyond one frame, a whole file may end before its header says
_LATE_SEC = 0.25  # time starts at the first frame, unless the sound starts earlier by more than codecs explain
_START_SEC = 0.1  # reordered frames put off the first one by less
_REORDERED = 16  # how many packets apart H.264 may store two frames that follow each other
_DAMAGE_SEC, _DAMAGES_NAMED = 2.0, 3  # places that are nearer to each other are named as one
_SEEK_SEC = 2.0  # a frame nearer than this is reached sooner by decoding on


class Video:
    """The picture stream of an open file: see ``open_video``. Frames are scaled down to ``max_side`` pixels.

    What cannot be decoded is left out, so that the frame before it stays on screen, and is described in ``damage``.
    """

    def __init__(self, path: Path, container: Any, max_side: int) -> None:
        self.path = path
        self._container = container
        self._stream = container.streams.best("video")
        if self._stream is None or self._stream.disposition & self._stream.disposition.attached_pic:
            raise InputError(f"{path}: is cut off, or has no video stream")
        if self._stream.codec_context is None or container.format.name == "tty":  # FFmpeg plays text files
            raise InputError(f"{path}: is cut off, or not a video that FFmpeg can decode")
        if container.format.flags & require("av.format", "video").Flags.no_timestamps.value:
            raise InputError(
                f"{path}: is a bare stream, whose frames have no times. Put it in an MP4, at the rate of its camera:"
                f" ffmpeg -r 30 -i {shlex.quote(path.name)} -c copy {shlex.quote(path.with_suffix('.mp4').name)}"
            )
        self._pictures = [one for one in container.streams.video if not one.disposition & one.disposition.attached_pic]
        if len(self._pictures) > 1 and path.suffix.lower() in LENS_SUFFIXES:
            raise InputError(
                f"{path}: holds the pictures of {len(self._pictures)} lenses, and must be stitched first:"
                " export an ordinary, flat video from the camera's app"
            )
        self._stream.thread_type = "AUTO"
        self._sound = container.streams.best("audio")
        self.has_sound = self._sound is not None and self._sound.codec_context is not None
        picture_sec = _seconds(self._stream.start_time, self._stream)
        has_start = self._sound is not None and self._sound.start_time is not None
        sound_sec = _seconds(self._sound.start_time, self._sound) if has_start else picture_sec
        self._is_late = sound_sec < picture_sec - _LATE_SEC
        self._origin_sec = sound_sec if self._is_late else picture_sec
        self._clock = Clock(self._stream) if container.format.name in JUMPING_FORMATS else None
        self._painter = Painter(self._stream, max_side)
        self.rate = float(self._stream.average_rate or self._stream.guessed_rate or 30)  # frames a second
        self.tags: dict[str, str] = {**self._stream.metadata, **container.metadata}
        self.decoded_sec = 0.0  # the clip's true length, once ``sample`` has ended
        self.damage: list[str] = []  # such as "damaged near 2.6 s", as far as the file has been read
        self._good_sec = 0.0  # the time of the latest frame that was decoded
        self._damaged_sec = self._sought_sec = -math.inf
        self._skipped_sec, self._length_sec = 0.0, math.inf  # of the part that ``narrow`` chose

    def narrow(self, start_sec: float, end_sec: float) -> None:
        """From now on, ``sample`` takes this part for the whole video: its time 0 is ``start_sec``."""
        if start_sec >= (self.declared_sec or math.inf):
            raise InputError(f"{self.path}: ends at {self.declared_sec:.1f} s, before its clip at {start_sec:.1f} s")
        self._origin_sec += start_sec
        self._skipped_sec, self._length_sec = start_sec, end_sec - start_sec

    @property
    def declared_sec(self) -> float:
        """The length, as far as it is known without decoding; 0 where it is not."""
        if self._length_sec < math.inf:
            return self._length_sec
        if self._clock:
            return max(0, survey(self.path).end_sec - self._origin_sec)
        length_sec = self._picture_end_sec() or (self._container.duration or 0) / 1e6
        if "mp4" in self._container.format.name:
            return length_sec + _seconds(self._stream.start_time, self._stream) - self._origin_sec
        is_end = "matroska" in self._container.format.name and length_sec > self._origin_sec
        return length_sec - self._origin_sec if is_end else length_sec

    @property
    def rough_sec(self) -> float:
        """The length by the header alone. ``declared_sec`` reads all of an MPEG-TS, whose clock may jump."""
        return (self._container.duration or 0) / 1e6

    @property
    def frame_size(self) -> tuple[int, int]:
        """Upright width and height before scaling, once a frame has been read."""
        return self._painter.frame_size

    @property
    def is_plain(self) -> bool:
        """Once a frame has been read: that it is SDR and at most turned, on one clock whose 0 is the first frame."""
        is_on_time = not self._is_late and abs(self._origin_sec) < _START_SEC
        return self._painter.is_plain and is_on_time and not (self._clock and survey(self.path).has_jumps)

    def sample(self, step_sec: float, per_step: int = 1, start_step: int = 0) -> Iterator[tuple[float, np.ndarray]]:
        """The frame on screen at each multiple of ``step_sec / per_step``, with the time that it shows.

        With ``start_step`` it seeks, and gives exactly what a whole pass gives from that step on, which may be nothing.
        """
        self._check_length(self.declared_sec, step_sec)
        if len(self._pictures) > 1:
            which = self._pictures.index(self._stream) + 1, len(self._pictures)
            logger.warning("%s: only picture %d of its %d is used; those of lenses need stitching", self.path, *which)
        interval_sec, count = step_sec / per_step, start_step * per_step
        if start_step or self._length_sec < math.inf:
            shown = self._shown_from(start_step * step_sec, lambda: self._decode(interval_sec))
            last_sec = (count - 1) * interval_sec if count else 0.0
        else:
            shown, last_sec = self._shown(self._decode(interval_sec)), -math.inf
        frame = None
        for frame, start_sec, end_sec in shown:
            if start_sec >= self._length_sec:
                break
            self._check_length(end_sec := min(end_sec, self._length_sec), step_sec)
            self.decoded_sec, image = end_sec, None
            while (due_sec := count * step_sec / per_step) < end_sec - _ROUNDING_SEC:
                image = self._painter(frame) if image is None else image
                is_new = last_sec + _ROUNDING_SEC < start_sec <= due_sec + _ROUNDING_SEC
                count, last_sec = count + 1, start_sec if is_new else due_sec
                yield last_sec, image
        if frame is None or not count:
            raise InputError(f"{self.path}: is cut off, damaged or empty: it has no frames")
        if count == start_step * per_step:
            self._painter(frame)  # for ``frame_size``

    def windows(self, step_sec: float, size: int, per_step: int, start_step: int = 0) -> Iterator[list[np.ndarray]]:
        """For each step, ``size`` frames that are ``step_sec / per_step`` apart, for encoders that see motion.

        The one at ``size // 2`` is the step's own. The video's first and last frames stand in for those beyond it.
        """
        before = size // 2
        first_step = max(0, start_step - math.ceil(before / per_step))
        held: deque[np.ndarray] = deque(maxlen=size)
        centre = first_step * per_step - (size - before)  # the number of the sample at ``held[before]``

        def images() -> Iterator[np.ndarray]:
            for _, image in self.sample(step_sec, per_step, first_step):
                if not held:
                    held.extend([image] * before)
                yield image
            yield from list(held)[-1:] * (size - before - 1)

        for image in images():
            held.append(image)
            centre += 1
            if centre >= start_step * per_step and centre % per_step == 0:
                yield list(held)

    def seek(self, times_sec: Sequence[float]) -> Iterator[np.ndarray]:
        """The frame on screen at each of the rising ``times_sec``; past the end, the last one."""
        frame, end_sec = None, -math.inf
        shown: Iterator[tuple[Any, float, float]] = iter(())
        for time_sec in times_sec:
            if time_sec > end_sec + _SEEK_SEC:
                shown = self._shown_from(time_sec, self._frames)
            while time_sec >= end_sec - _ROUNDING_SEC and (following := next(shown, None)):
                frame, _, end_sec = following
            if frame is None:
                raise InputError(f"{self.path}: has no frame at {time_sec:.1f} s")
            yield self._painter(frame)

    def play(self, start_sec: float, end_sec: float, interval_sec: float) -> Iterator[np.ndarray]:
        """The frame on screen at ``start_sec``, and at each interval after it until ``end_sec`` or the video's end."""
        due_sec = start_sec
        for frame, _, leaves_sec in self._shown_from(start_sec, self._frames):
            image = None
            while due_sec < leaves_sec - _ROUNDING_SEC:
                yield (image := self._painter(frame) if image is None else image)
                if (due_sec := due_sec + interval_sec) >= end_sec - _ROUNDING_SEC:
                    return

    def sound(self, start_sec: float) -> Iterator[tuple[float, Any]]:
        """PyAV's audio frames with their times, from some way before ``start_sec``. Damaged ones are left out."""
        if start_sec > _SEEK_SEC:
            self._go_to(start_sec - _SEEK_SEC)
        for packet in self._demux(self._stream, self._sound):
            if packet.stream.type == "audio":
                with suppress(require("av", "video").InvalidDataError):
                    yield from ((one.time - self._origin_sec, one) for one in packet.decode() if one.time is not None)

    def _shown_from(self, time_sec: float, decode: Callable[[], Iterator[Any]]) -> Iterator[tuple[Any, float, float]]:
        """A seek may land after the key frame that it needs: so aim ever earlier."""
        early_sec, self._sought_sec = 0.0, time_sec
        while True:
            self._good_sec = -math.inf
            self._go_to(time_sec - early_sec)
            shown = self._shown(decode())
            first = list(islice(shown, 1))
            if early_sec > self._skipped_sec + time_sec or (first and first[0][1] <= time_sec + _ROUNDING_SEC):
                return chain(first, shown)
            early_sec = 2 * early_sec + _SEEK_SEC

    def _go_to(self, time_sec: float) -> None:
        target_sec = self._origin_sec + time_sec
        if self._clock:
            earlier = (place for place in reversed(survey(self.path).key_frames) if place[0] <= target_sec)
            _, byte, offset = next(earlier, (0, 0, 0))
            self._container.seek(byte, unsupported_byte_offset=True)
            self._clock = Clock(self._stream, offset)
        else:
            self._container.seek(int(max(0, target_sec) / self._stream.time_base), stream=self._stream)

    def _demux(self, *streams: Any) -> Iterator[Any]:
        av = require("av", "video")
        try:
            for packet in self._container.demux(*streams):
                if self._clock:
                    self._clock.restamp(packet)
                yield packet
        except av.InvalidDataError:
            self._note_damage(self._good_sec)
            (last := av.Packet()).stream = self._stream  # an empty packet makes the decoder give up its last frames
            last.time_base = self._stream.time_base
            yield last

    def _decoded(self, packet: Any) -> Iterator[Any]:
        try:
            frames = packet.decode()
        except require("av", "video").FFmpegError as error:
            if isinstance(error, MemoryError):
                raise
            self._note_damage(self._good_sec)
            return
        for frame in frames:
            self._good_sec = (frame.time or 0) - self._origin_sec
            if frame.is_corrupt:  # the decoder has patched it up
                self._note_damage(self._good_sec)
            yield frame

    def _note_damage(self, time_sec: float) -> None:
        if time_sec < self._sought_sec:  # after a seek, the first frames may lack those that they refer to
            return
        if abs(time_sec - self._damaged_sec) > _DAMAGE_SEC:
            is_named = len(self.damage) < _DAMAGES_NAMED
            self._note(f"damaged near {max(time_sec, 0):.1f} s" if is_named else "damaged further on")
        self._damaged_sec = time_sec

    def _note(self, damage: str) -> None:
        if damage not in self.damage:
            self.damage.append(damage)

    def _check_length(self, length_sec: float, step_sec: float) -> None:
        if length_sec > MAX_CLIP_SEC or length_sec > MAX_CLIP_STEPS * step_sec:
            raise InputError(
                f"{self.path}: lasts {length_sec:,.0f} s, past the limit of {MAX_CLIP_SEC // 3600} hours"
                f" and {MAX_CLIP_STEPS:,} steps (of {step_sec:g} s); split it"
            )

    def _frames(self) -> Iterator[Any]:
        self._stream.codec_context.skip_frame = "DEFAULT"
        return (frame for packet in self._demux(self._stream) for frame in self._decoded(packet))

    def _decode(self, interval_sec: float) -> Iterator[Any]:
        """The frames, less some that are on screen at no multiple of ``interval_sec`` and that no other refers to."""
        codec, can_skip, last_sec = self._stream.codec_context, False, -math.inf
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
            for frame in self._decoded(packet):
                can_skip = is_skippable and not frame.interlaced_frame
                yield frame
            if packet.pts is not None and not packet.is_discard:
                last_sec = max(last_sec, float(packet.pts * packet.time_base) - self._origin_sec)
        if self._good_sec < last_sec - 2.5 / self.rate:  # PyAV does not raise an error among the very last frames
            self._note_damage(self._good_sec)

    def _packets(self) -> Iterator[Any]:
        """The picture's packets. After the last, it notes whether the file should have gone on."""
        # Sound or telemetry may outlast the picture. Where only the whole file's length is declared, they count too.
        picture_end_sec, reached_sec = self._picture_end_sec(), 0.0
        for packet in self._demux(self._stream) if picture_end_sec else self._demux():
            if packet.stream.index == self._stream.index:
                if packet.is_corrupt and not self._clock:  # MPEG-TS flags the packet before a join too
                    self._note_damage(reached_sec - self._origin_sec)
                yield packet
            if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                reached_sec = max(reached_sec, float((stamp + (packet.duration or 0)) * packet.time_base))
        end_sec = 0 if self._clock else picture_end_sec or (self._container.duration or 0) / 1e6
        if (size := self.path.stat().st_size) < (stated := stated_bytes(self.path, self._container.format.name)):
            self._note(f"cut off after {size:,} of its {stated:,} bytes")
        elif reached_sec < end_sec - 1 / self.rate - _MISSING_SEC:
            self._note(f"cut off at {reached_sec:.1f} s of {end_sec:.1f} s")
        elif ends_in_zeros(self.path, self._container):
            self._note(f"cut off at {reached_sec - self._origin_sec:.1f} s, after which it holds only zeros")

    def _picture_end_sec(self) -> float:
        """What the header says of the picture alone, or 0. In other formats a stream's duration is the file's."""
        if "mp4" in self._container.format.name:
            return _seconds(self._stream.duration, self._stream)
        if tag := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", self._stream.metadata.get("DURATION", "")):  # Matroska
            hours, minutes, seconds = map(float, tag.groups())
            return min(3600 * hours + 60 * minutes + seconds, (self._container.duration or 0) / 1e6)
        return 0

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
            yield held, start_sec, start_sec + 1 / self.rate


def _seconds(ticks: int | None, stream: Any) -> float:
    return float((ticks or 0) * stream.time_base)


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
    if path.suffix.lower() in RAW_SUFFIXES:
        raise InputError(f"{path}: is in a camera's own format; convert it to MP4 with its maker's tools")
    try:
        with open_container(path) as container:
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


def is_plain(path: str | Path) -> bool:
    """``Video.is_plain``. Every ``READER_VERSION`` has given the same frames of such a video."""
    with open_video(path, 1) as video:
        next(video.seek([0]))
        return video.is_plain


def recorded_at(path: str | Path) -> datetime | None:
    """When the recording was made, where the file's header says so: see ``recording_time``."""
    with open_video(path, 1) as video:
        return recording_time(video.tags)
