"""Ego4D's gaze CSV."""

from pathlib import Path

import numpy as np

from ..errors import InputError
from ..limits import MAX_CLIP_SEC
from .arrays import reading
from .tables import Table, find_header, read_text

_COLUMNS = {
    "time": ("canonical_timestamp_s",),
    "x": ("norm_pos_x",),
    "y": ("norm_pos_y",),
    "confidence": ("confidence",),
}
_NEEDED = (
    "Needed are canonical_timestamp_s, in seconds from the video's first frame, and norm_pos_x and norm_pos_y,"
    " as fractions of the frame."
)
# Pupil Labs' exports, by a heading of theirs. They keep the device's clock, and do not say when the video starts.
_PUPIL_LABS = {
    ("gaze_timestamp", "world_timestamp"): (
        "is a Pupil Core export, on the device's clock. {} Subtract the first time in world_timestamps.csv from"
        " gaze_timestamp, and name that column canonical_timestamp_s"
    ),
    ("timestamp_ns",): (
        "is a Pupil Neon or Invisible export, in nanoseconds on the device's clock and in pixels. {} Subtract the first"
        " time in world_timestamps.csv from 'timestamp [ns]' and divide by 1e9; divide 'gaze x [px]' and 'gaze y [px]'"
        " by the scene video's width and height"
    ),
}
_NO_READING = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}


def read_gaze(path: str | Path) -> tuple[np.ndarray, np.ndarray]:
    """Rising ``times (N,)`` in video seconds, and ``values (N, 3)``: x, y and confidence, all 0 without a reading.

    Of several rows at one time, the most confident is kept.
    """
    with reading(path):
        table = _table(read_text(Path(path)))
        rows = np.zeros((len(table.rows), 4))
        for index, (line, row) in enumerate(table.rows):
            try:
                rows[index] = _sample(table, table.cells(row))
            except InputError as error:
                raise InputError(f"line {line}: {error}") from None
        found = rows[rows[:, 3] > 0, 1:3]
        if (np.abs(found) > 4).sum() > len(found):
            raise InputError("positions look like pixels; norm_pos_x and norm_pos_y are fractions of the frame")
    rows = rows[np.argsort(-rows[:, 3], kind="stable")]
    times, first = np.unique(rows[:, 0], return_index=True)
    return times, rows[first, 1:].astype(np.float32)


def _table(text: str) -> Table:
    required = ("time", "x", "y")
    if find_header(text, _COLUMNS, required):
        return Table(text, _COLUMNS, required=required, numeric=tuple(_COLUMNS))
    for headings, message in _PUPIL_LABS.items():
        if find_header(text, {"time": headings}, ["time"]):
            raise InputError(message.format(_NEEDED))
    cause = (
        "has no header row with the columns canonical_timestamp_s, norm_pos_x, norm_pos_y"
        if text.strip()
        else "is empty"
    )
    raise InputError(f"{cause}. {_NEEDED}")


def _sample(table: Table, cells: dict[str, str]) -> list[float]:
    time_sec = table.seconds(cells["time"], _COLUMNS["time"][0])
    if abs(time_sec) > MAX_CLIP_SEC:
        raise InputError(
            f"the time {time_sec:g} is past the limit of {MAX_CLIP_SEC:,} s. Are times in milliseconds, or on the"
            " device's clock? They must be seconds from the video's first frame"
        )
    texts = {name: cells.get(name, "1") for name in ("x", "y", "confidence")}
    if any(text.lower() in _NO_READING for text in texts.values()):
        return [time_sec, 0, 0, 0]
    x, y, confidence = (table.number(text, _COLUMNS[name][0]) for name, text in texts.items())
    if max(abs(x), abs(y), confidence) > np.finfo(np.float32).max.item():
        raise InputError("holds a number too large to be a position or a confidence")
    return [time_sec, x, y, confidence] if confidence > 0 else [time_sec, 0, 0, 0]
