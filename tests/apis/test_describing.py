"""``handtraj config``."""

import json
import shutil
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional as F

from handtraj_plugin.engine.config import load_config
from handtraj_plugin.engine.cost import count_flops, count_parameters


class Part(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(4, 4))

    def relate(self, x):
        return F.scaled_dot_product_attention(*[x @ self.weight] * 3)


def test_work_is_booked_to_the_part_whose_method_does_it():
    model, x = nn.Module(), torch.ones(1, 1, 10, 4)
    model.streams, model.head, model.scale = (
        nn.ModuleDict({"a": Part()}),
        nn.Linear(4, 3),
        nn.Parameter(torch.ones(3, 1)),
    )
    assert count_parameters(model) == {"streams.a": 16, "head": 15, "the rest": 3}
    flops = count_flops(model, lambda: model.head(model.streams["a"].relate(x)) @ model.scale)
    assert flops == {
        "streams.a": 2 * 10 * 4 * 4 + 2 * (2 * 10 * 10 * 4),
        "head": 2 * 10 * 4 * 3,
        "the rest": 2 * 10 * 3,
    }


def test_what_is_printed_is_a_config_with_its_cost(handtraj, tmp_path):
    status, out, _ = handtraj("config", "small/handtraj_gaze", "--cfg-options", "model.neck.gate=None")
    (path := tmp_path / "merged.py").write_text(out)
    merged, expected = load_config(path), load_config("small/handtraj_gaze")
    expected.model.neck.gate = None
    assert status == 0 and merged.to_dict() == expected.to_dict()
    assert all(f"\n# {start}" in out for start in ("stream_encoders.gaze", "neck", "Total", "For one question"))


def test_a_model_of_ones_own_needs_no_widths(handtraj, tmp_path):
    project = shutil.copytree(Path(__file__).parents[2] / "examples/own_project", tmp_path / "own")
    parts = json.loads(handtraj("config", project / "model_config.py", "--json")[1])["parts"]
    assert parts[0] == dict(name="video", parameters=2305 * 64, flops=2 * 900 * 2304 * 64)


def test_a_data_root_gives_the_widths_and_the_clip(handtraj, data_root):
    result = json.loads(handtraj("config", "small/handtraj", "--data-root", data_root, "--json")[1])
    assert result["config"]["model"]["backbone"]["video_dim"] == 32 and result["sample"]["steps"] == 112
    assert {part["name"] for part in result["parts"] if part["flops"]} == {
        "backbone",
        "head",
        "input_norm",
        "neck",
        "saliency",
        "stream_encoders.hands",
        "the rest",  # the mean of the tokens
    }
