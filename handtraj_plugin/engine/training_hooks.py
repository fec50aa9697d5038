"""Hooks that keep training repeatable and stop it when it breaks."""

import math
from typing import Any

import numpy as np
import torch
from mmengine.hooks import Hook, LoggerHook, RuntimeInfoHook
from mmengine.runner import Runner

from ..errors import InputError
from ..registry import HOOKS

_MAX_LAG = 50  # steps


@HOOKS.register_module()
class EpochSeedHook(Hook):
    """Seeds torch from the run's seed, the epoch and the rank, so that a resumed run drops the same paths."""

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        if batch_idx == 0:  # not before the epoch: starting the loader's workers draws a number, and may not recur
            torch.manual_seed(
                int(np.random.SeedSequence([runner.seed, runner.epoch, runner.rank]).generate_state(1)[0])
            )


def _on_host(tensor: torch.Tensor) -> bool:
    return tensor.is_cpu


class _Backlog:
    """Each step's figures, kept on the device until the log needs them: reading one makes the host wait for it."""

    def __init__(self) -> None:
        self._steps: list[tuple[dict[str, torch.Tensor], Any]] = []

    def add(
        self, runner: Runner, batch_idx: int, figures: dict, note: Any = None
    ) -> list[tuple[dict[str, float], Any]]:
        """Returns the steps that are due, as numbers: none, or all that are waiting. An epoch's end leaves none."""
        figures = {name: torch.as_tensor(value).detach() for name, value in figures.items()}
        self._steps.append((figures, note))
        intervals = [hook.interval for hook in runner.hooks if isinstance(hook, LoggerHook)]
        is_due = any((batch_idx + 1) % n == 0 for n in (*intervals, _MAX_LAG, len(runner.train_dataloader)))
        if not (is_due or all(map(_on_host, figures.values()))):
            return []
        steps, self._steps = self._steps, []
        return [({name: value.item() for name, value in step.items()}, note) for step, note in steps]


@HOOKS.register_module()
class AsyncRuntimeInfoHook(RuntimeInfoHook):
    """mmengine's hook, which would wait for the device after each step to log its losses."""

    def __init__(self) -> None:
        self._backlog = _Backlog()

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        for figures, _ in self._backlog.add(runner, batch_idx, outputs or {}):
            super().after_train_iter(runner, batch_idx, outputs=figures)


@HOOKS.register_module()
class FiniteLossHook(Hook):
    """Logs the gradient's norm, and stops at a loss or gradient that is not finite, before it can be saved."""

    def __init__(self) -> None:
        self._backlog = _Backlog()

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        figures = {"loss": outputs["loss"]}
        if (grad_norm := getattr(runner.optim_wrapper, "grad_norm", None)) is not None:
            figures["gradient"] = grad_norm
        samples = data_batch.get("data_samples", ()) if isinstance(data_batch, dict) else ()
        scaler = getattr(runner.optim_wrapper, "loss_scaler", None)
        is_scaled = scaler is not None and scaler.is_enabled()  # then a step that overflows is skipped, as intended
        for values, batch in self._backlog.add(runner, batch_idx, figures, samples):
            if math.isfinite(values.get("gradient", math.nan)):
                runner.message_hub.update_scalar("train/grad_norm", values["gradient"])
            for name, value in values.items():
                if not math.isfinite(value) and not (is_scaled and name == "gradient"):
                    clips = ", ".join(sorted({sample.query.clip_uid for sample in batch}))
                    remedy = "train without --amp" if is_scaled else "lower the learning rate"
                    raise InputError(
                        f"the {name} is {value} in epoch {runner.epoch + 1}, at the clips {clips}. Check their"
                        f" features, or {remedy}. Earlier epochs' checkpoints in {runner.work_dir} are unharmed"
                    )
