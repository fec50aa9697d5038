"""Writes model-index.yml from docs/results.md, so that the two cannot differ: ``python tools/model_index.py``.

Each second-level section counts as a dataset, named by its heading up to the colon. Its first table whose first column
is "Model" gives the figures, in the rows that name a config under ``small/``.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

CHECKOUT = Path(__file__).parents[1]
_NOTE = (
    "# Made by tools/model_index.py from docs/results.md. No figure here is Ego4D's, and no weights are published.\n"
)


def figures(results: str) -> Iterator[tuple[str, str, dict[str, float]]]:
    """A config's name, a dataset and the metrics."""
    for section in re.split(r"^## ", results, flags=re.MULTILINE)[1:]:
        if not (table := re.search(r"^\| *Model *\|.*(\n\|.*)+", section, re.MULTILINE)):
            continue
        header, _, *rows = ([cell.strip(" `*") for cell in line.split("|")[1:-1]] for line in table[0].splitlines())
        for row in rows:
            name, cells = row[0].replace("\\", "").removeprefix("small/"), dict(zip(header, row, strict=True))
            metrics = {
                key: float(cell) for key, cell in cells.items() if re.fullmatch(r"R\d+@[\d.]+|mIoU", key) and cell
            }
            if metrics and (CHECKOUT / f"configs/small/{name}.py").is_file():
                yield name, re.split("[:\n]", section)[0], metrics


def model_index() -> str:
    models: dict[str, dict[str, Any]] = {}
    for name, dataset, metrics in figures((CHECKOUT / "docs/results.md").read_text(encoding="utf-8")):
        entry = {"Name": f"small_{name}", "In Collection": "handtraj", "Config": f"configs/small/{name}.py"}
        results = models.setdefault(name, entry | {"Results": []})["Results"]
        results.append({"Task": "Temporal Grounding", "Dataset": dataset, "Metrics": metrics})
    paper = "Hand Trajectory Fusion for Egocentric Natural Language Query Grounding"
    index = {"Collections": [{"Name": "handtraj", "Paper": paper}], "Models": list(models.values())}
    return _NOTE + yaml.safe_dump(index, sort_keys=False, width=120)


if __name__ == "__main__":
    (CHECKOUT / "model-index.yml").write_text(model_index(), encoding="utf-8")
