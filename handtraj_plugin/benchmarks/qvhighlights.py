"""QVHighlights, and other benchmarks as Moment-DETR's followers publish them: one JSON object a query."""

import math
import re
import reprlib
from functools import partial
from typing import Any

import numpy as np

from ..errors import InputError
from ..fileio.annotations.entries import Entries, optional_number, question, span
from ..fileio.annotations.forms import AnnotationFile, reader
from ..fileio.benchmark_registry import SENTENCE_METRICS, Benchmark, Json, Submission, register
from ..fileio.tables import finite, member
from ..structures import Prediction, Query
from ..structures.query import published_ids
from .highlights import LEVELS, highlight_hit, highlight_precision, saliency, stretches

NAME = "moment-detr"
_SPANS = 10
_ID_KEYS = ("clip_uid", "annotation_uid", "query_idx")


@reader("Moment-DETR")
def read(file: AnnotationFile) -> Entries | None:
    return file.records(_query) if any("qid" in one and "query_id" not in one for one in file.samples) else None


def _ids(entry: Any) -> Json:
    """The fields of a ``QueryId``, from an annotation or a prediction."""
    clip_uid = member(entry, "vid", str)
    if type(qid := entry.get("qid")) not in (int, str):
        raise InputError(f"qid must be a whole number or text, not {reprlib.repr(qid)}")
    return dict(zip(_ID_KEYS, (clip_uid, *published_ids(str(qid))), strict=True))


def _query(entry: Any) -> Query | None:
    fields = _ids(entry)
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
        benchmark=NAME,
        published_id=entry["qid"],
        ratings=_ratings(entry, duration_sec) if entry.get("saliency_scores") and duration_sec else (),
    )


def _ratings(entry: Json, duration_sec: float) -> tuple[tuple[int, tuple[float, ...]], ...]:
    places, rows = member(entry, "relevant_clip_ids", list), member(entry, "saliency_scores", list)
    if len(places) != len(rows) or not all(isinstance(row, list) and 0 < len(row) == len(rows[0]) for row in rows):
        raise InputError("saliency_scores must hold one list of ratings, all of one length, for each relevant clip")
    if bad := [place for place in places if type(place) is not int or place < 0]:
        raise InputError(f"relevant_clip_ids must be whole numbers from 0, not {reprlib.repr(bad[0])}")
    rated = zip(places, (tuple(finite(value, "a saliency score") for value in row) for row in rows), strict=True)
    return tuple((place, row) for place, row in rated if place < stretches(duration_sec))


def _to_line(result: Json, prediction: Prediction, query: Query | None) -> Json:
    """The official evaluator needs a score for each span, and at least one span."""
    spans = result["predicted_times"][:_SPANS]
    scores = result.get("scores", 1 / np.arange(1, len(spans) + 1))
    qid = query.published_id if query else None
    if qid is None:
        qid = int(match[1]) if (match := re.fullmatch(r"(0|[1-9]\d{0,17})_0", prediction.uid)) else prediction.uid
    line: Json = {"qid": qid, **({"query": query.text} if query else {}), "vid": prediction.clip_uid}
    line["pred_relevant_windows"] = [[*pair, score] for pair, score in zip(spans, [*scores, 0.0], strict=False)]
    if (values := saliency(prediction, query) if query else prediction.saliency) is not None:
        line["pred_saliency_scores"] = values.tolist()
    return line | {
        key: result[key] for key in result if key not in (*_ID_KEYS, "predicted_times", "scores", "saliency")
    }


def _to_result(line: Any) -> Json:
    result = _ids(line) | {"predicted_times": member(line, "pred_relevant_windows", list)}
    if result["predicted_times"] == [[0, 0, 0]]:
        result["predicted_times"] = []
    return line | result | {"saliency": line.get("pred_saliency_scores")}


register(
    Benchmark(
        name=NAME,
        files={
            split: [f"[!.]*_{split}_{ending}.jsonl" for ending in ("release", "tvr_format")]
            for split in ("train", "val", "test")
        },
        metrics=(*SENTENCE_METRICS, "mAP", "mAP@0.5", "mAP@0.75"),
        rating_metrics={
            f"HL-min-{level}-{name}": partial(score, least=least)
            for level, least in LEVELS.items()
            for name, score in (("mAP", highlight_precision), ("Hit1", highlight_hit))
        },
        inclusive=True,
        submission=Submission(".jsonl", "pred_relevant_windows", _to_line, _to_result, _SPANS),
        saliency=saliency,
    )
)
