"""Which thread computes when: turns on an accelerator, and a thread to each core on a CPU."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, nullcontext
from functools import cache

import torch

_ACCELERATOR, _COUNTING = threading.RLock(), threading.Lock()


def device_turn(device: torch.device | str | None) -> AbstractContextManager[object]:
    """Hold this while using ``device``. Apple's GPU crashes when two threads use it at once; a CPU needs no turns."""
    return nullcontext() if device is not None and torch.device(device).type == "cpu" else _ACCELERATOR


def core_threads(job: str) -> tuple[ThreadPoolExecutor, int]:
    """As many threads as torch would use, and their number. In each of them, torch computes on one core.

    Threads that share one product wait for each other at its end, hundreds of times a frame, and so all run at the pace
    of one that has lost its core to another program. Threads with a frame each never wait. Every ``job`` has threads
    of its own, so that a question does not queue behind frames.
    """
    with _COUNTING:
        return _pool(job, count := torch.get_num_threads(), os.getpid()), count


@cache
def _pool(job: str, count: int, process: int) -> ThreadPoolExecutor:
    """A forked ``process`` has none of its parent's threads, and needs a pool of its own."""
    pool, all_there = ThreadPoolExecutor(count, job), threading.Barrier(count)

    def keep_to_one_core() -> None:
        torch.get_num_threads()  # a thread's first call resets its count
        torch.set_num_threads(1)
        all_there.wait()

    wait([pool.submit(keep_to_one_core) for _ in range(count)])
    torch.set_num_threads(count)  # which is also the count that later threads start with
    return pool
