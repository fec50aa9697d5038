"""Labels as rows that a program keeps in a CSV, which people can also open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ...errors import InputError
from ..arrays import reading
from ..atomic import write_text
from ..workbooks import read_table_text
from .entries import collect, tidy
from .labels import LabelTable, guarded, has_header, time_cell

_BOM = "\ufeff"


class Label(NamedTuple):
    video: str  # a path, as the file spells it
    query: str
    span_sec: tuple[float, float] | None  # None: it never happens in this video


def read_labels(path: str | Path) -> list[Label]:
    """The rows of a file of one's own labels, which may have none."""
    with reading(path):
        return _parse(read_table_text(Path(path), has_header), Path(path))


def write_labels(
    path: str | Path,
    rows: Iterable[tuple[str, str, Sequence[float] | None]],
    *,
    stored_as: Mapping[str, str] | None = None,
) -> None:
    """Replace the file, atomically, with one that ``read_labels`` gives back; only spaces in questions are tidied.

    ``stored_as`` gives each video's clip, where the clips were not named by ``extract``.
    """
    with reading(f"{path}: not written"):
        text = labels_csv(Path(path), rows, stored_as=stored_as)
    write_text(path, text)


def labels_csv(
    path: Path,
    rows: Iterable[tuple[str, str, Sequence[float] | None]],
    *,
    stored_as: Mapping[str, str] | None = None,
    confidences: Sequence[float] | None = None,
) -> str:
    """The text that ``write_labels`` writes to ``path``, with a column for each option that is given."""
    labels = [
        Label(video, tidy(query), None if span is None else (float(span[0]), float(span[1])))
        for video, query, span in rows
    ]
    table = [["video", "query", "start", "end"]]
    for video, query, span in labels:
        table.append([guarded(video), guarded(query), *(map(time_cell, span) if span else ("none", ""))])
    columns = [["stored_as", *(guarded(stored_as[label.video]) for label in labels)]] if stored_as else []
    columns += [["confidence", *(f"{value:.2f}" for value in confidences)]] if confidences else []
    text = csv_text([*cells, *more] for cells, *more in zip(table, *columns, strict=True))
    if "\r" in text or text.encode(errors="ignore").decode() != text or _parse(text.lstrip(_BOM), path) != labels:
        raise InputError("a video's name or a question has characters that a CSV cannot hold")
    return text


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    """With a byte order mark where there are accents, which Excel would garble without it."""
    csv.writer(buffer := io.StringIO(), lineterminator="\n").writerows(rows)
    return buffer.getvalue() if buffer.getvalue().isascii() else _BOM + buffer.getvalue()


def _parse(text: str, path: Path) -> list[Label]:
    labels = LabelTable(text, path)
    rows = labels.table.rows
    queries = collect((f"line {line}", partial(labels.query, row)) for line, row in rows)
    if queries and not queries[0].is_labelled:
        raise InputError("has questions without answers")
    return [Label(labels.video(row), query.text, query.span_sec) for (_, row), query in zip(rows, queries, strict=True)]
