"""``handtraj agree``. Nothing here imports torch."""

import logging
import reprlib
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..evaluation.agreement import agreement
from ..fileio.annotations import read_annotations
from ..structures import Query
from ..structures.segments import label_rows

logger = logging.getLogger("handtraj_plugin")


def agree(a: str | Path, b: str | Path) -> dict[str, Any]:
    """What ``handtraj agree --json`` prints, for the videos that both files label. ``b`` is the reference."""
    sides = _read(a), _read(b)
    videos = [dict.fromkeys(query.clip_uid for query in queries) for queries in sides]
    if not (shared := videos[0].keys() & videos[1].keys()):
        first = [next(iter(names)) for names in videos]
        raise InputError(f"{a} and {b}: have no video in common; one begins with '{first[0]}', and one '{first[1]}'")
    left_out = [[name for name in names if name not in shared] for names in videos]
    for path, names in zip((a, b), left_out, strict=True):
        if names:
            logger.warning("%s: left out, since the other file lacks them: %s", path, reprlib.repr(names)[1:-1])
    rows = [label_rows(query for query in queries if query.clip_uid in shared) for queries in sides]
    durations_sec = {query.clip_uid: query.duration_sec for side in sides for query in side if query.duration_sec}
    return agreement(rows[0], rows[1], durations_sec) | {"left_out_a": left_out[0], "left_out_b": left_out[1]}


def _read(path: str | Path) -> list[Query]:
    if not (queries := [query for query in read_annotations(path) if query.is_labelled]):
        raise InputError(f"{path}: has no start and end times to compare")
    return queries
