"""An annotation file as the readers of its possible forms see it, and the list of those readers."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...structures import Query
from ..benchmark_registry import benchmarks
from ..tables import looks_like_json, numbered_lines, parse_json
from .entries import Entries

_FIRST_LINES = 30


class AnnotationFile:
    """``first_lines`` and their text, ``head``, are empty for JSON, and ``document`` for anything but one JSON object.

    ``samples`` are the first objects of a JSON list or of JSON lines. A damaged first line does not hide the others.
    """

    def __init__(self, text: str, path: Path) -> None:
        self.text, self.path = text, path
        lines = text.lstrip().split("\n", _FIRST_LINES)[:_FIRST_LINES]
        self.content: Any = None
        self.json_error: InputError | None = None
        if is_json := looks_like_json(text):
            try:
                self.content = parse_json(text)
            except InputError as error:
                self.json_error = error
        self.first_lines = [] if is_json else lines
        self.head = "\n".join(self.first_lines)
        self.document: dict[str, Any] = self.content if isinstance(self.content, dict) else {}
        samples = self.content[:1] if isinstance(self.content, list) else [self.content]
        if self.content is None and not lines[0].startswith("["):
            for line in lines:
                with suppress(InputError):
                    samples.append(parse_json(line) if line.startswith("{") else None)
        self.samples: list[dict[str, Any]] = [sample for sample in samples if isinstance(sample, dict)]

    def records(self, read: Callable[[Any], Query | None]) -> Entries:
        """The entries of a file that has one JSON object for each query."""
        if self.content is None:
            return ((f"line {n}", partial(_read_line, read, line)) for n, line in numbered_lines(self.text))
        if self.document:
            return iter([("line 1", partial(read, self.document))])
        return ((f"entry {index}", partial(read, entry)) for index, entry in enumerate(self.content))


def _read_line(read: Callable[[Any], Query | None], line: str) -> Query | None:
    return read(parse_json(line))


Reader = Callable[[AnnotationFile], Entries | None]
_READERS: dict[Reader, str] = {}


def reader(form: str) -> Callable[[Reader], Reader]:
    """Registers a function that gives the entries of a file in this ``form``, and None for any other file."""

    def register(read: Reader) -> Reader:
        _READERS[read] = form
        return read

    return register


def readers() -> dict[Reader, str]:
    benchmarks()
    return _READERS
