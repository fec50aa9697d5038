"""Any number of models on the same queries, each set against the first and against the untrained answers."""

from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

from ..structures import UNTRAINED, Query
from .bootstrap import MIN_CLIPS
from .compare import Runs, compare
from .groups import OTHER
from .printing import TextTable, format_table
from .recall import evaluate, metrics_of, remarks, score_notes
from .scoring import choose_scoring

_TABLE_1, _TABLE_2 = ("R1@0.3", "R1@0.5"), ("R1@0.3", "R1@0.5", "R5@0.3")  # the paper's metrics


def summarise(
    models: Mapping[str, Runs],
    queries: Sequence[Query],
    *,
    metrics: Sequence[str] | None = None,
    any_answer: bool | None = None,
) -> dict[str, Any]:
    """``n``, ``clips``, ``metrics``, and one of ``rows`` for each model, which has a list of predictions a seed.

    A row holds its ``name``, each metric's mean, the metrics ``by_seed``, and ``against``: for the first model and for
    ``untrained``, by name, each metric's ``difference`` and its 95% ``interval``. Where the questions have
    the paper's groups, ``groups`` has each one's ``n``, and a row's ``groups`` has its metrics by seed.
    """
    options: dict[str, Any] = dict(metrics=metrics, any_answer=any_answer)
    references = [name for name in dict.fromkeys([next(iter(models)), UNTRAINED]) if name in models]
    rows = []
    for name, runs in models.items():
        scores = [evaluate(run, queries, **options) for run in runs]
        names = metrics_of(scores[0])
        by_seed = [{metric: one["overall"][metric] for metric in names} for one in scores]
        against = {}
        for reference in references:
            if reference != name:
                cells = compare(models[reference], runs, queries, **options)["overall"]
                against[reference] = {m: {key: cells[m][key] for key in ("difference", "interval")} for m in names}
        means = {metric: fmean(seed[metric] for seed in by_seed) for metric in names}
        rows.append({"name": name, **means, "by_seed": by_seed, "against": against})
        if groups := scores[0]["groups"]:
            rows[-1]["groups"] = {g: [{m: one["groups"][g][m] for m in names} for one in scores] for g in groups}
    scoring = choose_scoring(queries, metrics, any_answer)
    queries = [queries[same[0]] for same in scoring.questions(queries)]
    answered = [query for query in queries if not query.absent]
    return {
        "n": len(answered),
        "clips": len({query.clip_uid for query in answered}),
        "metrics": names,
        "rows": rows,
        **({"groups": {name: {"n": group["n"]} for name, group in groups.items()}} if groups else {}),
        **({"absent": {"n": len(queries) - len(answered)}} if len(answered) < len(queries) else {}),
        **remarks(answered, scoring),
    }


def format_study(result: dict[str, Any], style: str = "text") -> str:
    """The table, whose seeds and intervals are of the first metric, and what a reader must know about it."""
    rows, metrics = result["rows"], result["metrics"]
    references = list(dict.fromkeys(row["name"] for row in rows if any(row["name"] in one["against"] for one in rows)))
    header = ["Model", *metrics, f"{metrics[0]} by seed", *(f"Against {name}" for name in references), "Core-minutes"]
    cells = [
        [
            row["name"],
            *(f"{row[metric]:.1f}" for metric in metrics),
            ", ".join(f"{seed[metrics[0]]:.1f}" for seed in row["by_seed"]),
            *(_difference(row["against"][name][metrics[0]]) if name in row["against"] else "" for name in references),
            f"{row['core_minutes']:.1f}" if row.get("core_minutes") else "",
        ]
        for row in rows
    ]
    folds = f", held out in {result['folds']} folds" if result.get("folds") else ""
    notes = [f"In percent, on {result['n']:,} questions about {result['clips']:,} clips{folds}."]
    if references and result["clips"] < MIN_CLIPS:
        notes.append(f"Differences are in {metrics[0]}. With fewer than {MIN_CLIPS} clips they get no interval.")
    elif references:
        covers = "clips and seeds" if len(rows[0]["by_seed"]) > 1 else "clips, but with one seed not over training"
        notes.append(f"Differences are in {metrics[0]}, with a paired 95% interval over {covers}.")
    tables = [format_table(header, [cells], style)]
    if "groups" in result and set(_TABLE_2) <= set(metrics):
        tables[:0] = [format_table(*table, style) for table in (_by_category(result), _overall(result))]
        notes.append(
            "The first two tables are laid out as the paper's Tables 1 and 2, with gains over the first model."
        )
        notes += ["Their figures are means over the seeds, with the standard deviation."] * (
            len(rows[0]["by_seed"]) > 1
        )
    comment = "% " if style == "latex" else ""
    return "\n".join(["\n\n".join(tables), "", *(comment + note for note in (*notes, *score_notes(result)))])


def _by_category(result: dict[str, Any]) -> TextTable:
    """The paper's Table 1. Each model but the first is followed by its gain over that one."""
    models = [row for row in result["rows"] if row["name"] != UNTRAINED]
    titles = [models[0]["name"], *(title for row in models[1:] for title in (row["name"], "Δ"))]
    header = ["Category", "N", *(cell for metric in _TABLE_1 for cell in (metric, *[""] * (len(titles) - 1)))]

    def line(category: str, count: int, seeds: Sequence[list[dict[str, float]]]) -> list[str]:
        cells = [category, f"{count:,}"]
        for metric in _TABLE_1:
            first, *others = ([seed[metric] for seed in model] for model in seeds)
            cells.append(_mean_and_spread(first))
            for values in others:
                cells += [_mean_and_spread(values), f"{round(fmean(values) - fmean(first), 2) + 0.0:+.2f}"]
        return cells

    groups = {name: group["n"] for name, group in result["groups"].items() if name != OTHER}
    lines = [line(name, count, [row["groups"][name] for row in models]) for name, count in groups.items()]
    lines.append(line("Overall", result["n"], [row["by_seed"] for row in models]))
    return TextTable(header, [[["", "", *titles * len(_TABLE_1)]], lines])


def _overall(result: dict[str, Any]) -> TextTable:
    """The paper's Table 2."""
    lines = [
        [row["name"], *(_mean_and_spread([seed[metric] for seed in row["by_seed"]]) for metric in _TABLE_2)]
        for row in result["rows"]
    ]
    return TextTable(["Model", *_TABLE_2], [lines])


def _mean_and_spread(values: Sequence[float]) -> str:
    return f"{fmean(values):.2f}" + (f" ± {stdev(values):.2f}" if len(values) > 1 else "")


def _difference(cell: dict[str, Any]) -> str:
    difference, *bounds = (f"{round(value, 1) + 0.0:+.1f}" for value in (cell["difference"], *(cell["interval"] or ())))
    return difference + (f" [{', '.join(bounds)}]" if bounds else "")
