"""Hands files: ``landmarks`` and ``times`` in an ``.npz``. Every other key is optional."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..limits import MAX_CLIP_SEC
from ..structures import NUM_JOINTS, HandTrack
from .arrays import Npz, reading
from .atomic import atomic_write
from .features import FeatureStore
from .hand_units import in_frame_units, is_metric
from .skeletons import to_mediapipe
from .unpacking import unpacked_array

FORMAT_VERSION = 1
DECLARATIONS = ("joints", "units", "intrinsics", "frame_size")


def read_hands(path: str | Path, declared: Mapping[str, Any] | None = None) -> HandTrack:
    """The track in MediaPipe's joints and a frame's fractions, whatever tracker made it.

    Each of ``DECLARATIONS`` comes from the file, or else from ``declared``, or else from the folder's ``meta.json``.
    """
    declared = {**FeatureStore(Path(path).parent).meta.extra, **(declared or {})}
    with reading(path), Npz(path) as archive:
        if "format_version" in archive.names and (version := archive.array("format_version")) != FORMAT_VERSION:
            raise InputError(f"has format version {version}; upgrade handtraj_plugin to read it")
        if "recipe" in archive.names:  # `handtraj extract` made it, whatever made its neighbours
            declared = {}
        declared |= {key: _plain(archive.array(key)) for key in (*DECLARATIONS, "on_picture") if key in archive.names}
        landmarks, times = unpacked_array(archive, "landmarks", keep=False), archive.array("times")
        if landmarks.shape[:1] == times.shape == (0,):
            return HandTrack.empty()
        landmarks = _in_order(landmarks, declared.get("joints"), declared.get("units"))
        frame_size, on_picture = _frame_size(declared.get("frame_size")), bool(declared.get("on_picture", True))
        track = HandTrack(landmarks, checked_times(times, len(landmarks)), frame_size, on_picture)
        if not (np.isfinite(landmarks).all() or np.isfinite(landmarks[track.detected]).all()):
            raise InputError("a detected landmark (v > 0) holds NaN or infinity; set v to 0 where there is no hand")
        return in_frame_units(track, declared.get("units"), declared.get("intrinsics")) if on_picture else track


def read_times(path: str | Path) -> np.ndarray:
    """Only the times of a hands file, which is quick."""
    with reading(path), Npz(path) as archive:
        return checked_times(archive.array("times"), (*archive.header("landmarks")[0], 0)[0])


def stored_hand_method(folder: Path) -> str | None:
    """The method by which this package found a folder's hands, or None if it found none of them."""
    for path in sorted(folder.glob("[!.]*.npz")):
        with suppress(InputError), reading(path), Npz(path) as archive:  # `check` reports damaged files
            if "hand_method" in archive.names:
                return str(archive.array("hand_method"))
            if "recipe" in archive.names:  # from when there was only one
                return "plain"
    return None


def checked_times(times: np.ndarray, rows: int) -> np.ndarray:
    if times.shape != (rows,) or times.dtype.kind not in "fiu":
        raise InputError(f"times must be {rows} numbers, one a row, not {times.dtype} {times.shape}")
    times = times.astype(np.float64)
    if not np.isfinite(times).all() or (np.diff(times) < 0).any():
        raise InputError("times must be finite and rising")
    if rows and times[-1] > MAX_CLIP_SEC:
        raise InputError(
            f"times reach {times[-1]:,.0f} from {times[0]:,.0f}, past the limit of {MAX_CLIP_SEC:,} s."
            " Are they seconds?"
        )
    return times


def _plain(array: np.ndarray) -> Any:
    return (array.astype(str) if array.dtype.kind == "S" else array).tolist()


def _in_order(landmarks: np.ndarray, joints: Any, units: Any) -> np.ndarray:
    is_sound = landmarks.ndim == 4 and landmarks.shape[1] == 2 and landmarks.shape[3] in (3, 4)
    is_declared = isinstance(joints, str | list | tuple)
    if not is_sound or landmarks.dtype.kind not in "fiu" or not (is_declared or landmarks.shape[2] == NUM_JOINTS):
        raise InputError(
            f"landmarks must be (N, 2, 21, 4) numbers, not {landmarks.dtype} {landmarks.shape}. For another number of"
            " joints, state their order as `joints` in the file, or set dataset.data_prefix.hands.joints"
        )
    landmarks = landmarks.astype(np.float32, copy=False)
    if (
        landmarks.shape[3] == 3
        and str(joints).lower() == "openpose"
        and not (is_metric(units) or (landmarks[..., 2] < 0).any())
    ):
        # OpenPose gives x, y and a confidence. Other trackers keep its order with a depth, which can be negative.
        confidence = np.where(np.isfinite(landmarks).all(-1), landmarks[..., 2], 0)
        landmarks = np.stack([landmarks[..., 0], landmarks[..., 1], np.zeros_like(confidence), confidence], -1)
    if landmarks.shape[3] == 3:  # without a score, trackers mark a lost joint with NaN or with zeros
        found = np.isfinite(landmarks).all(-1, keepdims=True) & landmarks.any((-2, -1), keepdims=True)
        landmarks = np.concatenate([landmarks, found], -1)
    return to_mediapipe(landmarks, joints) if is_declared else landmarks


def _frame_size(stated: Any) -> tuple[int, int] | None:
    size = np.asarray(stated)
    if size.shape != (2,) or size.dtype.kind not in "fiu" or not ((size >= 1) & (size < np.inf)).all():
        return None
    return int(size[0]), int(size[1])


def write_hands(path: str | Path, track: HandTrack, **notes: Any) -> None:
    """Save a track, atomically. ``notes`` become further arrays in the file."""
    if track.frame_size:
        notes.setdefault("frame_size", track.frame_size)
    if not track.on_picture:
        notes["on_picture"] = False
    if track.method:
        notes["hand_method"] = track.method
    with atomic_write(path) as file:
        np.savez_compressed(file, landmarks=track.landmarks, times=track.times, format_version=FORMAT_VERSION, **notes)
