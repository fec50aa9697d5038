"""Transforms that put a recorded signal on the features' time grid."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import numpy as np
from mmcv.transforms import BaseTransform

from ...errors import InputError
from ...fileio.arrays import Npz, reading
from ...fileio.gaze import read_gaze
from ...fileio.hands import read_hands
from ...registry import TRANSFORMS
from ...structures import NUM_JOINTS, HandTrack, TimeGrid
from ...structures.resampling import resample

_T = TypeVar("_T")
_CACHED_BYTES = 2**19  # of a hands file, unpacked: short clips are read many times, and all of them fit in memory


@lru_cache(maxsize=256)
def _cached(read: Callable[[Path], _T], path: Path, modified_ns: int) -> _T:
    return read(path)


@TRANSFORMS.register_module()
class HandLandmark(BaseTransform):
    """Aligns a hand track of any rate to the feature grid, by time.

    Needs ``hands_path``, or a ``hand_track``; and ``grid``, or ``num_steps`` and ``step_sec``.
    Adds ``hands (T, 42, 4)``, left hand first and zero where undetected, and ``hands_mask (T, 42)``. With
    ``samples_per_step`` they are ``(T, samples_per_step, 42, 4)`` and ``(T, samples_per_step, 42)``. Also adds
    ``frame_size``, the width and height that x and y are fractions of, or None.

    Each hand takes its nearest detection within half a step. Gaps of up to ``max_gap_sec`` are interpolated. A missing
    file is an error unless ``allow_missing``.
    """

    def __init__(
        self, *, samples_per_step: int | None = None, max_gap_sec: float = 0.0, allow_missing: bool = False
    ) -> None:
        self.samples_per_step, self.max_gap_sec, self.allow_missing = samples_per_step, max_gap_sec, allow_missing

    def transform(self, results: dict) -> dict:
        grid = results.get("grid") or TimeGrid(results["num_steps"], results["step_sec"])
        track = results.get("hand_track") or self._read(Path(results["hands_path"]))
        times = grid.sample_times(self.samples_per_step) if self.samples_per_step else grid.sample_times()[:, 0]
        hands, mask = track.sample(times, reach_sec=grid.step_sec / 2, max_gap_sec=self.max_gap_sec)
        results["hands"] = hands.reshape(*times.shape, 2 * NUM_JOINTS, 4)
        results["hands_mask"] = mask.reshape(*times.shape, 2 * NUM_JOINTS)
        results["frame_size"] = track.frame_size
        return results

    def _read(self, path: Path) -> HandTrack:
        if path.exists():
            with reading(path), Npz(path) as archive:
                is_short = sum(member.file_size for member in archive.infolist()) < _CACHED_BYTES
            return _cached(read_hands, path, path.stat().st_mtime_ns) if is_short else read_hands(path)
        if self.allow_missing:
            return HandTrack.empty()
        raise InputError(
            f"{path}: no such hands file; run `handtraj extract hands`, or set allow_missing in HandLandmark"
        )


@TRANSFORMS.register_module()
class GazePoint(BaseTransform):
    """Aligns Ego4D's gaze CSV to the feature grid.

    Needs ``gaze_dir``, ``queries`` and ``grid``. Reads ``<video_uid>.csv``, in video time; annotations that name no
    video have ``<clip_uid>.csv``, in clip time. Adds ``gaze (T, 1, 3)``, which is x and y from the frame's centre and
    the confidence, and ``gaze_mask (T, 1)``.
    """

    def __init__(self, *, min_confidence: float = 0.0, allow_missing: bool = False) -> None:
        self.min_confidence, self.allow_missing = min_confidence, allow_missing

    def transform(self, results: dict) -> dict:
        query, grid = results["queries"][0], results["grid"]
        path = Path(results["gaze_dir"], f"{query.video_uid or query.clip_uid}.csv")
        if path.exists():
            times, values = _cached(read_gaze, path, path.stat().st_mtime_ns)
        elif self.allow_missing and path.parent.is_dir():
            times, values = np.zeros(0), np.zeros((0, 3), np.float32)
        else:
            raise InputError(f"{path}: no such gaze file")
        at, seen = grid.sample_times() + query.video_start_sec, values[:, 2] > self.min_confidence
        centred = values - np.array([0.5, 0.5, 0], np.float32)
        results["gaze"], results["gaze_mask"] = resample(times, centred, seen, at, reach_sec=grid.step_sec / 2)
        return results
