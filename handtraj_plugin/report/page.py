"""The report as one HTML file. Text is escaped here, and set as text in the script."""

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from html import escape
from importlib.resources import files
from string import Template
from typing import Any, NamedTuple


class Panel(NamedTuple):
    """A titled table that folds away. Rows come in blocks, and their first cell is a label."""

    title: str
    header: Sequence[str]
    blocks: Sequence[Sequence[Sequence[str]]]
    notes: Sequence[str] = ()
    unfolded: bool = False


def render_page(
    *, title: str, notes: Sequence[str], headline: Mapping[str, str], panels: Sequence[Panel], data: dict[str, Any]
) -> str:
    """``headline`` gives the large figures by label, and ``data`` goes to ``report.js``."""
    script = _read("drawing.js", "report.js")
    page = Template(_read("report.html")).substitute(
        title=escape(title),
        notes=_paragraphs(notes),
        headline="".join(
            f'<div class="panel"><dt>{escape(name)}</dt><dd>{escape(text)}</dd></div>'
            for name, text in headline.items()
        ),
        panels="\n".join(map(_panel, panels)),
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
        style=_read("drawing.css", "report.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return page.encode(errors="replace").decode()  # JSON and file names can hold lone surrogates


def _read(*names: str) -> str:
    return "".join(files(__package__).joinpath(name).read_text("utf-8") for name in names)


def _paragraphs(texts: Sequence[str]) -> str:
    return "".join(f'<p class="note">{escape(text)}</p>' for text in texts if text)


def _panel(panel: Panel) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    body = "".join("<tbody>" + "".join(row(cells, "td") for cells in rows) + "</tbody>" for rows in panel.blocks)
    return (
        f'<details class="panel"{" open" * panel.unfolded}><summary>{escape(panel.title)}</summary>'
        f'<div class="scroll"><table><thead>{row(panel.header, "th")}</thead>{body}</table></div>'
        f"{_paragraphs(panel.notes)}</details>"
    )
