"""Keeping native libraries' chatter out of the terminal."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def native_log_silenced() -> Iterator[None]:
    """MediaPipe's and LiteRT's C++ write notes straight to descriptor 2, and have no setting for it."""
    stderr = os.dup(2)
    try:
        with open(os.devnull, "wb") as null:
            os.dup2(null.fileno(), 2)
        yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
