"""A clip's video features, from one source or several side by side, on one time grid."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..limits import MAX_CLIP_STEPS
from ..structures import Query
from .features import FeatureMeta, FeatureStore

_SLACK_STEPS, _SLACK_SHARE = 4, 0.02  # how far features may end from their clip's end


def fits(rows: float, expected: float) -> bool:
    return abs(rows - expected) <= _SLACK_STEPS + _SLACK_SHARE * expected


class VideoStore(FeatureStore):
    """Features in which a video that has no entry can be the entries of its ``parts``, end to end."""

    def __init__(self, path: Path, parts: Mapping[str, Sequence[str]], *, unpack: bool = False) -> None:
        super().__init__(path, unpack=unpack)
        self._parts = parts

    def _parts_of(self, key: str) -> Sequence[str]:
        return self._parts[key] if key in self._parts and not super().__contains__(key) else ()

    def __contains__(self, key: str) -> bool:
        return all(map(super().__contains__, self._parts_of(key) or [key]))

    def shape(self, key: str) -> tuple[int, int]:
        rows, widths = zip(*map(super().shape, self._parts_of(key) or [key]), strict=True)
        if len(set(widths)) > 1:
            raise InputError(f"{self.where(key)}: joins videos whose features are {min(widths)} and {max(widths)} wide")
        return sum(rows), widths[0]

    def read(self, key: str, rows: slice | None = None) -> np.ndarray:
        if not (parts := self._parts_of(key)):
            return super().read(key, rows)
        whole = np.empty(self.shape(key), np.float32)
        return np.concatenate(list(map(super().read, parts)), out=whole)[rows or slice(None)]


@dataclass(frozen=True)
class VideoSource:
    """Row ``i`` of each entry stands for the time ``offset_sec + i * step_sec``.

    Entries are clips. They can be whole videos once ``offset_sec`` is stated: published ones seldom start at 0.
    """

    store: FeatureStore
    step_sec: float
    offset_sec: float | None = None

    def key(self, clip: Query) -> str:
        is_whole = self.offset_sec is not None and clip.video_uid and clip.clip_uid not in self.store
        return str(clip.video_uid) if is_whole and str(clip.video_uid) in self.store else clip.clip_uid

    def start_sec(self, clip: Query) -> float:
        """Row 0's time in the clip."""
        return (self.offset_sec or 0) - (0 if self.key(clip) == clip.clip_uid else clip.video_start_sec)

    def end_sec(self, clip: Query) -> float:
        return self.start_sec(clip) + self.store.shape(self.key(clip))[0] * self.step_sec

    def rows(self, clip: Query, steps: int, step_sec: float, first_step_sec: float) -> np.ndarray:
        """The nearest row to each of the clip's steps."""
        key, start_sec, duration_sec = self.key(clip), self.start_sec(clip), steps * step_sec
        count, unit_sec = self.store.shape(key)[0], max(step_sec, self.step_sec)
        end_sec = start_sec + count * self.step_sec
        if not fits(
            (end_sec if key == clip.clip_uid else min(end_sec, duration_sec)) / unit_sec, duration_sec / unit_sec
        ):
            first_sec = (self.offset_sec or 0) - start_sec
            raise InputError(
                f"{self.store.where(key)}: {count:,} rows of {self.step_sec:.4g} s end at {first_sec + end_sec:.1f} s,"
                f" but the clip '{clip.clip_uid}' runs from {first_sec:.1f} to {first_sec + duration_sec:.1f} s."
                " Is this source's step_sec right?"
            )
        times_sec = first_step_sec + np.arange(steps) * step_sec
        return np.floor((times_sec - start_sec) / self.step_sec + 0.5).astype(int).clip(0, count - 1)


class JoinedVideo:
    """The sources' channels, in order, at the first one's step, with row 0 at ``start_sec``.

    A clip is given as any of its queries.
    """

    def __init__(self, sources: Sequence[VideoSource]) -> None:
        self.sources, self.step_sec = tuple(sources), sources[0].step_sec

    @property
    def meta(self) -> FeatureMeta:
        metas = [source.store.meta for source in self.sources]
        kinds = [meta.kind for meta in metas if meta.kind is not None]
        kind = " + ".join(kinds) if len(kinds) == len(metas) else None
        return FeatureMeta(kind, self.step_sec, metas[0].extra if len(metas) == 1 else {})

    def start_sec(self, clip: Query) -> float:
        """0, unless the first source's rows lie between the clip's steps: then they keep their own times."""
        first = self.sources[0]
        offset = (first.offset_sec or 0) / self.step_sec if first.key(clip) == clip.clip_uid else 0
        between = offset - math.ceil(offset - 0.5)
        return between * self.step_sec if abs(between) > 0.01 else 0.0

    def steps(self, clip: Query) -> int:
        """The number of rows, from the files' headers. Raises if a source does not cover them."""
        return len(self._rows(clip)[0])

    def read(self, clip: Query) -> np.ndarray:
        """``(T, C)`` float32."""
        if len(self.sources) == 1 and self.sources[0].offset_sec is None:
            return self.sources[0].store.read(clip.clip_uid)
        parts = [
            source.store.read(source.key(clip), slice(rows[0], rows[-1] + 1))[rows - rows[0]]
            for source, rows in zip(self.sources, self._rows(clip), strict=True)
        ]
        return np.concatenate(parts, 1) if len(parts) > 1 else parts[0]

    def _rows(self, clip: Query) -> list[np.ndarray]:
        first = self.sources[0]
        if clip.duration_sec and first.key(clip) != clip.clip_uid:
            steps = math.ceil(clip.duration_sec / self.step_sec - 1e-6)
        else:
            steps = round((first.end_sec(clip) - self.start_sec(clip)) / self.step_sec)
        if steps > MAX_CLIP_STEPS:
            where = first.store.where(first.key(clip))
            raise InputError(f"{where}: gives its clip {steps:,} steps, past the limit of {MAX_CLIP_STEPS:,}")
        return [source.rows(clip, max(steps, 1), self.step_sec, self.start_sec(clip)) for source in self.sources]
