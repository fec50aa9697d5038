"""Hooks that keep training repeatable and stop it when it breaks."""

import math
from typing import Any

import numpy as np
import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ..errors import InputError
from ..registry import HOOKS


@HOOKS.register_module()
class EpochSeedHook(Hook):
    """Seeds torch from the run's seed, the epoch and the rank, so that a resumed run drops the same paths."""

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        if batch_idx == 0:  # not before the epoch: starting the loader's workers draws a number, and may not recur
            torch.manual_seed(
                int(np.random.SeedSequence([runner.seed, runner.epoch, runner.rank]).generate_state(1)[0])
            )


@HOOKS.register_module()
class FiniteLossHook(Hook):
    """Logs the gradient's norm, and stops at a loss or gradient that is not finite, before it can be saved."""

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        values = {"loss": outputs["loss"].item()}
        if (grad_norm := getattr(runner.optim_wrapper, "grad_norm", None)) is not None:
            values["gradient"] = grad_norm.item()
            runner.message_hub.update_scalar("train/grad_norm", values["gradient"])
        for name, value in values.items():
            if not math.isfinite(value):
                clips = ", ".join(sorted({sample.query.clip_uid for sample in data_batch["data_samples"]}))
                raise InputError(
                    f"the {name} is {value} in epoch {runner.epoch + 1}, at the clips {clips}. Check their features,"
                    f" or lower the learning rate. Earlier epochs' checkpoints in {runner.work_dir} are unharmed"
                )
