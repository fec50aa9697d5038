"""TACoS's JSON: laid out as ActivityNet's, with times in frames."""

from functools import partial
from typing import Any

from ..errors import InputError
from ..fileio.annotations.entries import Entries, optional_number, question, span
from ..fileio.annotations.forms import AnnotationFile, reader
from ..fileio.benchmark_registry import SENTENCE_METRICS, Benchmark, register
from ..fileio.clip_ids import clip_name
from ..fileio.tables import finite
from ..structures import Query
from .captions import captions, in_frames

NAME = "tacos"
register(Benchmark(name=NAME, metrics=SENTENCE_METRICS, inclusive=True))


@reader("TACoS")
def read(file: AnnotationFile) -> Entries | None:
    return _entries(file.document) if in_frames(file.document) else None


def _entries(content: dict[str, Any]) -> Entries:
    for name, index, caption in captions(content):
        yield f"video {name}, sentence {index}", partial(_query, clip_name(name), index, caption)


def _query(clip_uid: str, index: int, caption: dict[str, Any]) -> Query | None:
    if (text := question(caption, "sentence")) is None:
        return None
    if (fps := finite(caption.get("fps"), "fps")) <= 0:
        raise InputError(f"fps must be above 0, not {fps:g}")
    frames = None if caption["timestamp"] is None else span(caption["timestamp"])
    length = optional_number(caption, "num_frames")
    return Query(
        clip_uid=clip_uid,
        annotation_uid=clip_uid,  # as in OSGNet's and Moment-DETR's forms of it
        query_idx=index,
        text=text.strip(),
        span_sec=(frames[0] / fps, frames[1] / fps) if frames else None,
        duration_sec=optional_number(caption, "duration") if length is None else length / fps,
        benchmark=NAME,
    )
