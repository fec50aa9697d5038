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
from filelock import FileLock, Timeout
from mmengine.config import Config
from mmengine.dist import barrier, get_world_size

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
    name: str = ""
    encoder: EncoderSource = None
    launcher: str | None = None
    progress: bool = True

    @property
    def predictions(self) -> Path:
        return self.folder / "predictions.json"

    @property
    def core_minutes(self) -> float | None:
        """The training's processor time, with its validation; None if it was resumed, and so not timed as a whole."""
        path = self.folder / "time.json"
        return json.loads(path.read_bytes())["core_minutes"] if path.exists() else None

    def __call__(self, device: torch.device | None = None) -> "Run":
        options: dict[str, Any] = dict(device=device or _worker_device, encoder=self.encoder, launcher=self.launcher)
        start, resumed = time.process_time(), (self.folder / LAST).exists()
        progress = self.progress and f"{self.name}, {self.folder.name}: "
        options["allow_overlap"] = self.config.default_hooks.load.get("allow_overlap", False)
        checkpoint = train(self.config, work_dir=self.folder, resume=resumed, progress=progress, **options)
        if not resumed and get_world_size() == 1:
            write_text(self.folder / "time.json", json.dumps({"core_minutes": (time.process_time() - start) / 60}))
        barrier()  # until the first process has saved the checkpoint
        test(self.config, checkpoint, split=self.split, out=self.predictions, progress=False, **options)
        return self

    def unless_taken(self, device: torch.device | None = None, *, wait: bool = False) -> "Run | None":
        """None if another job on the same work folder is at it. With ``wait``, that job is waited for."""
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.folder.with_name(f".{self.folder.name}.lock"))
        try:
            lock.acquire(blocking=wait)
        except Timeout:
            return None
        try:
            return self if self.predictions.exists() else self(device)
        finally:
            lock.release()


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


def run_all(runs: Sequence[Run], devices: Sequence[torch.device], *, alone: bool = True) -> Iterator[Run]:
    """Yield each run as it ends, here or in another job. Unless it is ``alone``, this is one process of several."""
    if not alone:
        yield from (run(devices[0]) for run in runs)
        return
    left = {run.folder: run for run in runs}
    for run in filter(None, _free_runs(runs, devices)):
        yield left.pop(run.folder)
    yield from filter(None, (run.unless_taken(devices[0], wait=True) for run in left.values()))


def _free_runs(runs: Sequence[Run], devices: Sequence[torch.device]) -> Iterator[Run | None]:
    """There is a process for each entry of ``devices``, unless there is only one."""
    if len(devices) == 1:
        yield from (run.unless_taken(devices[0]) for run in runs)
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


def _work(run: Run) -> Run | None:
    with safe_output():
        return run.unless_taken()


def _leave_with_parent() -> None:
    """A worker that outlived a killed study would keep its folder locked against the next."""
    if parent := parent_process():
        parent.join()
        os._exit(1)
