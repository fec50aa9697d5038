"""Devices and precision, as far as a CPU can show them."""

import logging
import subprocess
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import torch
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.hooks import Hook

from handtraj_plugin.apis import train
from handtraj_plugin.engine import devices, training_hooks
from handtraj_plugin.engine.config import load_config
from handtraj_plugin.engine.devices import choose_device
from handtraj_plugin.engine.hardware import on_device
from handtraj_plugin.engine.launch import prepare_launch
from handtraj_plugin.engine.optim import AsyncOptimWrapper
from handtraj_plugin.errors import InputError
from handtraj_plugin.models import NLQDataPreprocessor
from handtraj_plugin.registry import HOOKS


@pytest.fixture
def v100(monkeypatch):
    """torch's view of a V100 under a CUDA 13 build."""
    answers = dict(
        is_available=True,
        device_count=1,
        is_bf16_supported=False,
        get_device_capability=(7, 0),
        get_device_name="Tesla V100",
        get_arch_list=["sm_75", "sm_80", "sm_100", "compute_120"],
    )
    for name in answers:
        monkeypatch.setattr(torch.cuda, name, lambda *_, name=name, **__: answers[name])
    monkeypatch.setattr(devices, "default_device", lambda: torch.device("cuda"))
    return answers


def test_a_device_is_named_or_refused(caplog):
    caplog.set_level(logging.INFO, "handtraj_plugin")
    assert choose_device(choose_device("cpu")) == torch.device("cpu") and caplog.text.count("Device: cpu") == 1
    for name in ("gpu", "meta", "cuda:99", "0"):
        with pytest.raises(InputError, match=f"device {name}: "):
            choose_device(name)


def test_a_gpu_that_torch_has_no_code_for(v100, caplog):
    assert choose_device().type == "cpu" and "no code for the Tesla V100" in caplog.text
    with pytest.raises(InputError, match="no code for the Tesla V100"):
        choose_device("cuda")
    v100["get_arch_list"].append("sm_70")
    assert choose_device().type == "cuda"
    cfg = load_config("small/handtraj", amp=True, device=torch.device("cuda"))
    assert cfg.model.amp == "float16" and cfg.optim_wrapper.loss_scale


def test_slurm_jobs_that_would_hang_or_share_a_gpu(v100, monkeypatch):
    for name, value in dict(SLURM_JOB_ID="7", SLURM_PROCID="0", SLURM_NTASKS="8", SLURM_LOCALID="1").items():
        monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match="put srun first"):
        prepare_launch(Config(), "slurm", torch.device("cuda"))
    monkeypatch.setenv("SLURM_STEP_ID", "0")
    with pytest.raises(InputError, match="--ntasks-per-node"):
        prepare_launch(Config(), "slurm", torch.device("cuda"))


def test_a_gpu_that_torch_does_not_see(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(devices.shutil, "which", lambda name: name)
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: SimpleNamespace(returncode=0, stdout=b"A100, 535.1\n"))
    assert "there is a GPU (A100), but torch" in devices.unused_gpu()


def test_a_gpu_run_gets_tf32_and_pinned_memory_and_leaves_the_process_as_it_was():
    cfg, before = Config(dict(train_dataloader=dict(num_workers=2), env_cfg=dict(allow_tf32=True))), get_device()
    with on_device(cfg, torch.device("cuda")):
        assert get_device() == "cuda" and torch.backends.cuda.matmul.allow_tf32
    assert cfg.train_dataloader.pin_memory and cfg.train_dataloader.persistent_workers
    assert get_device() == before and not torch.backends.cuda.matmul.allow_tf32


def test_tf32_can_be_forbidden_in_convolutions_too():
    with on_device(Config(dict(env_cfg=dict(allow_tf32=False))), torch.device("cuda")):
        assert not (torch.backends.cuda.matmul.allow_tf32 or torch.backends.cudnn.allow_tf32)
    assert torch.backends.cudnn.allow_tf32


@pytest.mark.skipif(not hasattr(torch.backends.cudnn, "conv"), reason="this torch has only the older settings")
@pytest.mark.parametrize("allowed", [False, True])
@pytest.mark.parametrize("own", ["tf32", "ieee"])
def test_tf32_is_set_beside_torchs_newer_settings_and_they_are_put_back(allowed, own):
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    with ExitStack() as stack:
        for owner in matmul, cudnn.conv:
            stack.callback(setattr, owner, "fp32_precision", owner.fp32_precision)
            owner.fp32_precision = own
        with on_device(Config(dict(env_cfg=dict(allow_tf32=allowed))), torch.device("cuda")):
            assert matmul.fp32_precision == cudnn.conv.fp32_precision == ("tf32" if allowed else "ieee")
            assert matmul.allow_tf32 == cudnn.allow_tf32 == allowed  # as torch.compile reads them
        assert matmul.fp32_precision == cudnn.conv.fp32_precision == own
    assert cudnn.allow_tf32 and not matmul.allow_tf32


def test_the_recipe_clips_on_a_device_without_foreach():
    """MPS has none, and neither has the meta device, on which no value can be read either."""
    layer = torch.nn.Linear(2, 2, device="meta")
    clip_grad = dict(load_config("small/handtraj").optim_wrapper.clip_grad)
    wrapper = AsyncOptimWrapper(torch.optim.SGD(layer.parameters(), 1), clip_grad=clip_grad)
    wrapper.update_params(layer.weight.sum())
    assert wrapper.grad_norm.is_meta


def test_loss_scaling_keeps_small_gradients_and_skips_an_overflow():
    def moved(loss_scale, factor):
        weight = torch.nn.Parameter(torch.zeros(1))
        wrapper = AsyncOptimWrapper(torch.optim.SGD([weight], 1), loss_scale=loss_scale, clip_grad=dict(max_norm=1))
        wrapper.update_params(weight.half().float().sum() * factor)
        return -weight.item(), wrapper.state_dict().get("loss_scaler", {}).get("scale")

    assert moved(False, 1e-8) == (0, None)
    assert moved(True, 1e-8) == (pytest.approx(1e-8, rel=0.01), 2**16)
    assert moved(True, 100) == (0, 2**15)


@pytest.mark.parametrize("device, non_blocking", [("cuda", True), ("mps", False)])
def test_only_cuda_gets_a_batch_before_its_copy_has_finished(device, non_blocking, monkeypatch):
    asked, mover = [], NLQDataPreprocessor(buckets=False)
    mover._device = torch.device(device)
    monkeypatch.setattr(torch.Tensor, "to", lambda _, __, non_blocking: asked.append(non_blocking))
    mover(dict(inputs=dict(video=torch.zeros(1))))
    assert asked == [non_blocking]


@HOOKS.register_module()
class CallingHook(Hook):
    call = None

    def after_train_iter(self, runner, **_):
        CallingHook.call(runner)


@pytest.fixture
def train_calling(data_root, tiny, tmp_path, monkeypatch):
    def run(call, **options):
        monkeypatch.setattr(CallingHook, "call", call)
        options |= tiny | {"default_hooks.calling": dict(type="CallingHook", priority="LOW")}
        train("small/groundnlq", data_root, work_dir=tmp_path, cfg_options=options)

    return run


def test_a_devices_losses_are_read_only_when_the_log_needs_them(train_calling, monkeypatch):
    monkeypatch.setattr(training_hooks, "_on_host", lambda _: False)
    counts = []

    def count(runner):
        logged = [runner.message_hub.log_scalars.get(f"train/{name}") for name in ("loss", "grad_norm")]
        counts.append({len(one.data[0]) if one else 0 for one in logged})

    train_calling(count, **{"default_hooks.logger.interval": 3})
    assert counts == [{0}, {0}, {3}, {4}]


def test_running_out_of_memory_names_the_clip_and_a_setting(train_calling):
    def ask_too_much(runner):
        runner.model.backbone.embed_video = lambda *_: torch.empty(2**60, dtype=torch.uint8)

    with pytest.raises(InputError, match=r"out of memory at the clip 'generated-train-00.' \(\d+ steps.*batch_size=2"):
        train_calling(ask_too_much)
