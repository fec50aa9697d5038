"""ActivityNet Captions' JSON: for each video, a list of sentences and a list of their times."""

from collections import Counter
from functools import partial
from typing import Any

from ..fileio.annotations.entries import Entries, optional_number, question, span, tidy, worded_id
from ..fileio.annotations.forms import AnnotationFile, reader
from ..fileio.benchmark_registry import SENTENCE_METRICS, Benchmark, register
from ..structures import Query
from .captions import captioned, captions, in_frames

NAME = "activitynet-captions"
register(
    Benchmark(
        name=NAME,
        files={"val": ["val_1.json"], "test": ["val_2.json"]},  # it is tested on its second validation file
        metrics=SENTENCE_METRICS,
        inclusive=True,
    )
)


@reader("ActivityNet Captions")
def read(file: AnnotationFile) -> Entries | None:
    return _entries(file.document) if captioned(file.document) and not in_frames(file.document) else None


def _entries(content: dict[str, Any]) -> Entries:
    asked: Counter[str] = Counter()
    for name, index, caption in captions(content):
        yield f"video {name}, sentence {index}", partial(_query, name, caption, asked)


def _query(name: str, caption: dict[str, Any], asked: Counter[str]) -> Query | None:
    if (text := question(caption, "sentence")) is None:
        return None
    # val_1 and val_2 describe the same videos, so numbering the sentences would give both the same text features.
    annotation_uid, index = worded_id(name, tidy(text), asked)
    return Query(
        clip_uid=name,
        annotation_uid=annotation_uid,
        query_idx=index,
        text=text.strip(),
        span_sec=None if caption["timestamp"] is None else span(caption["timestamp"]),
        duration_sec=optional_number(caption, "duration"),
        benchmark=NAME,
    )
