"""One label."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from ...fileio.annotations.entries import tidy
from ...structures import Query


@dataclass(frozen=True)
class Row:
    """``content`` says which video is meant, and ``video`` is only that video's last known name."""

    video: str
    content: str | None  # the video's fingerprint; None until a video of that name has been seen
    question: str
    span_sec: tuple[float, float] | None  # None: it never happens in this video
    notes: dict[str, str] = field(default_factory=dict)  # the filled cells of the user's own columns

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Row":
        row = cls(**fields)
        return replace(row, span_sec=row.span_sec and (row.span_sec[0], row.span_sec[1]))

    @cached_property
    def subject(self) -> tuple[str, str]:
        """Equal for labels of one question about one video."""
        query = Query(clip_uid=self.video, annotation_uid="", query_idx=0, text=tidy(self.question))
        return query.question_key

    def repeats(self, other: "Row") -> bool:
        return self.span_sec == other.span_sec and self.subject == other.subject

    def overlaps(self, other: "Row") -> bool:
        if not (self.span_sec and other.span_sec):
            return False
        starts_sec, ends_sec = zip(self.span_sec, other.span_sec, strict=True)
        return max(starts_sec) < min(ends_sec) and self.subject == other.subject


Rows = Mapping[str, Row]  # by id, which a label keeps through every edit
Edits = dict[str, Row | None]  # by id, what each label becomes; None removes it


def new_id() -> str:
    """It starts with a letter, so that no spreadsheet takes it for a number or a date."""
    return f"L{secrets.token_hex(5)}"


def applied(rows: Rows, edits: Mapping[str, Row | None]) -> dict[str, Row]:
    return {key: row for key, row in {**rows, **edits}.items() if row}


def differences(before: Rows, after: Rows) -> Edits:
    return {key: after.get(key) for key in {**before, **after} if before.get(key) != after.get(key)}
