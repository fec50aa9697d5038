"""``handtraj serve``: all that the live page can do with a folder, apart from HTTP."""

import logging
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..apis.extract import extract_text
from ..errors import InputError
from ..fileio.annotations import Label
from ..fileio.data_root import DataRoot
from ..fileio.tables import finite, member
from ..report.timelines import prediction_lanes
from ..search.library import Library
from . import learn
from .playback import Player
from .workspace import Workspace, default_work_dir, timestamp

logger = logging.getLogger("handtraj_plugin")


class _Closed(BaseException):
    """Ends a job. It is no ``Exception``, so that no reader takes it for a fault of its file."""


class _Job:
    """Work in a thread, one run at a time. ``error`` is the message of the last run's failure."""

    def __init__(self, name: str) -> None:
        self.error: str | None = None
        self._name, self._busy, self._began = name, threading.Lock(), 0.0

    @property
    def seconds(self) -> float | None:
        """For how long it has been running, if it is."""
        return time.monotonic() - self._began if self._busy.locked() else None

    def start(self, work: Callable[[], None]) -> None:
        if self._busy.acquire(blocking=False):
            self.error, self._began = None, time.monotonic()
            threading.Thread(target=self._run, args=[work], daemon=True).start()

    def wait(self) -> None:
        with self._busy:
            pass

    def _run(self, work: Callable[[], None]) -> None:
        try:
            work()
        except _Closed:
            pass
        except Exception as error:  # the page must learn of any failure
            self.error = f"{self._name} failed: {error}"
            logger.error(self.error, exc_info=not isinstance(error, InputError | OSError))
        finally:
            self._busy.release()


class Session:
    """Methods may be called from any thread, and return JSON. ``train_options`` override the trained model's config."""

    def __init__(
        self,
        library: Library,
        folder: str | Path,
        *,
        work_dir: str | Path | None = None,
        device: str | None = None,
        train_options: Mapping[str, Any] | None = None,
    ) -> None:
        self.library, self.player, self._folder = library, Player(library), Path(folder).absolute()
        self.workspace = Workspace(work_dir or default_work_dir(self._folder))
        self.workspace.state()
        self.indexing, self.training = _Job("Indexing"), _Job("Training")
        self._given, self._options = library.checkpoint, {"device": device, "cfg_options": train_options}
        self._progress: dict[str, Any] = {"stage": "Starting", "share": 0, "video": "", "searchable": False}
        self._encoding, self._closed = threading.Lock(), False  # a tokenizer serves one thread at a time
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        """Take up the model that was chosen last time, unless another was given, and begin to index."""
        if self._given is None and self.workspace.state().get("is_own"):
            try:
                self.library.use(self.workspace.own_model())
            except InputError as error:
                self.training.error = f"The model trained on your labels cannot be used: {error}"
        self.index()

    def close(self) -> None:
        self._closed = True
        if self._process:
            self._process.terminate()
        self.indexing.wait()
        self.training.wait()

    def status(self) -> dict[str, Any]:
        indexing, training_sec = self._progress if self.indexing.seconds is not None else None, self.training.seconds
        try:
            count, error = len(self.workspace.labels()), self.indexing.error
        except InputError as fault:
            count, error = None, f"No label can be saved until this is mended: {fault}"
        own, used = self.workspace.own_model(), self.library.checkpoint
        is_own = used is not None and used == own
        name = "the model trained on your labels" if is_own else used.name if used else "the untrained model"
        return {
            "folder": str(self._folder),
            "videos": self.library.indexed,
            "failed": list(self.library.failed.values()),
            "indexing": indexing,
            "error": error,
            "labels": {"count": count, "path": str(self.workspace.labels_path)},
            "training": {
                "seconds": training_sec,
                "error": self.training.error,
                "result": self.workspace.state().get("result"),
            },
            "model": {"name": name, "has_own": own is not None, "is_own": is_own},
        }

    def index(self) -> None:
        self.indexing.start(self._index)

    def _index(self) -> None:
        """Frames come first, since the untrained model needs no hands."""
        for stage, hands in (("Indexing", False), ("Tracking hands", True)):

            def report(share: float, video: str, stage: str = stage, searchable: bool = hands) -> None:
                if self._closed:
                    raise _Closed
                self._progress = {"stage": stage, "share": share, "video": video, "searchable": searchable}

            report(0, "")
            self.library.index(report, hands=hands)
            self.player.forget()

    def ask(self, question: str) -> dict[str, Any]:
        with self._encoding:
            answer = self.library.ask(question)
        lanes = {video: prediction_lanes(prediction) for video, prediction in answer.predictions.items()}
        try:
            labels = self._labels_of(question)
        except InputError:  # ``status`` tells of it
            labels = []
        return {
            "question": question,
            "found": bool(answer.found),
            "searched": len(self.library.indexed),
            "moments": [
                {"video": video, "span": [round(start_sec, 2), round(end_sec, 2)], "score": score}
                for video, start_sec, end_sec, score in answer.moments
            ],
            "timelines": [{"video": video, **lane["timeline"]} for video, lane in lanes.items() if "timeline" in lane],
            "labels": labels,
        }

    def relabel(self, question: str, *, add: Sequence[Any] = (), remove: Sequence[Any] = ()) -> dict[str, Any]:
        """Save at once. A label is ``{"video", "span"}``, where the span None means that it never happens there."""
        added, removed = ([_label(entry, question) for entry in entries] for entries in (add, remove))
        for video, _, span_sec in added:
            duration_sec = self.library.clip(video, hands=False).duration_sec or 0
            if span_sec and not 0 <= span_sec[0] < span_sec[1] <= duration_sec + 0.01:
                raise InputError(f"An answer must start before it ends, within the {duration_sec:.1f} s of {video}.")
        self.workspace.relabel(added, removed, self.library.videos)
        return {"labels": self._labels_of(question)}

    def _labels_of(self, question: str) -> list[dict[str, Any]]:
        return [{"video": label.video, "span": label.span_sec} for label in self.workspace.labels(question)]

    def train(self) -> None:
        labels = learn.usable_labels(self.workspace.labels(), self.library.indexed)
        self.training.start(lambda: self._train(labels))

    def _train(self, labels: list[Label]) -> None:
        (runs := self.workspace.path / "runs").mkdir(exist_ok=True)
        run = Path(tempfile.mkdtemp(prefix=f"{timestamp()}-", dir=runs))
        try:
            root = DataRoot(run / "data")
            config = "small/handtraj_match" if learn.write_clips(root, self.library, labels) else "small/match"
            with self._encoding:
                extract_text(root, self.library.encoder)
            videos = len({label.video for label in labels})
            self._process = learn.start(run, root, config=config, videos=videos, **self._options)
            if self._closed:
                self._process.terminate()
            self._process.wait()
        finally:
            shutil.rmtree(run / learn.SCRATCH, ignore_errors=True)
            for earlier in runs.glob("*/data"):  # the latest stays, for training from the command line
                if earlier.parent != run:
                    shutil.rmtree(earlier, ignore_errors=True)
        if self._closed:
            return
        self.workspace.remember(result=(result := learn.result_of(run)))
        if result["accepted"]:
            self.workspace.remember(model=(run / learn.MODEL).relative_to(self.workspace.path).as_posix())
            if self._given is None or self.library.checkpoint != self._given:  # it has not been compared with that one
                self.choose_model(own=True)

    def choose_model(self, *, own: bool) -> None:
        """The model trained on the labels, or else the one that the library came with."""
        self.library.use(self.workspace.own_model() if own else self._given)
        self.workspace.remember(is_own=own)


def _label(entry: Any, question: str) -> Label:
    video = member(entry, "video", str)
    match entry.get("span"):
        case None:
            return Label(video, question, None)
        case [start, end]:
            return Label(video, question, (finite(start, "the start"), finite(end, "the end")))
    raise InputError("a span must be [start, end] or null")
