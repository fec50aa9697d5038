"""Telling a file's format from its content, and reading it."""

from collections.abc import Callable, Sequence
from pathlib import Path

from ...errors import InputError
from ...structures import Query
from ..arrays import reading
from ..workbooks import read_table_text
from . import boris, eaf, elan, label_studio, labels
from .entries import Entries, collect
from .forms import AnnotationFile, readers

_TOOLS = {eaf.read: "ELAN", label_studio.read: "Label Studio", boris.read: "BORIS", elan.read: "ELAN"}


def read_annotations(path: str | Path, on_fault: Callable[[str], None] | None = None) -> list[Query]:
    """The queries of a file, or of a folder of ELAN's documents, in order. Either all are labelled or none is.

    A bad entry raises, or is reported to ``on_fault`` and skipped. A file that cannot be read at all always raises.
    A benchmark's flawed answers are returned as published: see ``Query.flaw``.
    """
    path = Path(path)
    faults: list[str] = []
    with reading(path):
        entries = eaf.read_folder(path) if path.is_dir() else entries_of(open_annotations(path))
        queries = collect(entries, faults if on_fault else None)
        if not queries and not faults:
            raise InputError("holds no queries")
    if on_fault:
        for fault in faults:
            on_fault(f"{path}: {fault}")
    return queries


def open_annotations(path: Path) -> AnnotationFile:
    text = read_table_text(path, labels.has_header, lambda sheet: is_recognised(AnnotationFile(sheet, path)))
    return AnnotationFile(text, path)


def is_recognised(file: AnnotationFile) -> bool:
    return bool(labels.has_header(file.text) or labels.other_question_headings(file.text) or _known(file))


def _known(file: AnnotationFile) -> Entries | None:
    found = (read(file) for read in (*_TOOLS, *readers()))
    return next((entries for entries in found if entries is not None), None)


def entries_of(file: AnnotationFile) -> Entries:
    """A table that no reader knows is one's own labels."""
    if (entries := _known(file)) is not None:
        return entries
    if "behaviors_conf" in file.document:
        raise InputError("is a project of BORIS's; export its aggregated events")
    if file.first_lines:
        return labels.entries(file.text, file.path)
    forms = ", ".join(sorted({*readers().values(), *_TOOLS.values()}))
    raise file.json_error or InputError(f"is not an annotation file in any of these forms: {forms}")


def of_split(queries: Sequence[Query], split: str, path: str | Path) -> list[Query]:
    """The queries of the file ``path``, or of its part ``split`` if it holds several."""
    if len(splits := sorted({str(query.split) for query in queries})) > 1 and split not in splits:
        raise InputError(f"{path}: has no {split} split, only {', '.join(splits)}")
    return [query for query in queries if len(splits) == 1 or query.split == split]
