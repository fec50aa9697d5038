"""What a person changed in ``labels.csv``, who may have opened it before the newest labels were made.

The sheet is compared with what it held before, and not with the present labels. So a label that it never showed is
not taken for deleted, and a cell that was left alone does not overwrite a later correction.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...fileio.annotations.entries import tidy
from .following import Videos
from .history import SHEET, History
from .merging import Conflict, Edit, is_same, merged
from .row import Edits, Row, Rows, differences, new_id
from .sheet import OWN_COLUMNS, Layout, Line
from .sheet_file import Seen


class SavedSheet(NamedTuple):
    revision: int  # of the labels that it showed when it was opened
    layout: Layout
    news: Edits  # how it differs from the last save of that revision
    edits: dict[str, Edit]
    doubts: list[Conflict]  # where it cannot be told what its author meant


def saved_sheet(lines: Sequence[Line], layout: Layout, seen: Seen, history: History, videos: Videos) -> SavedSheet:
    known = [line for line in lines if history.knows(line.key)]
    revision, present = _revision(known or lines), history.rows
    last, (written, written_layout) = history.last_saved(revision), history.written(revision)
    base = last if known or not revision else {}  # another folder's sheet never showed these labels
    contents = {row.video: row.content for row in base.values()}
    if revision == seen.shows:
        contents.update(seen.videos or {})
    saved = _identified(_placed(lines, contents, videos), base, history, has_ids=revision > 0)

    shown = {*layout.columns, *written_layout.columns}  # a column that the sheet never had was not deleted from it
    unseen = [name for name in history.layout.columns if name not in shown and name not in OWN_COLUMNS]
    for key in saved.keys() & base.keys():
        hidden = {name: text for name, text in base[key].notes.items() if name not in shown}
        saved[key] = replace(saved[key], notes=hidden | saved[key].notes)

    edits = {key: Edit(row, None) for key, row in base.items() if key not in saved}
    for key, row in saved.items():
        edits[key] = Edit(base.get(key) or _assumed_base(row, written.get(key), present.get(key)), row)
    doubts = _doubts(written, base, saved, present)
    layout = replace(layout, columns=[*layout.columns, *unseen])
    return SavedSheet(revision, layout, differences(last, saved), edits, doubts)


def _revision(lines: Sequence[Line]) -> int:
    """The revision that most rows name; others were pasted in. It is 0, the empty sheet, where no row names one."""
    votes = Counter(line.revision for line in lines if line.revision)
    return min(votes, key=lambda revision: (-votes[revision], revision), default=0)


def _assumed_base(row: Row, written: Row | None, present: Row | None) -> Row | None:
    """For a row that the sheet's last save lacked. One that is put back as it was brings its label back."""
    if present and row.repeats(present):
        return replace(present, notes={})
    return None if is_same(row, written) else written


def _doubts(written: Rows, base: Rows, saved: Rows, present: Rows) -> list[Conflict]:
    """An old copy looks the same whether it was saved in passing or restored on purpose, so a person is asked."""
    doubts = []
    is_untouched, is_unchanged = (not differences(before, saved) for before in (written, base))
    for key, row in saved.items():
        if is_untouched or (is_unchanged and key not in present):
            doubts.append(Conflict(key, SHEET, present.get(key), row))
        if key in written and key in base:  # a cell is as it was before the last save, or this is another copy
            doubts.append(Conflict(key, SHEET, row, merged(written[key], base[key], row)[0]))
    return [doubt for doubt in doubts if not is_same(doubt.kept, doubt.other)]


def _placed(lines: Sequence[Line], contents: Mapping[str, str | None], videos: Videos) -> list[Line]:
    """A name means the video that it meant when the sheet was written, as ``contents`` has it."""
    names = {tidy(name): name for name in contents}

    def placed(row: Row) -> Row:
        name = names.get(tidy(row.video))
        return replace(row, video=name, content=contents[name]) if name else videos.followed(row)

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
    claim({key: row for row, key, _ in lines if key}, lambda *_: True, by_id=True)  # from another copy or history
    claim(base if has_ids else history.rows, Row.overlaps)
    return {keys.get(index) or new_id(): line.row for index, line in enumerate(lines)}
