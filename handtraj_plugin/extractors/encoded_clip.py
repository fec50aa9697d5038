"""A clip as a model takes it, and reading one from stored features."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..fileio.features import FeatureMeta, FeatureStore
from ..fileio.hands import read_hands
from ..structures import HandTrack
from ..video.origin import source_video

FEATURE_SUFFIXES = (".npy", ".npz", ".pt")


@dataclass(frozen=True, eq=False)
class EncodedClip:
    """What is not known, or was not asked for, is None."""

    name: str
    features: np.ndarray
    meta: FeatureMeta
    hands: HandTrack | None = None
    video: Path | None = None
    duration_sec: float | None = None
    is_partial: bool = False  # it is still being encoded, and ``features`` end before ``duration_sec``


def stored_clip(store: FeatureStore, name: str, *, with_hands: bool) -> EncodedClip:
    """A clip of a data root's ``video`` store, with its file from the ``hands`` folder beside that, if there is one."""
    features, hands_file = store.read(name), store.path.absolute().parent / "hands" / f"{name}.npz"
    video = source_video(Path(store.where(name)), *[hands_file] * with_hands)
    if with_hands and hands_file.is_file():
        return EncodedClip(name, features, store.meta, read_hands(hands_file), video)
    return EncodedClip(name, features, store.meta)
