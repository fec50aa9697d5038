"""What an inspection finds, and how much it may read."""

import math
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ..errors import InputError

_BYTES_PER_FILE = 2**16  # opening a file costs about as much as reading this
_PARTICULARS = re.compile(r"'.*?'(?!\w)|\S*[\d/\\]\S*")  # quotations, numbers, ids and paths


def summed_up(problems: Iterable[str], examples: int = 3) -> list[str]:
    """The first few problems of each kind, each kind followed by a count of the rest.

    Problems are of one kind if they are about one folder, and differ only in their names and numbers.
    """
    kinds: dict[tuple[str, str], list[str]] = {}
    for problem in dict.fromkeys(problems):
        file, _, cause = problem.partition(": ")
        folder = file.rpartition("[")[0] if file.endswith("]") else os.path.dirname(file)  # an LMDB's entry, or a file
        kinds.setdefault((folder, _PARTICULARS.sub("", cause)), []).append(problem)
    lines = []
    for alike in kinds.values():
        if len(alike) > examples + 1:
            alike = [*alike[:examples], f"and {len(alike) - examples:,} more like those; `check --all` lists them"]
        lines += alike
    return lines


@dataclass
class Findings:
    """``faults`` break a run or falsify its figures; ``notes`` don't. Each begins with a file's name.

    ``remedies`` name options that would let some of the faults pass.
    """

    faults: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    summaries: list[str] = field(default_factory=list)
    remedies: set[str] = field(default_factory=set)

    @contextmanager
    def catching(self, context: str = "") -> Iterator[None]:
        """``context`` is added to an error about a limit, which knows only the file's side."""
        try:
            yield
        except InputError as error:
            self.faults.append(f"{error} ({context})" if context and "past the limit" in str(error) else str(error))

    def misfit(self, problem: str | None, *, allowed: bool) -> None:
        """Times that don't fit the clip's. A run is possible, and right if the user knows the cause."""
        if problem:
            (self.notes if allowed else self.faults).append(problem)
            if not allowed:
                self.remedies.add("Where times are right though they don't fit the clip, set dataset.allow_misfit=True")


@dataclass
class Budget:
    """How many bytes of values may yet be read. After that, headers must do."""

    bytes_left: float = math.inf

    def spend(self, size: int) -> None:
        self.bytes_left -= max(size, _BYTES_PER_FILE)

    def __bool__(self) -> bool:
        return self.bytes_left > 0
