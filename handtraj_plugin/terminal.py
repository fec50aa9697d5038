"""Output that is safe to show: a file's name or a question can neither steer the terminal nor fail to be encoded."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

# Control characters and those that reorder text. A carriage return may begin a progress bar's line, or end a line.
_UNSAFE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|(?<!\A)\r(?!\n)")
_LINES_UP = re.compile(r"(\x1b\[A)+")  # what tqdm writes, on its own, to move between two bars


class _SafeStream:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        if not (_LINES_UP.fullmatch(text) and self._stream.isatty()):
            text = _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)  # as JSON spells it, so JSON stays valid
        encoding = self._stream.encoding or "utf-8"
        return self._stream.write(text.encode(encoding, "backslashreplace").decode(encoding))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def safe_output() -> Iterator[None]:
    """Within the block, all that is printed or logged has such characters spelled out."""
    colour, os.environ["NO_COLOR"] = os.environ.get("NO_COLOR"), "1"  # or libraries' colours would be spelled out too
    out, err = (cast(TextIO, _SafeStream(stream)) for stream in (sys.stdout, sys.stderr))
    try:
        with redirect_stdout(out), redirect_stderr(err):
            yield
    finally:
        if colour is None:
            os.environ.pop("NO_COLOR", None)
