"""Ego4D Goal-Step's official JSON. A clip is a whole video, and each step and substep is a query."""

from functools import partial
from typing import Any

from ..errors import InputError
from ..fileio.annotations.entries import Entries, interval, question
from ..fileio.annotations.forms import AnnotationFile, reader
from ..fileio.benchmark_registry import Benchmark, register
from ..fileio.tables import member
from ..structures import Query

NAME = "goal-step"
register(
    Benchmark(
        name=NAME,
        files={
            split: [f"goalstep_{split}.json", f"ego4d_goal_step_{split}_v2.jsonl", *more]
            for split, more in (("train", []), ("val", ["goalstep_valid.json"]), ("test", []))
        },
        challenge="ego4d_goalstep_challenge",
    )
)


@reader("Goal-Step")
def read(file: AnnotationFile) -> Entries | None:
    return _entries(file.document) if matches(file.document) else None


def matches(content: dict[str, Any]) -> bool:
    videos = content.get("videos")
    return isinstance(videos, list) and any(
        isinstance(video, dict) and "clips" not in video and ("segments" in video or "step_segments" in video)
        for video in videos
    )


def _entries(content: dict[str, Any]) -> Entries:
    for number, video in enumerate(content["videos"]):
        try:
            video_uid = member(video, "video_uid", str)
            goal = interval(video, "start_time", "end_time")
            steps = _steps(video, "step_segments" if "step_segments" in video else "segments")  # the test split's key
        except InputError as error:
            raise InputError(f"videos[{number}]: {error}") from None
        # The ids are those that the challenge expects.
        uid = f"{video_uid}_{video['start_time']}_{video['end_time']}" if goal else video_uid
        for index, step in enumerate(steps):
            yield f"video {video_uid}, step {index}", partial(_query, video_uid, goal, uid, index, step)


def _steps(parent: dict[str, Any], key: str) -> list[Any]:
    """Each step, followed by its substeps."""
    steps = []
    for step in [] if parent.get(key) is None else member(parent, key, list):
        steps += [step, *(_steps(step, "segments") if isinstance(step, dict) else ())]
    return steps


def _query(video_uid: str, goal: tuple[float, float] | None, uid: str, index: int, step: Any) -> Query | None:
    if (text := question(step, "step_description")) is None:
        return None
    return Query(
        clip_uid=video_uid,
        annotation_uid=uid,
        query_idx=index,
        text=text.strip(),
        span_sec=interval(step, "start_time", "end_time"),
        duration_sec=goal[1] if goal else None,  # times count from the video's start, even if the goal starts later
        video_uid=video_uid,
        benchmark=NAME,
    )
