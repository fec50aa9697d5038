"""A clip's name, from its video's path."""

import hashlib
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import PureWindowsPath

from .entries import NOT_IN_NAMES

VIDEO_SUFFIXES = frozenset(
    {
        ".3gp",
        ".avi",
        ".flv",
        ".m2ts",
        ".m4v",
        ".mkv",
        ".mov",
        ".mp4",
        ".mpeg",
        ".mpg",
        ".mts",
        ".ogv",
        ".ts",
        ".webm",
        ".wmv",
    }
)


def clip_name(video: str) -> str:
    """The name without folder and video suffix."""
    path = PureWindowsPath(video)  # splits at both kinds of slash
    return path.stem if path.suffix.lower() in VIDEO_SUFFIXES else path.name


def clip_uids(videos: Iterable[str]) -> dict[str, str]:
    """A distinct ``clip_uid`` for each path: its name, with a hash of the path where the name alone will not do."""
    names = {video: unicodedata.normalize("NFC", clip_name(video)) for video in videos}
    uses = Counter(name.casefold() for name in names.values())  # many file systems ignore case
    for video, name in names.items():
        if uses[name.casefold()] > 1 or not name or NOT_IN_NAMES.search(name):
            digest = hashlib.sha256(unicodedata.normalize("NFC", video).encode(errors="replace")).hexdigest()[:8]
            names[video] = f"{NOT_IN_NAMES.sub('_', name)}-{digest}"
    return names
