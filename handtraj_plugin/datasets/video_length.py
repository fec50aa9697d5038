"""How long a clip lasts where its annotations do not say, going by its video or the hands extracted from it."""

from collections import deque
from contextlib import suppress
from pathlib import Path

from ..errors import InputError
from ..fileio.clip_ids import VIDEO_SUFFIXES
from ..fileio.data_root import DataRoot, stream_file
from ..fileio.hands import read_times
from ..fileio.video_sources import fits
from ..video.origin import Origin
from ..video.reader import open_video


def unfitting_length_sec(root: DataRoot, clip_uid: str, rows: int, step_sec: float) -> float | None:
    """The clip's length, if that can be known and ``rows`` do not cover it or go past it."""
    length_sec, hands = None, root.hands_path(clip_uid)
    with suppress(InputError):  # a video that cannot be read tells nothing, and bad hands are reported with the hands
        if video := _video(root, clip_uid):
            length_sec = _video_length_sec(video, rows, step_sec)
        elif (origin := Origin.in_file(hands)) and origin.fingerprint:  # others' hands may cover only a part
            length_sec = float(read_times(hands).max(initial=0))
    return length_sec if length_sec and not fits(rows, length_sec / step_sec) else None


def _video(root: DataRoot, clip_uid: str) -> Path | None:
    origin = Origin.in_file(stream_file(root.folder("video"), f"{clip_uid}.npz"))
    if origin and origin.fingerprint and (video := origin.video()):
        return video if origin.is_of(video) else None  # which is reported as stale
    if not (folder := root.folder("clips")).is_dir():
        return None
    named = (folder / f"{clip_uid}{case(suffix)}" for suffix in sorted(VIDEO_SUFFIXES) for case in (str, str.upper))
    return next(filter(Path.is_file, named), None)


def _video_length_sec(video: Path, rows: int, step_sec: float) -> float:
    with open_video(video, 1) as opened:
        if not opened.declared_sec or fits(rows, opened.declared_sec / step_sec):
            return opened.declared_sec
        deque(opened.sample(step_sec, 1, int(opened.declared_sec / step_sec)), maxlen=0)  # the sound may be longer
        return opened.decoded_sec
