"""What the terminal shows of a run: a progress bar, and a line an epoch."""

import sys
import time
from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner
from tqdm import tqdm

_SHOWN = ("nlq/R1@0.3", "nlq/R1@0.5")


class ProgressHook(Hook):
    """The bar appears only on a terminal. The lines also go to a file or a pipe, and give the time left.

    Runs that share a terminal have a ``prefix`` for their lines, and no bar.
    """

    priority = "LOWEST"

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self._bar: tqdm = tqdm(disable=True)
        self._parts: list[str] = []
        self._began, self._first_iter = 0.0, 0

    def before_train(self, runner: Runner) -> None:
        self._began, self._first_iter = time.monotonic(), runner.iter
        self._open("Training", runner.max_iters, runner.iter)

    def before_train_epoch(self, runner: Runner) -> None:
        self._flush(runner)

    def after_train_iter(self, runner: Runner, *_: Any, **__: Any) -> None:
        self._bar.update()

    def after_train_epoch(self, runner: Runner) -> None:
        loss = runner.message_hub.get_scalar("train/loss").mean(len(runner.train_dataloader))
        self._parts = [f"loss {loss:.3f}"]

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float] | None = None) -> None:
        scores = [
            f"{name.removeprefix('nlq/')} {value:.1f}" for name, value in (metrics or {}).items() if name in _SHOWN
        ]
        self._parts += ["validation " + ", ".join(scores)] if scores else []
        self._flush(runner)

    def after_train(self, runner: Runner) -> None:
        self._flush(runner)

    def before_test(self, runner: Runner) -> None:
        self._open("Testing", len(runner.test_dataloader), 0)

    def after_test_iter(self, runner: Runner, *_: Any, **__: Any) -> None:
        self._bar.update()

    def close(self) -> None:
        self._bar.close()

    def _open(self, title: str, total: int, done: int) -> None:
        hidden = bool(self._prefix) or None
        self._bar = tqdm(desc=title, total=total, initial=done, unit="batch", leave=False, disable=hidden, smoothing=0)

    def _flush(self, runner: Runner) -> None:
        parts, self._parts = self._parts, []
        if parts and self._first_iter < runner.iter < runner.max_iters and self._began:
            pace = (time.monotonic() - self._began) / (runner.iter - self._first_iter)
            parts.append(f"{tqdm.format_interval(pace * (runner.max_iters - runner.iter))} left")
        if parts:
            tqdm.write(f"{self._prefix}Epoch {runner.epoch}/{runner.max_epochs}: {'; '.join(parts)}", file=sys.stderr)
