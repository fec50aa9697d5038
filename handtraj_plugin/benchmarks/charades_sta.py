"""Charades-STA's text: lines of ``video start end##sentence``."""

import re
import reprlib
from collections import Counter
from functools import partial
from pathlib import Path

from ..errors import InputError
from ..fileio.annotations.entries import Entries, tidy
from ..fileio.annotations.forms import AnnotationFile, reader
from ..fileio.annotations.labels import has_header
from ..fileio.benchmark_registry import SENTENCE_METRICS, Benchmark, register
from ..fileio.tables import numbered_lines
from ..structures import Query
from .durations import durations_beside

_LINE = re.compile(r"\s*(\S+)\s+(-?\d{1,9}(?:\.\d*)?)\s+(-?\d{1,9}(?:\.\d*)?)\s*##(.*)")
NAME = "charades-sta"
register(
    Benchmark(
        name=NAME,
        files={split: [f"charades_sta_{split}.txt"] for split in ("train", "val", "test")},
        metrics=SENTENCE_METRICS,
        inclusive=True,
    )
)


@reader("Charades-STA")
def read(file: AnnotationFile) -> Entries | None:
    matches = any(map(_LINE.fullmatch, file.first_lines)) and not has_header(file.head)
    return _entries(file.text, file.path) if matches else None


def _entries(text: str, path: Path) -> Entries:
    durations = durations_beside(path, r"charades\.json|charades_v1_(train|test)\.csv")
    counts: Counter[str] = Counter()
    for number, line in numbered_lines(text):
        yield f"line {number}", partial(_query, line, durations, counts)


def _query(line: str, durations: dict[str, float], counts: Counter[str]) -> Query | None:
    if not (match := _LINE.fullmatch(line)):
        raise InputError(f"must be 'video start end##sentence', not {reprlib.repr(line)}")
    video, start, end, text = match.groups()
    counts[video] += 1
    if not text.strip():
        return None
    return Query(
        clip_uid=video,
        annotation_uid=video,
        query_idx=counts[video] - 1,
        text=tidy(text),
        span_sec=(float(start), float(end)),
        duration_sec=durations.get(video),
        benchmark=NAME,
    )
