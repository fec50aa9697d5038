"""The models that can answer on the page, and which of them does."""

import json
import logging
import shlex
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError
from .comparing import Comparison, compared, held_out
from .folder import Folder
from .job import Job
from .labels.row import Row
from .learn import MODEL, RESULT
from .workspace import Workspace

logger = logging.getLogger("handtraj_plugin")

UNTRAINED, GIVEN = "untrained", "given"  # the other models are named by their runs


class Score(NamedTuple):
    """R1@0.3 in percent, on ``answers`` questions of ``videos`` that were held out in turn."""

    trained: float
    untrained: float
    answers: int
    videos: int

    @property
    def beats_untrained(self) -> bool:
        return round(self.trained, 6) > round(self.untrained, 6)


class Model(NamedTuple):
    checkpoint: Path | None
    score: Score | None = None


class Models:
    """``flags`` are what ``handtraj ask`` needs to answer as the page does, and ``given_flags`` for the first model."""

    def __init__(self, folder: Folder, workspace: Workspace, flags: Sequence[str], given_flags: Sequence[str]) -> None:
        self.runs, self.switching = workspace.path / "runs", Job("Changing the model")
        self._folder, self._workspace, self._flags, self._given_flags = folder, workspace, flags, given_flags
        self._library, self._given = folder.library, folder.library.checkpoint

    def resume(self) -> None:
        """Take up the model that was chosen last time, unless another was given."""
        state = self._workspace.state()
        if self._given is None and state.get("is_own") and state.get("model"):
            try:
                self._library.use(self._workspace.path / state["model"])
            except InputError as error:
                self.switching.error = f"The model trained on your labels cannot be used: {error}"

    def all(self) -> dict[str, Model]:
        """By name, the newest first."""
        trained = {path.parent.name: Model(path, _score(path.parent)) for path in self.runs.glob(f"*/{MODEL}")}
        given = {GIVEN: Model(self._given)} if self._given and self._name(self._given, trained) is None else {}
        return dict(sorted(trained.items(), reverse=True)) | given | {UNTRAINED: Model(None)}

    def trained_in_use(self) -> str | None:
        """The run whose model answers, if one does."""
        name = self._name(self._library.checkpoint, self.all())
        return None if name in (UNTRAINED, GIVEN) else name

    def status(self) -> dict[str, Any]:
        models, checkpoint = self.all(), self._library.checkpoint
        flags = ["--checkpoint", str(checkpoint.absolute())] if checkpoint else []
        flags += self._given_flags if checkpoint == self._given else []
        words = ["handtraj", "ask", str(self._folder.path), "When did I pour the milk?", *flags, *self._flags]
        return {
            "all": [{"name": name, "score": one.score and one.score._asdict()} for name, one in models.items()],
            "in_use": self._name(checkpoint, models),
            "file": checkpoint and str(checkpoint.absolute()),
            "command": subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words),
            "switching": self.switching.status(),
        }

    def choose(self, name: str) -> None:
        """The model in use goes on answering until this one is ready."""
        if name not in self.all():
            raise InputError("There is no such model.")
        if not self.switching.start(partial(self._use, name, self.switching)):
            raise InputError("Another model is being loaded. Choose again when it is ready.")

    def consider(self, name: str, labels: Sequence[Row], job: Job) -> tuple[str, Comparison | None]:
        """Take up a new model if it does better on the same held-out ``labels``. Returns "best", or why it is not."""
        score, in_use = self.all()[name].score, self.trained_in_use()
        if not (score and score.beats_untrained):
            return UNTRAINED, None
        if self._given and self._library.checkpoint == self._given:  # it has not been compared with that one
            return GIVEN, None
        comparison = None
        if in_use:
            result = self.runs / name / RESULT
            earlier = [*held_out(self.runs / in_use / RESULT, in_use), *held_out(result, in_use)]
            comparison = compared(held_out(result, name), earlier, labels)
            if comparison.verdict != "best":
                return comparison.verdict, comparison
        self._use(name, job)
        return "best", comparison

    def _use(self, name: str, job: Job) -> None:
        checkpoint = self.all()[name].checkpoint
        self._library.use(checkpoint, partial(job.report, "Preparing the videos for the model"))
        self.switching.error = None
        logger.info("Answers now come from %s", checkpoint or "the untrained model")
        if checkpoint is None:
            self._workspace.remember(is_own=False)
        elif name != GIVEN:
            self._workspace.remember(is_own=True, model=checkpoint.relative_to(self._workspace.path).as_posix())

    @staticmethod
    def _name(checkpoint: Path | None, models: dict[str, Model]) -> str | None:
        place = checkpoint and checkpoint.resolve()
        return next(
            (name for name, one in models.items() if (one.checkpoint and one.checkpoint.resolve()) == place), None
        )


def _score(run: Path) -> Score | None:
    with suppress(OSError, ValueError, LookupError, TypeError):  # the model is of use without it
        result = json.loads((run / RESULT).read_bytes())
        return Score(float(result["trained"]), float(result["untrained"]), result["answers"], result["videos"])
    return None
