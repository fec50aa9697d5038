"""Hashes by which clips and labels are recognised again. Nothing of them can be read from these."""

import hashlib
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from ..video.origin import Origin
from .nlq_dataset import NLQDataset

_ROWS = 64  # of a clip's features, spread over it

Signatures = Mapping[str, Collection[str]]  # by clip


def clip_signatures(dataset: NLQDataset) -> Signatures:
    """Two clips that share one are the same, whatever they are called.

    One is of the features, or of the hands if those are blank. The other is of the video that they were extracted from,
    and so survives another encoder.
    """
    signatures = {}
    for clip_uid, (index, *_) in dataset.by_clip(range(len(dataset))).items():
        query, hands = dataset.queries[index], dataset.root.hands_path(clip_uid)
        features, contents = dataset.features(query), []
        if np.ptp(features, axis=0).any():
            contents.append(
                features[:: max(1, len(features) // _ROWS)].astype(np.float16).tobytes()
            )  # as a copy may be
        elif hands.is_file() and (track := dataset.root.read_hands(clip_uid)).detected.any():
            contents.append(track.landmarks.tobytes())
        if (origin := Origin.in_file(Path(dataset.video.where(clip_uid)))) and origin.fingerprint:
            contents.append(origin.fingerprint.encode())
        signatures[clip_uid] = {_hash(content) for content in contents}
    return signatures


def every_signature(signatures: Signatures) -> set[str]:
    return {one for own in signatures.values() for one in own}


def known_clips(signatures: Signatures, known: Collection[str]) -> list[str]:
    """The clips that have one of the ``known`` signatures."""
    return sorted(clip_uid for clip_uid, own in signatures.items() if any(one in known for one in own))


def labels_signature(dataset: NLQDataset) -> str:
    """Of all the questions and their answers, in any order."""
    rows = sorted(repr((one.clip_uid, one.text, one.span_sec, one.more_spans_sec)) for one in dataset.queries)
    return _hash(repr(rows).encode())


def _hash(content: bytes) -> str:
    return hashlib.sha256(b"handtraj_plugin " + content).hexdigest()[:16]
