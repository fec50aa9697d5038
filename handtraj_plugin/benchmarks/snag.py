"""The JSON in which SnAG publishes several benchmarks: one file holds every split."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from ..errors import InputError
from ..fileio.annotations.entries import Entries, optional_number, question, span
from ..fileio.annotations.forms import AnnotationFile, reader
from ..fileio.arrays import reading
from ..fileio.benchmark_registry import SENTENCE_METRICS, Benchmark, register
from ..fileio.tables import finite, member
from ..structures import Query
from ..structures.query import published_ids

NAME = "snag"
_WHOLE, _EGO4D = ["tacos.json", "mad.json", "anet_1.3.json"], ["ego4d_egovlp.json", "ego4d_slowfast.json"]
_SPLITS = {"valid": "val", "validation": "val", "val_1": "val", "val_2": "test"}
register(
    Benchmark(
        name=NAME,
        files={
            "train": [*_WHOLE, *_EGO4D, "charades_sta.json"],
            "val": [*_WHOLE, *_EGO4D],
            "test": [*_WHOLE, "charades_sta.json"],
        },
        metrics=SENTENCE_METRICS,
        inclusive=True,
    )
)


@reader("SnAG")
def read(file: AnnotationFile) -> Entries | None:
    splits = {name: videos for name, videos in file.document.items() if isinstance(videos, dict)}
    return _entries(splits) if any(next(_annotated(videos), None) for videos in splits.values()) else None


def _annotated(videos: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    return ((name, video) for name, video in videos.items() if isinstance(video, dict) and "annotations" in video)


def _entries(splits: dict[str, Any]) -> Entries:
    first_split: dict[str, str] = {}
    for split, videos in splits.items():
        usual = _SPLITS[split] if split in _SPLITS and _SPLITS[split] not in splits else split
        for name, video in _annotated(videos):
            with reading(place := f"{split}, video {name}"):
                annotations = member(video, "annotations", list)
            # ActivityNet's two validation splits describe the same videos, and would number their sentences alike.
            stem = name if first_split.setdefault(name, split) == split else f"{split}-{name}"
            for index, entry in enumerate(annotations):
                yield f"{place}, sentence {index}", partial(_query, usual, name, video, f"{stem}_{index:04d}", entry)


def _query(split: str, name: str, video: dict[str, Any], numbered_id: str, entry: Any) -> Query | None:
    """As in SnAG, an answer is cut to its video, and left out if nothing remains."""
    if (text := question(entry, "sentence")) is None:
        return None
    if (duration_sec := optional_number(video, "duration")) is None:
        if (fps := finite(video.get("fps"), "fps")) <= 0:
            raise InputError(f"fps must be above 0, not {fps:g}")
        duration_sec = finite(video.get("num_frames"), "num_frames") / fps
    span_sec = None if entry.get("segment") is None else span(entry["segment"])
    if span_sec:
        span_sec = max(span_sec[0], 0.0), min(span_sec[1], duration_sec)
        if span_sec[0] >= span_sec[1]:
            return None
    annotation_uid, index = published_ids(str(entry.get("sentence_id", numbered_id)))
    return Query(
        clip_uid=name,
        annotation_uid=annotation_uid,
        query_idx=index,
        text=text.strip(),
        span_sec=span_sec,
        duration_sec=duration_sec,
        benchmark=NAME,
        split=split,
    )
