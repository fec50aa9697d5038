"""Ego4D NLQ's official JSON, into which Goal-Step's official tools also convert their files."""

from dataclasses import replace
from functools import partial
from typing import Any

from ..errors import InputError
from ..fileio.annotations.entries import Entries, interval, question, template
from ..fileio.annotations.forms import AnnotationFile, reader
from ..fileio.benchmark_registry import EGO4D_NLQ, Benchmark, register
from ..fileio.tables import member
from ..structures import Query
from . import goal_step

register(
    Benchmark(
        name=EGO4D_NLQ,
        files={  # the official JSON comes first, since only it has the templates
            split: [f"nlq_{split}.json", *more, f"ego4d_nlq_{split}_v2.jsonl"]
            for split, more in (("train", []), ("val", []), ("test", ["nlq_test_unannotated.json"]))
        },
        keeps_flaws=False,
    )
)


@reader("Ego4D NLQ")
def read(file: AnnotationFile) -> Entries | None:
    return _entries(file.document) if "videos" in file.document and not goal_step.matches(file.document) else None


def _entries(content: dict[str, Any]) -> Entries:
    query = _goal_step_query if content.get("description") == "Goal step annotations" else _query
    place = "is not an Ego4D NLQ annotation file"
    try:
        for number, video in enumerate(member(content, "videos", list)):
            place = f"videos[{number}]"
            for clip in member(video, "clips", list):
                place = f"clip {member(clip, 'clip_uid', str)}"
                for annotation in member(clip, "annotations", list):
                    uid = member(annotation, "annotation_uid", str)
                    for index, entry in enumerate(member(annotation, "language_queries", list)):
                        yield f"{place}, query {uid}_{index}", partial(query, video, clip, uid, index, entry)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _goal_step_query(video: dict[str, Any], clip: dict[str, Any], *entry: Any) -> Query | None:
    """The clip is the whole video, though the goal's times are given as its own."""
    if (query := _query(video, clip, *entry)) is None:
        return None
    end_sec = query.duration_sec and query.video_start_sec + query.duration_sec
    return replace(query, duration_sec=end_sec, video_start_sec=0.0, benchmark=goal_step.NAME)


def _query(video: dict[str, Any], clip: dict[str, Any], uid: str, index: int, entry: Any) -> Query | None:
    if (text := question(entry, "query")) is None:
        return None
    in_video = interval(clip, "video_start_sec", "video_end_sec")
    extent = in_video or interval(clip, "clip_start_sec", "clip_end_sec")  # the same duration as in GroundNLQ's JSONL
    return Query(
        clip_uid=clip["clip_uid"],
        annotation_uid=uid,
        query_idx=index,
        text=text,
        span_sec=interval(entry, "clip_start_sec", "clip_end_sec"),
        duration_sec=extent[1] - extent[0] if extent else None,
        template=template(question(entry, "template") or ""),
        video_uid=question(video, "video_uid"),
        video_start_sec=in_video[0] if in_video else 0.0,
        benchmark=EGO4D_NLQ,
    )
