"""What an inspection finds, and how much it may read."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ..errors import InputError

_BYTES_PER_FILE = 2**16  # opening a file costs about as much as reading this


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
