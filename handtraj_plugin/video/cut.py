"""A piece of any readable video, as an MP4 that browsers play."""

import heapq
import math
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError, require
from ..fileio.atomic import atomic_path
from ..fileio.overwrite import refuse_overwrite
from .reader import Video, open_video

_SOUND_RATE = 48_000
_GAP_SAMPLES = _SOUND_RATE // 20  # sound that is further from its place is padded or shortened
_BT709, _LIMITED_RANGE = 1, 1

Timed = Iterator[tuple[float, Any, Any]]  # a time in the piece, an output stream, and a frame for it


def cut_video(video: str | Path, start_sec: float, end_sec: float, out: str | Path, max_side: int = 1280) -> Path:
    """Write the piece as upright SDR H.264, with AAC sound if there is any. Its time 0 is exactly ``start_sec``.

    It ends with the picture at the latest, and holds one frame at least.
    """
    if not (math.isfinite(start_sec) and max(start_sec, 0) <= end_sec):
        raise InputError(f"{video}: has no piece from {start_sec:g} s to {end_sec:g} s")
    refuse_overwrite(out, [video])
    av, start_sec = require("av", "video"), max(start_sec, 0)
    with (
        open_video(video, max_side) as picture,
        open_video(video, max_side) as sound,
        atomic_path(out) as partial,
        av.open(str(partial.absolute()), "w", "mp4", options={"movflags": "faststart"}) as container,
    ):
        tracks = [_picture(container, picture, start_sec, end_sec)]
        if sound.has_sound:
            tracks.append(_sound(container, sound, start_sec, end_sec))
        for _, stream, frame in heapq.merge(*tracks, key=lambda timed: timed[0]):
            if frame is not None:
                container.mux(stream.encode(frame))
            elif stream.type == "video":
                break
        for stream in container.streams:
            container.mux(stream.encode())
    return Path(out)


def _picture(container: Any, video: Video, start_sec: float, end_sec: float) -> Timed:
    """At a constant rate of at most 30 frames a second. The frame None marks the end."""
    av = require("av", "video")
    rate = Fraction(video.rate if video.rate >= 10 else 30).limit_denominator(1001)
    rate /= math.ceil(rate / 30.5)
    images = video.play(start_sec, end_sec, float(1 / rate))
    if not (first := list(islice(images, 1))):
        raise InputError(f"{video.path}: ends before {start_sec:g} s")
    stream = container.add_stream("libx264", rate, {"preset": "veryfast", "crf": "22", "g": "60"})
    stream.height, stream.width = (max(2, side - side % 2) for side in first[0].shape[:2])
    codec = stream.codec_context
    codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
    codec.pix_fmt, codec.color_range, codec.thread_type = "yuv420p", _LIMITED_RANGE, "AUTO"
    scaler = av.video.reformatter.VideoReformatter()
    for index, image in enumerate(chain(first, images)):
        frame = av.VideoFrame.from_ndarray(image)
        frame = scaler.reformat(
            frame, stream.width, stream.height, "yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG"
        )
        frame.pts, frame.time_base = index, 1 / rate
        yield float(index / rate), stream, frame
    yield float((index + 1) / rate), stream, None


def _sound(container: Any, video: Video, start_sec: float, end_sec: float) -> Timed:
    av = require("av", "video")
    stream = container.add_stream("aac", _SOUND_RATE, layout="stereo")
    written, form, length = 0, None, (end_sec - start_sec) * _SOUND_RATE

    def timed(samples: np.ndarray) -> tuple[float, Any, Any]:
        nonlocal written
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples), "fltp", "stereo")
        frame.sample_rate, frame.pts = _SOUND_RATE, written
        written += frame.samples
        return frame.pts / _SOUND_RATE, stream, frame

    for time_sec, frame in video.sound(start_sec):
        if form != (form := (frame.format.name, frame.layout.name, frame.sample_rate)):
            resampler = av.AudioResampler("fltp", "stereo", _SOUND_RATE)
        place, frame.pts = min(length, round((time_sec - start_sec) * _SOUND_RATE)), None
        if written and abs(place - written) < _GAP_SAMPLES:
            place = written
        while written < int(place):
            yield timed(np.zeros((2, min(int(place) - written, 1024)), np.float32))
        for resampled in resampler.resample(frame):
            samples = resampled.to_ndarray()[:, written - int(place) : max(0, int(min(length - place, 2**31)))]
            place += resampled.samples
            if samples.size:
                yield timed(samples)
        if place >= length:
            return
