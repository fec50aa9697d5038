"""``handtraj train``."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from mmengine.config import Config
from mmengine.dist import is_main_process

from ..engine.checkpoint_hooks import BEST, LAST
from ..engine.config import ConfigSource, load_config, set_feature_widths
from ..engine.launch import prepare_launch
from ..engine.runner import building, running
from ..errors import InputError
from ..fileio.annotations import has_split
from ..structures.devices import DeviceName, choose_device
from .check import require_usable

logger = logging.getLogger("handtraj_plugin")


def train(
    config: ConfigSource,
    data_root: str | Path | None = None,
    *,
    work_dir: str | Path | None = None,
    load_from: str | Path | None = None,
    reset_heads: bool = False,
    resume: bool = False,
    amp: bool = False,
    device: DeviceName = None,
    allow_overlap: bool = False,
    launcher: str | None = None,
    cfg_options: Mapping[str, Any] | None = None,
) -> Path:
    """Train, and return the path of the last checkpoint. The default folder is ``work_dirs/<config>``."""
    device = choose_device(device)
    cfg = load_config(config, data_root=data_root, amp=amp, device=device, cfg_options=cfg_options)
    name = Path(cfg.filename or "config")
    folder = Path(work_dir or cfg.get("work_dir") or Path("work_dirs", f"{name.parent.name}_{name.stem}"))
    cfg.work_dir = str(folder)
    _choose_start(cfg, folder, load_from, reset_heads, resume or cfg.get("resume", False))
    with building(cfg):
        if min(cfg.train_cfg.max_epochs, cfg.train_cfg.get("val_interval", 1)) < 1:
            raise ValueError("max_epochs and val_interval must be at least 1")
        _drop_unused_parts(cfg)
        loaders = ["train_dataloader", *(["val_dataloader"] if cfg.val_dataloader else [])]
        set_feature_widths(cfg, require_usable(cfg, loaders, allow_overlap=allow_overlap))
    prepare_launch(cfg, launcher, device)
    with running(cfg, device) as runner, _sole_use(folder):
        with building(cfg):
            runner.train_loop, runner.val_loop  # noqa: B018 (built on first use)
            runner.optim_wrapper = runner.build_optim_wrapper(runner.optim_wrapper)
            if runner.param_schedulers and not runner.auto_scale_lr:  # scaling must come first
                runner.param_schedulers = runner.build_param_scheduler(runner.param_schedulers)
        runner.train()
    return folder / LAST


def _choose_start(cfg: Config, folder: Path, load_from: str | Path | None, reset_heads: bool, resume: bool) -> None:
    start = load_from or (None if cfg.get("resume") else cfg.get("load_from"))  # a resumed run's dump names its own
    cfg.load_from, cfg.resume = str(start) if start else None, False
    if reset_heads:
        if not cfg.load_from:
            raise InputError("--reset-heads needs --load-from")
        cfg.default_hooks.load.reset_heads = True
    if resume and (folder / LAST).exists():
        cfg.load_from, cfg.resume = str(folder / LAST), True
    elif (folder / LAST).exists() or (folder / BEST).exists():
        remedy = "continue it with --resume, or " if (folder / LAST).exists() else ""
        raise InputError(f"{folder}: already holds a run's checkpoints; {remedy}choose another --work-dir")
    elif resume:
        logger.warning("%s has no %s yet: starting from the beginning.", folder, LAST)


def _drop_unused_parts(cfg: Config) -> None:
    """Leave out validation where the data root has no such split, and schedules that begin after the last epoch."""
    dataset = cfg.val_dataloader.dataset if cfg.get("val_dataloader") else None
    if dataset and not dataset.get("ann_file") and not has_split(dataset.data_root, dataset.split):
        logger.warning("%s has no %s split: training without validation.", dataset.data_root, dataset.split)
        dataset = None
    if not dataset:
        cfg.val_dataloader = cfg.val_cfg = cfg.val_evaluator = None
    if isinstance(cfg.get("param_scheduler"), list):
        epochs = cfg.train_cfg.max_epochs
        cfg.param_scheduler = [
            s for s in cfg.param_scheduler if not s.get("by_epoch", True) or s.get("begin", 0) < epochs
        ]


@contextmanager
def _sole_use(folder: Path) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            if is_main_process():
                stack.enter_context(FileLock(folder / ".lock", timeout=0))
        except Timeout:
            raise InputError(f"{folder}: another run is training there; choose another --work-dir") from None
        yield
