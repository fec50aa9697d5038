"""The steps of a procedure, from a list that someone typed or from any file of labels."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path

from ...errors import InputError
from ...structures import Query
from ...structures.query import text_key
from ...structures.segments import distinct_steps
from ..arrays import reading
from .entries import collect, tidy
from .forms import AnnotationFile
from .labels import unguarded
from .reader import entries_of, is_recognised, open_annotations, read_annotations

_TABLE_SUFFIXES = {".csv": ",", ".tsv": "\t", ".xlsx": "\t"}  # with what parts their cells, once they are text
_LIST_MARK = re.compile(r"^(\d{1,3}[.)]|[-*\u2022])\s+")
_HEADINGS = ("step", "steps", "query", "question", "label", "action")


def read_steps(path: str | Path) -> tuple[list[str], list[Query]]:
    """The distinct steps in the order of the file, and its labels if it has any."""
    path = Path(path)
    queries = read_annotations(path) if path.is_dir() else []
    with reading(path):
        if not queries and (lines := _lines(file := open_annotations(path))) is None:
            queries = collect(entries_of(file))
        if not (steps := distinct_steps([query.text for query in queries] or lines or [])):
            raise InputError("has no steps; write one on each line")
    return steps, [query for query in queries if query.is_labelled]


def _lines(file: AnnotationFile) -> list[str] | None:
    """A list's lines without their numbers or bullets. None for JSON, labels or a table of several columns."""
    if not file.first_lines or is_recognised(file):
        return None
    lines = [line for line in file.text.split("\n") if line.strip()]
    if separator := _TABLE_SUFFIXES.get(file.path.suffix.lower()):
        try:
            rows = [[cell for cell in row if cell.strip()] for row in csv.reader(lines, delimiter=separator)]
        except csv.Error:
            return None
        if any(len(row) > 1 for row in rows) or all(";" in line for line in lines):
            return None
        lines = [unguarded(cell) for row in rows for cell in row]
    return None if any("\t" in _LIST_MARK.sub("", line.strip()) for line in lines) else listed_steps(lines)


def listed_steps(lines: Iterable[str]) -> list[str]:
    """The steps of a typed list, without its heading, numbers and bullets."""
    steps = [tidy(step) for line in lines if text_key(step := _LIST_MARK.sub("", line.strip()))]
    return steps[1:] if steps and text_key(steps[0]).rstrip(":") in _HEADINGS else steps
