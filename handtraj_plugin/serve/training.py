"""The page's Train button: from labels to a run's folder, and on to the process that learns from it."""

import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from ..apis.extract import extract_text
from ..errors import InputError
from ..fileio.annotations import write_labels
from ..fileio.clip_ids import clip_uids
from ..fileio.data_root import DataRoot
from ..fileio.features import FeatureMeta
from ..fileio.hands import write_hands
from . import learn
from .folder import Folder
from .job import Job
from .labels.following import Videos
from .labels.row import Row
from .labels.store import LabelStore
from .models import Models

MIN_ANSWERS = 4
_POLL_SEC = 0.2


class Training:
    """``options`` are the ``device`` and ``cfg_options`` of each run."""

    def __init__(self, folder: Folder, store: LabelStore, models: Models, options: Mapping[str, Any]) -> None:
        self.job = Job("Training")
        self._folder, self._store, self._models, self._options = folder, store, models, options
        self._outcome: dict[str, Any] | None = None

    def status(self) -> dict[str, Any]:
        return self.job.status() | {"outcome": self._outcome}

    def start(self) -> None:
        rows, library, videos = list(self._store.rows().values()), self._folder.library, Videos(self._folder.contents())
        readable = [row for row in rows if videos.has(row) and row.video not in library.failed]
        if waiting := {row.video for row in readable} - (set(library.indexed) - set(library.partial)):
            raise InputError(f"{min(waiting)} has labels and is not fully indexed yet. Train when it is.")
        for row in readable:  # one that was typed into the sheet, or attached to a shorter video
            if row.span_sec and row.span_sec[0] >= (library.clip(row.video, hands=False).duration_sec or 0):
                raise InputError(f"The label “{row.question}” starts after the end of {row.video}. Edit or remove it.")
        labels = _usable(readable, lost=len(rows) - len(readable))
        left_out = {"lost": len(rows) - len(readable), "unanswered": len(readable) - len(labels)}
        self.job.start(partial(self._train, labels, left_out))

    def _train(self, labels: Sequence[Row], left_out: dict[str, int]) -> None:
        self._outcome = None
        (runs := self._models.runs).mkdir(exist_ok=True)
        run = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=runs))
        try:
            clips = clip_uids(label.video for label in labels)
            has_hands = self._write_root(DataRoot(run / learn.DATA), labels, clips)
            config = "small/handtraj_match" if has_hands else "small/match"
            contents = {clips[label.video]: label.content for label in labels}
            options = {"config": config, "contents": contents, "in_use": self._models.trained_in_use(), **self._options}
            self._await(learn.start(run, **options), partial(learn.share_done, run, len(clips)))
        finally:
            shutil.rmtree(run / learn.SCRATCH, ignore_errors=True)
        learn.require_success(run)
        for earlier in runs.glob(f"*/{learn.DATA}"):  # the latest stays, for training from the command line
            if earlier.parent != run:
                shutil.rmtree(earlier, ignore_errors=True)
        verdict, comparison = self._models.consider(run.name, labels, self.job)
        compared = comparison and comparison._asdict()
        self._outcome = {"model": run.name, "verdict": verdict, "comparison": compared, "left_out": left_out}

    def _write_root(self, root: DataRoot, labels: Sequence[Row], clips: Mapping[str, str]) -> bool:
        """The labels, their videos' features and hands, and their questions. Returns whether there are hands."""
        library, rows = self._folder.library, [(label.video, label.question, label.span_sec) for label in labels]
        write_labels(root.folder("annotations") / "train.csv", rows, stored_as=clips)
        for name, clip_uid in clips.items():
            clip = library.training_clip(name, partial(self.job.report, "Preparing", video=name))
            root.video.write(clip_uid, clip.features)
            if clip.hands:
                write_hands(root.hands_path(clip_uid), clip.hands)
        root.video.write_meta(FeatureMeta(clip.kind, clip.grid.step_sec, {"method": clip.method}))
        extract_text(root, library.encoder)
        return clip.hands is not None

    def _await(self, process: "subprocess.Popen[bytes]", share_done: Callable[[], float | None]) -> None:
        try:
            while process.returncode is None:
                self.job.report("Training", share_done())
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_SEC)
        finally:
            process.terminate()
            process.wait()


def _usable(rows: Sequence[Row], *, lost: int) -> list[Row]:
    """The labels of those videos that have an answer. Raises if they cannot give a held-out score."""
    answers = [row for row in rows if row.span_sec]
    answered = {row.video for row in answers}
    aside = f" Labels that do not count, because their video is missing or cannot be read: {lost}." if lost else ""
    if len(answers) < MIN_ANSWERS:
        raise InputError(
            f"Training needs at least {MIN_ANSWERS} answers marked as right, in two or more videos."
            f" You have {len(answers)}.{aside}"
        )
    if len(answered) < 2:
        raise InputError(
            "All your answers are in one video. Mark some in a second one:"
            f" the model is tested on videos that it did not learn from.{aside}"
        )
    return [row for row in rows if row.video in answered]
