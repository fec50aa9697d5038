"""Hands files: ``landmarks`` and ``times`` in an ``.npz``. Every other key is optional."""

from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..limits import MAX_CLIP_SEC
from ..structures import NUM_JOINTS, HandTrack
from .arrays import Npz, reading
from .atomic import atomic_write

FORMAT_VERSION = 1
_PIXEL_THRESHOLD = 4  # a hand that leaves the frame gets coordinates a little outside 0 to 1, never typically this far


def read_hands(path: str | Path) -> HandTrack:
    with reading(path), Npz(path) as archive:
        if "format_version" in archive.names and (version := archive.array("format_version")) != FORMAT_VERSION:
            raise InputError(f"has format version {version}; upgrade handtraj_plugin to read it")
        landmarks, times = archive.array("landmarks"), archive.array("times")
        if landmarks.shape[:1] == times.shape == (0,):
            return HandTrack.empty()
        if landmarks.shape[1:] != (2, NUM_JOINTS, 4) or landmarks.dtype.kind not in "fiu":
            raise InputError(f"landmarks must be (N, 2, 21, 4) numbers, not {landmarks.dtype} {landmarks.shape}")
        if times.shape != landmarks.shape[:1] or times.dtype.kind not in "fiu":
            raise InputError(f"times must be {len(landmarks)} numbers, one a row, not {times.dtype} {times.shape}")
        track = HandTrack(landmarks.astype(np.float32, copy=False), times.astype(np.float64), _frame_size(archive))
        _check_values(track)
    return track


def _frame_size(archive: Npz) -> tuple[int, int] | None:
    if "frame_size" not in archive.names:
        return None
    size = archive.array("frame_size")
    if size.shape != (2,) or size.dtype.kind not in "fiu" or not ((size >= 1) & (size < np.inf)).all():
        return None  # the key was once free for any note
    return int(size[0]), int(size[1])


def _check_values(track: HandTrack) -> None:
    if not np.isfinite(track.times).all() or (np.diff(track.times) < 0).any():
        raise InputError("times must be finite and rising")
    if track.times[-1] > MAX_CLIP_SEC:
        raise InputError(f"times reach {track.times[-1]:,.0f}, past the limit of {MAX_CLIP_SEC:,} s. Are they seconds?")
    found = track.landmarks[track.detected]
    if not np.isfinite(found).all():
        raise InputError("a detected landmark (v > 0) holds NaN or infinity; set v to 0 where there is no hand")
    if (np.abs(found[:, :2]) > _PIXEL_THRESHOLD).sum() > len(found):
        raise InputError("landmarks look like pixels; divide x by the frame's width and y by its height")


def write_hands(path: str | Path, track: HandTrack, **notes: Any) -> None:
    """Save a track, atomically. ``notes`` become further arrays in the file."""
    if track.frame_size:
        notes.setdefault("frame_size", track.frame_size)
    with atomic_write(path) as file:
        np.savez_compressed(file, landmarks=track.landmarks, times=track.times, format_version=FORMAT_VERSION, **notes)
