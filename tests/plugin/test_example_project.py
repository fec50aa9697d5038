"""A model, a neck and a head of one's own, through every command."""

import json
from pathlib import Path

import pytest

from handtraj_plugin.fileio.predictions import read_predictions

PROJECT = Path(__file__).parents[2] / "examples/own_project"
QUICK = "--cfg-options", "train_cfg.max_epochs=2", "train_cfg.val_interval=2"


@pytest.mark.parametrize("part", ["model", "neck", "head"])
def test_it_is_trained_tested_studied_and_asked(handtraj, samples, tmp_path, part):
    config, folder = PROJECT / f"{part}_config.py", samples / "v1_match"
    data, checkpoint = ("--data-root", folder / "root"), tmp_path / "run/last.pth"

    def run(*args):
        status, out, log = handtraj(*args)
        assert status == 0, log
        return out

    run("train", config, *data, "--work-dir", checkpoint.parent, *QUICK)
    scores = json.loads(run("test", config, checkpoint, *data, "--json", "--out", tmp_path / "out.json"))
    study = "study", config, *data, "--seeds", 1, "--workers", 1, "--work-dir", tmp_path / "study", "--json"
    assert json.loads(run(*study, *QUICK))["rows"][0]["mIoU"] == pytest.approx(scores["overall"]["mIoU"])

    model = "--config", config, "--checkpoint", checkpoint, "--encoder", folder / "siglip"
    rows = (folder / "root/annotations/val.csv").read_text().splitlines()[1:]
    answers = json.loads(run("ask", "c", *(row.split(",")[1] for row in rows), *data, *model, "--json"))
    asked = sorted(one["spans"][0][:2] for one in answers)
    tested = sorted(one.spans_sec[0].tolist() for one in read_predictions(tmp_path / "out.json"))
    assert asked == [pytest.approx(span, abs=0.01) for span in tested]
    assert {(one["source"], one["found"]) for one in answers} == {("trained", None)}
