"""The one place that knows where a data root keeps its parts."""

import math
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any
from unicodedata import normalize

from ..errors import InputError
from ..structures import HandTrack
from .annotations import read_annotations
from .benchmark_registry import EGO4D_NLQ, benchmarks
from .features import FeatureStore
from .hands import DECLARATIONS, read_hands
from .video_sources import JoinedVideo, VideoSource, VideoStore

SPLITS = ("train", "val", "test")
PARTS = ("annotations", "video", "text", "hands", "gaze", "objects")
_OPTIONS = {"video": ("step_sec", "offset_sec"), "hands": DECLARATIONS}
_OTHER_SUFFIXES = (".tsv", ".json", ".jsonl", ".txt", ".eaf")


def stream_file(folder: Path, name: str) -> Path:
    """``folder / name``, with its accents composed or not as they are on the disk: macOS writes them decomposed."""
    paths = [folder / form for form in dict.fromkeys((name, normalize("NFC", name), normalize("NFD", name)))]
    return next((path for path in paths if len(paths) > 1 and path.exists()), paths[0])


class DataRoot:
    """A folder of annotations, features and streams.

    A part is the folder of its own name, unless ``data_prefix`` names another, relative to the root or absolute. In
    place of a path it can give a dict of ``path`` and options: a video source's ``step_sec`` and ``offset_sec``, or
    what ``read_hands`` takes as declared. ``video`` can be a list of sources. ``unpack`` is ``FeatureStore``'s.
    """

    def __init__(self, path: str | Path, data_prefix: Mapping[str, Any] | None = None, *, unpack: bool = False) -> None:
        self.path, self.data_prefix, self.unpack = Path(path), dict(data_prefix or {}), unpack
        self._entries = {part: _entries(part, value) for part, value in self.data_prefix.items()}

    def folder(self, part: str) -> Path:
        """The part's folder; of several video sources, the first."""
        return self._folder(self._part(part)[0])

    @cached_property
    def video(self) -> FeatureStore:
        """The first source as it is stored. A model's input is ``joined_video``."""
        return self._video_store(self.folder("video"))

    def _video_store(self, folder: Path) -> VideoStore:
        finders = [benchmark.video_parts for benchmark in benchmarks().values() if benchmark.video_parts]
        parts = {video: names for find in finders for video, names in find(self.folder("annotations")).items()}
        return VideoStore(folder, parts, unpack=self.unpack)

    @cached_property
    def text(self) -> FeatureStore:
        return FeatureStore(self.folder("text"), "text")

    def joined_video(self, step_sec: float, *, centred: bool = False) -> JoinedVideo:
        """A source's step and offset come from ``data_prefix``, or its ``meta.json``; the step lastly from here.

        With ``centred``, a source that states neither an offset nor its encoder starts half a step into the clip.
        """
        sources: list[VideoSource] = []
        for entry in self._part("video"):
            store = self._video_store(self._folder(entry)) if sources else self.video
            step = entry.get("step_sec", store.meta.step_sec or step_sec)
            offset = entry.get("offset_sec", store.meta.extra.get("offset_sec"))
            if not (isinstance(step, int | float) and 0 < step < math.inf):
                raise InputError(f"{store.path}: step_sec must be a positive number such as 0.5333, not {step!r}")
            if not (offset is None or (isinstance(offset, int | float) and math.isfinite(offset))):
                raise InputError(f"{store.path}: offset_sec must be a number such as 0.5333, not {offset!r}")
            if centred and offset is None and store.meta.kind is None:
                offset = step / 2
            sources.append(VideoSource(store, step, offset))
        return JoinedVideo(sources)

    def hands_path(self, clip_uid: str) -> Path:
        return stream_file(self.folder("hands"), f"{clip_uid}.npz")

    @property
    def hands_format(self) -> dict[str, Any]:
        """What ``data_prefix`` declares about the hands files."""
        return {key: value for key, value in self._part("hands")[0].items() if key != "path"}

    def read_hands(self, clip_uid: str) -> HandTrack:
        return read_hands(self.hands_path(clip_uid), self.hands_format)

    def stream_inputs(self, clip_uid: str) -> dict[str, Any]:
        """What tells a pipeline's transforms where the clip's streams are."""
        folders = {f"{part}_dir": self.folder(part) for part in (*PARTS, *self.data_prefix)}
        return folders | dict(hands_path=self.hands_path(clip_uid), hands_format=self.hands_format)

    def has_split(self, split: str) -> bool:
        return bool(self._find(split))

    def annotations(self, split: str, ann_file: str | Path | None = None) -> Path:
        """The annotation file of a split, or the one that ``ann_file`` names, relative to the root or absolute."""
        if ann_file:
            return self.path / Path(ann_file).expanduser()
        if found := self._find(split):
            # A benchmark comes in several forms, of which the first is read. One's own files may hold anything.
            if any(path.stem in (split, "labels") for path in found) and not _hold_the_same(found):
                raise InputError(
                    f"{' and '.join(map(str, found))} could each be the {split} split, and differ."
                    " Keep one of them there, or name it with dataset.ann_file"
                )
            return found[0]
        names = ", ".join(_own_names(split))
        raise InputError(
            f"{self.folder('annotations')}: has no {split} split; looked for {names}, and benchmarks' published names"
        )

    def _find(self, split: str) -> list[Path]:
        """The files that can be the split. Labels without any split are for training."""
        folder = self.folder("annotations")
        paths = [folder / name for name in (*_own_names(split), *(split + suffix for suffix in _OTHER_SUFFIXES))]
        patterns = [pattern for benchmark in benchmarks().values() for pattern in benchmark.files.get(split, ())]
        paths += [path for pattern in patterns for path in sorted(folder.glob(pattern))]
        found = [path for path in dict.fromkeys(paths) if path.is_file()]
        if not found and any((folder / split).rglob("*.eaf")):  # ELAN has a document for each video
            found.append(folder / split)
        if not found and split == "train" and not self.has_split("val") and not self.has_split("test"):
            paths = [place / name for name in ("labels.csv", "labels.xlsx") for place in (folder, self.path)]
            return [path for path in dict.fromkeys(paths) if path.is_file()]
        return found

    def _part(self, part: str) -> list[dict[str, Any]]:
        return self._entries.get(part, [dict(path=part)])

    def _folder(self, entry: Mapping[str, Any]) -> Path:
        return self.path / Path(entry["path"]).expanduser()


def _hold_the_same(paths: list[Path]) -> bool:
    """As a workbook does, and the CSV that was saved from it."""
    with suppress(InputError):
        return len(paths) == 1 or len({frozenset(read_annotations(path)) for path in paths}) == 1
    return False


def _own_names(split: str) -> list[str]:
    return [*benchmarks()[EGO4D_NLQ].files.get(split, ()), f"{split}.csv", f"{split}.xlsx"]


def _entries(part: str, value: Any) -> list[dict[str, Any]]:
    values = value if part == "video" and isinstance(value, list | tuple) and value else [value]
    entries = [{"path": part, **one} if isinstance(one, Mapping) else {"path": one} for one in values]
    for entry in entries:
        if unknown := set(entry) - {"path", *(known := _OPTIONS.get(part, ()))}:
            raise InputError(
                f"data_prefix.{part}: has no key '{min(unknown)}'. Its keys: {', '.join(('path', *known))}"
            )
        if not isinstance(entry["path"], str | PathLike):
            raise InputError(f"data_prefix.{part}: must be the name of a folder, not {entry['path']!r}")
    return entries
