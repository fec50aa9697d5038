"""One training and test of a study, and many of them side by side."""

import json
import logging
import os
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing import get_context, parent_process, set_start_method
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config

from ..engine.checkpoint_hooks import LAST
from ..engine.memory import keep_freed_memory
from ..errors import InputError
from ..fileio.atomic import write_text
from ..inference.extractors import EncoderSource
from ..terminal import safe_output
from .testing import test
from .training import train

_worker_device: torch.device | None = None


@dataclass(frozen=True)
class Run:
    """``config`` holds the seed and the fold's clips. ``split`` is the one to test."""

    config: Config
    split: str
    folder: Path
    encoder: EncoderSource = None
    progress: bool = False

    @property
    def predictions(self) -> Path:
        return self.folder / "predictions.json"

    @property
    def core_minutes(self) -> float | None:
        """The training's processor time; None if it was resumed, and so not timed as a whole."""
        path = self.folder / "time.json"
        return json.loads(path.read_bytes())["core_minutes"] if path.exists() else None

    def __call__(self, device: torch.device | None = None) -> "Run":
        device, start, resumed = device or _worker_device, time.process_time(), (self.folder / LAST).exists()
        checkpoint = train(self.config, work_dir=self.folder, resume=resumed, device=device, progress=self.progress)
        if not resumed:
            write_text(self.folder / "time.json", json.dumps({"core_minutes": (time.process_time() - start) / 60}))
        test(
            self.config,
            checkpoint,
            split=self.split,
            out=self.predictions,
            encoder=self.encoder,
            device=device,
            progress=False,
        )
        return self


@contextmanager
def each_message_once() -> Iterator[None]:
    """Every run checks the data again, and would repeat what it has to say of it."""
    logger, said = logging.getLogger("handtraj_plugin"), set()

    def is_new(record: logging.LogRecord) -> bool:
        was_said = record.getMessage() in said
        said.add(record.getMessage())
        return not was_said

    logger.addFilter(is_new)
    try:
        yield
    finally:
        logger.removeFilter(is_new)


def run_all(runs: Sequence[Run], devices: Sequence[torch.device]) -> Iterator[Run]:
    """Yield each run as it ends. There is a process for each entry of ``devices``, unless there is only one."""
    if len(devices) == 1:
        yield from (run(devices[0]) for run in runs)
        return
    context = get_context("spawn")
    free = context.SimpleQueue()
    for device in devices:
        free.put(device)
    threads = max(1, torch.get_num_threads() // len(devices))
    pool = ProcessPoolExecutor(len(devices), context, _start_worker, (free, threads))
    try:
        yield from (future.result() for future in as_completed([pool.submit(_work, run) for run in runs]))
    except BrokenProcessPool:
        raise InputError("a training process died, perhaps out of memory; run again with fewer --workers") from None
    except BaseException:
        for process in pool._processes.values():  # or they would first finish the runs that they hold
            process.kill()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(free: Any, threads: int) -> None:
    global _worker_device
    _worker_device = free.get()
    torch.set_num_threads(threads)
    keep_freed_memory()
    logging.getLogger("handtraj_plugin").setLevel(logging.ERROR)  # the study has checked the data already
    set_start_method(None, force=True)  # mmengine sets its own, and would warn of the inherited one
    threading.Thread(target=_leave_with_parent, daemon=True).start()


def _work(run: Run) -> Run:
    with safe_output():
        return run()


def _leave_with_parent() -> None:
    """A worker that outlived a killed study would keep its folder locked against the next."""
    if parent := parent_process():
        parent.join()
        os._exit(1)
