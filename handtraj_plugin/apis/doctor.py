"""``handtraj doctor``: whether this machine and its libraries train, save and answer as they should."""

import json
import math
import platform
import re
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch

from .. import __version__
from ..engine.devices import DeviceName, choose_device, describe_device, half_precision, unused_gpu

_LIBRARIES = ("torch", "mmengine", "mmcv", "mmcv-lite", "numpy", "av", "transformers", "mediapipe", "onnxruntime")
_OPTIONS = {
    "model.backbone.width": 32,
    "train_cfg.max_epochs": 2,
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
        return f"{verdict:7}{self.name + ':':17}{self.detail}"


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
        for amp in (False, True) if half else (False,):
            suffix = ", --amp" * amp
            yield (trained := _attempt(f"Training{suffix}", partial(_train, folder, chosen, amp)))
            if trained.passed and (amp or chosen.type != "cpu"):
                yield _attempt(f"Answers{suffix}", partial(_compare, folder, chosen, amp))
        for name, library, check in (
            ("Video", "av", _video),
            ("Encoders", "transformers", _encoders),
            ("Hands", "mediapipe", _hands),
        ):
            yield _attempt(name, partial(check, folder)) if find_spec(library) else Check(name, f"no {library} here")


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


def _train(folder: Path, device: torch.device, amp: bool) -> str:
    from ..checkpoints.reading import read_checkpoint
    from ..datasets.generated import generate
    from .testing import test
    from .training import train

    root, run = folder / "data", folder / f"amp_{amp}"
    if not root.exists():
        generate(root, train_clips=4, val_clips=3)
    train("small/handtraj", root, work_dir=run, device=device, amp=amp, progress=False, cfg_options=_OPTIONS)
    logged = map(json.loads, next(run.glob("*/vis_data/2*.json")).read_text().splitlines())
    first, *_, last = (line for line in logged if "loss" in line)
    if not last["loss"] < first["loss"]:
        raise ValueError(f"the loss went from {first['loss']:.3f} to {last['loss']:.3f}")
    saved = read_checkpoint(run / "best.pth")["meta"]["score"]
    scores = test(run / "best.pth", data_root=root, device=device, amp=amp, progress=False) or {}
    if not math.isclose(loaded := scores["overall"]["mIoU"], saved, abs_tol=0.01 if device.type == "cpu" else 1):
        raise ValueError(f"mIoU was {saved:.2f} before the save, and is {loaded:.2f} after the load")
    return f"the loss fell in {last['step']} steps; saved, loaded and scored as before"


def _compare(folder: Path, device: torch.device, amp: bool) -> str:
    reference, found = _timelines(folder, amp, torch.device("cpu"), False), _timelines(folder, amp, device, amp)
    error = np.abs(found - reference).max() / np.abs(reference).max()
    result = f"scores on {device} differ by {error:.2%} from the CPU's in float32"
    if not error <= _TOLERANCES[amp]:
        raise ValueError(result)
    return result


def _timelines(folder: Path, trained_with_amp: bool, device: torch.device, amp: bool) -> np.ndarray:
    """Each query's score at each step. Spans would not do: in a model so new, near ties decide their order."""
    from ..checkpoints.reading import read_checkpoint
    from ..checkpoints.weights import load_model
    from ..datasets import nlq_collate
    from ..engine.fitted_config import checkpoint_config
    from ..registry import MODELS, build
    from .check import build_dataset

    stored = read_checkpoint(path := folder / f"amp_{trained_with_amp}/best.pth")
    cfg = checkpoint_config(path, stored, data_root=folder / "data", device=device, amp=amp)
    model, dataset = build(MODELS, cfg.model), build_dataset(cfg.test_dataloader)
    load_model(model, path, stored)
    samples = model.to(device).eval().test_step(nlq_collate(dataset.__getitems__(range(len(dataset)))))
    return np.concatenate([sample.prediction.timeline for sample in samples])


def _video(folder: Path) -> str:
    import av

    from ..video.reader import frames_at

    colours = np.array([(200, 40, 40), (40, 40, 200)], np.uint8)
    with av.open(str(path := folder / "clip.mp4"), "w") as container:
        stream = container.add_stream("libx264", rate=10, width=64, height=48)
        for colour in colours.repeat(5, 0):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.tile(colour, (48, 64, 1)))))
        container.mux(stream.encode())
    found = np.array([frame.mean((0, 1)) for frame in frames_at(path, [0.2, 0.7], 64)])
    if np.abs(found - colours).max() > 10:
        raise ValueError(f"the colours {colours.tolist()} came back as {found.round().tolist()}")
    return "H.264 written and read back"


def _encoders(folder: Path) -> str:
    import transformers

    settings = dict(image_processor_type="SiglipImageProcessor", size=dict(height=32, width=32))
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    config = transformers.SiglipVisionConfig(hidden_size=24, intermediate_size=24, num_hidden_layers=1, image_size=32)
    pixels = processor(images=[np.zeros((48, 64, 3), np.uint8)], return_tensors="pt")["pixel_values"]
    if not transformers.SiglipVisionModel(config)(pixels).pooler_output.isfinite().all():
        raise ValueError("a frame's features are not finite")
    return "a frame went through a SigLIP of random weights"


def _hands(folder: Path) -> str:
    from ..extractors.hands import HandDetector
    from ..fileio.folders import cache_dir

    if [int(part) for part in re.findall(r"\d+", _version("mediapipe") or "")] >= [0, 10, 34]:
        raise ValueError("this MediaPipe may report usage to Google: pip install 'mediapipe<0.10.34'")
    frame = np.zeros((48, 64, 3), np.uint8)
    if not any(cache_dir().glob("hand_landmarker.task")):
        import mediapipe

        mediapipe.Image(mediapipe.ImageFormat.SRGB, frame)  # which loads its native library
        return "MediaPipe starts; its model is fetched on first use"
    with HandDetector().tracker() as tracker:
        tracker.add(0.0, frame)
    return "MediaPipe searched a frame"
