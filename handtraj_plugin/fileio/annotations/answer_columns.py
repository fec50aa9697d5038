"""The start and end columns of one's own labels: their headings, their units, and the ways in which they go wrong."""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

from ...errors import InputError
from ..tables import Table

_WORDS = {"start": "start|begin|beginning|from|onset|in", "end": "end|stop|finish|to|until|offset|out"}
_UNITS = {
    "seconds": "s|secs?|seconds?|ss_msec",
    "milliseconds": "ms|msecs?|millis|milliseconds?",
    "minutes": "mins?|minutes?",
    "mm:ss": "(mm?|mins?|minutes)_?(ss?|secs?|seconds)(_(s+|f+|ms|m+))?",
    "hh:mm:ss": "hh?_?mm?_?ss?(_(s+|f+|ms|m+))?",
    "hh:mm": "hh?_?mm",
}
_SCALES = {"milliseconds": 1e-3, "minutes": 60}
_BEFORE = "(clip|answer|segment|moment|span|event|action|step|timestamp|time|t)_?"
_AFTER = "(_?(time|timestamp|timecode|ts|at|point))?(_in)?"
_HEADINGS = {
    name: re.compile(f"({_BEFORE})?(?P<word>{words}){_AFTER}(_?(?P<unit>{'|'.join(_UNITS.values())}))?")
    for name, words in _WORDS.items()
}
_PLAINEST = ("", "_s", "_sec", "_seconds", "_time", "_time_s", "time")
_BOUND = re.compile(r"^(start|end|begin|stop)|_(start|end|begin|stop)(_|\d|$)|^(time|timestamp)s?(_|$)")
_REMARKS = re.compile(r"note|comment|remark|^$")
_CLOCK, _WHOLE_TIME = re.compile(r"\d+(:\d\d)+([.,]\d+)?"), re.compile(r"\d+(:\d\d)*")
_NUMBER = re.compile(r"\d+([.,]\d+)?")
_SKIPPED = re.compile(r"-1([.,]0+)?")  # as both times, for a step that was left out
_RANGE = re.compile(r"[\[(]*\d[\d:.]*s? ?(-|\u2013|-->|to|,(?= |\d*[\])])) ?\d[\d:.]*s?[\])]*")


def time_headings(headings: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """For ``start`` and ``end``, the headings that can mean it, best first."""
    found = {}
    for name, pattern in _HEADINGS.items():
        words = _WORDS[name].split("|")
        fitting = [
            (words.index(match["word"]), heading) for heading in headings if (match := pattern.fullmatch(heading))
        ]
        found[name] = (*(name + ending for ending in _PLAINEST), *(heading for _, heading in sorted(fitting)))
    return found


class AnswerColumns:
    """Raises if the table has times that it cannot read, or it would pass for a split without answers."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._seen: dict[tuple[int, re.Pattern[str]], bool] = {}
        self._times = [table.columns[name] for name in _WORDS if name in table.columns]
        self._others = [index for index in range(len(table.headings)) if index not in table.columns.values()]
        self._units = {name: self._unit(name) for name in _WORDS if name in table.columns}
        if len(self._times) < 2 and (alike := sorted({*self._times, *self._bounds(), *self._rising_pair()})):
            names = ", ".join(table.headings[index] or f"column {index + 1}" for index in alike)
            advice = "divide frames by the frame rate" if "frame" in names else "rename them if they are the answer"
            lacking = next(name for name in _WORDS if name not in table.columns)
            raise InputError(f"has no column '{lacking}' (seconds or clock times), only {names}; {advice}")

    def ignored(self) -> list[str]:
        """The unread columns that could be answers."""
        clocks = [] if self._times else [index for index in self._others if self._all(index, _CLOCK)]
        return [self._table.headings[index] or f"number {index + 1}" for index in sorted({*self._bounds(), *clocks})]

    def absent(self, cells: dict[str, str]) -> bool:
        if all(_SKIPPED.fullmatch(cells.get(name, "")) for name in _WORDS):
            return True
        absent = cells.get("start", "").lower() == "none"
        if absent and cells["end"].lower() not in ("", "none", "-"):
            raise InputError(f"the start says that it never happens, but the end is '{cells['end']}'")
        return absent

    def span(self, row: list[str], cells: dict[str, str]) -> tuple[float, float] | None:
        if not any(cells.get(name) for name in _WORDS):
            return None
        if self._table.delimiter == "," and (time := self._split_time(row)):
            raise InputError(
                f"has more cells than it should if '{time}' is one time; put quotes around it, or write a decimal point"
            )
        return self._seconds(cells["start"], "start"), self._seconds(cells["end"], "end")

    def _unit(self, name: str) -> str:
        match = _HEADINGS[name].fullmatch(self._table.headings[self._table.columns[name]])
        unit = (match and match["unit"]) or "s"
        return next(name for name, pattern in _UNITS.items() if re.fullmatch(pattern, unit))

    def _seconds(self, cell: str, name: str) -> float:
        if not cell:
            raise InputError(f"the {name} cell is empty")
        unit, seconds = self._units[name], self._table.seconds(cell, name)
        if cell[-1].isdigit() and not re.search("[:hm']", cell, re.IGNORECASE):  # a bare number
            if ":" in unit and (seconds >= 60 or seconds % 1 or (seconds and unit == "hh:mm")):
                raise InputError(f"{name} '{cell}' is ambiguous, since its heading says {unit}; write it that way")
            return round(seconds * _SCALES[unit], 9) if unit in _SCALES else seconds
        if unit == "mm:ss" and seconds and re.fullmatch(r"\d+:\d\d:00", cell) and self._all_whole_minutes():
            raise InputError(
                f"{name} '{cell}' is ambiguous, since its heading says mm:ss; a spreadsheet may have added the ':00'"
            )
        return seconds * 60 if unit == "hh:mm" and cell.count(":") == 1 else seconds

    def _split_time(self, row: list[str]) -> str | None:
        """A time such as ``00:01:05,500`` that its comma seems to have cut in two, moving the later cells along."""
        headings, after = self._table.headings, max(self._times) + 1
        spilled = row[after] if after < len(row) else ""  # the cell that such a cut pushes out of the time columns
        if spilled and not (_CLOCK.fullmatch(spilled) or _NUMBER.fullmatch(spilled)):
            return None
        in_remarks = after >= len(headings) or _REMARKS.search(headings[after])
        too_long = len(row) > len(headings) and (in_remarks or not self._all_rows_alike)
        in_text = in_remarks or after in self._table.columns.values() or not self._all(after, _NUMBER)
        for index in self._times:
            if index + 1 >= len(row) or not (_WHOLE_TIME.fullmatch(row[index]) and row[index + 1].isdigit()):
                continue
            whole, fraction = row[index : index + 2]
            if ":" not in whole:  # 1,5,16,5 is four plain numbers
                both_cut = sum(cell.isdigit() for cell in row[min(self._times) : after + 2]) == 4
                is_cut = spilled and (too_long or (in_remarks and both_cut))
            elif index + 1 in self._times:  # a clock time as the start, and a bare number as the end
                is_cut = ":" in spilled or (len(fraction) == 3 and (whole.count(":") == 2 or fraction[0] == "0"))
                is_cut = is_cut or (spilled and (too_long or in_text))
            else:
                is_cut = too_long or in_remarks or (len(fraction) == 3 and (in_text or len(row) > len(headings)))
            if is_cut:
                return f"{whole},{fraction}"
        return None

    @cached_property
    def _all_rows_alike(self) -> bool:
        """Several rows of one length, as from a program that ends each with a comma."""
        return len(self._table.rows) > 1 and len({len(row) for _, row in self._table.rows}) == 1

    def _filled(self, index: int) -> list[str]:
        return [
            row[index] for _, row in self._table.rows if index < len(row) and row[index].lower() not in ("", "none")
        ]

    def _all(self, index: int, pattern: re.Pattern[str]) -> bool:
        if (index, pattern) not in self._seen:
            cells = self._filled(index)
            self._seen[index, pattern] = bool(cells) and all(map(pattern.fullmatch, cells))
        return self._seen[index, pattern]

    def _all_whole_minutes(self) -> bool:
        return all(self._all(index, re.compile(r"\d+:\d\d(:00)?")) for index in self._times)

    def _bounds(self) -> list[int]:
        """Unread columns that are headed like a start or an end, or hold ranges such as ``1:05-1:09``."""
        headings = self._table.headings
        return [
            index
            for index in self._others
            if _BOUND.search(headings[index])
            or any(pattern.fullmatch(headings[index]) for pattern in _HEADINGS.values())
            or self._all(index, _RANGE)
        ]

    def _rising_pair(self) -> tuple[int, ...]:
        """Neighbouring unread columns of times, the second always the later, whatever they are called."""
        for pair in pairwise(self._others):
            try:
                starts, ends = ([self._table.seconds(cell, "") for cell in self._filled(index)] for index in pair)
            except InputError:
                continue
            counts_up = len(starts) > 1 and all(later == earlier + 1 for earlier, later in pairwise(starts))
            is_row_number = counts_up or self._table.headings[pair[0]].split("_")[-1] == "id"
            if len(starts) == len(ends) > 0 and not is_row_number and all(map(float.__lt__, starts, ends)):
                return pair
        return ()
