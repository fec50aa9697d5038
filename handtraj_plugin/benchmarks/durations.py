"""Videos' lengths, which some benchmarks publish in a file of their own."""

import re
from pathlib import Path

from ..fileio.arrays import reading
from ..fileio.tables import Table, finite, looks_like_json, member, parse_json, read_text

_COLUMNS = {"video": ("video_id", "id"), "duration": ("duration", "length")}


def durations_beside(path: Path, names: str) -> dict[str, float]:
    """Seconds by video, from the files in ``path``'s folder whose names match the pattern ``names``. Maybe none."""
    durations: dict[str, float] = {}
    for other in sorted(path.parent.iterdir()):
        if re.fullmatch(names, other.name, re.IGNORECASE) and other.name != path.name:
            with reading(other):
                durations |= _read(read_text(other))
    return durations


def _read(text: str) -> dict[str, float]:
    if looks_like_json(text):
        videos = member({"videos": parse_json(text)}, "videos", dict)
        return {
            name: finite(video.get("duration") if isinstance(video, dict) else video, f"the duration of {name}")
            for name, video in videos.items()
        }
    table = Table(text, _COLUMNS, required=tuple(_COLUMNS), numeric=("duration",))
    rows = (table.cells(row) for _, row in table.rows)
    return {row["video"]: table.number(row["duration"], "a duration") for row in rows if row["duration"]}
