"""What a person changed in ``labels.csv``, who may have opened it before the newest labels were made.

The sheet is compared with what it held before, and not with the present labels. So a label that it never showed is
not taken for deleted, and a cell that was left alone does not overwrite a later correction.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from ...fileio.annotations.entries import tidy
from .following import Videos
from .history import SHEET, UPKEEP, Change, History
from .row import Edits, Row, Rows, differences, merged, new_id
from .sheet import OWN_COLUMNS, Layout, Line


def sheet_changes(lines: Sequence[Line], layout: Layout, history: History, videos: Videos) -> list[Change]:
    """Removals are a change of their own, so that they can be taken back alone. A first sheet is just taken over."""
    revision, present = _revision(lines, history), history.rows
    base, (written, written_layout) = history.last_saved(revision), history.written(revision)
    saved = _identified(_placed(lines, base, videos), base, history, has_ids=revision > 0)
    shown = {*layout.columns, *written_layout.columns}  # a column that the sheet never had was not deleted from it
    edits: Edits = {}
    for key, row in saved.items():
        before = base.get(key) or (replace(present[key], notes={}) if key in present else None)
        before = before and replace(before, notes={name: text for name, text in before.notes.items() if name in shown})
        if row != before:
            edits[key] = merged(before, row, present[key]) if before and key in present else row
    removals: Edits = {
        key: None
        for key, before in base.items()
        if key not in saved and key in present and _is_as_seen(present[key], before, written.get(key), videos)
    }
    unseen = [name for name in history.layout.columns if name not in shown and name not in OWN_COLUMNS]
    layout = replace(layout, columns=[*layout.columns, *unseen])
    edits = {key: row for key, row in edits.items() if row != present.get(key)}
    news = differences(base, saved)
    if not news and layout == history.layout:
        return []
    changes = [Change(SHEET, removals)] if removals else []
    return [*changes, Change(SHEET if history.changes else UPKEEP, edits, layout=layout, saved=(revision, news))]


def _revision(lines: Sequence[Line], history: History) -> int:
    """The revision that most rows name; others were pasted in. It is 0, the empty sheet, where no row names one."""
    votes = Counter(
        line.revision
        for line in lines
        if line.key and line.revision and history.knows(line.key) and line.revision <= history.revision
    )
    return min(votes, key=lambda revision: (-votes[revision], revision), default=0)


def _placed(lines: Sequence[Line], base: Rows, videos: Videos) -> list[Line]:
    """A name means the video that it meant when the sheet was written."""
    known = {tidy(row.video): row for row in base.values()}

    def placed(row: Row) -> Row:
        other = known.get(tidy(row.video))
        return replace(row, video=other.video, content=other.content) if other else videos.followed(row)

    return [line._replace(row=placed(line.row)) for line in lines]


def _identified(lines: Sequence[Line], base: Rows, history: History, *, has_ids: bool) -> dict[str, Row]:
    """The rows by id. One that was typed, or copied together with its id, is known by what it says or else is new."""
    keys: dict[int, str] = {}

    def claim(among: Rows, fits: Callable[[Row, Row], bool], *, by_id: bool = False) -> None:
        free = among.keys() - keys.values()
        alike: dict[object, list[str]] = defaultdict(list)
        for key, row in among.items():
            alike[key if by_id else row.subject].append(key)
        for index, (row, typed, _) in enumerate(lines):
            for key in alike[typed if by_id else row.subject]:
                if index not in keys and key in free and fits(row, among[key]):
                    keys[index] = key
                    free.remove(key)

    claim(base, Row.repeats, by_id=True)
    claim(base, lambda *_: True, by_id=True)
    claim(base, Row.repeats)
    claim(history.rows, Row.repeats)
    claim(base if has_ids else history.rows, Row.overlaps)
    rows: dict[str, Row] = {}
    for index, (row, typed, _) in enumerate(lines):  # a sheet that comes without its history keeps its ids
        rows[keys.get(index) or (typed if typed and not history.knows(typed) and typed not in rows else new_id())] = row
    return rows


def _is_as_seen(present: Row, saved: Row, written: Row | None, videos: Videos) -> bool:
    """Whether whoever deleted the row knew what the label says now."""
    return any(seen and videos.followed(seen) == videos.followed(present) for seen in (saved, written))
