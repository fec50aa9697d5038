"""Errors that the user can mend. The command line prints them as one message, without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType


class InputError(ValueError):
    """A file, option or installation is not usable. The message names it and the cause."""


class SetupError(InputError):
    """No fault of the video at hand, so the next one would fail too: an unusable encoder, or a full disk."""


@contextmanager
def naming(name: str | Path) -> Iterator[None]:
    """Put a file's name before an ``InputError``. Any other error is no fault of the file, and passes as it is."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra provides it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        remedy = f"In a handtraj_plugin checkout: pip install '.[{extra}]'"
        raise InputError(f"this needs {error.name}, from the '{extra}' extra. {remedy}") from None
