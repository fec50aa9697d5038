"""Ego4D Goal-Step's official JSON. A clip is a whole video, and each step and substep is a query."""

import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..fileio.annotations.entries import Entries, interval, question
from ..fileio.annotations.forms import AnnotationFile, reader
from ..fileio.arrays import reading
from ..fileio.benchmark_registry import Benchmark, register
from ..fileio.tables import Table, member, read_text
from ..structures import Query

NAME = "goal-step"
_GROUPS_FILE = "goalstep_video_groups.tsv"


def _video_parts(folder: Path) -> dict[str, list[str]]:
    """A ``grp-`` video is several of Ego4D's, end to end. It is named after the first."""
    if not (path := folder / _GROUPS_FILE).is_file():
        return {}
    with reading(path):
        table = Table(read_text(path), {"group": ("video_group",)}, required=("group",), numeric=())
    groups = (re.findall(r"[\w-]+", " ".join(row[table.columns["group"] :])) for _, row in table.rows)
    return {f"grp-{parts[0]}": parts for parts in groups if parts}


def goal_end_sec(annotation_uid: str) -> float:
    """When the goal ends in its video, which its id says, or else 0.

    Converted files state the goal's length as the duration, though their answers count from the video's start.
    """
    with suppress(ValueError):
        _, start_sec, end_sec = annotation_uid.rsplit("_", 2)
        if float(start_sec) < float(end_sec):
            return float(end_sec)
    return 0


register(
    Benchmark(
        name=NAME,
        files={
            split: [f"goalstep_{split}.json", f"ego4d_goal_step_{split}_v2.jsonl", *more]
            for split, more in (("train", []), ("val", ["goalstep_valid.json"]), ("test", []))
        },
        open_ended=True,
        video_parts=_video_parts,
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
