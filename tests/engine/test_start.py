"""Resuming, in mmengine's ways."""

import shutil

import pytest
import torch
from mmengine.config import Config
from mmengine.runner import find_latest_checkpoint

from handtraj_plugin.apis import train
from handtraj_plugin.engine.start import choose_start
from handtraj_plugin.errors import InputError

RUN = {"run/last.pth": "", "run/epoch_1.pth": ""}


@pytest.mark.parametrize(
    "files, in_config, load_from, resume, expected",
    [
        ({}, {}, None, "auto", (None, False)),
        (RUN, {}, None, "auto", ("run/last.pth", True)),
        (RUN | {"run/last_checkpoint": "/moved/epoch_1.pth\n"}, {}, None, True, ("run/epoch_1.pth", True)),
        (RUN | {"run/last_checkpoint": "gone.pth"}, {}, None, True, ("run/last.pth", True)),
        (RUN, {}, None, "run/epoch_1.pth", ("run/epoch_1.pth", True)),
        ({}, {}, None, "other.pth", ("other.pth", True)),
        ({"old/last.pth": ""}, {}, None, "old", ("old/last.pth", True)),
        ({}, dict(load_from="other.pth", resume=True), None, False, ("other.pth", True)),
        (RUN, dict(load_from="run/epoch_1.pth", resume=True), None, False, ("run/epoch_1.pth", True)),
        (RUN, dict(load_from="other.pth", resume=True), None, False, ("run/last.pth", True)),
        ({}, {}, "other.pth", True, ("other.pth", False)),  # a job that may be requeued, in its first turn
        (RUN, {}, "other.pth", True, ("run/last.pth", True)),
        (RUN, {}, None, "other.pth", "already holds"),
        (RUN, {}, "run/last.pth", False, "already holds"),
        ({}, {}, "one.pth", "other.pth", "give one of them"),
    ],
)
def test_where_a_run_starts(files, in_config, load_from, resume, expected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    cfg, folder = Config(in_config), (tmp_path / "run").relative_to(tmp_path)
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            choose_start(cfg, folder, load_from, False, resume)
    else:
        choose_start(cfg, folder, load_from, False, resume)
        assert (cfg.load_from, cfg.resume) == expected


def test_a_named_checkpoint_resumes_beside_a_copied_best(handtraj, checkpoint, data_root, tiny_flags, tmp_path):
    for name in ("copy.pth", "best.pth"):
        shutil.copy(checkpoint, tmp_path / name)
    arguments = ["--data-root", data_root, "--work-dir", tmp_path, *tiny_flags, "train_cfg.max_epochs=2"]
    status, _, log = handtraj("train", "small/handtraj", "--resume", tmp_path / "copy.pth", *arguments)
    assert status == 0 and "Epoch 2/2: loss" in log and "Epoch 1/2: loss" not in log
    assert "score" in torch.load(tmp_path / "best.pth", weights_only=True)["meta"]
    assert find_latest_checkpoint(tmp_path) == str(tmp_path / "last.pth")
    assert handtraj("train", "small/handtraj", "--resume", *arguments)[:2] == (0, f"{tmp_path / 'last.pth'}\n")


def test_mmengines_own_checkpoint_hook_resumes(data_root, tiny, tmp_path):
    hook = dict(_delete_=True, type="CheckpointHook", interval=1, save_best="nlq/mIoU", rule="greater")
    for epochs in 1, 2:
        options = tiny | {"default_hooks.checkpoint": hook, "train_cfg.max_epochs": epochs}
        last = train("small/groundnlq", data_root, work_dir=tmp_path, resume=True, cfg_options=options)
        (tmp_path / f"seen_{epochs}").write_bytes((tmp_path / "epoch_1.pth").read_bytes())
    assert last == tmp_path / "epoch_2.pth" and "model" in torch.load(last, weights_only=True)["meta"]["record"]
    assert (tmp_path / "seen_1").read_bytes() == (tmp_path / "seen_2").read_bytes()  # it did not start over
