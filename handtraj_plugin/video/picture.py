"""A decoded frame as a player shows it: cropped, deinterlaced, in square pixels, in SDR colours and turned upright."""

import math
from functools import cache
from typing import Any

import numpy as np

from ..errors import require
from .headers import margins

_PQ, _HLG = 16, 18  # transfer characteristics, as H.273 numbers them
_BT709_PRIMARIES = 1
_WHITE_NITS = 203  # where HDR puts a white surface (ITU-R BT.2408)
_KNEE = 0.75  # the share of white's light up to which HDR passes unchanged
_BT2020_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


class Painter:
    """Makes ``(height, width, 3)`` uint8 RGB images of at most ``max_side`` pixels from one stream's frames."""

    def __init__(self, stream: Any, max_side: int) -> None:
        self._margins, self._time_base = margins(stream), stream.time_base
        self._graph: Any = None
        self._graph_for: object = None
        self._aspect, self._max_side = float(stream.sample_aspect_ratio or 1), max_side
        self._scaler = require("av.video.reformatter", "video").VideoReformatter()
        self._rotation, self._orientation = None, (False, 0)
        self.frame_size = (0, 0)  # of the last frame: upright width and height before scaling
        self.is_plain = True  # whether every frame so far needed no more than scaling and quarter turns

    def __call__(self, frame: Any) -> np.ndarray:
        left, right, top, bottom = self._margins
        size = np.array([(frame.width - left - right) * self._aspect, frame.height - top - bottom])
        picture = self._filtered(frame) if any(self._margins) or frame.interlaced_frame else frame
        width, height = (max(1, round(side)) for side in size * min(1, self._max_side / size.max()))
        is_hdr = frame.color_trc in (_PQ, _HLG)
        pixels = "rgb48le" if is_hdr else "rgb24"
        image = self._scaler.reformat(picture, width, height, pixels, interpolation="AREA").to_ndarray()
        if is_hdr:
            image = _tone_mapped(image, frame.color_trc, frame.color_primaries)
        if frame.rotation != self._rotation:  # not for every frame: its side data keeps it in memory for longer
            self._rotation, self._orientation = frame.rotation, _orientation(frame)
        is_mirrored, degrees = self._orientation
        turns, tilt = (0, degrees) if degrees % 90 else (degrees // 90, 0)
        self.frame_size = round(size[turns % 2]), round(size[1 - turns % 2])
        self.is_plain &= not (is_hdr or is_mirrored or tilt or picture is not frame)
        image = np.ascontiguousarray(np.rot90(image[::-1] if is_mirrored else image, turns))
        return _tilted(image, tilt) if tilt else image

    def _filtered(self, frame: Any) -> Any:
        """One field stands for an interlaced frame: it has no comb, and is the same after a seek as in a whole pass."""
        if self._graph_for != (form := (frame.width, frame.height, frame.format.name, frame.interlaced_frame)):
            left, right, top, bottom = self._margins
            graph = self._graph = require("av.filter", "video").Graph()
            graph.link_nodes(
                graph.add_buffer(None, frame.width, frame.height, frame.format, time_base=self._time_base),
                graph.add("crop", f"iw-{left + right}:ih-{top + bottom}:{left}:{top}:exact=1"),
                graph.add("field" if frame.interlaced_frame else "null"),
                graph.add("buffersink"),
            ).configure()
            self._graph_for = form
        self._graph.push(frame)
        return self._graph.pull()


def _orientation(frame: Any) -> tuple[bool, int]:
    """The display matrix as two steps: whether to swap top and bottom, then a counter-clockwise turn in degrees."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return False, 0
    # A pixel (x, y), with y downwards, is shown at (a x + c y, b x + d y).
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    return a * d < b * c, round(math.degrees(math.atan2(-b, a))) % 360


def _tilted(image: np.ndarray, degrees: int) -> np.ndarray:
    """Within the same frame, as FFmpeg does it."""
    pillow = require("PIL.Image", "video")
    return np.array(pillow.fromarray(image).rotate(degrees, pillow.Resampling.BILINEAR))


def _tone_mapped(image: np.ndarray, transfer: int, primaries: int) -> np.ndarray:
    """16-bit HDR as 8-bit SDR: HDR's white becomes nearly full white, and what is brighter is rolled off."""
    light = _light(transfer)[image]
    if transfer == _HLG:  # from the scene's light to that of a display of 1,000 nits
        light *= (1000 / _WHITE_NITS * (light @ _BT2020_LUMINANCE) ** 0.2)[..., None]
    if primaries != _BT709_PRIMARIES:
        light = np.maximum(light @ _BT2020_TO_BT709.T, 0)
    peak = np.maximum(np.maximum(light[..., 0], light[..., 1]), np.maximum(light[..., 2], _KNEE))
    light *= ((1 - (1 - _KNEE) ** 2 / (peak + 1 - 2 * _KNEE)) / peak)[..., None]  # all channels alike, to keep the hue
    return (255 * light ** (1 / 2.4) + 0.5).astype(np.uint8)


@cache
def _light(transfer: int) -> np.ndarray:
    """Linear light for each 16-bit code (ITU-R BT.2100): for PQ in units of white, for HLG the scene's from 0 to 1."""
    code = np.linspace(0, 1, 2**16)
    if transfer == _HLG:
        light = np.where(code <= 0.5, code**2 / 3, (np.exp((code - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    else:
        root = code ** (1 / 78.84375)
        nits = 10_000 * (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
        light = nits / _WHITE_NITS
    return light.astype(np.float32)
