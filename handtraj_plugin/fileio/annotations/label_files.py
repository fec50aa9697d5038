"""Labels as rows that a program keeps in a CSV, which people can also open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ...errors import InputError
from ..arrays import reading
from ..atomic import write_text
from ..clip_ids import clip_name, clip_uids
from ..workbooks import read_table_text
from .entries import collect, tidy
from .labels import LabelTable, guarded, has_header


class Label(NamedTuple):
    video: str  # a path, as the file spells it
    query: str
    span_sec: tuple[float, float] | None  # None: it never happens in this video


def read_labels(path: str | Path) -> list[Label]:
    """The rows of a file of one's own labels, which may have none."""
    with reading(path):
        return _parse(read_table_text(Path(path), has_header), Path(path))


def write_labels(
    path: str | Path, rows: Iterable[tuple[str, str, Sequence[float] | None]], *, among: Iterable[str] = ()
) -> None:
    """Replace the file, atomically, with one that ``read_labels`` gives back; only spaces in questions are tidied.

    ``read_annotations`` gives each row the clip that ``clip_uids`` gives for the rows' videos and those ``among``.
    """
    labels = [
        Label(video, tidy(query), None if span is None else (float(span[0]), float(span[1])))
        for video, query, span in rows
    ]
    uids = clip_uids([*(label.video for label in labels), *among])
    renamed = {label.video: uids[label.video] for label in labels if uids[label.video] != clip_name(label.video)}
    writer = csv.writer(buffer := io.StringIO(), lineterminator="\n")
    writer.writerow(["video", "query", "start", "end", *(["stored_as"] if renamed else [])])
    for video, query, span in labels:
        stored_as = [guarded(renamed.get(video, ""))] if renamed else []
        writer.writerow([guarded(video), guarded(query), *(span or ("none", "")), *stored_as])
    text = buffer.getvalue()
    with reading(f"{path}: not written"):
        if "\r" in text or text.encode(errors="ignore").decode() != text or _parse(text, Path(path)) != labels:
            raise InputError("a video's name or a question has characters that a CSV cannot hold")
    write_text(path, text if text.isascii() else "\ufeff" + text)  # without the mark, Excel garbles accents


def _parse(text: str, path: Path) -> list[Label]:
    labels = LabelTable(text, path)
    rows = labels.table.rows
    queries = collect((f"line {line}", partial(labels.query, row)) for line, row in rows)
    if queries and not queries[0].is_labelled:
        raise InputError("has questions without answers")
    return [Label(labels.video(row), query.text, query.span_sec) for (_, row), query in zip(rows, queries, strict=True)]
