"""Encoding a video once: its features and hands are kept, by the file's identity and the settings."""

import hashlib
import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ..errors import InputError
from ..fileio.arrays import Npz, reading
from ..fileio.atomic import atomic_write
from ..fileio.features import FeatureMeta
from ..structures import HandTrack
from .encoded_clip import EncodedClip
from .encoders import FrozenEncoder
from .hands import HandDetector
from .outputs import recipe
from .scan import scan_video
from .sources import fingerprint

logger = logging.getLogger(__name__)

Entry = dict[str, Any]  # arrays by name


class VideoCache:
    """Holds the last video in memory, and every video in ``folder`` unless that is None."""

    def __init__(self, folder: Path | None, encoder: FrozenEncoder, step_sec: float) -> None:
        self._folder, self._encoder, self._step_sec = folder, encoder, step_sec
        self._held: dict[str, Entry] = {}

    def encode(self, video: Path, detector: HandDetector | None) -> EncodedClip:
        """Whatever the cache lacks is computed in one pass over the video."""
        identity = {"video": fingerprint(video), "modified": video.stat().st_mtime_ns, "step_sec": self._step_sec}
        frames_key = _key(**identity, kind=self._encoder.kind)
        hands_key = _key(**identity, **detector.settings) if detector else ""
        frames, hands = self._load(frames_key), self._load(hands_key) if detector else {}
        if not frames or (detector and not hands):
            layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
            with tqdm(desc=video.name, total=1, bar_format=layout, leave=False, disable=None) as bar:
                scan = scan_video(
                    video,
                    self._step_sec,
                    encoder=None if frames else self._encoder,
                    detector=None if hands else detector,
                    progress=lambda share: bar.update(share - bar.n),
                )
            if scan.features is not None:
                frames = self._save(frames_key, features=scan.features, duration_sec=scan.duration_sec)
            if scan.hands is not None:
                hands = self._save(hands_key, landmarks=scan.hands.landmarks, times=scan.hands.times)
        self._held = {frames_key: frames, hands_key: hands}
        meta = FeatureMeta(self._encoder.kind, self._step_sec)
        track = HandTrack(**hands) if hands else None
        return EncodedClip(video.stem, frames["features"], meta, track, video, float(frames["duration_sec"]))

    def _load(self, key: str) -> Entry:
        """Empty where the entry is absent or damaged."""
        if key in self._held or self._folder is None:
            return self._held.get(key, {})
        with suppress(InputError), reading(key), Npz(self._folder / f"{key}.npz") as archive:
            return {name: archive.array(name) for name in archive.names}
        return {}

    def _save(self, key: str, **arrays: Any) -> Entry:
        if self._folder is not None:
            try:
                with atomic_write(self._folder / f"{key}.npz") as file:
                    np.savez(file, **arrays)
            except InputError as error:  # no reason to withhold the answer
                logger.warning("Not cached: %s", error)
        return arrays


def _key(**ingredients: Any) -> str:
    return hashlib.sha256(recipe(**ingredients).encode()).hexdigest()[:32]
