"""A video's ``clip_uid``: its file's name, or ``card1-00000`` where several videos share the name ``00000``."""

import hashlib
import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path, PureWindowsPath

from ..errors import InputError
from .arrays import reading
from .atomic import write_text

LENS_SUFFIXES = (".360", ".insv", ".osv")  # of 360-degree cameras, which store a picture for each lens
RAW_SUFFIXES = (".braw", ".crm", ".nev", ".r3d", ".vrs")  # only their makers' tools read these
STREAM_SUFFIXES = (".264", ".265", ".h264", ".h265", ".hevc", ".mjpeg", ".mjpg")  # frames without their times
VIDEO_SUFFIXES = frozenset(
    {
        *(".3g2", ".3gp", ".asf", ".avi", ".divx", ".dv", ".f4v", ".flv", ".m2t", ".m2ts", ".m4v", ".mkv", ".mov"),
        *(".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".qt", ".tod", ".ts", ".vob", ".webm", ".wmv"),
        *LENS_SUFFIXES,
        *RAW_SUFFIXES,
        *STREAM_SUFFIXES,
    }
)
NOT_IN_NAMES = re.compile(r"[/\\\x00-\x1f\ud800-\udfff]")
TABLE_NAME, FORMAT_VERSION = "clip_ids.json", 1

Parts = tuple[str, ...]  # of a path


def clip_name(video: str) -> str:
    """The name without folder and video suffix."""
    path = PureWindowsPath(video)  # splits at both kinds of slash
    return path.stem if path.suffix.lower() in VIDEO_SUFFIXES else path.name


def path_parts(video: str | Path) -> Parts:
    path = PureWindowsPath(unicodedata.normalize("NFC", str(video)))
    return tuple(part.strip(":\\") for part in path.parts if part.strip(":\\") and part != "..")


def told_apart(path: Parts, others: Sequence[Parts]) -> tuple[str, Parts]:
    """An id for ``path`` among other videos of its name, and the shortest end of it that none of them has."""
    sizes = range(1, len(path) + 1)
    end = next((path[-size:] for size in sizes if all(other[-size:] != path[-size:] for other in others)), path)
    folders = [
        end[-size] for size in range(len(end), 1, -1) if any(other[-size:][:1] != (end[-size],) for other in others)
    ]
    name = "-".join([*folders, clip_name(end[-1])]) if folders else "-".join(end[-1].rsplit(".", 1))
    is_plain = not any(_folded(other[-len(end) :]) == _folded(end) for other in others) and len(name) < 80
    return NOT_IN_NAMES.sub("_", name) if is_plain else hashed_id("/".join(end)), end


def hashed_id(video: str) -> str:
    """For a video whose path gives no id that any file system can hold."""
    video = unicodedata.normalize("NFC", video)
    digest = hashlib.sha256(video.encode(errors="replace")).hexdigest()[:8]
    return f"{NOT_IN_NAMES.sub('_', clip_name(video))}-{digest}"


def clip_uids(videos: Iterable[str]) -> dict[str, str]:
    """A distinct ``clip_uid`` for each path: its name, with a hash of the path where the name alone will not do."""
    names = {video: unicodedata.normalize("NFC", clip_name(video)) for video in videos}
    uses = Counter(name.casefold() for name in names.values())  # many file systems ignore case
    for video, name in names.items():
        if uses[name.casefold()] > 1 or not name or NOT_IN_NAMES.search(name):
            names[video] = hashed_id(video)
    return names


def clip_ids(videos: Iterable[str], labels_file: Path) -> dict[str, str]:
    """The clip that each video of a label file means, by the table of the data root that holds the file."""
    root = next((up for up in labels_file.absolute().parents[:2] if (up / TABLE_NAME).is_file()), None)
    return ids_among(videos, read_namesakes(root) if root else {})


def ids_among(videos: Iterable[str], namesakes: Mapping[str, Parts]) -> dict[str, str]:
    """However much of each path is given. Namesakes that the table lacks are told apart as ``extract`` would do it."""
    known: dict[str, dict[str, Parts]] = defaultdict(dict)
    for clip_uid, end in namesakes.items():
        known[clip_name(end[-1]).casefold()][clip_uid] = end
    typed: dict[str, dict[str, Parts]] = defaultdict(dict)
    for video in dict.fromkeys(videos):
        typed[unicodedata.normalize("NFC", clip_name(video))][video] = path_parts(video)
    ids: dict[str, str] = {}
    for name, paths in typed.items():
        if not (clips := known.get(name.casefold())):
            if len(distinct := _distinct(paths.values(), is_end_of)) < 2:
                ids |= {video: clip_name(video) for video in paths}
                continue
            clips = {told_apart(path, [other for other in distinct if other != path])[0]: path for path in distinct}
        ids |= (meant := {video: _meant(video, path, clips) for video, path in paths.items()})
        for uid in clips:
            if len(both := _distinct((paths[video] for video in paths if meant[video] == uid), _shortens)) > 1:
                names = " and ".join("/".join(path) for path in both[:2])
                raise InputError(f"{names} would both be the clip '{uid}'; run `handtraj extract` on both videos")
    return ids


def is_end_of(end: Parts, path: Parts) -> bool:
    return end == path[max(0, len(path) - len(end)) :]


def _distinct(paths: Iterable[Parts], is_within: Callable[[Parts, Parts], bool]) -> list[Parts]:
    """The fullest spelling of each video. A suffix does not count: people leave it out, or convert the file."""
    fullest: list[Parts] = []
    for path in sorted(dict.fromkeys(paths), key=len, reverse=True):
        if not any(is_within(path[:-1], other[:-1]) for other in fullest):
            fullest.append(path)
    return fullest


def _meant(video: str, typed: Parts, clips: Mapping[str, Parts]) -> str:
    folders, name = _folded(typed[:-1]), unicodedata.normalize("NFC", clip_name(video))
    alike = {uid: end for uid, end in clips.items() if _folded(end[-1:]) == _folded(typed[-1:])} or clips
    ending = [uid for uid, end in alike.items() if is_end_of(_folded(end[:-1]), folders)]
    meant = [uid for uid in ending if len(clips[uid]) == max(len(clips[other]) for other in ending)]
    meant = meant or [uid for uid, end in alike.items() if _shortens(folders, _folded(end[:-1]))]
    meant = [uid for uid in meant if is_end_of(clips[uid], typed)] or meant  # some file systems tell capitals apart
    if name in meant:  # the video that had the name to itself when it was extracted keeps its labels
        return name
    if len(meant) == 1:
        return meant[0]
    choices = " or ".join(sorted("/".join(end) for end in clips.values()))
    raise InputError(f"'{video}' does not say which of several videos of that name it is; write {choices}")


def _shortens(short: Parts, full: Parts) -> bool:
    """Whether leaving folders out of ``full`` gives ``short``."""
    rest = iter(full)
    return all(part in rest for part in short)


def _folded(parts: Iterable[str]) -> Parts:
    return tuple(part.casefold() for part in parts)


def read_namesakes(root: Path) -> dict[str, Parts]:
    """The clips of a data root whose videos share a name, each with the end of its video's path."""
    if not (path := root / TABLE_NAME).is_file():
        return {}
    with reading(path):
        content = json.loads(path.read_bytes())
        if not isinstance(content, dict) or not isinstance(clips := content.get("clips"), dict):
            raise InputError("is not the table that `handtraj extract` wrote: it has no 'clips'")
        if (version := content.get("format_version", 1)) != FORMAT_VERSION:
            raise InputError(f"has format version {version!r}; upgrade handtraj_plugin to read it")
        for uid, end in clips.items():
            if not uid or NOT_IN_NAMES.search(uid) or not isinstance(end, str) or not path_parts(end):
                raise InputError(f"the clip {uid!r} must have a name that a file can have, and a video's path")
    return {uid: path_parts(end) for uid, end in clips.items()}


def write_namesakes(root: Path, clips: Mapping[str, Parts]) -> None:
    content = {"format_version": FORMAT_VERSION, "clips": {uid: "/".join(clips[uid]) for uid in sorted(clips)}}
    write_text(root / TABLE_NAME, json.dumps(content, indent=1))
