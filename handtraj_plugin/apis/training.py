"""``handtraj train``."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from mmengine.config import Config, ConfigDict
from mmengine.dist import is_main_process

from ..checkpoints.reading import read_checkpoint
from ..engine.checkpoint_hooks import LAST, latest_checkpoint
from ..engine.config import ConfigSource, folder_name, load_config, set_feature_widths
from ..engine.devices import DeviceName, choose_device
from ..engine.fitted_config import fit_config
from ..engine.launch import prepare_launch
from ..engine.runner import building, running
from ..engine.settings import check_settings
from ..engine.start import choose_start
from ..errors import InputError
from ..fileio.data_root import DataRoot
from ..fileio.overwrite import require_writable
from ..inference.extractors import EncoderSource
from ..inference.loops import PredictorValLoop
from .check import require_usable

logger = logging.getLogger("handtraj_plugin")


def train(
    config: ConfigSource,
    data_root: str | Path | None = None,
    *,
    work_dir: str | Path | None = None,
    seed: int | None = None,
    load_from: str | Path | None = None,
    reset_heads: bool = False,
    resume: bool | str | Path = False,
    amp: bool = False,
    device: DeviceName = None,
    with_val: bool = False,
    allow_overlap: bool = False,
    encoder: EncoderSource = None,
    launcher: str | None = None,
    verbose: bool = False,
    progress: bool | str = True,
    cfg_options: Mapping[str, Any] | None = None,
) -> Path:
    """Train, and return the path of the last checkpoint. The default folder is ``work_dirs/<config>``.

    ``seed`` replaces the config's ``randomness.seed``. ``resume`` is True for the folder's own run, or a checkpoint.
    ``progress`` shows a bar and a line an epoch on standard error, and ``verbose`` the whole log in their place.
    A text as ``progress`` begins each line. ``encoder`` is for validation, as in ``test``.
    ``with_val`` trains on the validation split too, as for a challenge, and so without validation.
    """
    device = choose_device(device)
    cfg = load_config(config, data_root=data_root, amp=amp, device=device, cfg_options=cfg_options)
    if seed is not None:
        cfg.merge_from_dict({"randomness.seed": seed})
    if with_val:
        with building(cfg):
            val = cfg.val_dataloader.dataset if cfg.get("val_dataloader") else ConfigDict(split="val")
            cfg.train_dataloader.dataset.more_splits = {val.split: val.get("ann_file")}
        cfg.val_dataloader = None
    check_settings(cfg)
    folder = Path(work_dir or cfg.get("work_dir") or Path("work_dirs", folder_name(cfg)))
    cfg.work_dir = str(folder)
    require_writable(folder, folder=True)
    choose_start(cfg, folder, load_from, reset_heads, resume)
    if cfg.resume:
        _keep_settings(cfg)
    with building(cfg):
        cfg.setdefault("env_cfg", {})
        cfg.env_cfg.setdefault("allow_tf32", True)
        _drop_missing_validation(cfg)
        loaders = ["train_dataloader", *(["val_dataloader"] if cfg.val_dataloader else [])]
        set_feature_widths(cfg, require_usable(cfg, loaders, allow_overlap=allow_overlap))
    if allow_overlap:
        cfg.default_hooks.load.allow_overlap = True
    prepare_launch(cfg, launcher, device)
    with running(cfg, device, verbose=verbose, progress=progress) as runner, _sole_use(folder):
        with building(cfg):
            runner.train_loop  # noqa: B018 (built on first use)
            if isinstance(runner.val_loop, PredictorValLoop) and encoder is not None:
                runner.val_loop.encoder = encoder
            runner.optim_wrapper = runner.build_optim_wrapper(runner.optim_wrapper)
            if isinstance(runner.param_schedulers, list):  # mmengine refuses one that begins after the last epoch
                runner.param_schedulers = [
                    one
                    for one in runner.param_schedulers
                    if not one.get("by_epoch", True) or one.get("begin", 0) < runner.max_epochs
                ]
            if runner.param_schedulers and not runner.auto_scale_lr:  # scaling must come first
                runner.param_schedulers = runner.build_param_scheduler(runner.param_schedulers)
        runner.train()
    return latest_checkpoint(folder) or Path(cfg.load_from or folder / LAST)  # a finished run saves nothing more


def _keep_settings(cfg: Config) -> None:
    """Those of the run that is resumed. mmengine restores its seed only after the samplers have taken the config's."""
    stored = read_checkpoint(cfg.load_from)
    fit_config(cfg, cfg.load_from, stored, resuming=True)
    if isinstance(seed := stored["meta"].get("seed"), int) and seed != (cfg.get("randomness") or {}).get("seed"):
        logger.warning("%s: was trained with the seed %d, which it keeps.", cfg.load_from, seed)
        cfg.merge_from_dict({"randomness.seed": seed})


def _drop_missing_validation(cfg: Config) -> None:
    dataset = cfg.val_dataloader.dataset if cfg.get("val_dataloader") else None
    if (
        dataset
        and not dataset.get("ann_file")
        and not DataRoot(dataset.data_root, dataset.get("data_prefix")).has_split(dataset.split)
    ):
        logger.warning("%s has no %s split: training without validation.", dataset.data_root, dataset.split)
        dataset = None
    if not dataset:
        cfg.val_dataloader = cfg.val_cfg = cfg.val_evaluator = None


@contextmanager
def _sole_use(folder: Path) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            if is_main_process():
                stack.enter_context(FileLock(folder / ".lock", timeout=0))
        except Timeout:
            raise InputError(f"{folder}: another run is training there; choose another --work-dir") from None
        yield
