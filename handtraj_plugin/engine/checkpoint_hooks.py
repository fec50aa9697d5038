"""Hooks that make the Runner's checkpoints plain, whole and checked."""

import os
from pathlib import Path
from typing import Any

from mmengine.dist import is_main_process
from mmengine.hooks import Hook
from mmengine.model import is_model_wrapper
from mmengine.runner import BaseLoop, Runner
from torch import nn

from ..checkpoints.reading import (
    FORMAT_VERSION,
    feature_mismatches,
    features_of,
    fit_weights,
    read_checkpoint,
    settings_of,
    warn_of_method,
)
from ..checkpoints.record import check_record, record_of
from ..errors import InputError
from ..fileio.atomic import PARTIAL_SUFFIX, atomic_write
from ..registry import HOOKS
from .adapt import adapt_runner
from .schedule import replay_schedule

LAST, BEST = "last.pth", "best.pth"
_POINTER = "last_checkpoint"  # mmengine's file that names the latest checkpoint


def latest_checkpoint(folder: Path) -> Path | None:
    """What a run in ``folder`` resumes from. A folder that was moved or copied has its own file preferred."""
    named = Path(os.fsdecode((folder / _POINTER).read_bytes()).strip() if (folder / _POINTER).is_file() else LAST)
    return next((path for path in (folder / named.name, folder / LAST, folder / named) if path.is_file()), None)


def _model(runner: Runner) -> nn.Module:
    return runner.model.module if is_model_wrapper(runner.model) else runner.model


def _make_plain(runner: Runner, checkpoint: dict) -> None:
    """Add the record, and leave of the message hub, which holds objects, only what mmengine's CheckpointHook needs."""
    checkpoint["meta"].update(
        format_version=FORMAT_VERSION, settings=settings_of(_model(runner)), record=record_of(runner.cfg)
    )
    kept = {
        key: float(value) if key.startswith("best_score") else value
        for key, value in checkpoint["message_hub"]["runtime_info"].items()
        if key.startswith(("best_score", "best_ckpt", "keep_ckpt_ids"))
    }
    checkpoint["message_hub"] = dict(log_scalars={}, runtime_info=kept, resumed_keys=dict.fromkeys(kept, True))


@HOOKS.register_module()
class AtomicCheckpointHook(Hook):
    """Saves ``last.pth`` after each epoch, and ``best.pth`` when the validation figure ``save_best`` rises.

    Each appears whole or not at all, and loads with ``weights_only=True``. Only ``last.pth`` can be resumed.
    """

    priority = "VERY_LOW"  # after EMAHook has added its part

    def __init__(self, *, save_best: str | None = "nlq/R1@0.3") -> None:
        self.save_best = save_best
        self._best_score = -float("inf")

    def before_train(self, runner: Runner) -> None:
        folder = Path(runner.work_dir)
        if runner.epoch == 0 and (folder / LAST).exists():
            raise InputError(f"{folder}: already holds a run's checkpoints; resume it, or choose another work_dir")
        if is_main_process():
            for leftover in folder.glob(f".*{PARTIAL_SUFFIX}"):
                leftover.unlink()
        if runner.epoch and self.save_best and runner.val_loop is not None:
            if (folder / BEST).exists():
                score = read_checkpoint(folder / BEST).get("meta", {}).get("score")
                if isinstance(score, float):
                    self._best_score = score
                else:
                    runner.logger.warning(f"{folder / BEST}: has no validation score, so the next one replaces it")
            loop = runner.train_loop
            if runner.epoch >= loop.val_begin and (
                runner.epoch % loop.val_interval == 0 or runner.epoch == loop.max_epochs
            ):
                runner.val_loop.run()  # the run may have been cut off between saving this epoch and validating it

    def after_train_epoch(self, runner: Runner) -> None:
        self._save(runner, LAST, epoch=runner.epoch + 1)
        if is_main_process():
            with atomic_write(Path(runner.work_dir, _POINTER)) as file:
                file.write(os.fsencode(Path(runner.work_dir, LAST)))

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float] | None = None) -> None:
        if not (self.save_best and metrics and isinstance(runner._train_loop, BaseLoop)):
            return
        if self.save_best not in metrics:
            raise InputError(f"save_best is '{self.save_best}', which is none of {', '.join(metrics)}")
        if metrics[self.save_best] > self._best_score:
            self._best_score = float(metrics[self.save_best])
            self._save(runner, BEST, epoch=runner.epoch, score=self._best_score)

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        if "record" not in checkpoint["meta"]:
            _make_plain(runner, checkpoint)
        if "score" in checkpoint["meta"]:
            checkpoint.pop("ema_state_dict", None)  # the raw weights: the average is in state_dict

    def _save(self, runner: Runner, name: str, **meta: Any) -> None:
        if is_main_process():
            with atomic_write(Path(runner.work_dir, name)) as file:
                path, resumable = Path(file.name), name == LAST
                runner.save_checkpoint(
                    str(path.parent), path.name, save_optimizer=resumable, save_param_scheduler=resumable, meta=meta
                )


@HOOKS.register_module()
class CheckedLoadHook(Hook):
    """Lets the Runner load GroundNLQ's checkpoints, and stops it from loading any that does not fit.

    When training starts from ``load_from``, the new modules may be missing, and ``reset_heads`` leaves the two heads
    out.
    """

    priority = "HIGHEST"  # before EMAHook copies the weights

    def __init__(self, *, reset_heads: bool = False) -> None:
        self.reset_heads = reset_heads

    def before_run(self, runner: Runner) -> None:
        if runner._resume and not runner._load_from and (last := latest_checkpoint(Path(runner.work_dir))):
            runner._load_from = str(last)
        if runner._load_from:
            checkpoint = read_checkpoint(runner._load_from)  # so the Runner's loader sees only a local, plain file
            if runner._resume or not isinstance(runner._train_loop, BaseLoop):
                adapt_runner(runner, checkpoint)

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        _make_plain(runner, checkpoint)  # whichever hook saves it

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        loops = (runner._train_loop, runner._test_loop, runner._val_loop)
        loop = next((loop for loop in loops if isinstance(loop, BaseLoop)), None)
        warm_start = loop is runner._train_loop and not runner._resume
        path = runner._load_from or "the checkpoint"
        checkpoint.get("meta", {}).pop("config", None)  # text that Runner.resume would execute
        given = getattr(loop.dataloader.dataset, "metainfo", {}) if loop else {}
        if differences := "; ".join(feature_mismatches(features_of(checkpoint), given)):
            if not warm_start:
                raise InputError(f"{path}: {differences}")
            runner.logger.warning(f"{path}: {differences}")
        warn_of_method(path, features_of(checkpoint), given)
        if runner._resume and not {"meta", "optimizer", "message_hub"} <= checkpoint.keys():
            raise InputError(f"{path}: cannot be resumed, as only {LAST} can; start from it with --load-from")
        try:
            checkpoint["state_dict"] = fit_weights(
                checkpoint, _model(runner), warm_start=warm_start, reset_heads=warm_start and self.reset_heads
            )
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        resuming = runner._resume and loop is runner._train_loop
        if resuming or (not warm_start and is_main_process()):
            check_record(path, checkpoint, runner.cfg, resuming=resuming)
        if resuming:
            replay_schedule(runner, checkpoint)
