"""Running a job on many videos in worker processes, so that one crash costs one video.

The workers are spawned, since forked ones hang in MediaPipe. Pebble's pool, unlike the standard library's, outlives a
worker's death and says whose it was.
"""

import math
import multiprocessing
import os
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, MutableSequence, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from filelock import BaseFileLock, FileLock, Timeout
from tqdm import tqdm

from ..errors import InputError, require
from ..terminal import safe_output
from .ranks import local_rank

Job = Callable[[Path, Callable[[float], object]], str]  # given a video and where to report the share done
_REFRESH_SEC = 0.5
_job: Job  # in a worker, which keeps it from video to video, with the model that it has loaded
_shares: MutableSequence[float]  # of each video, the share that is done, in memory that the processes have in common
_seat: BaseFileLock  # which a worker holds for as long as it lives


def run_jobs(
    job: Job, videos: Sequence[Path], *, workers: int, lifetime: int, lengths_sec: Mapping[Path, float]
) -> Iterator[tuple[Path, str | InputError]]:
    """Each video with the job's result or its failure, as they finish. A worker does ``lifetime`` videos at most."""
    if not videos:
        return
    videos = sorted(videos, key=lengths_sec.__getitem__, reverse=True)  # no long one is left to run alone
    sizes, context = [math.ceil(lengths_sec[video]) for video in videos], multiprocessing.get_context("spawn")
    shares = context.RawArray("d", len(videos))
    folder = tempfile.TemporaryDirectory()
    seats = [Path(folder.name, str(number)) for number in range(workers)]
    begin = partial(_begin, job, shares, seats)
    pool = require("pebble", "video").ProcessPool(min(workers, len(videos)), lifetime, begin, (), context)
    bar = tqdm(total=sum(sizes), unit="s", smoothing=0, leave=False, disable=None)
    try:
        waiting = {pool.schedule(_work, (index, video)): index for index, video in enumerate(videos)}
        while waiting:
            done, _ = wait(waiting, _REFRESH_SEC, FIRST_COMPLETED)
            bar.update(int(np.dot(shares, sizes)) - bar.n)
            for future in sorted(done, key=waiting.__getitem__):
                shares[index := waiting.pop(future)] = 1
                bar.clear()
                yield videos[index], _outcome(videos[index], future)
    finally:
        bar.close()
        pool.stop()
        pool.join()
        folder.cleanup()


def _outcome(video: Path, future: "Future[str]") -> str | InputError:
    try:
        return future.result()
    except InputError as error:
        return error
    except require("pebble", "video").ProcessExpired as error:
        hint = "; if memory ran out, use fewer --workers" if error.exitcode == -9 else ""
        return InputError(f"{video}: its worker died with exit code {error.exitcode}{hint}")
    except BrokenExecutor:
        return InputError(f'{video}: no worker could start; a script must call this under `if __name__ == "__main__":`')
    except Exception as error:
        return InputError(f"{video}: failed with {type(error).__name__}: {error}")


def _begin(job: Job, shares: MutableSequence[float], seats: Sequence[Path]) -> None:
    """A worker takes the first free seat, and with it a ``LOCAL_RANK`` of its own, by which encoders choose a GPU."""
    global _job, _shares, _seat
    _job, _shares = job, shares
    for number, seat in enumerate(seats):
        with suppress(Timeout):
            (_seat := FileLock(seat, timeout=0)).acquire()
            os.environ["LOCAL_RANK"] = str(local_rank() * len(seats) + number)
            return


def _work(index: int, video: Path) -> str:
    """Being stopped is an exception only during a job, where Pebble's own handler would leave a half-written file."""
    between_jobs = signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    try:
        with safe_output():
            return _job(video, partial(_shares.__setitem__, index))
    finally:
        signal.signal(signal.SIGTERM, between_jobs)
