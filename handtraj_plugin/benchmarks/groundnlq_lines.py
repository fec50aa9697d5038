"""GroundNLQ's JSONL, in which OSGNet also publishes Goal-Step and TACoS."""

import reprlib
from typing import Any

from ..errors import InputError
from ..fileio.annotations.entries import Entries, optional_number, span
from ..fileio.annotations.forms import AnnotationFile, reader
from ..fileio.benchmark_registry import EGO4D_NLQ
from ..fileio.tables import member
from ..structures import Query
from ..structures.query import split_uid
from . import goal_step, tacos

_BENCHMARKS = {"goal_step": goal_step.NAME, "tacos": tacos.NAME}  # by query_type


@reader("GroundNLQ")
def read(file: AnnotationFile) -> Entries | None:
    matches = any("query_id" in entry or ("video_id" in entry and "qid" not in entry) for entry in file.samples)
    return file.records(_query) if matches else None


def _query(entry: Any) -> Query | None:
    if not (ids := split_uid(member(entry, "query_id", str))):
        raise InputError(f"query_id must end in '_' and a number, as in 'kitchen_0', not {entry['query_id']!r}")
    if not (text := member(entry, "narration_query" if "narration_query" in entry else "query", str)).strip():
        return None
    match entry.get("timestamps"):
        case None | []:
            span_sec = None
        case [[_, _] as pair]:
            span_sec = span(pair)
        case other:
            raise InputError(f"timestamps must be [[start, end]], not {reprlib.repr(other)}")
    benchmark, duration_sec = (
        _BENCHMARKS.get(str(entry.get("query_type")), EGO4D_NLQ),
        optional_number(entry, "duration"),
    )
    if benchmark == goal_step.NAME and duration_sec:
        duration_sec = max(duration_sec, goal_step.goal_end_sec(ids[0]))
    return Query(
        clip_uid=member(entry, "video_id", str),
        annotation_uid=ids[0],
        query_idx=ids[1],
        text=text,
        span_sec=span_sec,
        duration_sec=duration_sec,
        benchmark=benchmark,
    )
