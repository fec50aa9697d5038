"""TACoS's JSON: laid out as ActivityNet's, with times in frames."""

from functools import partial
from typing import Any

from ...errors import InputError
from ...structures import Query
from ..tables import finite
from .activitynet import captions
from .clip_names import clip_name
from .entries import Entries, optional_number, question, span


def matches(content: dict[str, Any]) -> bool:
    videos = [video for video in content.values() if isinstance(video, dict) and "sentences" in video]
    return any("num_frames" in video or "fps" in video for video in videos) and not any(map(_in_seconds, videos))


def _in_seconds(video: dict[str, Any]) -> bool:
    """Copies of other benchmarks state a frame rate too, beside a duration that their times keep to."""
    try:
        return bool(max(end for _, end in video["timestamps"]) < 2 * video["duration"])
    except (KeyError, TypeError, ValueError):
        return False


def entries(content: dict[str, Any]) -> Entries:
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
        benchmark="tacos",
    )
