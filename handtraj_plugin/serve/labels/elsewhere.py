"""What was done on another folder's page to the labels of videos that are here too."""

from collections import defaultdict

from .following import Videos
from .history import UPKEEP, Change, History
from .merging import Edit, merged


def news_from(other: History, history: History, videos: Videos) -> tuple[dict[str, Edit], dict[str, list[float]]]:
    """By label, the changes in ``other`` that ``history`` has not had: as one edit, and their times.

    A change is known by the time at which it was first made, through whichever folders it has come.
    """
    had: dict[str, set[float]] = defaultdict(set)
    had_until: dict[str, float] = {}
    for change in history.changes:
        had_until |= change.made_at or {}
        for key in {*change.edits, *(change.taken or ())}:
            had[key].update(_times(change, key))
    here = {key for key, row in (history.rows | other.rows).items() if videos.has(row)}
    edits: dict[str, Edit] = {}
    times: dict[str, list[float]] = defaultdict(list)
    for change, replaced in zip(other.changes, other.replaced, strict=True):
        for key, row in change.edits.items():
            new = [time for time in _times(change, key) if time not in had[key] and time > had_until.get(key, -1)]
            if new and key in here and not (change.by == UPKEEP and history.knows(key)):
                before = replaced.edits[key]
                base, so_far = edits.get(key, (before, before))
                edits[key] = Edit(base, merged(before, row, so_far)[1])
                times[key] += new
    return edits, dict(times)


def _times(change: Change, key: str) -> list[float]:
    return (change.taken or {}).get(key) or [(change.made_at or {}).get(key, change.time)]
