"""Running a job on many videos in worker processes, so that one crash costs one video.

The workers are spawned, since forked ones hang in MediaPipe. Pebble's pool, unlike the standard library's, outlives a
worker's death and says whose it was.
"""

import multiprocessing
import signal
import sys
from collections.abc import Callable, Iterator, MutableSequence, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from functools import partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ..errors import InputError, require
from ..terminal import safe_output

Job = Callable[[Path, Callable[[float], object]], str]  # given a video and where to report the share done
_REFRESH_SEC = 0.5
_job: Job  # in a worker, which keeps it from video to video, with the model that it has loaded
_shares: MutableSequence[float]  # of each video, the share that is done, in memory that the processes have in common


def run_jobs(
    job: Job, videos: Sequence[Path], *, workers: int, lifetime: int
) -> Iterator[tuple[Path, str | InputError]]:
    """Each video with the job's result or its failure, as they finish. A worker does ``lifetime`` videos at most."""
    if not videos:
        return
    videos = sorted(videos, key=lambda video: video.stat().st_size, reverse=True)  # no long one is left to run alone
    sizes, context = [video.stat().st_size for video in videos], multiprocessing.get_context("spawn")
    shares = context.RawArray("d", len(videos))
    pool = require("pebble", "video").ProcessPool(min(workers, len(videos)), lifetime, _begin, (job, shares), context)
    bar = tqdm(total=sum(sizes), unit="B", unit_scale=True, smoothing=0, leave=False, disable=None)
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


def _begin(job: Job, shares: MutableSequence[float]) -> None:
    global _job, _shares
    _job, _shares = job, shares
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # Pebble's own handler would leave a half-written file


def _work(index: int, video: Path) -> str:
    with safe_output():
        return _job(video, partial(_shares.__setitem__, index))
