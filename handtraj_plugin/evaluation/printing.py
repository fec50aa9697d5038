"""A table of figures as text, Markdown or LaTeX. Whatever a cell holds stays plain text."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tabulate import LATEX_ESCAPE_RULES, SEPARATING_LINE, tabulate

Row = Sequence[str]
_FORMATS = {"text": "plain", "markdown": "pipe", "latex": "latex_raw"}
# After a line break, LaTeX reads a bracket or a star as an option.
_LATEX = str.maketrans(
    LATEX_ESCAPE_RULES | {"|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}", "±": r"$\pm$", "Δ": r"$\Delta$"}
)


class TextTable(NamedTuple):
    """The first column is a label, and the rows come in blocks."""

    header: Row
    blocks: Sequence[Sequence[Row]]


def escaped(text: str, style: str = "text") -> str:
    text = "".join(mark if mark.isprintable() else " " for mark in text)
    if style == "markdown":
        return re.sub(r"[\\`*_|<>&~$#]|\](?=[(\[])", r"\\\g<0>", text)
    return re.sub(r"(?<![\w-])-(?=\d)", "$-$", text.translate(_LATEX)) if style == "latex" else text


def format_table(header: Row, blocks: Sequence[Sequence[Row]], style: str = "text") -> str:
    """``style`` is ``text``, ``markdown`` or ``latex``."""
    rows: list[Row] = []
    for block in blocks:
        rows += [SEPARATING_LINE] if rows and style != "markdown" else []
        rows += [[escaped(cell, style) for cell in row] for row in block]
    titles, sides = [escaped(cell, style) for cell in header], ["left", *["right"] * (len(header) - 1)]
    return tabulate(rows, titles, _FORMATS[style], disable_numparse=True, colalign=sides if rows else None)
