"""No flattering number, and nothing of a run is lost."""

import shutil
import sys

import numpy as np
import pytest
import torch
from mmengine.runner import Runner

from handtraj_plugin import InputError, apis, config_path
from handtraj_plugin.apis.check import check
from handtraj_plugin.apis.extract import extract_text
from handtraj_plugin.apis.study import _folds, study
from handtraj_plugin.checkpoints.reading import read_checkpoint
from handtraj_plugin.datasets import NLQDataset
from handtraj_plugin.datasets.signatures import clip_signatures
from handtraj_plugin.engine.config import load_config, set_feature_widths
from handtraj_plugin.extractors.encoders import build_encoder


def train(root, epochs=1, folder="run", **options):
    settings = {"model.backbone.width": 8, "train_cfg.max_epochs": epochs}
    return apis.train("small/match", root, work_dir=root / folder, progress=False, cfg_options=settings, **options)


@pytest.fixture(scope="module")
def trained(samples, tmp_path_factory):
    root = shutil.copytree(samples / "v1_match/root", tmp_path_factory.mktemp("runs") / "root")
    apis.export(train(root), root / "run/last.onnx")
    return root


@pytest.fixture
def root(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "root")


@pytest.fixture
def label(root, samples):
    def write(split, text, mode="w"):
        with (root / f"annotations/{split}.csv").open(mode) as file:
            file.write(text)
        extract_text(root, build_encoder(str(samples / "v1_match/siglip")))

    return write


def copy_clip(root, name, *, noise=0.0):
    with np.load(root / "video/a.npz") as file:
        arrays = dict(file)
    np.savez(root / f"video/{name}.npz", **(arrays | dict(features=arrays["features"] + noise)))


@pytest.mark.parametrize("model", ["last.pth", "last.onnx"])
@pytest.mark.parametrize("split", ["val", "test"])
def test_training_labels_in_another_split_are_not_scored(handtraj, root, split, model):
    shutil.copy(root / "annotations/train.csv", root / f"annotations/{split}.csv")
    assert any("is also in train.csv" in fault for fault in check("small/match", root).faults)
    (root / "annotations/train.csv").unlink()  # the checkpoint knows by itself
    command = "test", root / "run" / model, "--data-root", root, "--split", split
    status, out, log = handtraj(*command)
    assert status == 1 and not out and "is trained on the clip 'a' (2 such clips)" in log
    assert handtraj(*command, "--allow-overlap")[0] == 0


@pytest.mark.parametrize("noise", [0, 1e-3], ids=["copied", "extracted again"])
def test_a_training_clip_is_recognised_under_another_name(root, label, noise):
    copy_clip(root, "renamed", noise=noise)
    label("val", "video,query,start,end\nrenamed,red,0,2\n")
    assert any("'renamed'" in fault for fault in check("small/match", root).faults)
    with pytest.raises(InputError, match="the clip 'renamed'"):
        apis.test(root / "run/last.pth", data_root=root, progress=False)
    with pytest.raises(InputError, match="the clip 'renamed'"):
        train(root, folder="again")


def test_a_warm_start_remembers_the_clips_of_its_weights(root, label):
    first, second = ((root / f"annotations/{split}.csv").read_text() for split in ("train", "val"))
    (root / "annotations/val.csv").unlink()
    label("train", second)
    last = train(root, folder="more", load_from=root / "run/last.pth")
    label("val", first)
    with pytest.raises(InputError, match="the clip 'a'"):
        apis.test(last, data_root=root, progress=False)


def test_copies_of_a_clip_share_a_fold_and_blank_clips_are_not_copies(root, label):
    copy_clip(root, "z")
    label("train", "\nz,red,0,2\n", "a")
    assert _folds(NLQDataset(data_root=root, split="train"), "video") == [["a", "z"], ["b"]]
    for name in "abz":
        np.savez(root / f"video/{name}.npz", features=np.zeros((12, 8)))
    assert not any(clip_signatures(NLQDataset(data_root=root, split="train")).values())


@pytest.mark.parametrize("epochs", [1, 2], ids=["finished", "unfinished"])
def test_resuming_after_labels_were_added_says_what_to_run(root, label, epochs):
    before = (root / "run/last.pth").read_bytes()
    label("train", "\na,green red blue,1,2\n", "a")
    with pytest.raises(InputError, match=r"other labels.*without --resume"):
        train(root, epochs, resume=True)
    assert (root / "run/last.pth").read_bytes() == before


def test_resuming_a_finished_run_says_that_nothing_was_trained(root, caplog):
    train(root, resume=True)
    assert "nothing is left to train" in caplog.text


def test_a_kept_checkpoint_keeps_its_private_file(root):
    run = root / "run"
    kept = shutil.copy(run / "last.pth", run / "v1.pt")
    torch.save({}, strangers := run / "exemplars-0123456789abcdef.pth.private")
    train(root, 3, resume=True)
    named = {read_checkpoint(path)["meta"]["private"] for path in (kept, run / "last.pth", run / "best.pth")}
    assert {path.name for path in run.glob("*.pth.private")} == {*named, strangers.name}


def test_with_val_trains_on_both_splits(root):
    last = train(root, folder="both", with_val=True)
    assert not (root / "both/best.pth").exists()
    with pytest.raises(InputError, match="is trained on the clip 'c'"):
        apis.test(last, data_root=root, progress=False)


def test_an_interval_keeps_numbered_checkpoints_with_their_private_files(root):
    hook = {"default_hooks.checkpoint.interval": 2, "default_hooks.checkpoint.max_keep_ckpts": 2}
    options = hook | {"model.backbone.width": 8, "train_cfg.max_epochs": 7}
    folder = apis.train("small/match", root, work_dir=root / "kept", progress=False, cfg_options=options).parent
    kept = {path.name: read_checkpoint(path)["meta"] for path in folder.glob("epoch_*.pth")}
    assert {name: meta["epoch"] for name, meta in kept.items()} == {"epoch_4.pth": 4, "epoch_6.pth": 6}
    assert all((folder / meta["private"]).exists() for meta in kept.values())


def test_custom_imports_are_found_in_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    for name, text in {
        "in_cwd/__init__.py": "",
        "configs/own.py": "custom_imports = dict(imports=['in_cwd'])\nmodel = dict()",
    }.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    load_config("configs/own.py")
    assert sys.modules.pop("in_cwd")


def test_no_other_way_scores_the_training_clips(root, samples, tmp_path):
    options = {"model.backbone.width": 8, "load_from": str(root / "run/last.pth")}
    with pytest.raises(InputError, match="is trained on the clip 'a'"):
        study("small/match", root, folds=2, work_dir=tmp_path / "study", cfg_options=options)

    options |= {"dataset.ann_file": "annotations/train.csv", "work_dir": str(tmp_path / "bare")}
    cfg = load_config("small/match", data_root=root, cfg_options=options)
    set_feature_widths(cfg, dict(video_dim=8, text_dim=8))
    with pytest.raises(InputError, match="is trained on the clip 'a'"):
        Runner.from_cfg(cfg).val()

    for model in "match.pth", "match.onnx":  # which know no clips
        with pytest.raises(InputError, match="the training split has the clip 'a'"):
            apis.test(samples / "v2" / model, data_root=root, cfg_options={"dataset.ann_file": "annotations/train.csv"})


def test_a_study_chooses_no_checkpoint_and_takes_one_config_twice(root, tmp_path):
    configs, options = (
        ["small/match", config_path("small/match")],
        {"model.backbone.width": 8, "train_cfg.max_epochs": 1},
    )
    first, second, _ = study(configs, root, seeds=1, workers=1, work_dir=tmp_path / "study", cfg_options=options)[
        "rows"
    ]
    assert first["mIoU"] == second["mIoU"] and not list(tmp_path.glob("study/**/best.pth"))
