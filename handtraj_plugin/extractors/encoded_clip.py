"""A clip as a model takes it, and reading one from stored features."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

import numpy as np

from ..errors import InputError
from ..fileio.annotations import read_annotations
from ..fileio.data_root import SPLITS, DataRoot
from ..fileio.features import FeatureMeta
from ..structures import HandTrack, Query
from .defaults import DEFAULT_STEP_SEC
from .naming import clip_videos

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


def read_clip(
    root: DataRoot,
    clip_uid: str,
    *,
    step_sec: float = DEFAULT_STEP_SEC,
    with_hands: bool = True,
    ann_file: str | Path | None = None,
) -> tuple[EncodedClip, Query]:
    """A clip just as a dataset with this ``step_sec`` and ``ann_file`` reads it, and one of its queries.

    The query gives the clip's place in its video. The clip needs neither annotations nor a hands file.
    """
    query, joined = _annotation(root, clip_uid, ann_file), root.joined_video(step_sec)
    hands = root.read_hands(clip_uid) if with_hands and root.hands_path(clip_uid).is_file() else None
    features, video = joined.read(query), clip_videos(root, [clip_uid]).get(clip_uid)
    return EncodedClip(clip_uid, features, joined.meta, hands, video, query.duration_sec), query


def _annotation(root: DataRoot, clip_uid: str, ann_file: str | Path | None) -> Query:
    for split, named in [("val", ann_file)] * bool(ann_file) + [(split, None) for split in reversed(SPLITS)]:
        with suppress(InputError):
            for query in read_annotations(root.annotations(split, named), lambda fault: None):
                if normalize("NFC", query.clip_uid) == normalize("NFC", clip_uid):
                    return query
    return Query(clip_uid=clip_uid, annotation_uid=clip_uid, query_idx=0, text="")
