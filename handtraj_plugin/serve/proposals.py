"""What the model in use makes of each video's steps. None of it is a label until a person accepts it."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from ..errors import InputError
from ..fileio.annotations.steps import listed_steps
from ..structures.segments import distinct_steps
from .folder import Folder
from .job import Job
from .labelling import checked_question
from .workspace import Workspace


class Proposals:
    def __init__(self, folder: Folder, workspace: Workspace) -> None:
        self.job = Job("Finding the steps")
        self._folder, self._library, self._workspace = folder, folder.library, workspace
        self._found: tuple[object, dict[str, Any]] = None, {}  # for which model and steps; by fingerprint

    def steps(self) -> list[str]:
        return self._workspace.state().get("steps", [])

    def set_steps(self, text: str, base: Sequence[str]) -> None:
        """``text`` has a step on each line, and ``base`` is the list that its author began with."""
        steps = distinct_steps(map(checked_question, listed_steps(text.splitlines())))
        if (stored := self.steps()) not in (list(base), steps):
            raise InputError(f"Another tab changed the steps to: {'; '.join(stored)}. Press again to replace them.")
        self._workspace.remember(steps=steps)
        self.job.error = None

    def status(self) -> dict[str, Any]:
        return self.job.status() | {"steps": self.steps(), "done": len(self._found[1])}

    def find(self) -> dict[str, Any]:
        """Those that are ready, by fingerprint. The others are begun, so only a page that shows them costs time."""
        steps, contents = self.steps(), self._folder.contents()
        if self._found[0] != (wanted := (self._library.checkpoint, steps)):
            self._found = wanted, {}
        found, whole = self._found[1], set(self._library.indexed) - set(self._library.partial)
        lacking = {content: name for name, content in contents.items() if name in whole and content not in found}
        if steps and lacking and not self.job.error:
            self.job.start(partial(self._segment, lacking, steps, found))
        return dict(found)

    def _segment(self, names: Mapping[str, str], steps: Sequence[str], found: dict[str, Any]) -> None:
        results = self._library.segment_all(names.values(), steps)
        for done, (content, name) in enumerate(names.items()):
            if found is not self._found[1]:  # the steps or the model have changed
                return
            self.job.report("Finding the steps", done / len(names), name)
            try:
                result = next(results)
            except InputError as error:
                found[content] = {"error": str(error), "segments": []}
                return  # the next ``find`` goes on with the others
            segments = [
                {"question": step, "span": [round(start_sec, 2), round(end_sec, 2)], "confidence": confidence}
                for step, start_sec, end_sec, confidence in result.segments
            ]
            found[content] = {"confidence": result.confidence, "segments": segments}
