"""The labels as the page sends and shows them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..errors import InputError
from ..fileio.annotations.entries import tidy
from ..fileio.tables import finite, member
from ..limits import MAX_QUERY_CHARS
from .folder import Folder
from .labels.following import Videos
from .labels.history import PAGE
from .labels.merging import Conflict
from .labels.row import Row
from .labels.store import LabelStore, Step
from .workspace import Workspace


class Labelling:
    """A label is ``{"video", "content", "question", "span"}``. The span None says that it never happens there.

    A write names the ``revision`` that the page was showing, and the browser's ``tab``, which alone gets it to undo.
    """

    def __init__(self, folder: Folder, workspace: Workspace) -> None:
        self.store = LabelStore(workspace.path, folder.contents)
        self._folder, self._workspace = folder, workspace

    def gather(self) -> None:
        """Labels come along with videos that were in another folder."""
        for history in self._workspace.neighbours():
            self.store.take_from(history)

    def status(self) -> dict[str, Any]:
        status: dict[str, Any] = {"path": str(self.store.path)}
        try:
            return status | {"revision": self.store.revision(), "sheet_error": self.store.sheet_error}
        except InputError as error:  # questions can still be asked
            return status | {"error": str(error)}

    def listing(self, steps: int, tab: str | None = None) -> dict[str, Any]:
        """All labels and conflicts, and the latest ``steps`` of the history, newest first."""
        videos, view = Videos(self._folder.contents()), self.store.view()
        history, accepted = view.steps[::-1], self._workspace.state().get("accepted_at", 0)
        own = [step for step in history if tab and step.change.tab == tab]
        return {
            "revision": view.revision,
            "labels": [
                _label(row) | {"id": key, "revision": view.revision, "has_video": videos.has(row)}
                for key, row in view.rows.items()
            ],
            "conflicts": [_conflict(conflict) | {"name": name} for name, conflict in view.conflicts.items()],
            "steps": list(map(_step, history[:steps])),
            "has_more": len(history) > steps,
            "newest_own": own[0].number if own else None,
            "undo": next((_step(step) for step in own if not step.is_undone), None),
            "offers": [_step(step) for step in history if _is_offered(step) and step.change.time > accepted],
        }

    def accept_removals(self, number: int) -> None:
        """Stop offering back what was removed off the page, up to this change. The history still has it."""
        times = [step.change.time for step in self.store.view().steps if step.number <= number]
        self._workspace.remember(accepted_at=max(times, default=0))

    def add(self, labels: Sequence[Any], revision: int = 0, tab: str | None = None) -> list[str]:
        return self.store.add([self._row(label) for label in labels], revision, tab)

    def correct(self, key: str, label: Any, revision: int, tab: str | None = None) -> None:
        row = self._row(label)
        self.store.edit([key], lambda seen: replace(row, notes=seen.notes), revision, tab)

    def attach(self, keys: Sequence[str], video: str, content: str, revision: int, tab: str | None = None) -> None:
        """Say which video some labels are of."""
        video = self._folder.name_of(content, video)
        self.store.edit(keys, lambda seen: replace(seen, video=video, content=content), revision, tab)

    def remove(self, keys: Sequence[str], revision: int, tab: str | None = None) -> int | None:
        """Returns the change's number, or None if they were gone already."""
        return self.store.edit(keys, lambda _: None, revision, tab)

    def _row(self, label: Any) -> Row:
        content, question = member(label, "content", str), checked_question(member(label, "question", str))
        video = self._folder.name_of(content, member(label, "video", str))
        match label.get("span"):
            case None:
                return Row(video, content, question, None)
            case [start, end]:
                start_sec, end_sec = finite(start, "the start"), finite(end, "the end")
                duration_sec = self._folder.library.clip(video, hands=False).duration_sec or 0
                if not 0 <= start_sec < end_sec <= duration_sec + 0.01:
                    raise InputError(
                        f"An answer must start before it ends, within the {duration_sec:.1f} s of {video}."
                    )
                return Row(video, content, question, (start_sec, end_sec))
        raise InputError("A span must be [start, end] or null.")


def checked_question(text: str) -> str:
    if not 0 < len(question := tidy(text)) <= MAX_QUERY_CHARS:
        raise InputError(f"A label needs a question, of at most {MAX_QUERY_CHARS:,} characters.")
    if any(letter < " " or "\ud800" <= letter <= "\udfff" for letter in question):
        raise InputError("The question has a character that labels.csv cannot hold.")
    return question


def _label(row: Row) -> dict[str, Any]:
    return {
        "video": row.video,
        "content": row.content,
        "question": row.question,
        "span": row.span_sec,
        "notes": row.notes,
    }


def _conflict(conflict: Conflict) -> dict[str, Any]:
    stored, other = (row and _label(row) for row in (conflict.kept, conflict.other))
    return {"id": conflict.key, "by": conflict.by, "stored": stored, "other": other}


def _step(step: Step) -> dict[str, Any]:
    """``label`` is the first of those that it changed."""
    pairs = [(step.replaced.edits[key], row) for key, row in step.change.edits.items()]
    counts = {
        "added": sum(not before for before, _ in pairs),
        "corrected": sum(bool(before and after) for before, after in pairs),
        "removed": sum(not after for _, after in pairs),
    }
    label = next((_label(row) for before, after in pairs if (row := after or before)), None)
    about = {"number": step.number, "time": step.change.time, "by": step.change.by, "is_undone": step.is_undone}
    return about | {"counts": counts, "label": label, "has_clashed": any(step.change.conflicts.values())}


def _is_offered(step: Step) -> bool:
    edits = step.change.edits
    return step.change.by != PAGE and not step.is_undone and bool(edits) and not any(edits.values())
