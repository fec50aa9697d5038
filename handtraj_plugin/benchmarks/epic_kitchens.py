"""EPIC-KITCHENS' CSV of narrated actions."""

from functools import partial
from pathlib import Path

from ..errors import InputError
from ..fileio.annotations.entries import Entries, tidy
from ..fileio.annotations.forms import AnnotationFile, reader
from ..fileio.benchmark_registry import Benchmark, register
from ..fileio.tables import Table, find_header
from ..structures import Query
from ..structures.query import published_ids
from .durations import durations_beside

_COLUMNS = {
    "id": ("narration_id", "uid"),  # EPIC-KITCHENS-55 has the second
    "video": ("video_id",),
    "start": ("start_timestamp",),
    "end": ("stop_timestamp",),
    "narration": ("narration",),
}
_REQUIRED = ("id", "video", "start", "end")
NAME = "epic-kitchens"
register(
    Benchmark(
        name=NAME,
        files={"train": ["EPIC_100_train.csv"], "val": ["EPIC_100_validation.csv"]},
        any_answer=True,  # the same words narrate an action each time that it happens
    )
)


@reader("EPIC-KITCHENS")
def read(file: AnnotationFile) -> Entries | None:
    header = find_header(file.head, _COLUMNS, _REQUIRED)
    return _entries(file.text, file.path) if header and {"query", "question"}.isdisjoint(header.headings) else None


def _entries(text: str, path: Path) -> Entries:
    table = Table(text, _COLUMNS, required=_REQUIRED, numeric=("start", "end"))
    if "narration" not in table.columns:
        raise InputError(
            "has no narrations to ask about: EPIC-KITCHENS publishes only the times of its test splits."
            " Use EPIC_100_validation.csv"
        )
    durations = durations_beside(path, r"epic_(100_|55_)?video_info\.csv")
    for line, row in table.rows:
        yield f"line {line}", partial(_query, table, row, durations)


def _query(table: Table, row: list[str], durations: dict[str, float]) -> Query | None:
    if not (cells := table.cells(row))["narration"]:
        return None
    annotation_uid, index = published_ids(cells["id"])
    return Query(
        clip_uid=cells["video"],
        annotation_uid=annotation_uid,
        query_idx=index,
        text=tidy(cells["narration"]),
        span_sec=(table.seconds(cells["start"], "start_timestamp"), table.seconds(cells["end"], "stop_timestamp")),
        duration_sec=durations.get(cells["video"]),
        benchmark=NAME,
    )
