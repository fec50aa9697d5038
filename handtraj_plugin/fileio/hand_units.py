"""Other trackers' coordinates, as fractions of a frame; and telling when they are not what they are taken for."""

import reprlib
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import InputError
from ..structures import HandTrack

_METRES = {"metres": 1.0, "meters": 1.0, "m": 1.0, "millimetres": 1e-3, "millimeters": 1e-3, "mm": 1e-3}
_FRACTIONS = ("frame", "normalised", "normalized")
_PIXEL_THRESHOLD = 4  # a hand that leaves the frame gets coordinates a little outside 0 to 1, never typically this far
_HAND_METRES = (0.005, 1.0)  # generous bounds on a hand's longest side
_NEAREST_METRES = 0.01  # nothing closer to a camera is in its picture


def is_metric(units: Any) -> bool:
    return str(units).lower() in _METRES


def in_frame_units(track: HandTrack, units: Any, intrinsics: Any = None) -> HandTrack:
    """``units`` None is fractions of the frame too, but only if the values look it."""
    name = str(units).lower()
    if units is None or name in _FRACTIONS:
        _refuse_pixels(hands := _hands(track.landmarks, track.detected))
        if units is None and track.on_picture and _looks_metric(hands):
            raise InputError(
                "landmarks look like metres, not fractions of the frame with z from the wrist. Declare units='metres'"
                " (or 'frame') in the file, or set dataset.data_prefix.hands.units"
            )
        return track
    if name == "pixels":
        if track.frame_size is None:
            raise InputError("units='pixels' needs a frame_size: the frame's width and height")
        width, height = track.frame_size
        return replace(track, landmarks=track.landmarks / np.array([width, height, width, 1], np.float32))
    if not is_metric(units):
        raise InputError(f"units must be 'frame', 'pixels', 'metres' or 'millimetres', not {reprlib.repr(units)}")
    points = np.where(track.detected[..., None], track.landmarks[..., :3] * np.float32(_METRES[name]), 0)
    if not len(hands := _hands(points, track.detected)):
        return replace(track, frame_size=track.frame_size or (1, 1))
    if (size := np.median(_extents(hands).max(-1))) and not _HAND_METRES[0] < size < _HAND_METRES[1]:
        raise InputError(f"declares {name}, in which a hand would be {size:.3g} m long")
    if intrinsics is not None:
        return _projected(track, points, intrinsics)
    points += np.array([0.5, 0.5, 0], np.float32) - np.median(np.nanmean(hands, 1), 0)
    return HandTrack(np.concatenate([points, track.landmarks[..., 3:]], -1), track.times, (1, 1), on_picture=False)


def _projected(track: HandTrack, points: np.ndarray, intrinsics: Any) -> HandTrack:
    """As a pinhole camera at the origin sees them, with x to the right, y down and z ahead."""
    camera = np.asarray(intrinsics)
    is_valid = camera.shape == (4,) and camera.dtype.kind in "fiu" and np.isfinite(camera).all() and camera[:2].all()
    if not is_valid or track.frame_size is None:
        raise InputError("intrinsics must be fx, fy, cx and cy in pixels, and need a frame_size")
    seen = track.detected & (points[..., 2] > _NEAREST_METRES)
    if 2 * seen.sum() < track.detected.sum():
        raise InputError("most landmarks are behind the camera: with intrinsics, z must be the distance ahead of it")
    depth = np.where(seen, points[..., 2], 1)[..., None]
    place = (points[..., :2] / depth * camera[:2] + camera[2:]) / track.frame_size
    wrist = np.take_along_axis(depth, seen.argmax(-1)[..., None, None], 2)  # or else the first joint that is there
    z = (depth / wrist - 1) * abs(camera[0]) / track.frame_size[0]
    score = np.where(seen[..., None], track.landmarks[..., 3:], 0)
    return replace(track, landmarks=np.concatenate([place, z, score], -1, dtype=np.float32))


def _hands(points: np.ndarray, detected: np.ndarray) -> np.ndarray:
    """``(K, 21, 3)``: up to a few hundred of the detected hands, evenly spread, with NaN for missing joints."""
    rows, sides = np.nonzero(detected.any(-1))
    chosen = tuple(index[:: len(rows) // 256 + 1] for index in (rows, sides))
    return np.where(detected[chosen][..., None], points[chosen][..., :3], np.nan)


def _extents(hands: np.ndarray) -> np.ndarray:
    return np.nanmax(hands, 1) - np.nanmin(hands, 1)


def _refuse_pixels(hands: np.ndarray) -> None:
    found = np.abs(hands[~np.isnan(hands[..., 0])])
    if (found[:, :2] > _PIXEL_THRESHOLD).sum() > len(found):
        raise InputError(
            "landmarks look like pixels; divide x by the frame's width and y by its height, or declare units='pixels'"
            " and the frame_size. If they are metres or millimetres, declare those units"
        )
    if 4 * (found[:, 2] > _PIXEL_THRESHOLD).sum() > len(found):
        raise InputError(
            f"z reaches {found[:, 2].max():,.0f}, where about -1 to 1 is usual: it looks like pixels. Divide it by the"
            " frame's width; if all three coordinates are metres, declare those units"
        )


def _looks_metric(hands: np.ndarray) -> bool:
    """Metres put hands about the origin, outside the frame, or far ahead of the depth that their wrist defines."""
    if not len(hands := hands[_extents(hands)[:, :2].min(-1) > 0]):
        return False
    centres, depth = np.nanmean(hands, 1), np.nanmin(np.abs(hands[..., 2]), 1)
    at_origin = (np.abs(centres[:, :2]) < 0.12).all(-1)
    outside = ((centres[:, :2] < -0.1) | (centres[:, :2] > 1.25)).any(-1)
    ahead = depth > np.maximum(_extents(hands)[:, 2], 0.1)
    return bool((at_origin | outside | ahead).mean() > 0.8)
