"""Queries from one's own labels or a benchmark's published files. Each format has a module."""

from pathlib import Path

from ..data_root import DataRoot
from .clip_names import VIDEO_SUFFIXES, clip_uids
from .label_files import Label, read_labels, write_labels
from .reader import read_annotations

__all__ = [
    "VIDEO_SUFFIXES",
    "Label",
    "clip_uids",
    "find_annotations",
    "has_split",
    "read_annotations",
    "read_labels",
    "write_labels",
]


def has_split(data_root: str | Path, split: str) -> bool:
    return DataRoot(data_root).has_split(split)


def find_annotations(data_root: str | Path, split: str) -> Path:
    return DataRoot(data_root).annotations(split)
