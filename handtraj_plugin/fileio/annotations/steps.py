"""The steps of a procedure, from a list that someone typed or from any file of labels."""

import csv
import io
import re
from collections.abc import Iterable
from pathlib import Path

from ...errors import InputError
from ...structures import Query
from ...structures.query import text_key
from ...structures.segments import distinct_steps
from ..arrays import reading
from ..tables import Table, find_header
from .entries import collect, tidy
from .forms import AnnotationFile
from .labels import unguarded
from .reader import entries_of, is_recognised, open_annotations, read_annotations

_TABLE_SUFFIXES = {".csv": ",", ".tsv": "\t", ".xlsx": "\t"}  # with what parts their cells, once they are text
_LIST_MARK = re.compile(r"^(\d{1,3}[.)]|[-*\u2022])\s+")
_COLUMNS = {"step": ("step", "steps", "query", "question")}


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
    """A list's lines without their numbers or bullets. None for JSON, labels, or a table with no column of steps."""
    if not file.first_lines or is_recognised(file):
        return None
    if separator := _TABLE_SUFFIXES.get(file.path.suffix.lower()):
        cells = _column(file.text, separator)
        return None if cells is None else listed_steps(cells)
    lines = file.text.split("\n")
    return None if any("\t" in _LIST_MARK.sub("", line.strip()) for line in lines) else listed_steps(lines)


def listed_steps(lines: Iterable[str]) -> list[str]:
    """The steps of a typed list, without its heading, numbers and bullets."""
    steps = [tidy(step) for line in lines if text_key(step := _LIST_MARK.sub("", line.strip()))]
    return steps[1:] if steps and text_key(steps[0]).rstrip(":") in _COLUMNS["step"] else steps


def _column(text: str, separator: str) -> list[str] | None:
    """The cells under a heading such as "step", or those of a table that has one column and no heading."""
    if find_header(text, _COLUMNS, ["step"]):
        table = Table(text, _COLUMNS, required=["step"], numeric=())
        cells = [unguarded(table.cells(row)["step"]) for _, row in table.rows]
        if cells and all(cell.rstrip(".").isdigit() for cell in cells):
            raise InputError("its column of steps holds only numbers; give that heading to the one with their words")
        return cells
    try:
        rows = [list(filter(str.strip, row)) for row in csv.reader(io.StringIO(text), delimiter=separator)]
    except csv.Error:
        return None
    cells = [unguarded(cell) for row in rows for cell in row]
    return None if any(len(row) > 1 for row in rows) or (cells and all(";" in cell for cell in cells)) else cells
