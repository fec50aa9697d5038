"""Transforms that put a recorded signal on the features' time grid."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from mmcv.transforms import BaseTransform

from ...errors import InputError
from ...fileio.arrays import Npz, reading
from ...fileio.data_root import stream_file
from ...fileio.gaze import read_gaze
from ...fileio.hands import read_hands
from ...registry import TRANSFORMS
from ...structures import NUM_JOINTS, HandTrack, Query, TimeGrid
from ...structures.resampling import resample

_T = TypeVar("_T")
_CACHED_BYTES = 2**19  # of a hands file, unpacked: short clips are read many times, and all of them fit in memory


@lru_cache(maxsize=256)
def _remembered(read: Callable[..., _T], path: Path, versions: object, arguments: str) -> _T:
    return read(path, *json.loads(arguments))


def _cached(read: Callable[..., _T], path: Path, *arguments: Any) -> _T:
    stats = [file.stat() for file in (path, path.with_name("meta.json")) if file.exists()]
    return _remembered(read, path, tuple((stat.st_mtime_ns, stat.st_size) for stat in stats), json.dumps(arguments))


@TRANSFORMS.register_module()
class HandLandmark(BaseTransform):
    """Aligns a hand track of any rate to the feature grid, by time.

    Needs ``hands_path``, with ``hands_format`` for files that declare none, or a ``hand_track``; and ``grid``,
    or ``num_steps`` and ``step_sec``.
    Adds ``hands (T, 42, 4)``, left hand first and zero where undetected, and ``hands_mask (T, 42)``. With
    ``samples_per_step`` they are ``(T, samples_per_step, 42, 4)`` and ``(T, samples_per_step, 42)``. Also adds
    ``frame_size``, the frame's width and height, or None.

    Args:
        samples_per_step: Samples within each step. By default there is one, without an axis of its own.
        max_gap_sec: Gaps of up to this length are interpolated. Otherwise a hand takes its nearest detection within
            half a step.
        allow_missing: A missing file is a clip without hands, and no error.
        square: x, y and z are all fractions of the frame's longer side, about its centre, so that a hand's shape does
            not depend on the frame's.
        frame_size: The width and height that ``square`` takes for tracks that have none.
    """

    def __init__(
        self,
        *,
        samples_per_step: int | None = None,
        max_gap_sec: float = 0.0,
        allow_missing: bool = False,
        square: bool = False,
        frame_size: Sequence[int] | None = None,
    ) -> None:
        if frame_size is not None and not (len(frame_size) == 2 and min(frame_size) > 0):
            raise ValueError(f"frame_size must be a width and a height, not {frame_size!r}")
        self.square, self.frame_size = square, tuple(frame_size) if frame_size else None
        self.samples_per_step, self.max_gap_sec, self.allow_missing = samples_per_step, max_gap_sec, allow_missing

    def transform(self, results: dict) -> dict:
        grid = results.get("grid") or TimeGrid(results["num_steps"], results["step_sec"])
        track = results.get("hand_track") or self._read(Path(results["hands_path"]), results.get("hands_format"))
        times = grid.sample_times(self.samples_per_step) if self.samples_per_step else grid.sample_times()[:, 0]
        hands, mask = track.sample(times, reach_sec=grid.step_sec / 2, max_gap_sec=self.max_gap_sec)
        frame_size = track.frame_size or self.frame_size
        if self.square and frame_size:
            width, height = np.divide(frame_size, max(frame_size))
            scale, shift = np.array([[width, height, width, 1], [(1 - width) / 2, (1 - height) / 2, 0, 0]], np.float32)
            hands = hands * scale + shift * mask[..., None]
        results["hands"] = hands.reshape(*times.shape, 2 * NUM_JOINTS, 4)
        results["hands_mask"] = mask.reshape(*times.shape, 2 * NUM_JOINTS)
        results["frame_size"] = frame_size
        return results

    def _read(self, path: Path, declared: Mapping[str, Any] | None) -> HandTrack:
        if path.exists():
            with reading(path), Npz(path) as archive:
                is_short = sum(member.file_size for member in archive.infolist()) < _CACHED_BYTES
            return _cached(read_hands, path, declared) if is_short else read_hands(path, declared)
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

    Args:
        min_confidence: Samples below it count as missing.
        allow_missing: A missing file is a clip without gaze, and no error.
    """

    def __init__(self, *, min_confidence: float = 0.0, allow_missing: bool = False) -> None:
        self.min_confidence, self.allow_missing = min_confidence, allow_missing

    @staticmethod
    def path(folder: str | Path, query: Query) -> Path:
        return stream_file(Path(folder), f"{query.video_uid or query.clip_uid}.csv")

    @staticmethod
    def read(path: Path) -> tuple[np.ndarray, np.ndarray]:
        return _cached(read_gaze, path)

    def transform(self, results: dict) -> dict:
        query, grid = results["queries"][0], results["grid"]
        path = self.path(results["gaze_dir"], query)
        if path.exists():
            times, values = self.read(path)
        elif self.allow_missing and path.parent.is_dir():
            times, values = np.zeros(0), np.zeros((0, 3), np.float32)
        else:
            raise InputError(f"{path}: no such gaze file")
        at, seen = grid.sample_times() + query.video_start_sec, values[:, 2] > self.min_confidence
        centred = values - np.array([0.5, 0.5, 0], np.float32)
        results["gaze"], results["gaze_mask"] = resample(times, centred, seen, at, reach_sec=grid.step_sec / 2)
        return results
