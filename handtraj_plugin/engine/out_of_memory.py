"""A message for running out of memory, which names the clip and the settings that help."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ..errors import InputError

_SIGNS = ("can't allocate memory", "not enough memory", "out of memory", "std::bad_alloc", "unable to allocate")
_LOST_WORKER = ("killed by signal", "exited unexpectedly")


class _BatchHook(Hook):
    """Holds the batch that is being computed."""

    mode, batch = "train", None

    def _before_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, mode: str = "train") -> None:
        self.mode, self.batch = mode, data_batch

    def _after_iter(self, runner: Runner, *_: Any, **__: Any) -> None:
        self.batch = None

    def _before_epoch(self, runner: Runner, mode: str = "train") -> None:
        self.mode = mode


@contextmanager
def explaining_memory(runner: Runner) -> Iterator[None]:
    runner.register_hook(current := _BatchHook())
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        text, loader = str(error).lower(), f"{current.mode}_dataloader"
        if "dataloader worker" in text and any(sign in text for sign in _LOST_WORKER):
            raise InputError(
                f"a loader's process died, most often for lack of memory or of room in /dev/shm ({error})."
                f" Try --cfg-options {loader}.num_workers=0"
            ) from None
        if not (isinstance(error, MemoryError | torch.OutOfMemoryError) or any(sign in text for sign in _SIGNS)):
            raise
        raise InputError(_advice(loader, current.batch)) from None


def _advice(loader: str, batch: Any) -> str:
    samples = batch.get("data_samples", ()) if isinstance(batch, dict) else ()
    if not samples:
        return f"out of memory while loading. Lower {loader}.batch_size or {loader}.num_workers with --cfg-options"
    longest = max(samples, key=lambda sample: sample.grid.num_steps)
    fewer = [f"--cfg-options {loader}.batch_size={len(samples) // 2}"] if len(samples) > 1 else []
    remedies = [*fewer, "--amp", "features with a longer step, or the clip in parts"]
    return (
        f"out of memory at the clip '{longest.query.clip_uid}' ({longest.grid.num_steps:,} steps), in a batch of"
        f" {len(samples)}. Memory grows with the steps times the batch's queries. Try {'; '.join(remedies)}"
    )
