import copy
import errno
import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
from mmengine.config import Config
from mmengine.fileio import LocalBackend
from mmengine.hooks import Hook
from mmengine.logging import MessageHub, MMLogger, print_log
from mmengine.registry import DefaultScope

from handtraj_plugin import config_names, config_path
from handtraj_plugin.apis import test as run_test
from handtraj_plugin.apis import train
from handtraj_plugin.engine import memory
from handtraj_plugin.engine.config import load_config
from handtraj_plugin.errors import InputError
from handtraj_plugin.fileio.annotations import read_annotations
from handtraj_plugin.registry import HOOKS, MODELS, OPTIM_WRAPPER_CONSTRUCTORS, VISBACKENDS, build


def load(path):
    return torch.load(path, weights_only=True)


@pytest.mark.parametrize("name", config_names())
def test_every_shipped_config_builds_a_model_that_fits_its_pipelines(name, own_root):
    from handtraj_plugin.apis.check import build_dataset
    from handtraj_plugin.datasets import nlq_collate

    (own_root / "gaze").mkdir()
    sizes = dict(width=16, video_dim=32, text_dim=32)
    cfg = load_config(name, data_root=own_root, cfg_options={f"model.backbone.{k}": v for k, v in sizes.items()})
    model = build(MODELS, cfg.model)
    for loader in cfg.train_dataloader, cfg.val_dataloader, cfg.test_dataloader:
        loss, _ = model.parse_losses(model(**nlq_collate([build_dataset(loader)[0]]), mode="loss"))
        assert loss.isfinite()
    loss.backward()  # DistributedDataParallel refuses a parameter that gets no gradient
    assert [name for name, value in model.named_parameters() if value.requires_grad and value.grad is None] == []
    first, second = (nlq_collate([build_dataset(cfg.test_dataloader)[0]])["inputs"] for _ in range(2))
    torch.testing.assert_close(first, second, atol=0, rtol=0)  # no augmentation in testing


def test_the_papers_recipe():
    cfg = load_config("ego4d/handtraj", cfg_options={"model.backbone.width": 16})
    model, wrapper = build(MODELS, cfg.model), dict(cfg.optim_wrapper)
    constructor = dict(type=wrapper.pop("constructor"), paramwise_cfg=wrapper.pop("paramwise_cfg"))
    groups = build(OPTIM_WRAPPER_CONSTRUCTORS, constructor, optim_wrapper_cfg=wrapper)(model).optimizer.param_groups
    settings = {id(p): (group["lr"], group["weight_decay"]) for group in groups for p in group["params"]}
    assert len(settings) == len(list(model.parameters()))
    expected = {
        "backbone.video_embed.convs.0.weight": (5e-5, 0.05),
        "backbone.stem_blocks.0.add_attn.scale": (5e-5, 0),
        "neck.blocks.0.text_attn.query.weight": (1e-4, 0.05),
        "neck.blocks.0.video_norm.weight": (1e-4, 0),
        "stream_encoders.hands.proj.bias": (1e-4, 0),
    }
    assert {name: settings[id(model.get_parameter(name))] for name in expected} == expected


def test_train_test_and_evaluate_agree(handtraj, checkpoint, data_root, tiny_flags, tmp_path):
    board = "visualizer.vis_backends.0.type=TensorboardVisBackend"
    status, out, log = handtraj(
        "train",
        "small/handtraj",
        "--data-root",
        data_root,
        "--work-dir",
        tmp_path,
        "--load-from",
        checkpoint,
        "--verbose",
        *tiny_flags,
        board,
    )
    assert (status, out) == (0, f"{tmp_path / 'last.pth'}\n") and "gate_hands" in log and "nlq/gate/hands_2" in log
    assert "System environment" in log and list(tmp_path.glob("*/vis_data/events.*"))
    predictions = tmp_path / "val.json"
    arguments = ["--data-root", data_root, "--out", predictions, "--json", *tiny_flags]
    scores = json.loads(handtraj("test", "small/handtraj", tmp_path / "best.pth", *arguments)[1])
    assert scores["overall"]["mIoU"] > 10 and f"nlq/mIoU: {scores['overall']['mIoU']:.4f}" in log
    again = json.loads(
        handtraj("evaluate", predictions, "--annotations", data_root / "annotations/nlq_val.json", "--json")[1]
    )
    assert again["overall"] == pytest.approx(scores["overall"], abs=0.01)


def test_the_terminal_gets_a_line_an_epoch_and_the_folder_the_whole_log(handtraj, data_root, tiny_flags, tmp_path):
    arguments = ["--data-root", data_root, "--work-dir", tmp_path, *tiny_flags, "train_cfg.max_epochs=2"]
    device, first, second = handtraj("train", "small/groundnlq", *arguments)[2].splitlines()
    assert device.startswith("Device: ") and second.startswith("Epoch 2/2: loss ")
    assert re.fullmatch(r"Epoch 1/2: loss [\d.]+; validation R1@0.3 .*; \d\d:\d\d left", first)
    log = next(tmp_path.glob("*/*.log")).read_text()
    assert all(part in log for part in ("System environment", "Hooks will be executed", "Epoch(val)"))


def test_only_the_command_line_changes_the_allocator(handtraj, checkpoint, data_root, tiny, tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(memory, "platform", SimpleNamespace(libc_ver=lambda: asked.append(True) or ("other", "")))
    run_test(train("small/groundnlq", data_root, work_dir=tmp_path, cfg_options=tiny), data_root=data_root)
    assert not asked
    assert handtraj("test", tmp_path / "absent.pth")[0] == 1 and asked


@HOOKS.register_module()
class ScriptedScoresHook(Hook):
    """Replaces the validation scores, and notes the rates and the weights that were validated."""

    priority = "HIGH"  # before EMAHook puts the raw weights back

    def __init__(self, scores):
        self.scores, ScriptedScoresHook.rates, ScriptedScoresHook.weights = scores, [], {}

    def before_train_iter(self, runner, **_):
        self.rates.append(runner.optim_wrapper.param_groups[0]["lr"])

    def after_val_epoch(self, runner, metrics):
        metrics["nlq/R1@0.3"] = self.scores[runner.epoch - 1]
        self.weights[runner.epoch] = copy.deepcopy(dict(runner.model.named_parameters()))


def test_the_rate_warms_up_and_best_is_the_best_epoch_across_a_resume(data_root, tiny, tmp_path):
    options = tiny | {"default_hooks.script": dict(type="ScriptedScoresHook", scores=[10.0, 30.0, 20.0, 30.0, 25.0])}
    train("small/groundnlq", data_root, work_dir=tmp_path, cfg_options=options | {"train_cfg.max_epochs": 4})
    rates, second = np.array(ScriptedScoresHook.rates) / 3e-3, ScriptedScoresHook.weights[2]
    np.testing.assert_allclose(rates[:8], np.linspace(1e-3, 1, 8))
    np.testing.assert_allclose(rates[8:], (1 + np.cos(np.pi * np.arange(8) / 8)) / 2)
    train(
        "small/groundnlq", data_root, work_dir=tmp_path, resume=True, cfg_options=options | {"train_cfg.max_epochs": 5}
    )
    best, last = load(tmp_path / "best.pth"), load(tmp_path / "last.pth")
    assert (best["meta"]["epoch"], best["meta"]["score"]) == (2, 30)
    assert all(torch.equal(best["state_dict"][name], value) for name, value in second.items())
    assert not all(torch.equal(last["state_dict"][name], value) for name, value in second.items())


@pytest.mark.parametrize("command", [["train", "small/handtraj"], ["test", "last.pth"], ["demo"]])
def test_a_folder_that_cannot_be_written_is_noticed_first(handtraj, command, tmp_path):
    (tmp_path / "file").touch()  # which stops root too, unlike permissions
    status, _, log = handtraj(*command, "--work-dir", tmp_path / "file/run")
    assert status == 1 and "file/run: cannot be written" in log


def test_mlflow_gets_names_that_it_accepts(tmp_path):
    logged, backend = {}, build(VISBACKENDS, dict(type="MLflowVisBackend", save_dir=str(tmp_path)))
    backend._env_initialized, backend._mlflow = True, SimpleNamespace(log_metrics=lambda new, _: logged.update(new))
    backend.add_scalars({"nlq/R1@0.3": 1, "nlq/X's? (a)/mIoU": 2})
    assert logged == {"nlq/R1_at_0.3": 1, "nlq/X_s_ _a_/mIoU": 2}


def test_weights_and_biases_gets_the_config_and_no_code(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", wandb := MagicMock())
    build(VISBACKENDS, dict(type="WandbVisBackend", save_dir=str(tmp_path))).add_config(Config(dict(a=1)))
    assert [name for name, *_ in wandb.mock_calls] == ["init", "config.update"]
    assert wandb.init.call_args.kwargs["save_code"] is False and wandb.config.update.call_args.args == ({"a": 1},)


def test_seed_is_the_configs_seed(handtraj, data_root, tiny_flags, tmp_path):
    def weights(name, *options):
        handtraj(
            "train", "small/groundnlq", "--data-root", data_root, "--work-dir", tmp_path / name, *tiny_flags, *options
        )
        return load(tmp_path / name / "last.pth")["state_dict"]["backbone.video_embed.convs.0.weight"]

    seven = weights("flag", "--seed", 7)
    assert torch.equal(seven, weights("key", "randomness.seed=7")) and not torch.equal(seven, weights("default"))


def test_the_callers_logging_outlasts_a_run(data_root, tiny, tmp_path):
    logger = MMLogger.get_instance(name := str(tmp_path), log_file=str(log := tmp_path / "own.log"))
    hub = MessageHub.get_instance(name)
    with DefaultScope.overwrite_default_scope("mmengine"):
        last = train("small/groundnlq", data_root, work_dir=tmp_path, cfg_options=tiny | {"experiment_name": name})
        run_test(last, data_root=data_root)
        assert DefaultScope.get_current_instance().scope_name == "mmengine"
    assert MMLogger.get_current_instance() is logger and MessageHub.get_current_instance() is hub
    print_log("afterwards", "current")
    assert [line.rpartition(" ")[2] for line in log.read_text().splitlines()] == ["afterwards"]
    del MMLogger._instance_dict[name]


class Killed(BaseException):
    pass


@HOOKS.register_module()
class KillHook(Hook):
    def __init__(self, stage):
        self.stage = stage

    def after_train_iter(self, runner, batch_idx, **_):
        if (self.stage, runner.epoch, batch_idx) in (("first epoch", 0, 1), ("training", 2, 1)):
            raise Killed

    def before_val(self, runner):
        if (self.stage, runner.epoch) == ("validation", 1):
            raise Killed


@pytest.fixture(scope="module")
def three_epochs(data_root, tiny, tmp_path_factory):
    options = tiny | {"train_cfg.max_epochs": 3}

    def run(folder, resume=False, **more):
        return train("small/handtraj_plus", data_root, work_dir=folder, resume=resume, cfg_options=options | more)

    return run, run(tmp_path_factory.mktemp("unbroken"))


@pytest.mark.parametrize("stage", ["first epoch", "training", "validation", "full disk"])
def test_resuming_gives_the_unbroken_runs_weights(three_epochs, stage, tmp_path, monkeypatch):
    run, unbroken = three_epochs
    put = LocalBackend.put

    def fill_up(self, content, path):
        put(self, content[: len(content) // 2] if (tmp_path / "best.pth").exists() else content, path)
        if (tmp_path / "best.pth").exists():
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(InputError if stage == "full disk" else Killed):
        if stage == "full disk":
            patch.setattr(LocalBackend, "put", fill_up)
        run(tmp_path, **{"default_hooks.kill": dict(type="KillHook", stage=stage)})
    (tmp_path / ".left-by-a-kill.partial").touch()
    run(tmp_path, resume=True, **{"train_dataloader.num_workers": 2 if stage == "training" else 0})
    for name in ("last.pth", "best.pth"):
        torch.testing.assert_close(
            load(tmp_path / name)["state_dict"], load(unbroken.with_name(name))["state_dict"], atol=0, rtol=0
        )
    assert not list(tmp_path.glob(".*.partial"))


def test_checkpoints_hold_the_average(data_root, tiny, tmp_path):
    """An average that barely moves stays at the weights after the first step, whose rate is a thousandth."""
    slow = [dict(type="EMAHook", momentum=1e-9)]
    stored = load(train("small/groundnlq", data_root, work_dir=tmp_path, cfg_options=tiny | {"custom_hooks": slow}))
    average, raw = stored["state_dict"]["head.reg_scales"], stored["ema_state_dict"]["module.head.reg_scales"]
    assert (average - 1).abs().max() < 1e-5 < 1e-4 < (raw - 1).abs().max()


def test_a_run_resumed_with_other_options_follows_them(three_epochs, tmp_path):
    run, finished = three_epochs
    shutil.copy(finished, tmp_path)
    more = {"train_cfg.max_epochs": 4, "optim_wrapper.optimizer.lr": 0.5, "train_dataloader.batch_size": 3}
    stored = load(run(tmp_path, resume=True, **more))
    assert (stored["meta"]["epoch"], stored["meta"]["iter"]) == (4, 32)
    assert stored["optimizer"]["param_groups"][0]["lr"] == pytest.approx(0.5 * (1 + np.cos(15 * np.pi / 16)) / 2)


def test_the_users_files_survive(handtraj, checkpoint, data_root, tiny_flags, tmp_path):
    (config := tmp_path / "mine.py").write_text(text := f"_base_ = [{config_path('small/handtraj')!r}]  # mine\n")
    assert handtraj("train", config, "--data-root", data_root, "--work-dir", tmp_path, *tiny_flags)[0] == 0
    assert config.read_text() == text
    for out in (tmp_path / "best.pth", tmp_path, config / "out.json"):
        status, _, log = handtraj("test", config, checkpoint, "--data-root", data_root, "--out", out, *tiny_flags)
        assert status == 1 and log.startswith(f"handtraj: error: {out}: ")


def test_a_second_run_does_not_overwrite_the_first(checkpoint, data_root, tiny):
    before = checkpoint.read_bytes()
    with pytest.raises(InputError, match="already holds a run's checkpoints"):
        train("small/handtraj", data_root, work_dir=checkpoint.parent, cfg_options=tiny)
    assert checkpoint.read_bytes() == before


def test_a_loss_that_is_not_finite_names_the_clips(own_root, tiny, tmp_path):
    np.savez(own_root / "video/generated-train-002.npz", features=np.full((112, 32), 3e38, np.float32))
    with pytest.raises(InputError, match=r"is nan in epoch 1, at the clips .*generated-train-002"):
        train("small/groundnlq", own_root, work_dir=tmp_path / "run", cfg_options=tiny | {"model.standardise": False})
    assert not list(tmp_path.glob("run/*.pth"))


@pytest.mark.parametrize(
    "config, option, message",
    [
        ("small/handtraj", "seed=3", "has no key 'seed'"),
        ("small/handtraj", "dataset.step_sec=16/30", "step_sec must be a number such as 0.5333"),
        ("small/handtraj", "dataset.pipeline=[]", "which no transform"),
        ("small/handtraj", "model.stream_encoders.hands.in_dim=3", "a step holds (42, 4)"),
        ("small/handtraj", "param_scheduler.0.end=0", "end should be larger"),
        ("small/handtraj", "train_cfg.max_epochs=0", "at least 1"),
        ("small/nothing", "a=1", "Shipped: ego4d/groundnlq"),
        ("small/handtraj", "model.neck.depth=3", "unexpected keyword argument 'depth'"),
        ("small/handtraj", "optim_wrapper.optimizer.lr=-1", "Invalid learning rate"),
        ("small/handtraj", "optim_wrapper.optimizer.lr=1e-3,2e-3", "--sweep optim_wrapper.optimizer.lr=0.001,0.002"),
        ("small/handtraj", "optim_wrapper.optimizer.lr=fast", "lr must be a number, not 'fast'"),
        ("small/handtraj", "randomness.seed=-1", "the seed must be a whole number from 0"),
        ("small/handtraj", "epochs", "write KEY=VALUE"),
        ("small/handtraj", "custom_hooks.0.ema_type=Gone", "ema_type 'Gone' is not registered"),
        ("small/handtraj", "dataset.data_prefix.text=nowhere", "nowhere: no such folder of text features"),
    ],
)
def test_mistakes_get_a_message(handtraj, data_root, tmp_path, config, option, message):
    status, out, log = handtraj(
        "train", config, "--data-root", data_root, "--work-dir", tmp_path, "--cfg-options", option
    )
    assert (status, out) == (1, "") and message in log


def test_overlapping_splits_are_refused_unless_allowed_and_validation_is_optional(own_root, tiny, tmp_path):
    val = own_root / "annotations/nlq_val.json"
    val.write_bytes(val.with_name("nlq_train.json").read_bytes())
    with pytest.raises(InputError, match="'generated-train-000' is also in nlq_train"):
        train("small/groundnlq", own_root, work_dir=tmp_path / "a", cfg_options=tiny)
    assert train("small/groundnlq", own_root, work_dir=tmp_path / "a", allow_overlap=True, cfg_options=tiny).exists()
    val.unlink()
    assert train("small/groundnlq", own_root, work_dir=tmp_path / "b", cfg_options=tiny).exists()


def test_two_processes_train_and_score_as_one(checkpoint, data_root, tiny, tmp_path):
    """Plain descent without chance, from the same weights: two batches of 5 must move them as one batch of 10 does."""
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        ports = [str(server.getsockname()[1]) for server in (first, second)]
    plain = {
        "load_from": str(checkpoint),
        **{f"model.{name}": 0.0 for name in ("backbone.drop_path", "channel_dropout", "video_dropout", "text_dropout")},
        "optim_wrapper.optimizer": dict(_delete_=True, type="SGD", lr=0.01),
        "optim_wrapper.clip_grad.max_norm": 0.1,  # the loss's scale follows the batch's size
        "param_scheduler": None,
        "train_dataloader.batch_size": 5,
        "train_dataloader.batch_sampler": dict(_delete_=True, type="ClipBatchSampler"),
    }
    cfg = load_config("small/handtraj", data_root=data_root, cfg_options=tiny | plain)
    cfg.train_dataloader.dataset.pipeline = cfg.test_dataloader.dataset.pipeline
    cfg.dump(config := tmp_path / "plain.py")
    tools = Path(__file__).parents[2] / "tools"
    environment = os.environ | dict(PYTHON=sys.executable, PORT=ports[0], OMP_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo")
    command = [tools / "dist_train.sh", config, "2", "--work-dir", tmp_path, "--device", "cpu"]
    assert subprocess.check_output(command, env=environment, text=True) == f"{tmp_path / 'last.pth'}\n"
    alone = train(config, work_dir=tmp_path / "one", device="cpu", cfg_options={"train_dataloader.batch_size": 10})
    start, by_two, by_one = (
        torch.cat([value.flatten() for name, value in load(path)["state_dict"].items() if "normaliser" not in name])
        for path in (checkpoint, tmp_path / "last.pth", alone)
    )
    assert (by_two - by_one).norm() < 0.1 * (by_one - start).norm()

    command = [sys.executable, tools / "test.py", tmp_path / "last.pth", "--data-root", data_root, "--device", "cpu"]
    environment |= dict(MASTER_ADDR="127.0.0.1", MASTER_PORT=ports[1], SLURM_NTASKS="2")
    tasks = [
        subprocess.Popen(
            [*command, "--json", "--launcher", "slurm"],
            env=environment | dict(SLURM_PROCID=rank, SLURM_LOCALID=rank),
            stdout=subprocess.PIPE,
        )
        for rank in "01"
    ]
    two = json.loads(b"".join(task.communicate()[0] for task in tasks))
    one = run_test(tmp_path / "last.pth", data_root=data_root, device="cpu")
    assert [task.returncode for task in tasks] == [0, 0]
    assert two["overall"]["mIoU"] > 10 and two["overall"] == pytest.approx(one["overall"], abs=1e-3)


def test_the_full_size_model_on_ego4ds_annotations(shared, handtraj, tmp_path):
    """Real annotations of a few clips, with random features of the true shapes."""
    rng = np.random.default_rng(0)
    for part in ("annotations", "video", "text", "hands"):
        (tmp_path / part).mkdir()
    lines = (shared / "ego4d-nlq/ego4d_nlq_train_v2.jsonl").read_text().splitlines(keepends=True)
    (tmp_path / "annotations/ego4d_nlq_train_v2.jsonl").write_text("".join(lines[:2] + lines[-2:]))
    for name in ("nlq_val.json", "nlq_test_unannotated.json"):
        content = json.loads((shared / "ego4d-nlq" / name).read_text())
        video = min(
            (video for video in content["videos"] if "'query'" in str(video)), key=lambda video: len(str(video))
        )
        (tmp_path / "annotations" / name).write_text(json.dumps(content | {"videos": [video]}))
    for query in [query for path in tmp_path.glob("annotations/*") for query in read_annotations(path)]:
        steps = round(query.duration_sec * 30 / 16)
        torch.save(torch.randn(steps, 2304), tmp_path / f"video/{query.clip_uid}.pt")
        np.save(tmp_path / f"text/{query.uid}.npy", rng.standard_normal((9, 512)))
        landmarks = rng.random((steps, 2, 21, 4)) * (rng.random((steps, 1, 1, 1)) < 0.41)
        np.savez(tmp_path / f"hands/{query.clip_uid}.npz", landmarks=landmarks, times=np.arange(steps) * 16 / 30)

    root, out = ["--data-root", tmp_path], tmp_path / "challenge.json"
    assert handtraj("check", "ego4d/handtraj", *root)[0] == 0
    assert (
        handtraj("train", "ego4d/handtraj", *root, "--work-dir", tmp_path, "--cfg-options", "train_cfg.max_epochs=1")[0]
        == 0
    )
    command = ["test", "ego4d/handtraj", tmp_path / "last.pth", *root, "--split", "test"]
    assert "give --out" in handtraj(*command)[2]
    assert handtraj(*command, "--out", out)[:2] == (0, "")
    written, asked = json.loads(out.read_text()), read_annotations(tmp_path / "annotations/nlq_test_unannotated.json")
    assert (written["version"], written["challenge"]) == ("1.0", "ego4d_nlq_challenge")
    assert {f"{one['annotation_uid']}_{one['query_idx']}" for one in written["results"]} == {q.uid for q in asked}
    assert all(np.shape(one["predicted_times"]) == (5, 2) for one in written["results"])
