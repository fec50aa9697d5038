"""Which thread computes when: turns on an accelerator, and a thread to each core on a CPU."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, nullcontext
from functools import cache

import torch

_ACCELERATOR = threading.RLock()


def device_turn(device: torch.device | str | None) -> AbstractContextManager[object]:
    """Hold this while using ``device``. Apple's GPU crashes when two threads use it at once; a CPU needs no turns."""
    return nullcontext() if device is not None and torch.device(device).type == "cpu" else _ACCELERATOR


@cache
def core_threads(count: int) -> ThreadPoolExecutor:
    """``count`` threads, in each of which torch computes on one core.

    Threads that share one product wait for each other at its end, hundreds of times a frame, and so all run at the pace
    of one that has lost its core to another program. Threads with a frame each never wait.
    """
    pool, usual, all_there = ThreadPoolExecutor(count), torch.get_num_threads(), threading.Barrier(count)

    def keep_to_one_core() -> None:
        torch.get_num_threads()  # a thread's first call resets its count
        torch.set_num_threads(1)
        all_there.wait()

    wait([pool.submit(keep_to_one_core) for _ in range(count)])
    torch.set_num_threads(usual)  # which is also the count that later threads start with
    return pool
