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
from handtraj_plugin.fileio.clip_ids import hashed_id
from handtraj_plugin.serve.labels import sheet_file

pytest_plugins = ["tests.desk"]


def test_occurrences_are_kept_apart_and_corrections_are_not(desk):
    first, _ = desk.add("red"), desk.add("Red?", (5.0, 6.0))
    assert desk.add("RED") == first
    for end in (2.5, 3.0):
        desk.correct(first, question="red", span_sec=(1.0, end))
    assert desk.labels() == [("a.mp4", "red", (1, 3)), ("a.mp4", "Red?", (5, 6))]
    desk.correct(first, question="red", span_sec=(5.0, 6.0))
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
    desk.correct(key, question="red", span_sec=(1.0, 9.0))
    desk.correct(key, question="crimson", span_sec=(1.0, 9.0))
    desk.restart()
    for is_undone, span in [(True, (1, 2)), (True, (1, 2)), (False, (1, 9)), (True, (1, 2))]:
        desk.store.set_undone(1, is_undone)
        assert desk.labels() == [("a.mp4", "crimson", span)]
    seen = desk.store.revision()
    assert desk.remove(key) is not None and desk.remove(key, seen) is None


@given(st.lists(st.tuples(st.sampled_from(["add", "correct", "remove", "sheet"]), st.integers(0, 3)), max_size=8))
def test_undoing_walks_back_through_every_state(new_desk, actions):
    desk = new_desk()
    desk.add("first")
    states = {1: desk.labels()}
    for action, number in actions:
        keys, span = list(desk.store.rows()), (float(number), 5.0)
        if action == "add" or len(keys) < 2:
            desk.add(f"question {number % 2}", span)
        elif action == "correct":
            desk.correct(keys[number % len(keys)], question="question 0", span_sec=span)
        elif action == "remove":
            desk.remove(keys[number % len(keys)])
        else:
            desk.save_sheet([row | {"end": 7 + number} for row in desk.open_sheet()[1:]])
        states[len(desk.store.view().steps)] = desk.labels()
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
    desk.correct(one, video="cam/b.mp4", content="C" * 8)
    desk.videos |= {"back.mp4": "B" * 8}
    assert [video for video, *_ in desk.labels()] == ["cam/b.mp4", "back.mp4"]


def test_the_users_columns_and_form_stay(desk):
    key = desk.add("=red", (1.5, 2.0))
    desk.save_sheet(
        [{"Notes": 'dim; "ask" Zoë\nlater', **row, "to do": ""} for row in desk.open_sheet()], delimiter=";"
    )
    desk.restart()
    desk.correct(key, question="=red", span_sec=(1.5, 3.25))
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


def test_a_copy_in_a_third_folder_does_not_outdate_a_later_correction(new_desk):
    home, second, third = (new_desk() for _ in range(3))
    key = home.add("red")
    second.gather(home)
    home.correct(key, question="red", span_sec=(1.0, 5.0))
    third.gather(second, home)
    home.gather(second, third)
    assert home.labels() == third.labels() == [("a.mp4", "red", (1, 5))]


def test_a_sheet_opened_earlier_overwrites_only_what_was_edited_in_it(desk):
    keys = [desk.add(question) for question in ("edited in both", "deleted here", "deleted there", "corrected here")]
    both, _, there, corrected = desk.open_sheet()
    desk.add("newest")
    desk.correct(keys[0], question="edited in both", span_sec=(1.0, 7.0))
    desk.remove(keys[2])
    desk.correct(keys[3], question="corrected here", span_sec=(1.0, 8.0))
    desk.save_sheet([there, both | {"query": "reworded"}, corrected])
    expected = [("a.mp4", "reworded", (1, 7)), ("a.mp4", "corrected here", (1, 8)), ("a.mp4", "newest", (1, 2))]
    assert desk.labels() == expected
    desk.store.set_undone(desk.store.view().steps[-2].number, True)
    assert desk.questions() == ["reworded", "deleted here", "corrected here", "newest"]


def test_a_row_deleted_in_the_sheet_stays_if_it_was_corrected_since(desk):
    _, key = desk.add("red"), desk.add("green")
    sheet = desk.open_sheet()
    desk.correct(key, question="green", span_sec=(1.0, 5.0))
    desk.save_sheet(sheet[:1])
    assert desk.questions() == ["red", "green"]
    desk.save_sheet(desk.open_sheet()[:1])
    assert desk.questions() == ["red"]


def test_a_spreadsheet_that_stays_open_is_saved_many_times(desk):
    key = desk.add("red")
    (row,) = desk.open_sheet()
    typed = {"video": "B", "query": "typed", "start": "0:03", "end": "0:04"}
    desk.save_sheet([row | {"end": 3}, typed])
    desk.correct(key, question="red", span_sec=(1.0, 4.0))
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
    assert desk.questions() == ["red", "blue"] and not desk.store.view().steps
    desk.add("green")
    desk.store.path.write_text(first.replace("red,1,2", "red,1,3"))
    assert desk.labels() == [("a.mp4", "red", (1, 3)), ("gone.mp4", "blue", (1, 2)), ("a.mp4", "green", (1, 2))]
    assert desk.store.path.read_text("utf-8-sig").startswith(
        "My labels\n\nvideo,query,start,end,column 5,label_id\na.mp4,red,1.0,3.0,mine,"
    )


def test_videos_of_one_file_name_stay_apart(desk):
    desk.videos |= {"cam/a.mp4": "C" * 8, "card/a.mp4": "D" * 8}
    times = {"a.mp4": "1.0,2.0", "cam/a.mp4": "none,", "card/a.mp4": "3.0,4.0"}
    rows = [f"{video},red,{span},{hashed_id(video)}" for video, span in times.items()]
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
    assert desk.questions() == ["red", "green"] and not desk.versions()
    desk.store.path.unlink()
    assert desk.questions() == ["red", "green"]


def test_a_sheet_that_is_still_being_written_is_not_read(desk, monkeypatch):
    desk.add("red"), desk.add("green")
    whole = desk.store.path.read_text().replace("red", "crimson")
    desk.store.path.write_text(whole[: whole.rindex("a.mp4")])
    monkeypatch.setattr(sheet_file.time, "sleep", lambda _: desk.store.path.write_text(whole))
    assert desk.questions() == ["crimson", "green"] and len(desk.store.view().steps) == 3


def test_a_damaged_history_is_not_written_to(desk):
    desk.add("red"), desk.add("green")
    history = desk.history
    history.write_bytes(damaged := history.read_bytes().replace(b'"question": "green"', b'"question": "gre'))
    with pytest.raises(InputError, match=r"history\.jsonl: line 2"):
        desk.add("blue")
    assert history.read_bytes() == damaged
    history.unlink()
    assert desk.questions() == ["red", "green"]


def test_simultaneous_saves_are_all_kept(desk, new_desk):
    questions = [f"question {number}" for number in range(8)]
    threads = [threading.Thread(target=new_desk(desk.folder).add, args=[question]) for question in questions]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert sorted(desk.questions()) == questions


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file sizes")
def test_a_kill_during_a_save_loses_no_earlier_label(desk):
    """The system kills the process in the middle of the history's new line."""
    desk.add("earlier")
    size = desk.history.stat().st_size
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
