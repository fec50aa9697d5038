"""The one rule for every write: a three-way merge, field by field, against the label as the writer saw it.

Where two writers changed the same field, the stored label stays and the later version is kept as a conflict.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

from .row import Edits, Row, Rows, applied

_Span = tuple[float, float] | None
_Value = TypeVar("_Value")


class Edit(NamedTuple):
    """What a writer saw of a label, and what they made of it. None is no label."""

    base: Row | None
    row: Row | None


@dataclass(frozen=True)
class Conflict:
    """A second version of the label ``key``, from the writer ``by``, which waits for a person's choice."""

    key: str
    by: str
    kept: Row | None
    other: Row | None

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Conflict":
        kept, other = (fields[name] and Row.from_json(fields[name]) for name in ("kept", "other"))
        return cls(fields["key"], fields["by"], kept, other)

    def offered(self, present: Row | None) -> Row | None:
        """The second version, with what has been done to the label's other fields since."""
        return merged(self.kept, self.other, present)[1]


def merged(base: Row | None, edited: Row | None, present: Row | None) -> tuple[Row | None, Row | None]:
    """Both sides' changes: first with ``present``'s where they clash, then with ``edited``'s."""
    if is_same(edited, base) or is_same(edited, present):
        return present, present
    if is_same(present, base):
        return edited, edited
    if not (base and edited and present):
        return present, edited
    return _combined(base, present, edited), _combined(base, edited, present)


def is_same(one: Row | None, other: Row | None) -> bool:
    """Whatever their video was called at the time."""
    if one and other and _video(one) == _video(other):
        return replace(one, video=other.video) == other
    return one == other


def _video(row: Row) -> str:
    return row.content or row.video


def _picked(base: _Value, first: _Value, second: _Value) -> _Value:
    return second if first == base else first


def _combined(base: Row, first: Row, second: Row) -> Row:
    """``first``, with ``second``'s changes of the fields that it left alone."""
    rows = base, first, second
    placed = second if _video(first) == _video(base) else first
    notes = {name: _picked(*(row.notes.get(name, "") for row in rows)) for name in first.notes | second.notes}
    return replace(
        placed,
        question=_picked(*(row.question for row in rows)),
        span_sec=_combined_span(*(row.span_sec for row in rows)),
        notes={name: text for name, text in notes.items() if text},
    )


def _combined_span(base: _Span, first: _Span, second: _Span) -> _Span:
    """The ends are two fields. But where one of them clashes, or they would cross, the whole spans clash."""
    if base and first and second and all(len(set(ends)) < 3 for ends in zip(base, first, second, strict=True)):
        start_sec, end_sec = map(_picked, base, first, second)
        if start_sec < end_sec:
            return start_sec, end_sec
    return _picked(base, first, second)


def joined(edits: Edits, present: Rows) -> Edits:
    """The edits, where a label that comes to say the same as another takes its place and notes, if none is lost."""
    others = {(row.subject, row.span_sec): key for key, row in present.items() if key not in edits}
    result = dict(edits)
    for key, row in edits.items():
        if row and (twin := others.pop((row.subject, row.span_sec), None)):
            notes = present[twin].notes | row.notes
            if present[twin].notes.items() <= notes.items():
                result |= {twin: None, key: replace(row, notes=notes)}
    return result


def contradicted(edits: Mapping[str, Row | None], present: Rows) -> dict[str, Row]:
    """The labels that would say "never" beside an answer, which a labels file cannot hold."""
    rows = applied(present, edits)
    answered = {row.subject for row in rows.values() if row.span_sec}
    return {key: row for key, row in rows.items() if not row.span_sec and row.subject in answered}
