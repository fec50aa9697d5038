"""Ego4D's gaze CSV."""

from pathlib import Path

import numpy as np

from ..errors import InputError
from ..limits import MAX_CLIP_SEC
from .arrays import reading
from .tables import Table, read_text

_COLUMNS = {
    "time": ("canonical_timestamp_s",),
    "x": ("norm_pos_x",),
    "y": ("norm_pos_y",),
    "confidence": ("confidence",),
}
_NO_READING = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}


def read_gaze(path: str | Path) -> tuple[np.ndarray, np.ndarray]:
    """Rising ``times (N,)`` in video seconds, and ``values (N, 3)``: x, y and confidence, all 0 without a reading.

    Of several rows at one time, the most confident is kept.
    """
    with reading(path):
        table = Table(read_text(Path(path)), _COLUMNS, required=("time", "x", "y"), numeric=tuple(_COLUMNS))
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


def _sample(table: Table, cells: dict[str, str]) -> list[float]:
    time_sec = table.seconds(cells["time"], _COLUMNS["time"][0])
    if abs(time_sec) > MAX_CLIP_SEC:
        raise InputError(f"the time {time_sec:g} is past the limit of {MAX_CLIP_SEC:,} s. Are times in seconds?")
    texts = {name: cells.get(name, "1") for name in ("x", "y", "confidence")}
    if any(text.lower() in _NO_READING for text in texts.values()):
        return [time_sec, 0, 0, 0]
    x, y, confidence = (table.number(text, _COLUMNS[name][0]) for name, text in texts.items())
    if max(abs(x), abs(y), confidence) > np.finfo(np.float32).max.item():
        raise InputError("holds a number too large to be a position or a confidence")
    return [time_sec, x, y, confidence] if confidence > 0 else [time_sec, 0, 0, 0]
