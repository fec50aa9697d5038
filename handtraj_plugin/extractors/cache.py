"""The one cache of encoded videos, for ``extract``, ``index`` and ``ask``. No frame is encoded twice.

A video has an entry for its features at each step that was asked for, and one for its hands. Rows of a pass that has
not ended, and of single frames, are parts that hold ``times_ms`` and ``features``.
"""

import hashlib
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from tqdm import tqdm

from ..fileio.video_sources import fits
from ..structures import Clip, HandTrack, TimeGrid
from ..video.finding import video_stem
from ..video.origin import identity
from ..video.reader import READER_VERSION, is_plain, open_video
from .entries import Entries, Entry
from .hands import HandDetector
from .provenance import provenance
from .scan import Progress, Scan, damage_warning, leading_rows, scan_times, scan_video

if TYPE_CHECKING:
    from .encoders import FrozenEncoder

logger = logging.getLogger(__name__)

OnPart = Callable[[Clip], object]
_FIRST_READER = 2  # the first whose results were cached. They still hold for a video that needs no correction
_PART_SEC = 10.0  # of work, between two parts


class VideoCache:
    """Features of one step in ``stride``, and hands in every step. Without an ``encoder`` it serves only hands.

    ``method`` is one of ``encoder.methods``, by default the first.
    """

    def __init__(
        self,
        entries: Entries,
        encoder: "FrozenEncoder | None",
        step_sec: float,
        method: str | None = None,
        *,
        stride: int = 1,
    ) -> None:
        self._entries, self._encoder, self._step_sec, self._stride = entries, encoder, step_sec, stride
        self.row_sec = step_sec * stride
        self.method = encoder.choose_method(method) if encoder else "exact"
        self._settings = encoder.step_settings(self.method, step_sec) if encoder else {}

    def has(self, video: Path, detector: HandDetector | None = None) -> bool:
        """Whether ``encode`` would have nothing to do. It decodes nothing, and loads no model and no features."""
        has_frames = not self._encoder or any(self._entries.has(self._key(video, sec)) for sec, _ in self._wholes())
        return has_frames and (not detector or self._entries.has(self._hands_key(video, detector)))

    def name_damage(self, video: Path) -> None:
        """Warn as ``encode`` does, for a video that the cache has and that is not loaded."""
        for row_sec, _ in self._wholes():
            self._name_damage(video, self._entries.damage(self._key(video, row_sec)))

    def encode(
        self,
        video: Path,
        detector: HandDetector | None,
        progress: Progress | None = None,
        on_part: OnPart | None = None,
    ) -> Clip:
        """As ``scan``, with a progress bar unless ``progress`` is given."""
        layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
        name, hidden = video.name.encode(errors="replace").decode(), bool(progress) or None
        with tqdm(desc=name, total=1, bar_format=layout, leave=False, delay=0.5, disable=hidden) as bar:
            scan = self.scan(video, detector, progress or (lambda share: bar.update(share - bar.n)), on_part)
        assert scan.features is not None
        self._name_damage(video, scan.damage)
        return replace(self._clip(video, scan.features, scan.duration_sec), hands=scan.hands)

    def begun(self, video: Path) -> Clip | None:
        """The beginning of a video that ``handtraj index`` is encoding now, in another process."""
        if self._entries.is_being_filled(self._key(video, self.row_sec)) and 0 in (rows := self._known_rows(video)):
            return self._beginning(video, rows)
        return None

    def scan(
        self, video: Path, detector: HandDetector | None, progress: Progress, on_part: OnPart | None = None
    ) -> Scan:
        """Whatever the cache lacks is computed in one pass. ``on_part`` is now and then given the rows so far."""
        hands_key = self._hands_key(video, detector) if detector else ""
        frames, hands = self._whole(video), self._entries.load(hands_key) if detector else {}
        hand_method, detector = detector.method if detector else None, None if hands else detector
        if self._encoder and not frames:
            key = self._key(video, self.row_sec)
            with self._entries.filling(key):
                new = self._scan_in_parts(video, key, detector, progress, on_part)
                # The pass starts after the rows that a coarser entry has, and may miss damage among those.
                new = replace(new, damage=new.damage or self._entries.damage(self._key(video, 2 * self.row_sec)))
                frames = self._entries.save(key, features=new.features, **_shape(new))
            self._entries.drop_parts(key)
        elif detector:
            new = scan_video(video, self._step_sec, encoder=None, detector=detector, progress=progress)
        if detector and new.hands is not None:
            hands = self._entries.save(hands_key, landmarks=new.hands.landmarks, times=new.hands.times, **_shape(new))
        return _joined(frames, hands, hand_method)

    def frames_at(self, video: Path, times_sec: Sequence[float]) -> np.ndarray:
        """``(len(times_sec), C)`` features of steps at any times, in any order. Past the end is the last frame."""
        assert self._encoder is not None
        wanted = dict(zip(_ms(times_sec).tolist(), times_sec, strict=True))
        rows: dict[int, np.ndarray] = {}
        for times_ms, features in self._known(video):
            is_wanted = np.isin(times_ms, list(wanted))
            rows |= dict(zip(times_ms[is_wanted].tolist(), features[is_wanted], strict=True))
        if missing := sorted(wanted.keys() - rows.keys()):
            key, rising = self._key(video, None), [max(0.0, wanted[time_ms]) for time_ms in missing]
            features = scan_times(video, rising, self._encoder, self.method, self._step_sec)
            self._entries.add_part(key, times_ms=np.array(missing), features=features)
            rows |= dict(zip(missing, features, strict=True))
        return np.array([rows[time_ms] for time_ms in _ms(times_sec).tolist()], np.float32)

    def _name_damage(self, video: Path, damage: str) -> None:
        if damage:
            self._entries.warn_once(f"{video} {damage}", damage_warning(video, damage))

    def _scan_in_parts(
        self, video: Path, key: str, detector: HandDetector | None, progress: Progress, on_part: OnPart | None
    ) -> Scan:
        rows = self._known_rows(video)
        damage = list(dict.fromkeys(str(one) for part in self._entries.parts(key) for one in part.get("damage", ())))
        kept, due = leading_rows(rows), time.monotonic() + _PART_SEC

        def keep() -> None:
            nonlocal kept
            if new := range(kept, leading_rows(rows, kept)):
                kept, times_ms = new.stop, _ms(np.array(new) * self.row_sec)
                features = np.stack([rows[row] for row in new])
                self._entries.add_part(key, times_ms=times_ms, features=features, damage=np.array(damage, str))

        def report(share: float) -> None:
            nonlocal due
            if time.monotonic() >= due and 0 in rows:
                keep()
                if on_part:
                    on_part(self._beginning(video, rows))
                due = time.monotonic() + _PART_SEC
            progress(share)

        options: dict[str, Any] = dict(method=self.method, stride=self._stride, rows=rows, damage=damage)
        try:
            return scan_video(
                video, self._step_sec, encoder=self._encoder, detector=detector, progress=report, **options
            )
        except BaseException:  # above all, an interruption
            keep()
            raise

    def _wholes(self) -> list[tuple[float, int]]:
        """The steps of the entries that hold all the rows, and which of their rows to take."""
        return [(self.row_sec, 1), (self.row_sec / 2, 2)]

    def _whole(self, video: Path) -> Entry:
        for row_sec, every in self._wholes() if self._encoder else ():
            if entry := self._sound_entry(self._key(video, row_sec), row_sec):
                return entry | {"features": np.ascontiguousarray(entry["features"][::every])}
        return {}

    def _sound_entry(self, key: str, row_sec: float) -> Entry:
        """An entry with a wrong number of rows counts as absent."""
        entry = self._entries.load(key)
        return entry if entry and fits(len(entry["features"]), entry["duration_sec"] / row_sec) else {}

    def _known(self, video: Path) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Times in milliseconds with their features: of single frames, and at this step, twice and half of it."""
        for row_sec in (None, 2 * self.row_sec, self.row_sec / 2, self.row_sec):
            key = self._key(video, row_sec)
            yield from ((part["times_ms"], part["features"]) for part in self._entries.parts(key))
            if row_sec and (entry := self._sound_entry(key, row_sec)):
                yield _ms(np.arange(len(entry["features"])) * row_sec), entry["features"]

    def _known_rows(self, video: Path) -> dict[int, np.ndarray]:
        rows: dict[int, np.ndarray] = {}
        for times_ms, features in self._known(video):
            nearest = np.rint(times_ms / 1000 / self.row_sec).astype(int)
            is_row = _ms(nearest * self.row_sec) == times_ms
            rows |= dict(zip(nearest[is_row].tolist(), features[is_row], strict=True))
        return rows

    def _beginning(self, video: Path, rows: dict[int, np.ndarray]) -> Clip:
        features = np.stack([rows[row] for row in range(leading_rows(rows))])
        with open_video(video, 1) as opened:
            duration_sec = opened.declared_sec or len(features) * self.row_sec
        return replace(self._clip(video, features, duration_sec), is_partial=True)

    def _clip(self, video: Path, features: np.ndarray, duration_sec: float) -> Clip:
        assert self._encoder is not None
        grid = TimeGrid(len(features), self.row_sec)
        return Clip(video_stem(video), features, grid, duration_sec, self._encoder.kind, self.method, video=video)

    def _key(self, video: Path, row_sec: float | None) -> str:
        """Of the features at a step, or with None of single frames."""
        return self._hash(video, step_sec=row_sec and float(row_sec), **self._settings)

    def _hands_key(self, video: Path, detector: HandDetector) -> str:
        return self._hash(video, step_sec=float(self._step_sec), **detector.settings)

    def _hash(self, video: Path, **settings: Any) -> str:
        """Of all that an entry depends on. The video's name and place are no part of it."""
        content, modified = identity(video), video.stat().st_mtime_ns

        def under(reader: int) -> str:
            inputs = provenance(video=content, modified=modified, reader=reader, **settings)
            return hashlib.sha256(inputs.encode()).hexdigest()[:32]

        is_stored = self._entries.has(under(_FIRST_READER)) and _is_plain(video, content)
        return under(_FIRST_READER if is_stored else READER_VERSION)


@lru_cache(maxsize=2**14)
def _is_plain(video: Path, content: object) -> bool:
    return is_plain(video)


def _ms(times_sec: Sequence[float] | np.ndarray) -> np.ndarray:
    return np.rint(1000 * np.asarray(times_sec, np.float64).clip(0)).astype(np.int64)


def _shape(scan: Scan) -> Entry:
    return {"duration_sec": scan.duration_sec, "frame_size": scan.frame_size, "damage": scan.damage}


def _joined(frames: Entry, hands: Entry, hand_method: str | None) -> Scan:
    either = frames or hands
    width, height = map(int, either["frame_size"])
    track = HandTrack(hands["landmarks"], hands["times"], (width, height), method=hand_method) if hands else None
    damage = str(either.get("damage", ""))
    return Scan(frames.get("features"), track, float(either["duration_sec"]), (width, height), damage)
