"""A table as text, Markdown or LaTeX. The first column is a label; rows come in blocks; every cell is plain text."""

import re
from collections.abc import Sequence
from typing import NamedTuple

Row = Sequence[str]
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line break, LaTeX reads a bracket or a star as an option
    "]": "{]}",
    "*": "{*}",
    **{mark: "\\" + mark for mark in "&%$#_{}"},
}


class TextTable(NamedTuple):
    header: Row
    blocks: Sequence[Sequence[Row]]


def _one_line(text: str) -> str:
    return "".join(mark if mark.isprintable() else " " for mark in text)


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_|<>&~$#]|\](?=[(\[])", r"\\\g<0>", _one_line(text))


def latex_text(text: str) -> str:
    escaped = _one_line(text).translate(str.maketrans(_LATEX))
    return re.sub(r"(?<![\w-])-(?=\d)", "$-$", escaped)


def text_table(header: Row, blocks: Sequence[Sequence[Row]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *(row for rows in blocks for row in rows), strict=True)]

    def line(row: Row) -> str:
        return "  ".join([_one_line(row[0]).ljust(widths[0]), *map(str.rjust, map(_one_line, row[1:]), widths[1:])])

    return line(header) + "\n" + "\n\n".join("\n".join(map(line, rows)) for rows in blocks)


def markdown_table(header: Row, blocks: Sequence[Sequence[Row]]) -> str:
    lines = [f"| {' | '.join(map(markdown_text, row))} |" for rows in ([header], *blocks) for row in rows]
    return "\n".join([lines[0], "|---|" + "---:|" * (len(header) - 1), *lines[1:]])


def latex_table(header: Row, blocks: Sequence[Sequence[Row]]) -> str:
    lines = [r"\begin{tabular}{l" + "r" * (len(header) - 1) + "}", r"\hline"]
    for rows in ([header], *blocks):
        lines += [*(" & ".join(map(latex_text, row)) + r" \\" for row in rows), r"\hline"]
    return "\n".join([*lines, r"\end{tabular}"])
