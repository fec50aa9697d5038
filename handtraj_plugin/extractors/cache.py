"""The one cache of encoded videos, for ``extract``, ``index`` and ``ask``: a file for features and one for hands."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from tqdm import tqdm

from ..errors import InputError
from ..fileio.arrays import Npz, reading
from ..fileio.atomic import atomic_write
from ..fileio.features import FeatureMeta
from ..structures import HandTrack
from ..video.finding import clip_name
from ..video.origin import READER_VERSION, identity
from .encoded_clip import EncodedClip
from .hands import TRACKER_VERSION, HandDetector
from .recipes import recipe
from .scan import Scan, scan_video

if TYPE_CHECKING:
    from .encoders import FrozenEncoder

logger = logging.getLogger(__name__)

Entry = dict[str, Any]  # arrays by name
Progress = Callable[[float], object]


class VideoCache:
    """Holds the last video in memory, and every video in ``folder`` unless that is None.

    ``method`` is one of ``encoder.methods``, by default the first. Without an ``encoder`` it serves only hands.
    """

    def __init__(
        self, folder: Path | None, encoder: "FrozenEncoder | None", step_sec: float, method: str | None = None
    ) -> None:
        self._folder, self._encoder, self._step_sec = folder, encoder, step_sec
        self.method = encoder.choose_method(method) if encoder else "exact"
        self._settings = encoder.frame_settings(self.method) if encoder else None
        self._held: dict[str, Entry] = {}

    def has(self, video: Path, detector: HandDetector | None = None) -> bool:
        """Whether ``encode`` would have nothing to do. It decodes nothing, and loads no model and no features."""
        return all(self._load(key, only="duration_sec") for key in self._keys(video, detector) if key)

    def load(self, video: Path, detector: HandDetector | None = None) -> EncodedClip | None:
        """What is cached, or None where any of it is missing or damaged."""
        frames, hands = map(self._load, self._keys(video, detector))
        return self._clip(video, _joined(frames, hands)) if frames and (hands or not detector) else None

    def encode(self, video: Path, detector: HandDetector | None, progress: Progress | None = None) -> EncodedClip:
        """As ``scan``, with a progress bar unless ``progress`` is given."""
        layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
        name, hidden = video.name.encode(errors="replace").decode(), bool(progress) or None
        with tqdm(desc=name, total=1, bar_format=layout, leave=False, delay=0.5, disable=hidden) as bar:
            return self._clip(video, self.scan(video, detector, progress or (lambda share: bar.update(share - bar.n))))

    def scan(self, video: Path, detector: HandDetector | None, progress: Progress) -> Scan:
        """Whatever the cache lacks is computed in one pass over the video."""
        frames_key, hands_key = self._keys(video, detector)
        frames, hands = self._load(frames_key), self._load(hands_key)
        encoder, detector = None if frames else self._encoder, None if hands else detector
        if encoder or detector:
            new = scan_video(
                video, self._step_sec, encoder=encoder, detector=detector, progress=progress, method=self.method
            )
            shape: Entry = {"duration_sec": new.duration_sec, "frame_size": new.frame_size}
            if new.features is not None:
                frames = self._save(frames_key, features=new.features, **shape)
            if new.hands is not None:
                hands = self._save(hands_key, landmarks=new.hands.landmarks, times=new.hands.times, **shape)
        self._held = {frames_key: frames, hands_key: hands}
        return _joined(frames, hands)

    def _clip(self, video: Path, scan: Scan) -> EncodedClip:
        assert self._encoder is not None and scan.features is not None
        meta = FeatureMeta(self._encoder.kind, self._step_sec, {"method": self.method})
        return EncodedClip(clip_name(video), scan.features, meta, scan.hands, video, scan.duration_sec)

    def _keys(self, video: Path, detector: HandDetector | None) -> tuple[str, str]:
        """Of the features and of the hands: hashes of all that they depend on, and empty for what is not wanted."""
        common: Entry = {"video": identity(video), "modified": video.stat().st_mtime_ns}
        common |= {"reader": READER_VERSION, "step_sec": float(self._step_sec)}
        return (
            _key(**common, **self._settings) if self._settings else "",
            _key(**common, **detector.settings, version=TRACKER_VERSION) if detector else "",
        )

    def _load(self, key: str, only: str | None = None) -> Entry:
        """Empty where the entry is absent or damaged."""
        if not key or key in self._held or self._folder is None:
            return self._held.get(key, {})
        with suppress(InputError), reading(key), Npz(self._folder / f"{key}.npz") as archive:
            return {name: archive.array(name) for name in ([only] if only else archive.names)}
        return {}

    def _save(self, key: str, **arrays: Any) -> Entry:
        if self._folder is not None:
            try:
                with atomic_write(self._folder / f"{key}.npz") as file:
                    np.savez(file, **arrays)
            except InputError as error:  # no reason to withhold the answer
                logger.warning("Not cached: %s", error)
        return arrays


def _joined(frames: Entry, hands: Entry) -> Scan:
    either = frames or hands
    width, height = map(int, either["frame_size"])
    scan = Scan(frames.get("features"), None, float(either["duration_sec"]), (width, height))
    return replace(scan, hands=HandTrack(hands["landmarks"], hands["times"], scan.frame_size)) if hands else scan


def _key(**ingredients: Any) -> str:
    return hashlib.sha256(recipe(**ingredients).encode()).hexdigest()[:32]
