"""Any number of models on the same queries, each set against the first and against the untrained answers."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from ..structures import UNTRAINED, Query
from .bootstrap import MIN_CLIPS
from .compare import Runs, compare
from .printing import format_table
from .recall import evaluate, metrics_of, remarks, score_notes
from .scoring import choose_scoring


def summarise(
    models: Mapping[str, Runs],
    queries: Sequence[Query],
    *,
    metrics: Sequence[str] | None = None,
    any_answer: bool | None = None,
) -> dict[str, Any]:
    """``n``, ``clips``, ``metrics``, and one of ``rows`` for each model, which has a list of predictions a seed.

    A row holds its ``name``, each metric's mean, the metrics ``by_seed``, and ``against``: for the first model and for
    ``untrained``, by name, each metric's ``difference`` and its 95% ``interval``.
    """
    options: dict[str, Any] = dict(metrics=metrics, any_answer=any_answer)
    rivals = [name for name in dict.fromkeys([next(iter(models)), UNTRAINED]) if name in models]
    rows = []
    for name, runs in models.items():
        scores = [evaluate(run, queries, **options) for run in runs]
        names = metrics_of(scores[0])
        by_seed = [{metric: one["overall"][metric] for metric in names} for one in scores]
        against = {}
        for rival in rivals:
            if rival != name:
                cells = compare(models[rival], runs, queries, **options)["overall"]
                against[rival] = {m: {key: cells[m][key] for key in ("difference", "interval")} for m in names}
        means = {metric: fmean(seed[metric] for seed in by_seed) for metric in names}
        rows.append({"name": name, **means, "by_seed": by_seed, "against": against})
    scoring = choose_scoring(queries, metrics, any_answer)
    queries = [queries[same[0]] for same in scoring.questions(queries)]
    answered = [query for query in queries if not query.absent]
    return {
        "n": len(answered),
        "clips": len({query.clip_uid for query in answered}),
        "metrics": names,
        "rows": rows,
        **({"absent": {"n": len(queries) - len(answered)}} if len(answered) < len(queries) else {}),
        **remarks(answered, scoring),
    }


def format_study(result: dict[str, Any], style: str = "text") -> str:
    """The table, whose seeds and intervals are of the first metric, and what a reader must know about it."""
    rows, metrics = result["rows"], result["metrics"]
    rivals = list(dict.fromkeys(row["name"] for row in rows if any(row["name"] in one["against"] for one in rows)))
    header = ["Model", *metrics, f"{metrics[0]} by seed", *(f"Against {name}" for name in rivals), "Core-minutes"]
    cells = [
        [
            row["name"],
            *(f"{row[metric]:.1f}" for metric in metrics),
            ", ".join(f"{seed[metrics[0]]:.1f}" for seed in row["by_seed"]),
            *(_difference(row["against"][name][metrics[0]]) if name in row["against"] else "" for name in rivals),
            f"{row['core_minutes']:.1f}" if row.get("core_minutes") else "",
        ]
        for row in rows
    ]
    folds = f", held out in {result['folds']} folds" if result.get("folds") else ""
    notes = [f"In percent, on {result['n']:,} questions about {result['clips']:,} clips{folds}."]
    if rivals and result["clips"] < MIN_CLIPS:
        notes.append(f"Differences are in {metrics[0]}. With fewer than {MIN_CLIPS} clips they get no interval.")
    elif rivals:
        covers = "clips and seeds" if len(rows[0]["by_seed"]) > 1 else "clips, but with one seed not over training"
        notes.append(f"Differences are in {metrics[0]}, with a paired 95% interval over {covers}.")
    table = format_table(header, [cells], style)
    comment = "% " if style == "latex" else ""
    return "\n".join([table, "", *(comment + note for note in (*notes, *score_notes(result)))])


def _difference(cell: dict[str, Any]) -> str:
    difference, *bounds = (f"{round(value, 1) + 0.0:+.1f}" for value in (cell["difference"], *(cell["interval"] or ())))
    return difference + (f" [{', '.join(bounds)}]" if bounds else "")
