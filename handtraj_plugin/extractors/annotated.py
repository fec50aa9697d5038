"""What a data root's annotations ask of ``extract``: which clips, and from which part of which video."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from ..fileio.annotations import of_split, read_annotations
from ..fileio.data_root import SPLITS, DataRoot
from ..structures import Query
from ..video.finding import video_stem
from .naming import name_clips

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Target:
    """A clip to extract from a video: all of it, or with ``span_sec`` a part."""

    clip_uid: str
    span_sec: tuple[float, float] | None = None


def root_queries(root: DataRoot) -> list[Query]:
    """Those of every split that can be read. What is wrong with the others does not concern the videos."""
    queries = []
    for split in SPLITS:
        with suppress(InputError):
            queries += read_annotations(root.annotations(split), lambda fault: None)
    return queries


def whole_clips(videos: Sequence[Path], root: DataRoot) -> dict[Path, list[Target]]:
    return {video: [Target(clip_uid)] for video, clip_uid in name_clips(videos, root).items()}


def annotated_clips(videos: Sequence[Path], root: DataRoot, splits: Iterable[str] = ()) -> dict[Path, list[Target]]:
    """The clips of each video, where a video may be one of Ego4D's full ones, which holds several.

    With ``splits``, or among full videos, only the clips that the annotations ask about are given.
    """
    paths = {split: root.annotations(split) for split in splits}
    queries = [query for split, path in paths.items() for query in of_split(read_annotations(path), split, path)]
    clips = {query.clip_uid: query for query in queries or root_queries(root)}
    names = {video_stem(video) for video in videos}
    parts = _parts({uid: query for uid, query in clips.items() if uid not in names})
    if not paths and names.isdisjoint(parts):
        return whole_clips(videos, root)
    others = name_clips([video for video in videos if video_stem(video) not in parts], root)
    found = {video: [Target(uid)] for video, uid in others.items() if uid in clips}
    # Of several copies of a full video, as Ego4D has in two sizes, the first is used.
    found |= {video: own for video in videos if (own := parts.pop(video_stem(video), None))}
    if not found:
        raise InputError(
            f"none of the videos is named after a clip in {' or '.join(map(str, paths.values()))}, or after the video"
            " that one is part of. Of Ego4D's annotations, only the official JSON names the full videos"
        )
    count = sum(map(len, found.values()))
    logger.info(
        "%d of the %d videos hold %d of the %d clips that are asked about", len(found), len(videos), count, len(clips)
    )
    return found


def _parts(clips: Mapping[str, Query]) -> dict[str, list[Target]]:
    """By the name of each full video, its clips."""
    parts: dict[str, list[Target]] = {}
    for uid, query in sorted(clips.items()):
        if query.video_uid and query.video_uid != uid and query.duration_sec:
            span_sec = query.video_start_sec, query.video_start_sec + query.duration_sec
            parts.setdefault(query.video_uid, []).append(Target(uid, span_sec))
    return parts
