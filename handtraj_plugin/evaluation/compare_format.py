"""The result of ``compare`` as tables."""

from collections.abc import Sequence
from typing import Any

from .bootstrap import MIN_CLIPS
from .groups import sections
from .printing import TextTable, escaped, format_table
from .recall import condition_notes, marked, metrics_of, score_notes


def comparison_tables(result: dict[str, Any], names: Sequence[str], metrics: Sequence[str]) -> list[TextTable]:
    """Every metric overall (the paper's Table 2), then each of ``metrics`` by group, template and ``by``."""
    titles = map(marked, names, _conditions(result))
    columns = ["N", *titles, "Difference", "95% interval", "Won", "Lost"]
    overall = [[metric, *_cells(result["overall"], metric)] for metric in metrics_of(result)]
    tables = [TextTable(["Overall", *columns], [overall])]
    for metric in metrics if result["groups"] or result["templates"] else ():
        blocks = [[[name, *_cells(row, metric)] for name, row in rows.items()] for rows in sections(result)]
        tables.append(TextTable([metric, *columns], blocks))
    for division in result.get("by", {}).values():
        for metric in metrics:
            rows = [[name, *_cells(row, metric)] for name, row in division["rows"].items()]
            tables.append(TextTable([f"{division['title']}: {metric}", *columns], [rows]))
    return tables


def comparison_notes(result: dict[str, Any], names: Sequence[str]) -> list[str]:
    """What the intervals cover, and what they do not."""
    runs = list(result["runs"].values())
    notes = ["Intervals come from a paired bootstrap over clips; * marks those that exclude zero, each judged alone."]
    if result["covers_seeds"]:
        notes.append(
            f"Figures are means of {runs[0]} and {runs[1]} runs, and the intervals cover variation between seeds too"
            + (", assuming that both models vary alike." if runs[0] != runs[1] else ".")
        )
    else:
        notes.append("With one run of each model, they do not cover variation between training seeds.")
    blocks = [*sections(result), *(division["rows"] for division in result.get("by", {}).values())]
    if any(row["clips"] < MIN_CLIPS for rows in blocks for row in rows.values()):
        notes.append(f"Rows with fewer than {MIN_CLIPS} clips get no interval.")
    rows = [result["overall"], *(row for rows in blocks for row in rows.values())]
    if any(row["clips"] >= MIN_CLIPS and not row[name]["interval"] for row in rows for name in metrics_of(result)):
        notes.append("Rows in which no question differs get no interval.")
    for name, counts in zip(names, result["missing"].values(), strict=True):
        if any(counts):
            notes.append(f"{name}: {', '.join(map(str, counts))} queries have no prediction and count as misses.")
    sides = _conditions(result)
    notes += [f"{name}: {note}" for name, marks in zip(names, sides, strict=True) for note in condition_notes(marks)]
    if sides[0].get("in_order") != sides[1].get("in_order"):
        notes.append("The difference includes what knowing the order gives, so it is no fair comparison of models.")
    return notes + score_notes(result)


def _conditions(result: dict[str, Any]) -> list[dict[str, Any]]:
    return [result.get("conditions", {}).get(side, {}) for side in ("baseline", "candidate")]


def format_comparison(
    result: dict[str, Any],
    style: str = "text",
    names: Sequence[str] = ("Baseline", "Candidate"),
    metrics: Sequence[str] = ("R1@0.3", "R1@0.5"),
) -> str:
    """``style`` is ``text``, ``markdown`` or ``latex``; ``metrics`` are those to show by group and template."""
    tables = [format_table(*table, style) for table in comparison_tables(result, names, metrics)]
    return "\n\n".join([*tables, "\n".join(escaped(note, style) for note in comparison_notes(result, names))])


def _signed(value: float) -> str:
    return f"{round(value, 2) + 0.0:+.2f}"  # adding zero turns -0.0 into 0.0


def _cells(row: dict[str, Any], metric: str) -> list[str]:
    cell, interval = row[metric], "n/a"
    if cell["interval"]:
        low, high = cell["interval"]
        interval = f"{'* ' if low > 0 or high < 0 else ''}[{_signed(low)}, {_signed(high)}]"
    figures = [f"{cell['baseline']:.2f}", f"{cell['candidate']:.2f}", _signed(cell["difference"])]
    return [f"{row['n']:,}", *figures, interval, f"{cell['won']:,}", f"{cell['lost']:,}"]
