"""Text files as people save them: JSON, and tables from spreadsheets. Errors leave naming the file to ``reading``."""

import csv
import io
import json
import math
import re
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError
from ..limits import MAX_TEXT_BYTES

_HEADER_WITHIN_ROWS = 30
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,\s])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+")  # 1,234.5 or 1 234,5
_SPACED = re.compile(r"[+-]?[1-9]\d{0,2}(\s)\d{3}(?:\1\d{3})*")  # 1 234
_CLOCK = re.compile(r"(?:(\d{1,4}):(?=[0-5]?\d:))?(\d{1,5}):([0-5]\d(?:[.,]\d+)?)")
_SPELLED = re.compile(  # 1h2m3.5s, 1 min 5 sec, 1m05, 1'05", 500 ms
    r"(?:(\d{1,4}) ?(?:h|hrs?|hours?) ?)?(?:(\d{1,5}(?:[.,]\d{1,2})?) ?(?:m|mins?|minutes?|'|\u2032) ?)?"
    r"(?:([\d.,]+) ?(s|secs?|seconds?|ms|\"|''|\u2033)?)?",
    re.IGNORECASE,
)
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[\[\]{"]|[\[{]\s*$)')
_KINDS: dict[type, str] = {str: "text", list: "a list", dict: "an object", bool: "true or false"}


def read_text(path: Path) -> str:
    with path.open("rb") as file:  # a pipe states no size, so what it gives is counted
        if path.stat().st_size > MAX_TEXT_BYTES or len(content := file.read(MAX_TEXT_BYTES + 1)) > MAX_TEXT_BYTES:
            raise InputError(f"is larger than the limit of {MAX_TEXT_BYTES >> 20} MiB")
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        raise InputError("is not UTF-8 text; save it as UTF-8 ('CSV UTF-8' in a spreadsheet)") from None


def parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if "\n" in text else ""
        raise InputError(f"is not valid JSON, or is cut off: {error.msg} ({line}column {error.colno})") from None
    except (RecursionError, ValueError):
        raise InputError("is JSON with too deep a nesting or too long a number") from None


def looks_like_json(text: str) -> bool:
    return _JSON_START.match(text) is not None


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that are not blank."""
    return ((number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip())


def member(entry: Any, key: str, kind: type) -> Any:
    """``entry[key]`` of a JSON object, which must be a ``kind``: str, list, dict or bool."""
    if not isinstance(entry, dict):
        raise InputError(f"expected an object with '{key}', not {reprlib.repr(entry)}")
    if key not in entry:
        raise InputError(f"has no '{key}'")
    if not isinstance(entry[key], kind):
        raise InputError(f"'{key}' must be {_KINDS[kind]}, not {reprlib.repr(entry[key])}")
    return entry[key]


def finite(value: Any, name: str) -> float:
    """A JSON value that must be a finite number."""
    if type(value) not in (int, float) or not abs(value) < 1e300:
        raise InputError(f"{name} must be a finite number, not {reprlib.repr(value)}")
    return float(value)


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]+", "_", heading.casefold()).strip("_")


def _ungrouped(cell: str) -> str:
    return cell.replace(match[1], "") if (match := _GROUPED.fullmatch(cell) or _SPACED.fullmatch(cell)) else cell


class Header(NamedTuple):
    line: int
    delimiter: str
    headings: list[str]  # in lower case with underscores


def find_header(text: str, columns: Mapping[str, Sequence[str]], required: Sequence[str]) -> Header | None:
    for delimiter in ",;\t|":
        for line, cells in islice(_records(text, delimiter, strict=False), _HEADER_WITHIN_ROWS):
            headings = [_plain(cell) for cell in cells]
            if all(set(columns[name]) & set(headings) for name in required):
                return Header(line, delimiter, headings)
    return None


def _lacking(text: str, columns: Mapping[str, Sequence[str]], required: Sequence[str]) -> str:
    """Why no header was found: what the first line that names any of the columns lacks."""
    for name in columns:
        if header := find_header(text, columns, [name]):
            lacking = [columns[name][0] for name in required if set(columns[name]).isdisjoint(header.headings)]
            return (
                f"line {header.line}: has no column {' or '.join(map(repr, lacking))}, only"
                f" {', '.join(filter(None, header.headings))[:200]}; add it, or rename the one that holds it"
            )
    return f"has no header row with the columns {', '.join(columns[name][0] for name in required)}"


def _records(text: str, delimiter: str, *, strict: bool, first_line: int = 1) -> Iterator[tuple[int, list[str]]]:
    lines = islice(io.StringIO(text), first_line - 1, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = first_line
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = first_line + reader.line_num
    except csv.Error as error:
        if strict:
            raise InputError(f"line {line}: a quote is unclosed or misplaced, or a cell too long ({error})") from None


class Table:
    """The rows under the first line that names the ``required`` columns, whichever separator that line uses.

    ``columns`` gives each column's accepted headings, best first, in lower case with underscores. The columns in
    ``numeric`` together settle which decimal mark the file uses.
    """

    def __init__(
        self, text: str, columns: Mapping[str, Sequence[str]], *, required: Sequence[str], numeric: Sequence[str]
    ) -> None:
        self._numeric = numeric
        if not (header := find_header(text, columns, required)):
            raise InputError(_lacking(text, columns, required))
        self.delimiter, self.headings = header.delimiter, header.headings
        self.columns = self._locate(columns, header.line)
        (_, titles), *body = _records(text, self.delimiter, strict=True, first_line=header.line)
        self.rows = [(line, row) for line, row in body if any(row) and row != titles]

    def cells(self, row: list[str]) -> dict[str, str]:
        """One of ``rows`` by column name; what it lacks is empty."""
        if any(row[len(self.headings) :]):
            raise InputError(f"has more cells than the header; put quotes around a cell that holds {self.delimiter!r}")
        return {name: row[index] if index < len(row) else "" for name, index in self.columns.items()}

    def number(self, cell: str, name: str) -> float:
        cell = _ungrouped(cell)
        if not _NUMBER.fullmatch(cell) or not math.isfinite(value := float(cell.replace(",", "."))):
            raise InputError(f"{name} must be a plain, finite number, not {reprlib.repr(cell)}")
        if (match := _MAYBE_THOUSANDS.fullmatch(cell)) and match[1] not in self._decimal_marks:
            whole = cell.replace(match[1], "")
            raise InputError(f"{name} '{cell}' is ambiguous; write {whole} or {cell}0")
        return value

    def seconds(self, cell: str, name: str) -> float:
        """Seconds, ``minutes:seconds``, ``hours:minutes:seconds``, or a time with units such as ``1m5s``."""
        if ":" not in cell:
            spelled = _SPELLED.fullmatch(cell)
            if not spelled or not (spelled[2] or spelled[4] or (spelled[1] and not spelled[3])):  # 1h30 is unclear
                return self.number(cell, name)
            hours, minutes, seconds = (self.number(part, name) for part in spelled.groups("0")[:3])
            return round(hours * 3600 + minutes * 60 + seconds / (1000 if cell.lower().endswith("ms") else 1), 9)
        if not (match := _CLOCK.fullmatch(cell)):
            raise InputError(
                f"{name} must be seconds or a time such as 1:05, 00:01:05.5 or 1m5s, not {reprlib.repr(cell)}"
            )
        hours, minutes, seconds = (float(part.replace(",", ".")) for part in match.groups("0"))
        return round(hours * 3600 + minutes * 60 + seconds, 9)

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """The marks that some number shows to be decimal. Where none does, the separator's usual one.

        Tabs are usual with either, so among whole numbers 1.205 may be one too.
        """
        indices = [self.columns[name] for name in self._numeric if name in self.columns]
        cells = [_ungrouped(row[index]) for _, row in self.rows for index in indices if index < len(row)]
        marks = {mark for cell in cells if not _MAYBE_THOUSANDS.fullmatch(cell) for mark in ".," if mark in cell}
        usual = {",": ".", ";": ","}.get(self.delimiter) or ("" if any(map(str.isdigit, cells)) else ".")
        return marks or set(usual)

    def _locate(self, columns: Mapping[str, Sequence[str]], line: int) -> dict[str, int]:
        found = {}
        for name, accepted in columns.items():
            if heading := next((heading for heading in accepted if heading in self.headings), None):
                if self.headings.count(heading) > 1:
                    raise InputError(f"line {line}: two columns are called '{heading}'")
                found[name] = self.headings.index(heading)
        return found
