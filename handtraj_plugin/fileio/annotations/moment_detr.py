"""Moment-DETR's JSONL: QVHighlights, and other benchmarks as its followers publish them."""

import math
import reprlib
from typing import Any

from ...errors import InputError
from ...structures import Query
from ...structures.query import split_uid
from ..tables import member
from .entries import optional_number, question, span


def matches(entry: dict[str, Any]) -> bool:
    return "qid" in entry


def ids(entry: Any) -> dict[str, Any]:
    """The fields of a ``QueryId``, from an annotation or a prediction. The qid ``7`` becomes ``7_0``."""
    clip_uid = member(entry, "vid", str)
    if type(qid := entry.get("qid")) not in (int, str):
        raise InputError(f"qid must be a whole number or text, not {reprlib.repr(qid)}")
    annotation_uid, index = split_uid(str(qid)) or (str(qid), 0)
    return dict(clip_uid=clip_uid, annotation_uid=annotation_uid, query_idx=index)


def query(entry: Any) -> Query | None:
    fields = ids(entry)
    if "pred_relevant_windows" in entry and "relevant_windows" not in entry:
        raise InputError("is a prediction, not an annotation")
    member(entry, "query", str)
    if (text := question(entry, "query")) is None:
        return None
    duration_sec = optional_number(entry, "duration")
    windows = [] if entry.get("relevant_windows") is None else member(entry, "relevant_windows", list)
    # One flawed window does not spoil a query that has a sound one.
    spans = sorted(map(span, windows), key=lambda pair: pair[0] > pair[1] or pair[0] >= (duration_sec or math.inf))
    return Query(
        **fields,
        text=text.strip(),
        span_sec=spans[0] if spans else None,
        more_spans_sec=tuple(spans[1:]),
        duration_sec=duration_sec,
        benchmark="moment-detr",
    )
