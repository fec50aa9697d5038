"""``labels.csv`` as text: an ordinary labels file, with the user's own columns and a column of ids."""

import csv
import io
import re
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ...errors import InputError
from ...fileio.annotations.entries import collect
from ...fileio.annotations.labels import LabelTable, guarded, has_header, time_cell
from ...fileio.arrays import reading
from ...fileio.clip_ids import hashed_id
from ...fileio.tables import Table, find_header
from ...fileio.workbooks import read_table_text
from .row import Row, Rows

_ID = "label_id"
_STORED_AS = "stored_as"
_FIELDS = ("video", "query", "start", "end")
OWN_COLUMNS = (*_FIELDS, _ID)
_ID_CELL = re.compile(r"(L[0-9a-f]{10})-([0-9]{1,15})")  # a label's id, and the revision that the sheet shows


@dataclass(frozen=True)
class Layout:
    """The form in which the user last saved the sheet."""

    columns: list[str] = field(default_factory=lambda: [*_FIELDS, _ID])
    delimiter: str = ","
    above: str = ""  # the lines above the header


class Line(NamedTuple):
    """``key`` and ``revision`` are None in a row that someone typed."""

    row: Row
    key: str | None
    revision: int | None


def read_sheet(path: Path) -> tuple[list[Line], Layout]:
    with reading(path):
        labels = LabelTable(text := read_table_text(path, has_header), path, exact_paths=True)
        table = labels.table
        queries = collect((f"line {number}", partial(labels.query, cells)) for number, cells in table.rows)
        if queries and not queries[0].is_labelled:
            raise InputError("has questions without answers")
    layout, lines = _layout(text, table), []
    dispensable = {name for name in layout.columns if re.fullmatch(r"column \d+", name)}
    for (_, cells), query in zip(table.rows, queries, strict=True):
        named = dict(zip(layout.columns, cells, strict=False))
        notes = {name: cell for name, cell in named.items() if cell and name not in OWN_COLUMNS}
        video = labels.video(cells)
        if notes.get(_STORED_AS) == hashed_id(video):  # how the first version told videos of one name apart
            del notes[_STORED_AS]
            dispensable.add(_STORED_AS)
        row = Row(video, None, query.text, query.span_sec, notes)
        match = _ID_CELL.fullmatch(named.get(_ID, ""))
        lines.append(Line(row, match[1], int(match[2])) if match else Line(row, None, None))
    used = {name for line in lines for name in line.row.notes}
    columns = [name for name in layout.columns if name in used or name not in dispensable]
    return lines, Layout(columns, layout.delimiter, layout.above)


def _layout(text: str, table: Table) -> Layout:
    """The user's columns keep their titles, which are made distinct."""
    header = find_header(text, {"video": [table.headings[table.columns["video"]]]}, ["video"])
    assert header is not None
    lines = list(io.StringIO(text))
    titles = next(csv.reader(lines[header.line - 1 :], delimiter=table.delimiter, skipinitialspace=True))
    own = {index: name for name, index in table.columns.items() if name in OWN_COLUMNS}
    if _ID in table.headings:
        own[table.headings.index(_ID)] = _ID
    columns: list[str] = []
    for index, title in enumerate(titles):
        name = title.strip() or f"column {index + 1}"
        is_taken = name in columns or name.lower() in OWN_COLUMNS
        columns.append(own.get(index) or (f"{name} {index + 1}" if is_taken else name))
    return Layout(columns, table.delimiter, "".join(lines[: header.line - 1]))


def sheet_bytes(rows: Rows, layout: Layout, revision: int) -> bytes:
    needed = [*_FIELDS, *(name for row in rows.values() for name in row.notes), _ID]
    columns = list(dict.fromkeys([*layout.columns, *needed]))
    mark = "," if layout.delimiter == ";" else "."  # a spreadsheet that saves semicolons reads 1.5 as a date
    (buffer := io.StringIO()).write(layout.above)
    writer = csv.DictWriter(buffer, columns, delimiter=layout.delimiter, lineterminator="\n")
    writer.writeheader()
    for key, row in rows.items():
        times = [time_cell(time_sec).replace(".", mark) for time_sec in row.span_sec] if row.span_sec else ["none", ""]
        cells = dict(zip(_FIELDS, [guarded(row.video), guarded(row.question), *times], strict=True))
        writer.writerow(row.notes | cells | {_ID: f"{key}-{revision}"})
    return buffer.getvalue().encode("utf-8-sig")  # without the mark, Excel neither reads nor saves accents as UTF-8
