"""How labels are kept: the history, undoing, following videos, and the sheet."""

import csv
import io
import signal
import subprocess
import sys
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handtraj_plugin import InputError
from handtraj_plugin.fileio.annotations import read_labels
from handtraj_plugin.serve.labels import store as stores
from handtraj_plugin.serve.labels.history import History
from handtraj_plugin.serve.labels.row import Row
from handtraj_plugin.serve.labels.store import LabelStore


class Desk:
    """A folder of labels, its videos by name, and a person with a spreadsheet."""

    def __init__(self, folder):
        self.folder, self.videos = folder, {"a.mp4": "A" * 8, "cam/b.mp4": "B" * 8}
        self.restart()

    def restart(self):
        self.store = LabelStore(self.folder, lambda: self.videos)

    def row(self, question, span=(1.0, 2.0), video="a.mp4"):
        return Row(video, self.videos[video], question, span)

    def add(self, *parts):
        return self.store.add([self.row(*parts)])[0]

    def labels(self):
        """The store and the file must agree."""
        labels = [(row.video, row.question, row.span_sec) for row in self.store.rows().values()]
        assert self.store.sheet_error is None and read_labels(self.store.path) == labels
        return labels

    def questions(self):
        return [question for _, question, _ in self.labels()]

    def open_sheet(self):
        self.store.rows()
        return list(csv.DictReader(io.StringIO(self.store.path.read_text("utf-8-sig"))))

    def save_sheet(self, rows, **form):
        with self.store.path.open("w", newline="", encoding="utf-8-sig") as file:
            writer = csv.DictWriter(file, list({name: None for row in rows for name in row}), **form)
            writer.writeheader()
            writer.writerows(rows)
        self.store.rows()

    def undo(self):
        self.store.set_undone([step for step in self.store.steps() if not step.is_undone][-1].number, True)


@pytest.fixture(autouse=True, scope="module")
def _no_wait():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stores, "_SETTLE_SEC", 0)
        yield


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


def test_occurrences_are_kept_apart_and_corrections_are_not(desk):
    first, _ = desk.add("red"), desk.add("Red?", (5.0, 6.0))
    assert desk.add("RED") == first
    for end in (2.5, 3.0):
        desk.store.correct(first, desk.row("red", (1.0, end)))
    assert desk.labels() == [("a.mp4", "red", (1, 3)), ("a.mp4", "Red?", (5, 6))]
    desk.store.correct(first, desk.row("red", (5.0, 6.0)))
    assert desk.labels() == [("a.mp4", "red", (5, 6))]


def test_an_answer_replaces_a_never_but_not_the_other_way(desk):
    desk.add("red", None)
    desk.add("red")
    with pytest.raises(InputError, match="Remove that first"):
        desk.add("red", None)
    assert desk.labels() == [("a.mp4", "red", (1, 2))]
    desk.undo()
    assert desk.labels() == [("a.mp4", "red", None)]


def test_an_old_change_is_undone_alone_and_only_once(desk):
    key = desk.add("red")
    desk.store.correct(key, desk.row("red", (1.0, 9.0)))
    desk.store.correct(key, desk.row("crimson", (1.0, 9.0)))
    desk.restart()
    for is_undone, span in [(True, (1, 2)), (True, (1, 2)), (False, (1, 9)), (True, (1, 2))]:
        desk.store.set_undone(1, is_undone)
        assert desk.labels() == [("a.mp4", "crimson", span)]
    assert desk.store.remove([key]) is not None and desk.store.remove([key]) is None
    with pytest.raises(InputError, match="removed meanwhile"):
        desk.store.correct(key, desk.row("red"))


@given(st.lists(st.tuples(st.sampled_from(["add", "correct", "remove", "sheet"]), st.integers(0, 3)), max_size=8))
def test_undoing_walks_back_through_every_state(tmp_path_factory, actions):
    desk = Desk(tmp_path_factory.mktemp("labels"))
    desk.add("first")
    states = {1: desk.labels()}
    for action, number in actions:
        keys, span = list(desk.store.rows()), (float(number), 5.0)
        if action == "add" or len(keys) < 2:
            desk.add(f"question {number % 2}", span)
        elif action == "correct":
            desk.store.correct(keys[number % len(keys)], desk.row("question 0", span))
        elif action == "remove":
            desk.store.remove([keys[number % len(keys)]])
        else:
            desk.save_sheet([row | {"end": 7 + number} for row in desk.open_sheet()[1:]])
        states[len(desk.store.steps())] = desk.labels()
    for count in range(max(states), 1, -1):
        desk.restart()
        assert count not in states or desk.labels() == states[count]
        desk.undo()
    assert desk.labels() == states[1]


def test_labels_follow_content_and_never_pass_to_another_video(desk):
    one, _ = desk.add("red"), desk.add("green", (3.0, 4.0), "cam/b.mp4")
    stale = desk.open_sheet()
    desk.videos = {"cam/b.mp4": "A" * 8, "a.mp4": "B" * 8}
    desk.restart()
    assert desk.labels() == (swapped := [("cam/b.mp4", "red", (1, 2)), ("a.mp4", "green", (3, 4))])
    desk.save_sheet(stale)
    assert desk.labels() == swapped
    desk.videos = {"cam/b.mp4": "C" * 8}
    assert [video for video, *_ in desk.labels()] == ["cam/b (replaced AAAAAA).mp4", "a.mp4"]
    desk.store.attach([one], "cam/b.mp4", "C" * 8)
    desk.videos |= {"back.mp4": "B" * 8}
    assert [video for video, *_ in desk.labels()] == ["cam/b.mp4", "back.mp4"]


def test_the_users_columns_and_form_stay(desk):
    key = desk.add("=red", (1.5, 2.0))
    desk.save_sheet(
        [{"Notes": 'dim; "ask" Zoë\nlater', **row, "to do": ""} for row in desk.open_sheet()], delimiter=";"
    )
    desk.restart()
    desk.store.correct(key, desk.row("=red", (1.5, 3.25)))
    desk.add("green")
    assert desk.labels() == [("a.mp4", "=red", (1.5, 3.25)), ("a.mp4", "green", (1, 2))]
    header, first, _ = csv.reader(io.StringIO(desk.store.path.read_text("utf-8-sig")), delimiter=";")
    assert header == ["Notes", "video", "query", "start", "end", "label_id", "to do"]
    assert first[:5] == ['dim; "ask" Zoë\nlater', "a.mp4", "'=red", "1,5", "3,25"]


def test_a_spreadsheet_of_any_country_keeps_the_times_and_saves_utf8(desk):
    """LibreOffice in German reads 1.234 as 1234. Excel saves a file without the mark in its own code page."""
    desk.add("red", (1.234, 12.5))
    assert desk.store.path.read_bytes().startswith(
        b"\xef\xbb\xbfvideo,query,start,end,label_id\na.mp4,red,1.2340,12.5,"
    )


def test_a_copy_in_a_third_folder_does_not_outdate_a_later_correction(tmp_path_factory):
    home, second, third = (Desk(tmp_path_factory.mktemp("labels")) for _ in range(3))

    def gather(desk, *others):
        for other in others:
            (history := History(other.folder / stores.HISTORY_FILE)).read()
            desk.store.take_from(history)

    key = home.add("red")
    gather(second, home)
    home.store.correct(key, home.row("red", (1.0, 5.0)))
    gather(third, second, home)
    gather(home, second, third)
    assert home.labels() == third.labels() == [("a.mp4", "red", (1, 5))]


def test_a_sheet_opened_earlier_overwrites_only_what_was_edited_in_it(desk):
    keys = [desk.add(question) for question in ("edited in both", "deleted here", "deleted there", "corrected here")]
    both, _, there, corrected = desk.open_sheet()
    desk.add("newest")
    desk.store.correct(keys[0], desk.row("edited in both", (1.0, 7.0)))
    desk.store.remove([keys[2]])
    desk.store.correct(keys[3], desk.row("corrected here", (1.0, 8.0)))
    desk.save_sheet([there, both | {"query": "reworded"}, corrected])
    expected = [("a.mp4", "reworded", (1, 7)), ("a.mp4", "corrected here", (1, 8)), ("a.mp4", "newest", (1, 2))]
    assert desk.labels() == expected
    desk.store.set_undone(desk.store.steps()[-2].number, True)
    assert desk.questions() == ["reworded", "deleted here", "corrected here", "newest"]


def test_a_row_deleted_in_the_sheet_stays_if_it_was_corrected_since(desk):
    _, key = desk.add("red"), desk.add("green")
    sheet = desk.open_sheet()
    desk.store.correct(key, desk.row("green", (1.0, 5.0)))
    desk.save_sheet(sheet[:1])
    assert desk.questions() == ["red", "green"]
    desk.save_sheet(desk.open_sheet()[:1])
    assert desk.questions() == ["red"]


def test_a_spreadsheet_that_stays_open_is_saved_many_times(desk):
    key = desk.add("red")
    (row,) = desk.open_sheet()
    typed = {"video": "B", "query": "typed", "start": "0:03", "end": "0:04"}
    desk.save_sheet([row | {"end": 3}, typed])
    desk.store.correct(key, desk.row("red", (1.0, 4.0)))
    desk.restart()
    desk.save_sheet([row | {"end": 3}, typed | {"end": "0:05"}, row | {"query": "copied"}])
    assert desk.labels() == [("a.mp4", "red", (1, 4)), ("cam/b.mp4", "typed", (3, 5)), ("a.mp4", "copied", (1, 2))]


def test_an_older_copy_takes_no_column_away_but_the_user_can(desk):
    desk.add("red")
    older = desk.open_sheet()
    desk.save_sheet([row | {"notes": "mine"} for row in older])
    desk.save_sheet(older)
    (row,) = desk.open_sheet()
    assert row.pop("notes") == "mine"
    desk.save_sheet([row])
    assert "notes" not in desk.open_sheet()[0]
    desk.undo()
    assert desk.open_sheet()[0]["notes"] == "mine"


def test_sheets_without_ids(desk):
    desk.store.path.write_text(first := "My labels\n\nFile,Question,From,To,\na.mp4,red,1,2,mine\ngone.mp4,blue,1,2,\n")
    assert desk.questions() == ["red", "blue"] and not desk.store.steps()
    desk.add("green")
    desk.store.path.write_text(first.replace("red,1,2", "red,1,3"))
    assert desk.labels() == [("a.mp4", "red", (1, 3)), ("gone.mp4", "blue", (1, 2)), ("a.mp4", "green", (1, 2))]
    assert desk.store.path.read_text("utf-8-sig").startswith(
        "My labels\n\nvideo,query,start,end,column 5,label_id\na.mp4,red,1.0,3.0,mine,"
    )


def test_videos_of_one_file_name_stay_apart(desk):
    desk.videos |= {"cam/a.mp4": "C" * 8, "card/a.mp4": "D" * 8}
    rows = ["a.mp4,red,1.0,2.0,a-0a1b2c3d", "cam/a.mp4,red,none,,a-1a2b3c4d", "card/a.mp4,red,3.0,4.0,a-2a3b4c5d"]
    desk.store.path.write_text("\n".join(["video,query,start,end,stored_as", *rows]))
    desk.save_sheet([row | {"notes": "mine"} for row in desk.open_sheet()])
    assert [(row.content[0], row.span_sec, row.notes) for row in desk.store.rows().values()] == [
        (content, span, {"notes": "mine"}) for content, span in [("A", (1, 2)), ("C", None), ("D", (3, 4))]
    ]
    assert "stored_as" not in desk.open_sheet()[0]


@pytest.mark.parametrize("fault", [{"start": "soon"}, {"start": "none", "end": ""}])
def test_a_sheet_with_a_mistake_is_left_for_the_user_to_mend(desk, fault):
    desk.add("red")
    (row,) = desk.open_sheet()
    desk.save_sheet([row | {"notes": "mine"}, row | fault])
    broken = desk.store.path.read_bytes()
    desk.add("green")
    assert "line 3" in desk.store.sheet_error and desk.store.path.read_bytes() == broken
    desk.save_sheet([row | {"notes": "mine"}])
    assert desk.questions() == ["red", "green"] and desk.open_sheet()[0]["notes"] == "mine"


def test_a_sheet_that_is_locked_or_deleted_loses_nothing(desk, monkeypatch):
    def locked(*_):
        raise PermissionError(13, "It is open in another program")

    desk.add("red")
    with monkeypatch.context() as patch:
        patch.setattr(type(desk.folder), "replace", locked)
        desk.add("green")
    assert "open in another program" in desk.store.sheet_error
    desk.restart()
    assert desk.questions() == ["red", "green"]
    desk.store.path.unlink()
    assert desk.questions() == ["red", "green"]


def test_a_sheet_that_is_still_being_written_is_not_read(desk, monkeypatch):
    desk.add("red"), desk.add("green")
    whole = desk.store.path.read_text().replace("red", "crimson")
    desk.store.path.write_text(whole[: whole.rindex("a.mp4")])
    monkeypatch.setattr(stores.time, "sleep", lambda _: desk.store.path.write_text(whole))
    assert desk.questions() == ["crimson", "green"] and len(desk.store.steps()) == 3


def test_a_damaged_history_is_not_written_to(desk):
    desk.add("red"), desk.add("green")
    history = desk.folder / stores.HISTORY_FILE
    history.write_bytes(damaged := history.read_bytes().replace(b'"question": "green"', b'"question": "gre'))
    with pytest.raises(InputError, match=r"history\.jsonl: line 2"):
        desk.add("blue")
    assert history.read_bytes() == damaged
    history.unlink()
    assert desk.questions() == ["red", "green"]


def test_simultaneous_saves_are_all_kept(desk):
    questions = [f"question {number}" for number in range(8)]
    threads = [threading.Thread(target=Desk(desk.folder).add, args=[question]) for question in questions]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert sorted(desk.questions()) == questions


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file sizes")
def test_a_kill_during_a_save_loses_no_earlier_label(desk):
    """The system kills the process in the middle of the history's new line."""
    desk.add("earlier")
    size = (desk.folder / stores.HISTORY_FILE).stat().st_size
    script = f"""if True:
        import pathlib, resource, signal, sys
        from handtraj_plugin.serve.labels.store import LabelStore, Row
        store = LabelStore(pathlib.Path(sys.argv[1]), dict)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, ({size + 50}, {size + 50}))
        store.add([Row("a.mp4", None, "cut off", None)])
    """
    assert subprocess.run([sys.executable, "-B", "-c", script, desk.folder]).returncode == -signal.SIGXFSZ
    desk.add("later")
    desk.restart()
    assert desk.questions() == ["earlier", "later"]
