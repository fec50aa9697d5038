"""Where the page keeps a folder's labels and models, and that it finds them again."""

import json
import os
import shutil
import stat

import pytest

from handtraj_plugin import InputError, NLQInferencer
from handtraj_plugin.fileio.annotations import read_labels
from handtraj_plugin.serve.session import Session
from handtraj_plugin.serve.workspace import default_workspace

pytest_plugins = ["tests.media", "tests.served"]

ONE, TWO = "cam1/a.mp4", "cam2/a.mp4"


def listed(session):
    return [(one["video"], one["span"], one["has_video"]) for one in session.labelling.listing(0)["labels"]]


@pytest.fixture
def first(new_session, own_videos, label):
    session = new_session(own_videos)
    session.labelling.add([label(session, ONE, "red", [1, 4]), label(session, TWO, "green", [0, 3])])
    session.close()
    return session


def test_it_is_private_and_outside_the_videos(first, own_videos, served_files, new_session, tmp_path):
    assert first.workspace.path.is_relative_to(tmp_path / "share")
    assert len(list(own_videos.rglob("*"))) == len(list((served_files / "videos").rglob("*")))
    (chosen := tmp_path / "chosen").mkdir(mode=0o755)
    assert listed(new_session(own_videos, work_dir=chosen)) == []
    if os.name == "posix":
        assert {stat.S_IMODE(path.stat().st_mode) for path in (first.workspace.path, chosen)} == {0o700}
    with pytest.raises(InputError, match="--work-dir"):
        default_workspace(tmp_path, dict)


def test_a_moved_folder_keeps_it_and_one_in_its_place_does_not(first, own_videos, new_session, colour_video):
    moved = own_videos.rename(own_videos.with_name("moved"))
    (moved / ONE).rename(moved / "renamed.mp4")
    session = new_session(moved)
    assert session.workspace.path == first.workspace.path and len(session.labelling.store.view().steps) == 1
    assert listed(session) == [("renamed.mp4", (1, 4), True), (TWO, (0, 3), True)]
    colour_video(own_videos / ONE, "g")
    other = new_session(own_videos)
    assert other.workspace.path != first.workspace.path and listed(other) == []


@pytest.mark.parametrize("is_moved_away", [False, True])
def test_a_moved_folder_keeps_it_when_its_history_is_damaged(first, own_videos, new_session, is_moved_away):
    new_session(moved := own_videos.rename(own_videos.with_name("moved"))).close()
    (history := first.workspace.path / "history.jsonl").write_text("damaged\n")
    if is_moved_away:
        history.unlink()
    assert new_session(moved).workspace.path == first.workspace.path


def test_labels_and_their_corrections_travel_with_a_video(first, own_videos, new_session, label, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (own_videos / ONE).rename(elsewhere / "b.mp4")
    assert listed(new_session(own_videos)) == [(ONE, (1, 4), False), (TWO, (0, 3), True)]
    session = new_session(elsewhere)
    assert listed(session) == [("b.mp4", (1, 4), True)]
    store = session.labelling.store
    session.labelling.correct(*store.rows(), label(session, "b.mp4", "red", [1, 3]), store.revision())
    (elsewhere / "b.mp4").rename(own_videos / "c.mp4")
    assert listed(new_session(own_videos)) == [("c.mp4", (1, 3), True), (TWO, (0, 3), True)]


def test_labels_that_know_only_names_are_not_guessed_to_be_these_videos(new_session, tmp_path, caplog):
    (earlier := tmp_path / "share/handtraj/day-12345678").mkdir(parents=True)
    (earlier / "labels.csv").write_text(f"video,query,start,end\n{ONE},red,1.0,4.0\n")
    assert listed(new_session()) == [] and f"--work-dir {earlier}" in caplog.text
    new_session(work_dir=earlier)
    assert listed(new_session()) == [(ONE, (1, 4), True)]


@pytest.fixture
def sample_session(samples, tmp_path, monkeypatch):
    """A session on a copy of the sample videos, given a function that puts the page's folder in place."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "share"))
    videos = shutil.copytree(samples / "v1_match/videos", tmp_path / "videos")

    def start():
        library = NLQInferencer(encoder=samples / "v1_match/siglip").library(videos)
        session = Session(library, videos)
        session.models.resume()
        return session

    return videos, start


def test_a_folder_of_ee0760e_opens_whole(samples, sample_session):
    videos, start = sample_session
    place = shutil.copytree(samples / "v1_match/page", default_workspace(videos, dict).path)
    before = read_labels(place / "labels.csv")
    session = start()
    session.library.index()
    assert len(listed(session)) == 10 and all(has_video for *_, has_video in listed(session))
    assert read_labels(place / "labels.csv") == before
    models = session.models.status()
    assert models["in_use"] == "20261230-034754-un4d19x_" and models["all"][0]["score"]["trained"] == 100
    for question, moments in json.loads((samples / "v1_match/answers.json").read_text())["page"].items():
        best = session.ask(question)["moments"][0]
        assert (best["video"], best["span"]) == (moments[0]["video"], pytest.approx(moments[0]["span"], abs=0.05))


def test_a_folder_with_a_history_opens_whole(samples, sample_session, tmp_path):
    _, start = sample_session
    place = shutil.copytree(samples / "v2_page", tmp_path / "share/handtraj/videos-fb8cd6d8")
    store = start().labelling.store
    assert store.path.parent == place
    assert [(row.video, row.question, row.span_sec, row.notes) for row in store.rows().values()] == [
        ("cam1/a.mp4", "red", (1, 3.5), {"notes": "a little dark"}),
        ("c.mp4", "a zebra", None, {}),
        ("gone.mp4", "blue", (1, 2), {}),
    ]
    assert [step.is_undone for step in store.view().steps] == [False] * 5 + [True]
    store.set_undone(store.view().steps[3].number, True)
    assert read_labels(store.path)[1] == ("cam2/b.mp4", "green", (0, 3))


def test_a_folder_with_a_conflict_opens_whole(samples, sample_session, tmp_path):
    _, start = sample_session
    place = shutil.copytree(samples / "v3_page", tmp_path / "share/handtraj/videos-fb8cd6d8")
    before, store = (place / "labels.csv").read_bytes(), start().labelling.store
    view = store.view()
    assert store.path.parent == place and store.path.read_bytes() == before
    assert [(row.question, row.span_sec) for row in view.rows.values()] == [
        ("crimson", (1, 4)),
        ("a giraffe", None),
        ("blue", (1, 2)),
    ]
    assert [(one.other.span_sec, one.other.notes) for one in view.conflicts.values()] == [
        ((1, 5), {"notes": "a little dark"})
    ]
    store.set_undone(view.steps[-1].number, True)
    assert [one.other.question for one in store.view().conflicts.values()] == ["crimson", "a horse"]
