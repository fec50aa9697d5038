"""Keeping an output from replacing an input."""

from collections.abc import Iterable
from pathlib import Path

from ..errors import InputError


def refuse_overwrite(out: str | Path, inputs: Iterable[str | Path | None]) -> None:
    if Path(out).exists() and any(path and Path(path).exists() and Path(out).samefile(path) for path in inputs):
        raise InputError(f"{out}: is also an input and would be lost; write to another file")
