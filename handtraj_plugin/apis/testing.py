"""``handtraj test``."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..engine.config import ConfigSource, load_config, set_feature_widths
from ..engine.launch import prepare_launch
from ..engine.runner import building, running
from ..errors import InputError
from ..fileio.overwrite import refuse_overwrite
from ..structures.devices import DeviceName, choose_device
from .check import build_dataset, require_usable


def test(
    config: ConfigSource,
    checkpoint: str | Path,
    data_root: str | Path | None = None,
    *,
    split: str | None = None,
    out: str | Path | None = None,
    work_dir: str | Path | None = None,
    amp: bool = False,
    device: DeviceName = None,
    launcher: str | None = None,
    cfg_options: Mapping[str, Any] | None = None,
) -> dict[str, Any] | None:
    """The scores, as ``evaluate --json`` gives them, or None without answers. ``out`` gets the predictions."""
    device = choose_device(device)
    cfg = load_config(config, data_root=data_root, amp=amp, device=device, cfg_options=cfg_options)
    with building(cfg):
        options = cfg.test_dataloader.dataset
        options.split = split or options.split
        own_loader = cfg.get(f"{options.split}_dataloader")
        options.setdefault("ann_file", own_loader and own_loader.dataset.get("ann_file"))
        dataset = build_dataset(cfg.test_dataloader)
        set_feature_widths(cfg, require_usable(cfg, ["test_dataloader"]))
    if out:
        _check_out(Path(out), [checkpoint, dataset.ann_file])
        cfg.test_evaluator.out_file = str(out)
    elif not dataset.queries[0].span_sec and not cfg.test_evaluator.get("out_file"):
        raise InputError(f"{dataset.ann_file}: has no answers to score against; give --out to write the predictions")
    cfg.load_from, cfg.resume = str(checkpoint), False
    cfg.custom_hooks = [hook for hook in cfg.get("custom_hooks", []) if hook["type"] != "EMAHook"]  # already averaged
    cfg.default_hooks.logger.interval = 100
    prepare_launch(cfg, launcher, device)
    with tempfile.TemporaryDirectory() as scratch:
        cfg.work_dir = str(work_dir or scratch)
        with running(cfg, device) as runner:
            with building(cfg):
                metric = runner.test_evaluator.metrics[0]
            runner.logger.info(f"Answering the {len(dataset):,} queries of {dataset.ann_file}")
            runner.test()
    return metric.scores


def _check_out(out: Path, inputs: list[str | Path]) -> None:
    """Refuse now what would fail, or do harm, after the whole test."""
    refuse_overwrite(out, inputs)
    if out.exists() and (out.is_dir() or out.suffix.lower() != ".json"):
        raise InputError(f"{out}: exists, and is not a .json file; choose another --out")
    folder = next(parent for parent in out.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"{out}: cannot be written, since {folder} is not a writable folder")
