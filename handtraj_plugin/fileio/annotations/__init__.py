"""Queries from one's own labels, a labelling tool's export, or the files of one of the ``benchmarks``."""

from ..clip_ids import clip_uids
from .label_files import Label, read_labels, write_labels
from .reader import of_split, read_annotations

__all__ = ["Label", "clip_uids", "of_split", "read_annotations", "read_labels", "write_labels"]
