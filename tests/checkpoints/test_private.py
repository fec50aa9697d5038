"""A model's file can be handed on, and older files still answer as they did."""

import json
import shutil
import stat
import sys

import numpy as np
import pytest
import torch
from mmengine.runner import Runner

from handtraj_plugin.apis import export, train
from handtraj_plugin.apis import test as run_test
from handtraj_plugin.apis.study import study
from handtraj_plugin.checkpoints.reading import move_checkpoint, read_checkpoint
from handtraj_plugin.engine.config import load_config

TINY = {"model.backbone.width": 8, "train_cfg.max_epochs": 3, "train_cfg.val_interval": 1}


def spans_in(path):
    return np.concatenate([one["predicted_times"] for one in json.loads(path.read_text())["results"]])


@pytest.fixture
def spans(handtraj, samples, tmp_path):
    """What ``handtraj test`` answers on the sample root, and its log."""

    def run(*args):
        status, _, log = handtraj(
            "test", "--data-root", samples / "v1_match/root", "--out", tmp_path / "out.json", *args
        )
        assert status == 0, log
        return spans_in(tmp_path / "out.json"), log

    return run


@pytest.fixture(scope="module")
def run(samples, tmp_path_factory):
    folder, root = tmp_path_factory.mktemp("alice"), samples / "v1_match/root"
    options = TINY | {"dataset.data_prefix.text": str(shutil.copytree(root / "text", folder / "text"))}
    train("small/match", root, work_dir=folder, progress=False, cfg_options=options)
    export(folder / "last.pth", folder / "last.onnx")
    return folder


@pytest.mark.parametrize("name", ["last.pth", "best.pth", "last.onnx"])
def test_a_model_holds_no_path_and_no_example(run, samples, name):
    content = (run / name).read_bytes()
    assert all(path.encode() not in content for path in (run.name, str(samples.parent.parent), sys.prefix))
    private = torch.load(run / read_checkpoint(run / "last.pth")["meta"]["private"], weights_only=True)
    assert private["exemplars.prototypes"].any(1).sum() == 6
    for key in "exemplars.prototypes", "exemplars.questions", "backbone.recent":
        assert all(row[:4].numpy().tobytes() not in content for row in private[key] if row.any())


def test_a_run_keeps_only_the_private_files_in_use_and_for_its_owner(run):
    used = {read_checkpoint(path)["meta"]["private"] for path in run.glob("*.pth")}
    assert {path.name for path in run.glob("*.pth.private")} == used
    assert sys.platform == "win32" or {stat.S_IMODE(path.stat().st_mode) for path in run.glob("*.private")} == {0o600}


@pytest.mark.parametrize("name", ["last.pth", "last.onnx"])
def test_the_private_file_is_used_where_it_lies_beside_the_model(run, spans, tmp_path, name):
    whole, log = spans(run / name)
    assert "Using the private file" in log
    np.testing.assert_allclose(whole, spans(run / "last.pth")[0], atol=0.01)
    alone, log = spans(shutil.copy(run / name, tmp_path))
    assert "is not beside it" in log and not np.array_equal(whole, alone)
    np.testing.assert_allclose(alone, spans(run / "last.pth", "--cfg-options", "model.exemplars=None")[0], atol=0.01)


def test_a_moved_checkpoint_takes_its_private_file_and_a_damaged_one_is_named(handtraj, run, spans, samples, tmp_path):
    move_checkpoint(shutil.copy(run / "last.pth", run / "copy.pth"), moved := tmp_path / "model.pth")
    assert np.array_equal(spans(moved)[0], spans(run / "last.pth")[0])
    [private] = tmp_path.glob("*.private")
    private.write_bytes(private.read_bytes()[:999])
    status, _, log = handtraj("test", moved, "--data-root", samples / "v1_match/root")
    assert status == 1 and f"{private.name}: " in log


@pytest.mark.parametrize("how", ["alone", "config", "onnx", "exported"])
@pytest.mark.parametrize("version", ["v1_match", "v2", "v3"])
def test_a_stored_match_model_keeps_its_answers(samples, spans, tmp_path, how, version):
    folder = samples / version
    model = folder / ("match.onnx" if how == "onnx" else "match.pth")
    if how == "exported":
        model = export(model, tmp_path / "again.onnx")
    found, _ = spans(*["small/handtraj_match"] * (how == "config"), model)
    np.testing.assert_allclose(found, spans_in(folder / "match.json"), atol=0.01)


def test_a_version_1_match_run_resumes_into_a_file_that_can_be_handed_on(samples, tmp_path):
    root, options = samples / "v1_match/root", {"train_cfg.max_epochs": 13}
    shutil.copy(samples / "v1_match/match.pth", tmp_path / "last.pth")
    last = train("small/handtraj_match", root, work_dir=tmp_path, resume=True, progress=False, cfg_options=options)
    stored = torch.load(last, weights_only=True)
    assert stored["meta"]["epoch"] == 13 and stored["meta"]["record"]["model"]["backbone"]["token_weight"] == 0
    assert "private" not in stored and not any("exemplars" in name for name in stored["state_dict"])
    assert "CutAnswers" not in str(stored["meta"]["record"]["training"])  # which its config has gained since
    assert run_test(last, data_root=root, progress=False)["overall"]["R1@0.3"] > 60


def test_a_model_without_exemplars_needs_no_private_file(samples, spans, tmp_path):
    options = TINY | {"model.exemplars": None, "train_cfg.max_epochs": 1}
    last = train("small/match", samples / "v1_match/root", work_dir=tmp_path, progress=False, cfg_options=options)
    assert "private" not in spans(last)[1]
    export(last, tmp_path / "model.onnx")
    assert not list(tmp_path.glob("*.onnx.private"))


def test_mmengines_hook_keeps_private_files_beside_its_checkpoints(samples, tmp_path):
    hook = dict(_delete_=True, type="CheckpointHook", interval=1, max_keep_ckpts=1, out_dir=str(tmp_path / "out"))
    options = TINY | {"model.backbone.video_dim": 8, "model.backbone.text_dim": 8, "default_hooks.checkpoint": hook}
    options |= dict(work_dir=str(tmp_path / "run"), resume=True)
    for epochs in 3, 4:
        options["train_cfg.max_epochs"] = epochs
        runner = Runner.from_cfg(load_config("small/match", data_root=samples / "v1_match/root", cfg_options=options))
        runner.train()
    assert "nlq/mIoU" in runner.test()  # though the checkpoint that it resumed from is gone
    last, private = sorted((tmp_path / "out/run").iterdir())
    assert last.name == "epoch_4.pth" and read_checkpoint(last)["meta"]["private"] == private.name


def test_a_resumed_run_keeps_its_seed(samples, tmp_path):
    def weights(name, epochs, **options):
        settings = TINY | {"train_cfg.max_epochs": epochs, "param_scheduler": None}
        root = samples / "v1_match/root"
        last = train("small/match", root, work_dir=tmp_path / name, progress=False, cfg_options=settings, **options)
        return read_checkpoint(last)["state_dict"]["backbone.video_embed.weight"]

    weights("broken", 1, seed=3)
    assert weights("broken", 2, resume=True).equal(weights("whole", 2, seed=3))


def test_a_folds_checkpoint_is_not_scored_on_the_training_split(samples, tmp_path):
    root, options = samples / "v1_match/root", TINY | {"train_cfg.max_epochs": 1}
    study("small/match", root, seeds=1, folds=2, workers=1, work_dir=tmp_path, cfg_options=options)
    last = next(tmp_path.glob("small_match-*/seed0-fold0/last.pth"))
    assert run_test(last, data_root=root, progress=False)["overall"]["n"] == 3  # the training split has 6
