"""The one place that knows where a data root keeps its parts."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from ..errors import InputError
from .features import FeatureStore

SPLITS = ("train", "val", "test")


class DataRoot:
    """A folder of annotations, features and streams.

    A part is the folder of its own name, unless ``data_prefix`` names another, relative to the root or absolute.
    """

    def __init__(self, path: str | Path, data_prefix: Mapping[str, Any] | None = None) -> None:
        self.path, self.data_prefix = Path(path), dict(data_prefix or {})

    def folder(self, part: str) -> Path:
        return self.path / Path(self.data_prefix.get(part, part)).expanduser()

    @cached_property
    def video(self) -> FeatureStore:
        return FeatureStore(self.folder("video"))

    @cached_property
    def text(self) -> FeatureStore:
        return FeatureStore(self.folder("text"), "text")

    def hands_path(self, clip_uid: str) -> Path:
        return self.folder("hands") / f"{clip_uid}.npz"

    def has_split(self, split: str) -> bool:
        return any(path.is_file() for path in self._candidates(split))

    def annotations(self, split: str, ann_file: str | Path | None = None) -> Path:
        """The annotation file of a split, or the one that ``ann_file`` names, relative to the root or absolute."""
        if ann_file:
            return self.path / Path(ann_file).expanduser()
        if found := next((path for path in self._candidates(split) if path.is_file()), None):
            return found
        names = ", ".join(dict.fromkeys(path.name for path in self._candidates(split)))
        raise InputError(f"{self.folder('annotations')}: has no {split} split; looked for {names}")

    def _candidates(self, split: str) -> list[Path]:
        """Ego4D's JSON comes first, since only it has the templates. Labels without any split are for training."""
        folder = self.folder("annotations")
        official = [f"nlq_{split}.json", *(["nlq_test_unannotated.json"] if split == "test" else [])]
        paths = [folder / name for name in (*official, f"ego4d_nlq_{split}_v2.jsonl", f"{split}.csv", f"{split}.xlsx")]
        if split == "train" and not self.has_split("val") and not self.has_split("test"):
            paths += [place / name for name in ("labels.csv", "labels.xlsx") for place in (folder, self.path)]
        return paths
