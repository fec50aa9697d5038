"""One clip of a data root, outside a dataset but just as a dataset reads it."""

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


@dataclass(frozen=True, eq=False)
class StoredClip:
    """``query`` says what the annotations do about the clip: its duration, and its place in its video."""

    features: np.ndarray
    meta: FeatureMeta  # with the step
    hands: HandTrack | None
    query: Query


def read_clip(
    root: DataRoot,
    clip_uid: str,
    *,
    step_sec: float = 16 / 30,
    with_hands: bool = True,
    ann_file: str | Path | None = None,
) -> StoredClip:
    """``step_sec`` and ``ann_file`` are the dataset's. The clip needs neither annotations nor a hands file."""
    query, video = _annotation(root, clip_uid, ann_file), root.joined_video(step_sec)
    hands = root.read_hands(clip_uid) if with_hands and root.hands_path(clip_uid).is_file() else None
    return StoredClip(video.read(query), video.meta, hands, query)


def _annotation(root: DataRoot, clip_uid: str, ann_file: str | Path | None) -> Query:
    for split, named in [("val", ann_file)] * bool(ann_file) + [(split, None) for split in reversed(SPLITS)]:
        with suppress(InputError):
            for query in read_annotations(root.annotations(split, named), lambda fault: None):
                if normalize("NFC", query.clip_uid) == normalize("NFC", clip_uid):
                    return query
    return Query(clip_uid=clip_uid, annotation_uid=clip_uid, query_idx=0, text="")
