"""Queries from one's own labels, a labelling tool's export, or the files of one of the ``benchmarks``."""

from .label_files import Label, read_labels, write_labels
from .reader import of_split, read_annotations

__all__ = ["Label", "of_split", "read_annotations", "read_labels", "write_labels"]
