"""Objects files: for each moment, a varying number of vectors, or of classes that stand for vectors."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import InputError
from .arrays import Npz, reading
from .features import FeatureStore
from .hands import checked_times

CLASS_TABLE = "classes"  # its name in the objects folder, as .pt, .npy or .npz


@dataclass(frozen=True, eq=False)
class ObjectTrack:
    """``entries (N, K)`` are rows of ``vectors (V, C)``, or -1. Without ``times (N,)``, a row is a step."""

    vectors: np.ndarray
    entries: np.ndarray
    times: np.ndarray | None


def read_objects(path: str | Path, classes: FeatureStore | None = None) -> ObjectTrack:
    """``features (N, K, C)``, or ``classes (N, K)`` with the folder's table; an optional ``mask`` and ``times``."""
    with reading(path), Npz(path) as archive:
        if "classes" in archive.names and "features" not in archive.names:
            entries, vectors = archive.array("classes"), (classes or FeatureStore(Path(path).parent)).read(CLASS_TABLE)
            if entries.ndim != 2 or entries.dtype.kind not in "iu" or entries.max(initial=0) >= len(vectors):
                raise InputError(f"classes must be (N, K) whole numbers below {len(vectors):,}, and -1 for no object")
            mask = _mask(archive, entries >= 0)
        else:
            features = archive.array("features")
            if features.ndim != 3 or not features.shape[2] or features.dtype.kind not in "fiu":
                raise InputError(f"features must be (N, K, C) numbers, not {features.dtype} {features.shape}")
            mask = _mask(archive, np.asarray(features.any(-1)) | ("mask" in archive.names))
            entries, vectors = mask.cumsum().reshape(mask.shape) - 1, features[mask].astype(np.float32, copy=False)
            if not np.isfinite(vectors).all():
                raise InputError("an object holds NaN or infinity; set its mask to false")
        times = checked_times(archive.array("times"), len(mask)) if "times" in archive.names else None
    return ObjectTrack(vectors, np.where(mask, entries.astype(np.int64), -1), times)


def _mask(archive: Npz, present: np.ndarray) -> np.ndarray:
    if "mask" not in archive.names:
        return present
    if (mask := archive.array("mask")).shape != present.shape or mask.dtype.kind not in "bfiu":
        raise InputError(f"mask must be {present.shape}, one for each object, not {mask.dtype} {mask.shape}")
    return present & (mask > 0)
