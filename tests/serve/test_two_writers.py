"""Two writers on one label, and files that people put back: nothing is lost without a word."""

import random
import shutil
from dataclasses import replace

import pytest

from handtraj_plugin import InputError

pytest_plugins = ["tests.desk"]


def spans(desk):
    return [span for *_, span in desk.labels()]


def test_the_page_and_an_open_sheet_each_move_one_end(desk):
    key = desk.add("red", (0.0, 5.0))
    (row,) = desk.open_sheet()
    desk.correct(key, span_sec=(0.0, 4.0))
    for _ in range(2):
        desk.save_sheet([row | {"start": 1}])
        assert spans(desk) == [(1, 4)] and not desk.versions()


def test_an_old_tab_changes_only_what_was_changed_in_it(desk):
    key, seen = desk.add("red", (2.0, 6.0)), desk.store.revision()
    desk.correct(key, span_sec=(16.0, 19.0))
    desk.correct(key, seen, question="crimson")
    assert desk.labels() == [("a.mp4", "crimson", (16, 19))] and not desk.versions()


def test_undoing_a_correction_keeps_a_later_one_of_the_other_end(desk):
    key = desk.add("red", (1.0, 3.0))
    first = desk.correct(key, span_sec=(1.0, 4.0))
    desk.correct(key, span_sec=(1.5, 4.0))
    desk.store.set_undone(first, True)
    assert spans(desk) == [(1.5, 3)] and not desk.versions()


@pytest.mark.parametrize("late", [(2.0, 9.0), (1.0, 8.0), None, (4.5, 6.0)], ids=["end", "both", "never", "crossing"])
@pytest.mark.parametrize("choice", ["stored", "other"])
def test_a_clash_keeps_both_versions_until_someone_chooses(desk, late, choice):
    key, seen = desk.add("red", (2.0, 6.0)), desk.store.revision()
    desk.correct(key, span_sec=(2.0, 4.0))
    desk.correct(key, seen, span_sec=late)
    desk.correct(key, question="crimson")
    desk.restart()
    assert desk.versions() == (both := [(("crimson", (2, 4)), ("crimson", late))])
    desk.choose(choice)
    assert desk.labels() == [("a.mp4", "crimson", late if choice == "other" else (2, 4))] and not desk.versions()
    desk.undo()
    assert desk.versions() == both


def test_both_versions_can_become_labels(desk):
    key, seen = desk.add("red"), desk.store.revision()
    for span in (3.0, 4.0), (5.0, 6.0):
        desk.correct(key, seen, span_sec=span)
    names = list(desk.store.view().conflicts)
    desk.choose("both")
    assert spans(desk) == [(3, 4), (5, 6)]
    with pytest.raises(InputError, match="chosen between those versions meanwhile"):
        desk.store.choose(names, "other", seen)


def test_a_note_in_an_old_sheet_neither_revives_a_label_nor_is_lost(desk):
    key, _ = desk.add("red"), desk.add("green")
    red, green = desk.open_sheet()
    desk.remove(key)
    desk.save_sheet([red | {"notes": "mine"}, green])
    assert desk.questions() == ["green"] and desk.versions() == [(None, ("red", (1, 2)))]
    desk.choose("other")
    assert desk.open_sheet()[0]["notes"] == "mine"


def test_a_never_that_was_not_seen_is_set_aside_and_shown(desk):
    desk.add("red", None)
    desk.store.add([desk.row("red")], revision=0)
    assert spans(desk) == [(1, 2)] and desk.versions() == [(None, ("red", None))]


def test_labels_that_come_to_say_the_same_keep_both_notes(desk):
    key, _ = desk.add("red"), desk.add("red", (3.0, 4.0))
    desk.save_sheet([row | {"notes": note} for row, note in zip(desk.open_sheet(), "AB", strict=True)])
    desk.correct(key, span_sec=(3.0, 4.0))
    assert [row["notes"] for row in desk.open_sheet()] == ["A", "B"]


def test_a_second_copy_of_a_sheet_takes_back_no_cell_without_a_word(desk):
    desk.add("red")
    (row,) = desk.open_sheet()
    desk.save_sheet([row | {"end": 3}])
    desk.save_sheet([row | {"query": "crimson"}])
    assert desk.versions() == [(("crimson", (1, 2)), ("crimson", (1, 3)))]


def test_two_folders_correct_one_label(new_desk):
    home, away = new_desk(), new_desk()
    key = home.add("red", (1.0, 5.0))
    away.gather(home)
    home.correct(key, question="crimson")
    away.correct(key, span_sec=(1.0, 4.0))
    home.gather(away)
    away.correct(key, span_sec=(1.0, 3.0))
    for _ in range(2):
        away.gather(home), home.gather(away)
        assert home.labels() == away.labels() == [("a.mp4", "crimson", (1, 3))]
    assert not home.versions() and not away.versions()
    home.correct(key, question="scarlet"), away.correct(key, question="ruby")
    home.gather(away)
    assert home.versions() == [(("scarlet", (1, 3)), ("ruby", (1, 3)))]


def test_a_restored_backup_is_kept_and_offered(desk):
    keys = desk.add("red"), desk.add("green")
    backup = desk.store.path.read_bytes()
    for key in keys:
        desk.remove(key)
    desk.store.path.write_bytes(backup)
    desk.restart()
    assert desk.versions() == [(None, ("red", (1, 2))), (None, ("green", (1, 2)))]
    assert [path.read_bytes() for path in desk.folder.glob("saved_sheets/*.csv")] == [backup]
    desk.choose("other")
    assert desk.questions() == ["red", "green"]


def test_another_folders_sheet_removes_nothing(desk, new_desk):
    desk.add("red"), (other := new_desk()).add("green"), desk.add("blue")
    for end in 2, 3:
        desk.save_sheet([row | {"end": end} for row in other.open_sheet()])
    assert desk.labels() == [("a.mp4", "red", (1, 2)), ("a.mp4", "blue", (1, 2)), ("a.mp4", "green", (1, 3))]


def test_a_column_of_the_users_called_stored_as_stays(desk):
    desk.add("red"), desk.add("green")
    places = ["D:/backup/a.mp4", "a"]
    desk.save_sheet([row | {"stored_as": place} for row, place in zip(desk.open_sheet(), places, strict=True)])
    desk.add("blue")
    assert [row["stored_as"] for row in desk.open_sheet()] == [*places, ""] and not desk.store.sheet_error


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("advice", ["restore", "move away"])
def test_the_advice_about_a_damaged_history_keeps_each_label_once(desk, advice, restarts):
    moved, removed, _ = desk.add("red"), desk.add("green"), desk.add("blue")
    backup = desk.history.read_bytes()
    desk.correct(moved, question="crimson", span_sec=(8.0, 9.0)), desk.remove(removed), desk.add("newer")
    labels, open_sheet = desk.labels(), desk.open_sheet()
    desk.history.write_bytes(b"damaged\n")
    with pytest.raises(InputError, match="Restore the file, or move it away"):
        desk.add("lost")
    desk.history.write_bytes(backup) if advice == "restore" else desk.history.unlink()
    if restarts:
        desk.restart()
    assert desk.labels() == labels

    later = [f"later {number}" for number in range(8)]  # the history grows past its old length
    for question in later:
        desk.add(question)
    desk.save_sheet([open_sheet[0] | {"end": 10}, *open_sheet[1:]])
    assert desk.questions() == ["crimson", "blue", "newer", *later] and spans(desk)[0] == (8, 10)
    assert not desk.versions()


def test_another_video_of_the_same_name_gets_no_label_even_without_the_history(desk):
    desk.add("red")
    desk.history.unlink()
    desk.videos = {"a.mp4": "C" * 8}
    desk.restart()
    assert desk.labels() == [("a (replaced AAAAAA).mp4", "red", (1, 2))]
    desk.videos |= {"old.mp4": "A" * 8}
    assert desk.labels() == [("old.mp4", "red", (1, 2))]


def test_an_older_history_learns_what_it_missed_from_another_folder(desk, new_desk, samples):
    """The sample's changes are known by their times, like new ones."""
    shutil.copytree(samples / "v2_page", desk.folder, dirs_exist_ok=True)
    desk.videos = {row.video: row.content for row in desk.store.rows().values()}
    (away := new_desk()).videos = desk.videos
    away.gather(desk)
    away.correct("L6e8d5c53af", span_sec=(2.0, 3.5))
    desk.gather(away)
    assert spans(desk) == [(2, 3.5), None, (1, 2)] and not desk.versions()


# Interleaved writers. A fact is a label's id, a field and its value; every value is written once only.

_FIELDS = "query", "start", "end", "notes"


def facts(key, row):
    if row is None:
        return {(key, "is", "removed")}
    fields = {"query": row.question, "start": row.span_sec[0], "end": row.span_sec[1], **row.notes}
    return {(key, *field) for field in fields.items()}


class Writers:
    """Two tabs, a spreadsheet and another folder's page, each of which sees the labels only now and then.

    ``owed`` is what was confirmed to one of them, and has not since been changed by someone who was looking at it.
    """

    def __init__(self, desk, away, seed):
        self.desk, self.away, self.random, self.count = desk, away, random.Random(seed), 0
        self.owed, self.pending, self.tabs, self.sheet = set(), [], [None, None], None
        for _ in range(3):
            self.add()
        self.tabs = [desk.store.view()] * 2

    def confirm(self, before, after):
        self.owed = (self.owed - (before - after)) | (after - before)

    def fresh(self, field):
        """Starts and ends may cross those of other writers."""
        self.count += 1
        times = {"start": self.random.randrange(6), "end": self.random.randrange(4, 10)}
        return times[field] + self.count / 1024 if field in times else f"{field} {self.count}"

    def changed(self, row):
        start, end = row.span_sec
        spans = [(self.fresh("start"), end), (start, self.fresh("end")), (self.fresh("start"), self.fresh("end"))]
        spans = [{"span_sec": span} for span in spans if span[0] < span[1]]
        return self.random.choice([None, {"question": self.fresh("query")}, *spans, *spans])

    def add(self):
        row = self.desk.row(self.fresh("query"), (3 + self.count / 1024, 7 + self.count / 1024))
        self.confirm(set(), facts(self.desk.store.add([row])[0], row))

    def _edit(self, desk, view):
        key, row = self.random.choice(list(view.rows.items()))
        if fields := self.changed(row):
            desk.correct(key, view.revision, **fields)
            return facts(key, row), facts(key, replace(row, **fields))
        desk.remove(key, view.revision)
        return facts(key, row), facts(key, None)

    def in_a_tab(self):
        if (view := self.random.choice(self.tabs)).rows:
            self.confirm(*self._edit(self.desk, view))

    def look_again(self):
        self.tabs[self.random.randrange(2)] = self.desk.store.view()

    def in_the_sheet(self):
        if not self.sheet or len(self.sheet) < 2 or self.random.random() < 0.3:
            self.sheet = [{"notes": ""} | row for row in self.desk.open_sheet()]
        if len(self.sheet) < 2:
            return
        row = self.random.choice(self.sheet)
        key, field = row["label_id"].split("-")[0], self.random.choice(["query", "start", "end", "notes", None])

        def cells():
            times = {name: float(row[name]) for name in ("start", "end")}
            return {(key, name, value) for name, value in (row | times).items() if value and name in _FIELDS}

        before = cells()
        if field is None:
            self.sheet.remove(row)
        elif float((edited := row | {field: self.fresh(field)})["start"]) < float(edited["end"]):
            row.update(edited)
        self.desk.save_sheet(self.sheet)
        self.confirm(before, cells() if field else facts(key, None))

    def elsewhere(self):
        self.away.gather(self.desk)
        if (view := self.away.store.view()).rows:
            self.pending.append(self._edit(self.away, view))

    def gather(self):
        self.desk.gather(self.away)
        while self.pending:
            self.confirm(*self.pending.pop(0))

    def undo(self):
        step = self.random.choice(self.desk.store.view().steps)
        if step.is_undone or step.change.conflicts:
            return
        self.desk.store.set_undone(step.number, True)
        for key, row in step.change.edits.items():
            self.confirm(facts(key, row), facts(key, step.replaced.edits[key]))

    def choose(self):
        if (view := self.desk.store.view()).conflicts:
            name, conflict = self.random.choice(list(view.conflicts.items()))
            choice, versions = self.random.choice(["stored", "other"]), (conflict.kept, conflict.other)
            self.desk.store.choose([name], choice, view.revision)
            chosen, rejected = (facts(conflict.key, row) for row in versions[:: 1 if choice == "stored" else -1])
            self.confirm(rejected, chosen)

    def restart(self):
        self.desk.restart()

    def shown(self):
        view = self.desk.store.view()
        versions = [(key, view.rows.get(key)) for key, *_ in self.owed]
        versions += [(one.key, one.other) for one in view.conflicts.values()]
        return set().union(*(facts(*version) for version in versions))


@pytest.mark.parametrize("seed", range(12))
def test_no_confirmed_change_vanishes_without_a_word(new_desk, seed):
    writers = Writers(new_desk(), new_desk(), seed)
    weights = dict(in_a_tab=5, in_the_sheet=4, look_again=3, undo=2, choose=2, add=1, elsewhere=1, gather=1, restart=1)
    for action in writers.random.choices(list(weights), list(weights.values()), k=40):
        getattr(writers, action)()
        assert writers.owed <= writers.shown(), action
        assert all(start < end for *_, (start, end) in writers.desk.labels())
