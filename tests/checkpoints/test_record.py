"""A checkpoint is enough, and nothing in it is trusted."""

import json
import shutil
import sys

import pytest
import torch

from handtraj_plugin import config_names
from handtraj_plugin.apis import test as run_test
from handtraj_plugin.apis import train
from handtraj_plugin.checkpoints.reading import read_checkpoint
from handtraj_plugin.checkpoints.record import record_of
from handtraj_plugin.engine.config import load_config
from handtraj_plugin.engine.fitted_config import checkpoint_config
from handtraj_plugin.engine.recorded_config import recorded_config
from handtraj_plugin.errors import InputError
from handtraj_plugin.registry import MODELS, build


@pytest.fixture(scope="module")
def stored(checkpoint):
    return read_checkpoint(checkpoint.with_name("best.pth"))


def altered(stored, key, value):
    record = parent = json.loads(json.dumps(stored["meta"]["record"]))
    *path, last = (int(name) if name.isdigit() else name for name in key.split("/"))
    for name in path:
        parent = parent[name]
    parent[last] = value
    return stored | {"meta": stored["meta"] | {"record": record}}


def test_a_moved_checkpoint_is_tested_under_its_own_settings(handtraj, checkpoint, data_root, tiny, tmp_path):
    own = {"dataset.shuffle_hands": True, "dataset.pipeline": [dict(type="HandLandmark", max_gap_sec=0.6)]}
    options = tiny | own | {"optim_wrapper.optimizer.lr": 0}
    train("small/handtraj", data_root, work_dir=tmp_path / "run", load_from=checkpoint, cfg_options=options)
    moved = shutil.move(tmp_path / "run/best.pth", tmp_path / "model.pth")
    run_test("small/handtraj", moved, data_root, out=tmp_path / "given.json", cfg_options=options)

    status, _, log = handtraj("test", moved, "--data-root", data_root, "--out", tmp_path / "alone.json")
    assert status == 0 and "was trained with" not in log
    assert (tmp_path / "alone.json").read_text() == (tmp_path / "given.json").read_text()

    flags = ["--data-root", data_root, moved, "--out", tmp_path / "other.json"]
    status, _, log = handtraj("test", "small/handtraj_shuffled", *flags)
    assert status == 0 and "max_gap_sec=0.6, not 0.0" in log and "width=16, not 48" in log
    assert (tmp_path / "other.json").read_text() == (tmp_path / "given.json").read_text()

    status, _, log = handtraj("test", "small/handtraj", *flags)
    assert status == 1 and "shuffle_hands=True, not False" in log
    status, _, log = handtraj("test", "small/handtraj", *flags, "--cfg-options", "dataset.shuffle_hands=False")
    assert status == 0 and (tmp_path / "other.json").read_text() != (tmp_path / "given.json").read_text()

    with pytest.raises(InputError, match=r"was trained with .*shuffle_hands=True, not False. Resume it with the same"):
        train("small/handtraj", data_root, work_dir=tmp_path / "run", resume=True, cfg_options=tiny)


@pytest.mark.parametrize("name", config_names())
def test_every_shipped_config_comes_back_from_its_record(name, caplog):
    cfg = load_config(name)
    with torch.device("meta"):
        checkpoint = dict(state_dict=build(MODELS, cfg.model).state_dict(), meta=dict(record=record_of(cfg)))
    back = checkpoint_config("model.pth", checkpoint)
    assert json.dumps(back.model) == json.dumps(cfg.model) and not caplog.records
    assert json.dumps(back.test_dataloader.dataset.pipeline) == json.dumps(cfg.test_dataloader.dataset.pipeline)


def test_an_option_at_its_default_is_no_difference(stored, tiny, caplog):
    spelt_out = {"dataset.shuffle_hands": False, "model.head.nms_sigma": 0.75, "dataset.data_prefix.text": "/other"}
    checkpoint_config("model.pth", stored, "small/handtraj", cfg_options=tiny | spelt_out)
    assert not caplog.records
    cfg = checkpoint_config("model.pth", stored, cfg_options={"model.backbone.window": 5})
    assert cfg.model.backbone.window == 5 and "model.backbone.window=9, not 5" in caplog.text
    with pytest.raises(InputError, match="shuffle_hands=True"):
        checkpoint_config("model.pth", altered(stored, "training/shuffle_hands", True), "small/handtraj")


@pytest.mark.parametrize("config", [None, "small/handtraj"])
def test_a_default_that_changes_later_does_not_change_a_checkpoint(stored, config):
    assert stored["meta"]["record"]["defaults"]["GatedTrajectoryFusion"]["window"] == 33
    older = altered(stored, "defaults/GatedTrajectoryFusion/window", 7)
    assert checkpoint_config("model.pth", older, config).model.neck.window == 7


def test_a_config_takes_no_impossible_size_from_a_checkpoint(stored):
    with pytest.raises(InputError, match="but holds"):
        checkpoint_config("model.pth", altered(stored, "model/backbone/width", 2**16), "small/handtraj")


@pytest.mark.parametrize(
    "key, value, cause",
    [
        ("model/type", "planted.Thing", "not registered"),
        ("model/backbone/type", "handtraj_plugin.planted.Thing", "not registered"),
        ("model/neck/type", ["planted.Thing"], "not registered"),
        ("model/head/type", "HandLandmark", "not registered"),
        ("model/neck/_scope_", "planted", "another project's scope"),
        ("model/data_preprocessor", dict(type="planted.Thing"), "not registered"),
        ("model/init_cfg", dict(type="Pretrained", checkpoint="other.pth"), "not registered"),
        ("model/_base_", "planted", "no option's name"),
        ("dataset/type", "planted.Thing", "not registered"),
        ("dataset/pipeline/0", dict(type="KeyMapper", transforms=[dict(type="planted.Thing")]), "not registered"),
        ("dataset/pipeline/0", dict(type="RandomTimeWarp", stretch=1000), "is for training"),
        ("dataset/pipeline/0/folder", "../elsewhere", "not a plain word"),
        ("dataset/pipeline/0/samples_per_step", 1000, "past the limit"),
        ("loader/collate_fn/type", "planted.Thing", "not registered"),
        ("loader/collate_fn/round_steps", 10**9, "past the limit"),
        ("evaluator/type", "planted.Thing", "not registered"),
        ("model/backbone/stem_blocks", 10**6, "past the limit"),
        ("model/backbone/window", float("nan"), "past the limit"),
        ("model/backbone/width", 2**16, "but holds"),
        ("model/backbone/width", -4, "cannot be built"),
    ],
)
def test_only_our_parts_of_a_sane_size_are_built(stored, key, value, cause, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("Thing = dict")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match=rf"^model\.pth: records .*{cause}"):
        recorded_config("model.pth", altered(stored, key, value))
    assert "planted" not in sys.modules


def test_recorded_paths_stay_in_the_data_root(stored, caplog):
    prefix = dict(video=["first", dict(path="/data/second", offset_sec=0.5)], text="../text2", hands="C:\\hands2")
    for key, value in {
        "dataset/data_prefix": prefix,
        "dataset/ann_file": "~/a.json",
        "evaluator/out_file": "a",
    }.items():
        stored = altered(stored, key, value)
    cfg = recorded_config("model.pth", stored)
    expected = dict(video=["first", dict(path="second", offset_sec=0.5)], text="text", hands="hands")
    assert cfg.test_dataloader.dataset.data_prefix == expected and caplog.text.count("outside the data root") == 3
    assert "ann_file" not in cfg.test_dataloader.dataset and "out_file" not in cfg.test_evaluator


def test_files_that_claim_more_than_they_hold(stored, tmp_path):
    cycle = {}
    cycle["model"] = cycle
    files = {
        "small tree": stored | {"meta": dict(record=cycle)},
        "impossible step_sec": stored | {"meta": dict(dataset_meta=dict(step_sec=1e-9))},
        "more than it holds": dict(state_dict=dict(weight=torch.zeros(1).expand(10**6, 10**6))),
    }
    for cause, content in files.items():
        torch.save(content, tmp_path / "model.pth")
        with pytest.raises(InputError, match=cause):
            read_checkpoint(tmp_path / "model.pth")


def test_what_is_missing_is_named(handtraj, samples, data_root):
    causes = {samples / "v1/checkpoint.pth": "give also the config", "small/handtraj": "needs a checkpoint"}
    for argument, cause in causes.items():
        status, _, log = handtraj("test", argument, "--data-root", data_root)
        assert status == 1 and cause in log
