"""ActivityNet Captions' JSON: for each video, a list of sentences and a list of their times."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

from ...errors import InputError
from ...structures import Query
from ..tables import member
from .entries import Entries, optional_number, question, span, tidy, worded_id


def matches(content: dict[str, Any]) -> bool:
    return any(isinstance(video, dict) and "sentences" in video for video in content.values())


def captions(content: dict[str, Any]) -> Iterator[tuple[str, int, dict[str, Any]]]:
    """Each sentence's video and index, and the video's entry with that ``sentence`` and its ``timestamp`` added."""
    for name, video in content.items():
        try:
            sentences = member(video, "sentences", list)
            times = member(video, "timestamps", list) if video.get("timestamps") else [None] * len(sentences)
            if len(times) != len(sentences):
                raise InputError(f"has {len(times)} timestamps for {len(sentences)} sentences")
        except InputError as error:
            raise InputError(f"video {name}: {error}") from None
        for index, (sentence, timestamp) in enumerate(zip(sentences, times, strict=True)):
            yield name, index, video | {"sentence": sentence, "timestamp": timestamp}


def entries(content: dict[str, Any]) -> Entries:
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
        benchmark="activitynet-captions",
    )
