"""Running a job on many videos in spawned processes, so that one crash costs one video.

Forked workers hang in MediaPipe, and one death breaks a whole ``ProcessPoolExecutor`` without saying whose it was.
"""

import multiprocessing
import signal
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..errors import InputError

Job = Callable[[Path, Callable[[float], object]], str]  # given a video and where to report the share done


def run_jobs(
    job: Job, videos: Sequence[Path], *, workers: int, lifetime: int
) -> Iterator[tuple[Path, str | InputError]]:
    """Each video with the job's result or its failure, as they finish. A worker does ``lifetime`` videos at most."""
    sizes = {video: video.stat().st_size for video in videos}
    waiting = deque(sorted(videos, key=sizes.__getitem__, reverse=True))  # no long video is left to run alone
    busy: dict[Any, _Worker] = {}
    bar = tqdm(total=sum(sizes.values()), unit="B", unit_scale=True, smoothing=0, leave=False, disable=None)
    try:
        while waiting or busy:
            while waiting and len(busy) < workers:
                worker = _Worker(job)
                busy[worker.pipe] = worker
                worker.start(waiting.popleft())
            for worker in [busy[pipe] for pipe in wait(list(busy))]:
                video, message = worker.video, worker.receive()
                share = message if isinstance(message, float) else 1.0
                bar.update(int(share * sizes[video]) - int(worker.share * sizes[video]))
                worker.share = share
                if isinstance(message, float):
                    continue
                if waiting and worker.process.is_alive() and worker.started < lifetime:
                    worker.start(waiting.popleft())
                else:
                    busy.pop(worker.pipe).stop()
                bar.clear()
                yield video, message
    finally:
        bar.close()
        for worker in busy.values():
            worker.stop()


class _Worker:
    def __init__(self, job: Job) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, other_end = context.Pipe()
        self.process = context.Process(target=_serve, args=(job, other_end), daemon=True)
        self.process.start()
        other_end.close()
        self.started = 0

    def start(self, video: Path) -> None:
        self.video, self.share = video, 0.0
        self.started += 1
        with suppress(ConnectionError):  # `receive` reports the death
            self.pipe.send(video)

    def receive(self) -> float | str | InputError:
        try:
            return self.pipe.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            hint = "; if memory ran out, use fewer --workers" if self.process.exitcode == -9 else ""
            return InputError(f"{self.video}: its worker died with exit code {self.process.exitcode}{hint}")

    def stop(self) -> None:
        self.process.terminate()
        self.process.join()
        self.pipe.close()


def _serve(job: Job, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    with suppress(EOFError, ConnectionError):  # the parent is gone
        while True:
            video = pipe.recv()
            try:
                pipe.send(job(video, pipe.send))
            except InputError as error:
                pipe.send(error)
            except Exception as error:
                pipe.send(InputError(f"{video}: failed with {type(error).__name__}: {error}"))
