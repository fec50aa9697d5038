"""Clips' names for a label file that states them in a column of its own."""

import unicodedata
from collections import Counter
from collections.abc import Iterable

from ..clip_ids import NOT_IN_NAMES, clip_name, hashed_id


def clip_uids(videos: Iterable[str]) -> dict[str, str]:
    """A distinct ``clip_uid`` for each path: its name, with a hash of the path where the name alone will not do."""
    names = {video: unicodedata.normalize("NFC", clip_name(video)) for video in videos}
    uses = Counter(name.casefold() for name in names.values())  # many file systems ignore case
    for video, name in names.items():
        if uses[name.casefold()] > 1 or not name or NOT_IN_NAMES.search(name):
            names[video] = hashed_id(video)
    return names
