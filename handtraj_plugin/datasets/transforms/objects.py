"""Detected objects on the features' time grid."""

from pathlib import Path

import numpy as np
from mmcv.transforms import BaseTransform

from ...errors import InputError
from ...fileio.data_root import stream_file
from ...fileio.features import FeatureStore
from ...fileio.objects import CLASS_TABLE, ObjectTrack, read_objects
from ...registry import TRANSFORMS
from ...structures.resampling import resample

_USUAL_WIDTH = 512  # OSGNet's, and ObjectEncoder's default


@TRANSFORMS.register_module()
class ObjectFeatures(BaseTransform):
    """Gives each step the objects of the nearest row of ``<clip_uid>.npz``, within half a step.

    Needs ``objects_dir``, ``queries``, ``grid`` and ``stored_step_sec``, the step of a file without times.
    Adds ``objects (T, K, C)``, zero where there is none, and ``objects_mask (T, K)``. ``K`` is the clip's largest
    number in one step, and at least 1.

    Args:
        allow_missing: A missing file is a clip without objects, and no error.
    """

    def __init__(self, *, allow_missing: bool = False) -> None:
        self.allow_missing = allow_missing
        self._widths: dict[Path, int] = {}
        self._folders: dict[Path, FeatureStore] = {}  # each lists its files once

    def read(self, folder: Path, clip_uid: str) -> ObjectTrack:
        if (path := stream_file(folder, f"{clip_uid}.npz")).exists():
            return read_objects(path, self._folders.setdefault(folder, FeatureStore(folder)))
        if not self.allow_missing:
            raise InputError(f"{path}: no such objects file")
        return ObjectTrack(np.zeros((0, self.width(folder)), np.float32), np.zeros((0, 1), int), None)

    def width(self, folder: Path) -> int:
        """That of the folder's first file."""
        if folder not in self._widths:
            clip_uid = min((path.stem for path in folder.glob("[!.]*.npz") if path.stem != CLASS_TABLE), default=None)
            self._widths[folder] = _USUAL_WIDTH if clip_uid is None else self.read(folder, clip_uid).vectors.shape[1]
        return self._widths[folder]

    def transform(self, results: dict) -> dict:
        track, grid = self.read(Path(results["objects_dir"]), results["queries"][0].clip_uid), results["grid"]
        rows = np.arange(len(track.entries))
        times = rows * results.get("stored_step_sec", grid.step_sec) if track.times is None else track.times
        nearest, near = resample(times, rows, rows >= 0, grid.sample_times()[:, 0], reach_sec=grid.step_sec / 2)
        entries = np.full((grid.num_steps, max(track.entries.shape[1], 1)), -1)
        entries[near, : track.entries.shape[1]] = track.entries[nearest[near].astype(int)]
        entries = np.take_along_axis(entries, np.argsort(entries < 0, 1, kind="stable"), 1)  # those present go first
        entries = entries[:, : max((entries >= 0).sum(1).max(), 1)]
        results["objects"] = np.pad(track.vectors, ((0, 1), (0, 0)))[entries]
        results["objects_mask"] = entries >= 0
        return results
