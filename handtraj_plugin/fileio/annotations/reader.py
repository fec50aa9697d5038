"""Telling a file's format from its content, and reading it."""

from collections.abc import Callable
from pathlib import Path

from ...errors import InputError
from ...structures import Query
from ..arrays import reading
from ..workbooks import read_table_text
from . import labels
from .entries import Entries, collect
from .forms import AnnotationFile, readers


def read_annotations(path: str | Path, on_fault: Callable[[str], None] | None = None) -> list[Query]:
    """The file's queries, in order. Either all are labelled or none is.

    A bad entry raises, or is reported to ``on_fault`` and skipped. A file that cannot be read at all always raises.
    A benchmark's flawed answers are returned as published: see ``Query.flaw``.
    """
    path = Path(path)
    faults: list[str] = []
    with reading(path):
        file = AnnotationFile(read_table_text(path, labels.has_header), path)
        queries = collect(_entries(file), faults if on_fault else None)
        if not queries and not faults:
            raise InputError("holds no queries")
    if on_fault:
        for fault in faults:
            on_fault(f"{path}: {fault}")
    return queries


def _entries(file: AnnotationFile) -> Entries:
    """A table that no reader knows is one's own labels."""
    for read in readers():
        if (entries := read(file)) is not None:
            return entries
    if file.first_lines:
        return labels.entries(file.text, file.path)
    raise file.json_error or InputError(
        f"is not an annotation file in any of these forms: {', '.join(sorted(readers().values()))}"
    )
