"""The two sides of ``benchmark.py``. Each runs in a process of its own, so that its memory is its own."""

import io
import json
import os
import re
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from handtraj_plugin.engine.devices import default_device

_PEER_CONFIG = "configs/ego4d_nlq_v2_internvideo_1e-4.yaml"
_SEED = 0
_ANSWER_STEPS, _ANSWERS_PER_CLIP = 8, 11
_FURTHER_QUESTIONS = 200  # a round must outlast the spinning of the last side's idle threads
Answers = dict[str, np.ndarray]  # by query, rows of start, end and score


@dataclass(frozen=True)
class Side:
    """One thing to time: ours with ``config``, or GroundNLQ from the checkout ``peer``."""

    root: Path
    weights: Path
    train: bool = False
    amp: bool = False
    batch_size: int = 0  # 0 keeps the config's
    config: str = "ego4d/groundnlq_released"
    options: tuple[tuple[str, Any], ...] = ()
    peer: Path | None = None
    ask: str | None = None  # "first" or "further": one question about a clip that is in memory
    time_encoders: bool = False  # which makes a GPU wait in mid-pass
    cpu_time: bool = False


@dataclass(frozen=True)
class Round:
    seconds: float  # for each query
    answers: Answers
    encoder_seconds: float  # the part spent in stream encoders
    resting_bytes: int
    peak_bytes: int


_work: Callable[[], tuple[int, Answers]]
_encoder_times: list[float] = []
_resting_bytes = 0
_clock = time.perf_counter


def _now() -> float:
    if default_device().type == "cuda":
        torch.cuda.synchronize()
    return _clock()


def _memory(field: str) -> int:
    if default_device().type == "cuda":
        return torch.cuda.max_memory_allocated() if field == "VmHWM" else torch.cuda.memory_allocated()
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def set_up(side: Side) -> None:
    global _work, _resting_bytes, _clock
    _clock = time.process_time if side.cpu_time else time.perf_counter
    torch.manual_seed(_SEED)
    os.environ["HANDTRAJ_CACHE"] = str(side.root.with_name("cache"))
    # Each side trains as it would by itself. Answers are compared in true float32, and convolutions default to TF32.
    torch.backends.cudnn.allow_tf32 = side.train
    torch.backends.cuda.matmul.allow_tf32 = side.train and not side.peer
    with redirect_stdout(io.StringIO()):
        _work = _peer(side, side.peer) if side.peer else _ours(side)
    if default_device().type == "cuda":  # forget the peak that loading reached
        torch.cuda.reset_peak_memory_stats()
    else:
        Path("/proc/self/clear_refs").write_text("5")
    _resting_bytes = _memory("VmRSS")


def run_round() -> Round:
    _encoder_times.clear()
    start = _now()
    queries, answers = _work()
    seconds = (_now() - start) / queries
    return Round(seconds, answers, sum(_encoder_times) / queries, _resting_bytes, _memory("VmHWM"))


def _ours(side: Side) -> Callable[[], tuple[int, Answers]]:
    from mmengine.optim import build_optim_wrapper
    from mmengine.registry import init_default_scope
    from mmengine.runner import Runner

    from handtraj_plugin.checkpoints.reading import read_checkpoint
    from handtraj_plugin.checkpoints.weights import fit_weights
    from handtraj_plugin.engine.config import load_config
    from handtraj_plugin.engine.memory import keep_freed_memory
    from handtraj_plugin.registry import MODELS, SCOPE

    init_default_scope(SCOPE)
    keep_freed_memory()
    cfg = load_config(side.config, data_root=side.root, amp=side.amp, cfg_options=dict(side.options))
    model = MODELS.build(cfg.model)
    if side.weights.exists() and cfg.model.backbone.type == "GroundNLQBackbone":
        model.load_state_dict(fit_weights(read_checkpoint(side.weights), model, warm_start=True))
    if exemplars := getattr(model, "exemplars", None):  # full, as after training on many labels
        for kept in exemplars.prototypes, exemplars.questions:
            kept.normal_()
        exemplars.lengths.fill_(_ANSWER_STEPS)
        exemplars.ages.copy_(torch.arange(len(exemplars.ages)) // _ANSWERS_PER_CLIP)
    model.to(default_device()).train(side.train)
    for encoder in model.stream_encoders.values() if side.time_encoders else ():
        encoder.register_forward_pre_hook(lambda *_: _encoder_times.append(-_now()))
        encoder.register_forward_hook(lambda *_: _encoder_times.append(_now()))
    loader = cfg.train_dataloader if side.train else cfg.test_dataloader
    loader.update(num_workers=0, batch_size=side.batch_size or loader.batch_size, pin_memory=torch.cuda.is_available())
    # A real data set does not fit in memory. Training reads each clip many times, and testing once.
    loader.dataset.update(memory_mb=0, unpack=side.train)
    batches = Runner.build_dataloader(loader, seed=_SEED)

    def test() -> tuple[int, Answers]:
        found = [sample.prediction for batch in batches for sample in model.test_step(batch)]
        return len(found), {one.uid: np.column_stack([one.spans_sec, one.scores]) for one in found}

    if side.ask:
        return _asking(model, model.data_preprocessor(next(iter(batches))), side.ask == "further")
    if not side.train:
        return test
    wrapper = build_optim_wrapper(model, cfg.optim_wrapper)
    average = MODELS.build(dict(type=cfg.custom_hooks[0].ema_type, model=model))

    def train() -> tuple[int, Answers]:
        for batch in batches:
            model.train_step(batch, wrapper)
            average.update_parameters(model)
        return len(batches.dataset), {}

    return train


def _asking(model: Any, batch: dict, further: bool) -> Callable[[], tuple[int, Answers]]:
    inputs, repeats = batch["inputs"], _FURTHER_QUESTIONS if further else 1
    with torch.no_grad():
        encoded = model.encode(inputs) if further else None

    @torch.no_grad()
    def ask() -> tuple[int, Answers]:
        for _ in range(repeats):
            model.answer(encoded or model.encode(inputs), inputs, batch["data_samples"])
        return repeats, {}

    return ask


def _peer(side: Side, checkout: Path) -> Callable[[], tuple[int, Answers]]:
    sys.path[:0] = [str(checkout), str(checkout / "libs/utils")]
    from libs.core import load_config
    from libs.datasets import make_dataset
    from libs.modeling import make_meta_arch
    from libs.utils import ModelEma, make_optimizer

    cfg = load_config(str(checkout / _PEER_CONFIG))
    model = make_meta_arch(cfg["model_name"], **cfg["model"])
    type(model).device = default_device()
    if not side.weights.exists():
        with torch.no_grad():  # as they start, the branches' scales and the norms' biases would hide any disagreement
            for name, value in model.named_parameters():
                if "drop_path" in name or re.search(r"(ln\d|norm).*bias", name):
                    value.normal_(std=0.2)
            model.reg_head.offset_head.conv.bias.fill_(2)
        torch.save({"state_dict": model.state_dict()}, side.weights)
    model.load_state_dict(torch.load(side.weights, weights_only=True)["state_dict"])
    model.to(default_device()).train(side.train)
    paths = dict(video_feat_dir="video", text_feat_dir="text", val_text_feat_dir="text")
    paths |= {f"{split}_jsonl_file": f"annotations/ego4d_nlq_{split}_v2.jsonl" for split in ("train", "val")}
    cfg["dataset"].update({key: str(side.root / path) for key, path in paths.items()})
    for stale in ("trunc_thresh", "crop_ratio"):  # in its config, but its dataset refuses them
        cfg["dataset"].pop(stale, None)
    dataset = make_dataset(cfg["dataset_name"], side.train, ["split"], **cfg["dataset"])
    batches = torch.utils.data.DataLoader(dataset, side.batch_size, collate_fn=list)

    @torch.no_grad()
    def test() -> tuple[int, Answers]:
        found = [pair for batch in batches for pair in zip(batch, model(batch), strict=True)]
        return len(found), {item["query_id"]: np.column_stack([out["segments"], out["scores"]]) for item, out in found}

    if not side.train:
        return test
    optimizer, average = make_optimizer(model, cfg["opt"]), ModelEma(model)

    def train() -> tuple[int, Answers]:
        for batch in batches:
            optimizer.zero_grad(set_to_none=True)
            model(batch)["final_loss"].backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            average.update(model)
        return len(dataset), {}

    return train


def write_data(root: Path, steps: int, queries_per_clip: int, train_clips: list[int]) -> None:
    """Random features of Ego4D's shapes in GroundNLQ's LMDBs: one clip to test, and each training query's."""
    import lmdb

    from handtraj_plugin.fileio.hands import write_hands
    from handtraj_plugin.structures import HandTrack

    rng, duration = np.random.default_rng(_SEED), steps * 16 / 30
    clips = {"val": [0] * queries_per_clip, "train": train_clips}
    (root / "annotations").mkdir(parents=True)

    def put(part: str, key: str, **arrays: Any) -> None:
        np.savez_compressed(content := io.BytesIO(), **arrays)
        with lmdb.open(str(root / part), map_size=2**32) as env, env.begin(write=True) as transaction:
            transaction.put(key.encode(), content.getvalue())

    for split, numbers in clips.items():
        for clip in {f"{split}{number}" for number in numbers}:
            put("video", clip, features=rng.standard_normal((steps, 2304), np.float32))
            landmarks = rng.random((4 * steps, 2, 21, 4), np.float32) * (rng.random((4 * steps, 2, 1, 1)) < 0.41)
            write_hands(root / f"hands/{clip}.npz", HandTrack(landmarks, np.arange(4 * steps) * 4 / 30))
        lines = []
        for index, number in enumerate(numbers):
            put("text", f"{split}_{index}", token_features=rng.standard_normal((rng.integers(6, 15), 512), np.float32))
            entry = dict(query="?", query_id=f"{split}_{index}", video_id=f"{split}{number}", query_type="nlq")
            start = rng.uniform(0, duration - 4)
            lines.append(json.dumps(entry | dict(duration=duration, timestamps=[[start, start + 4]])) + "\n")
        (root / f"annotations/ego4d_nlq_{split}_v2.jsonl").write_text("".join(lines))
