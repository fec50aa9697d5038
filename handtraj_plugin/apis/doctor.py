"""``handtraj doctor``: whether this machine and its libraries train, save and answer as they should."""

import json
import math
import platform
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import numpy as np
import torch

from .. import __version__
from ..engine.devices import DeviceName, choose_device, describe_device, half_precision, unused_gpu
from .doctor_video import check_asking, check_encoder, check_hands, check_video

_LIBRARIES = (
    "torch",
    "mmengine",
    "mmcv",
    "mmcv-lite",
    "numpy",
    "av",
    "transformers",
    "ai-edge-litert",
    "mediapipe",
    "onnxruntime",
)
_MODELS = ("handtraj", "handtraj_match")
_OPTIONS = {
    "model.backbone.width": 32,
    "train_dataloader.num_workers": 1,
    "default_hooks.checkpoint.save_best": "nlq/mIoU",
}
_TOLERANCES = {False: 0.01, True: 0.1}  # of a step's score, as a share of the largest: in float32, and in 16 bits


@dataclass(frozen=True)
class Check:
    name: str
    detail: str
    passed: bool | None = None  # None for a fact, or for what was not tried

    def __str__(self) -> str:
        verdict = {True: "ok", False: "FAILED", None: ""}[self.passed]
        return f"{verdict:7}{self.name + ':':33}{self.detail}"


def doctor(device: DeviceName = None) -> Iterator[Check]:
    """The report's lines, each as soon as it is known. Nothing is downloaded, and nothing is left behind."""
    yield Check("handtraj", __version__)
    yield Check("System", f"{platform.platform()}, Python {platform.python_version()}")
    yield Check("Libraries", ", ".join(f"{name} {version}" for name in _LIBRARIES if (version := _version(name))))
    if problem := unused_gpu():
        yield Check("GPU", problem, passed=False if device in (None, "auto") else None)
    chosen = choose_device(device)
    half = half_precision(chosen)
    cuda = f"; torch is built for CUDA {torch.version.cuda}" if torch.version.cuda else ""
    yield Check("Device", describe_device(chosen) + cuda)
    yield Check("Precision", f"float32; with --amp, {str(half or 'also float32').removeprefix('torch.')}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for model, amp in product(_MODELS, (False, True) if half else (False,)):
            suffix = f" {model}{', --amp' * amp}"
            yield (trained := _attempt(f"Training{suffix}", partial(_train, folder, model, chosen, amp)))
            if trained.passed and (amp or chosen.type != "cpu"):
                yield _attempt(f"Answers{suffix}", partial(_compare, folder, model, chosen, amp))
        for name, libraries, check in (
            ("Video", ["av"], partial(check_video, folder)),
            ("Encoder", ["transformers"], partial(check_encoder, folder, chosen)),
            ("Asking", ["av", "transformers"], partial(check_asking, folder, chosen)),
            ("Hands", ["ai_edge_litert"], partial(check_hands, folder)),
        ):
            missing = [library for library in libraries if not find_spec(library)]
            yield Check(name, f"no {missing[0]} here") if missing else _attempt(name, check)


def _version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def _attempt(name: str, check: Callable[[], str]) -> Check:
    try:
        return Check(name, check(), passed=True)
    except Exception as error:  # finding these is the purpose
        return Check(name, f"{type(error).__name__}: {' '.join(str(error).split())}", passed=False)


def _train(folder: Path, model: str, device: torch.device, amp: bool) -> str:
    from ..checkpoints.reading import read_checkpoint
    from ..datasets.generated import generate
    from .testing import test
    from .training import train

    root, run = folder / "data", folder / f"{model}_{amp}"
    if not root.exists():
        generate(root, train_clips=4, val_clips=3)
    fit = partial(train, f"small/{model}", root, work_dir=run, device=device, amp=amp, progress=False)
    for epochs in 1, 2:
        fit(resume=epochs > 1, cfg_options=_OPTIONS | {"train_cfg.max_epochs": epochs})
    logs = sorted(run.glob("*/vis_data/2*.json"))
    logged = [json.loads(line) for log in logs for line in log.read_text().splitlines()]
    first, *_, last = (line for line in logged if "loss" in line)
    if not last["loss"] < first["loss"]:
        raise ValueError(f"the loss went from {first['loss']:.3f} to {last['loss']:.3f}")
    saved = read_checkpoint(run / "best.pth")["meta"]["score"]
    scores = test(run / "best.pth", data_root=root, device=device, amp=amp, progress=False) or {}
    if not math.isclose(loaded := scores["overall"]["mIoU"], saved, abs_tol=0.01 if device.type == "cpu" else 1):
        raise ValueError(f"mIoU was {saved:.2f} before the save, and is {loaded:.2f} after the load")
    return f"the loss fell in {last['step']} steps; saved, resumed, loaded and scored as before"


def _compare(folder: Path, model: str, device: torch.device, amp: bool) -> str:
    timelines = partial(_timelines, folder / f"{model}_{amp}/best.pth", folder / "data")
    reference, found = timelines(torch.device("cpu"), False), timelines(device, amp)
    error = np.abs(found - reference).max() / np.abs(reference).max()
    result = f"scores on {device} differ by {error:.2%} from the CPU's in float32"
    if not error <= _TOLERANCES[amp]:
        raise ValueError(result)
    return result


def _timelines(path: Path, root: Path, device: torch.device, amp: bool) -> np.ndarray:
    """Each query's score at each step. Spans would not do: in a model so new, near ties decide their order."""
    from ..checkpoints.reading import read_checkpoint
    from ..checkpoints.weights import load_model
    from ..datasets import nlq_collate
    from ..engine.fitted_config import checkpoint_config
    from ..registry import MODELS, build
    from .check import build_dataset

    stored = read_checkpoint(path)
    cfg = checkpoint_config(path, stored, data_root=root, device=device, amp=amp)
    model, dataset = build(MODELS, cfg.model), build_dataset(cfg.test_dataloader)
    load_model(model, path, stored)
    samples = model.to(device).eval().test_step(nlq_collate(dataset.__getitems__(range(len(dataset)))))
    return np.concatenate([sample.prediction.timeline for sample in samples])
