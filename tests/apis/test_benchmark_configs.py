"""Any model meets a benchmark by naming two bases."""

import json

import numpy as np
import pytest

from handtraj_plugin import apis
from handtraj_plugin.engine.config import LOADERS, load_config
from handtraj_plugin.fileio.annotations import read_annotations
from handtraj_plugin.fileio.data_root import DataRoot

FILES = {
    "goal_step": ["goalstep_train.json", "goalstep_valid.json", "goalstep_test.json"],
    "tacos": ["train.json", "val.json", "test.json"],
    "activitynet_captions": ["train.json", "val_1.json", "val_2.json"],
    "charades_sta": ["charades_sta_train.txt", None, "charades_sta_test.txt"],
    "qvhighlights": [f"highlight_{split}_release.jsonl" for split in ("train", "val", "test")],
    "epic_kitchens": ["EPIC_100_train.csv", "EPIC_100_validation.csv", None],
}


def config(folder, model, benchmark):
    (path := folder / "mine.py").write_text(
        f'_base_ = [__import__("handtraj_plugin").config_path(name) for name in\n'
        f'          ("{model}", "_base_/datasets/{benchmark}")]\n'
    )
    (folder / "annotations").mkdir()
    return path


@pytest.mark.parametrize("benchmark", FILES)
def test_each_base_loads_and_its_published_names_are_found(tmp_path, benchmark):
    cfg = load_config(config(tmp_path, "ego4d/handtraj", benchmark))
    assert all(cfg[loader].dataset.skip_flawed and cfg[loader].dataset.pipeline for loader in LOADERS)
    files = {split: name for split, name in zip(("train", "val", "test"), FILES[benchmark], strict=True) if name}
    for name in files.values():
        (tmp_path / "annotations" / name).touch()
    assert {split: DataRoot(tmp_path).annotations(split).name for split in files} == files


def test_training_skips_flawed_answers_and_scoring_counts_them(tmp_path, tiny):
    path, rng = config(tmp_path, "small/groundnlq", "activitynet_captions"), np.random.default_rng(0)
    video = {"duration": 64, "timestamps": [[2, 20], [30, 64.5], [40, 10], [70, 80]], "sentences": list("ABCD")}
    for part in ("video", "text"):
        (tmp_path / part).mkdir()
    for name, clip in (("train.json", "v_a"), ("val_1.json", "v_b")):
        (tmp_path / "annotations" / name).write_text(json.dumps({clip: video}))
        np.save(tmp_path / "video" / f"{clip}.npy", rng.random((32, 8), "float32"))  # the base's step of 2 s
        for query in read_annotations(tmp_path / "annotations" / name):
            np.save(tmp_path / "text" / f"{query.uid}.npy", rng.random((3, 6), "float32"))
    checkpoint = apis.train(path, tmp_path, work_dir=tmp_path / "run", cfg_options=tiny)
    scores = apis.test(path, checkpoint, tmp_path, cfg_options=tiny)
    assert (scores["overall"]["n"], scores["flawed"], scores["inclusive"]) == (4, 2, True)
    assert "R1@0.7" in scores["overall"]
