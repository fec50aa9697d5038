import runpy
from pathlib import Path

import yaml

CHECKOUT = Path(__file__).parents[2]
TOOL = runpy.run_path(str(CHECKOUT / "tools/model_index.py"))


def test_the_model_index_gives_the_manuals_figures():
    stored = (CHECKOUT / "model-index.yml").read_text()
    assert stored == TOOL["model_index"](), "run tools/model_index.py"
    assert len({one["Dataset"] for model in yaml.safe_load(stored)["Models"] for one in model["Results"]}) >= 3


def test_only_a_sections_first_table_counts():
    table = "| Model | R1@0.3 | R1@0.3 by seed |\n|---|--:|--:|\n| `small/match` | {} | 1, 2 |\n| untrained | 9 | 9 |\n"
    text = f"# Results\n\n## Sinks: washing\n\n{table.format(1.5)}\n### Blanked\n\n{table.format(7)}"
    assert list(TOOL["figures"](text)) == [("match", "Sinks", {"R1@0.3": 1.5})]
