"""Folders as cameras and other computers leave them, and what the files extracted from them give away."""

import json
import shutil

import numpy as np
import pytest

from handtraj_plugin import InputError
from handtraj_plugin.extractors.naming import clip_videos, videos_in
from handtraj_plugin.extractors.provenance import is_finished, provenance
from handtraj_plugin.fileio.clip_ids import clip_ids
from handtraj_plugin.fileio.data_root import DataRoot
from handtraj_plugin.video.origin import stale_reason

pytest_plugins = ["tests.media"]

ONE, TWO = (f"card{number}/AVCHD/STREAM/00000.MTS" for number in (1, 2))


@pytest.fixture
def extract(handtraj, tmp_path, colours, in_process, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "private"))

    def run(*videos, root="root"):
        status, out, err = handtraj("extract", "video", *videos, *colours, "--data-root", tmp_path / root, "--no-cache")
        assert status == 0, err
        return out

    return run


@pytest.fixture
def cards(tmp_path, colour_video):
    colour_video(tmp_path / "cards" / ONE, "r")
    colour_video(tmp_path / "cards" / TWO, "g")
    return tmp_path / "cards"


def colours_by_clip(root):
    return {path.stem: "rgb"[np.load(path)["features"][0].argmax()] for path in root.glob("video/*.npz")}


def test_two_cards_keep_their_ids_when_alone_replaced_or_moved(extract, cards, tmp_path, colour_video):
    root = DataRoot(tmp_path / "root")
    assert "the clip 'card2-00000'" in extract(cards)
    assert colours_by_clip(root.path) == {"card1-00000": "r", "card2-00000": "g"}
    assert clip_ids([TWO], root.path / "annotations/val.csv") == {TWO: "card2-00000"}
    assert extract(cards / "card2") == ""
    (root.path / "video/card1-00000.npz").unlink()  # as after an interruption
    colour_video(cards / TWO, "b")
    for card in ("card1", "card2"):
        extract(cards / card)
    assert colours_by_clip(root.path) == {"card1-00000": "r", "card2-00000": "b"}
    assert videos_in(cards / "card2", ["card1-00000", "card2-00000"], root) == {"card2-00000": cards / TWO}
    (cards / "card1").rename(cards / "monday")
    assert extract(cards) == ""
    assert clip_videos(root, ["card1-00000"]) == {"card1-00000": cards / ONE.replace("card1", "monday")}


def test_a_later_namesake_changes_no_id(extract, cards, tmp_path, colour_video):
    extract(cards / "card1")
    assert not (tmp_path / "root/clip_ids.json").exists()
    extract(cards / "card2")
    extract(colour_video(tmp_path / "tue" / TWO, "b"))
    assert colours_by_clip(tmp_path / "root") == {"00000": "r", "card2-00000": "g", "tue-card2-00000": "b"}
    typed = ["00000.MTS", ONE, f"cards/{TWO}", f"tue/{TWO}"]
    assert list(clip_ids(typed, tmp_path / "root/labels.csv").values()) == [
        *["00000"] * 2,
        "card2-00000",
        "tue-card2-00000",
    ]


def test_names_that_differ_in_suffix_or_case_alone_are_told_apart(extract, tmp_path, colour_video):
    videos = [colour_video(tmp_path / "v" / name, colour) for name, colour in (("a.mp4", "r"), ("A.mkv", "g"))]
    extract(*videos)
    ids = clip_ids(["v/a.mp4", "A.mkv"], tmp_path / "root/labels.csv")
    assert [colours_by_clip(tmp_path / "root")[uid] for uid in ids.values()] == ["r", "g"]


def test_a_root_names_no_far_folder_and_still_notices_a_change(extract, tmp_path, colour_video, monkeypatch):
    video = colour_video(tmp_path / "alice/patients/a.mp4", "r")
    extract(video, root="work/root")
    root = DataRoot(shutil.copytree(tmp_path / "work/root", tmp_path / "copy"))
    with np.load(output := root.path / "video/a.npz") as file:
        notes = " ".join(str(file[name]) for name in file.files)
    assert "a.mp4" in notes and "alice" not in notes and "patients" not in notes
    assert clip_videos(root, ["a", "b"]) == {"a": video}

    moved = shutil.copy(video, tmp_path / "alice")
    colour_video(video, "g")
    with pytest.raises(InputError, match=r"a\.npz: is stale"):
        clip_videos(root, ["a"])
    assert extract(moved, root="copy") == "" and stale_reason(output) is None

    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "bob"))
    assert clip_videos(root, ["a"]) == {}
    kept = colour_video(root.path / "clips/day/a.mp4", "r")
    assert clip_videos(root, ["a"]) == {"a": kept}
    with pytest.raises(InputError, match=r"is of a video, which is not .*clips"):
        is_finished(output, provenance(video="another"), kept)


def test_a_root_moved_with_its_videos_finds_them(extract, tmp_path, colour_video):
    extract(colour_video(tmp_path / "here/videos/a.mp4", "r"), root="here/root")
    there = shutil.copytree(tmp_path / "here", tmp_path / "there")
    colour_video(there / "videos/a.mp4", "g")
    assert stale_reason(there / "root/video/a.npz") and not stale_reason(tmp_path / "here/root/video/a.npz")
    extract(there / "videos", root="there/root")
    assert colours_by_clip(there / "root") == {"a": "g"}


@pytest.mark.parametrize("part", ["video", "hands"])
def test_stored_files_with_an_absolute_path_are_still_judged(samples, tmp_path, colour_video, part):
    video = shutil.copy(samples / "v1_match/videos/c.mp4", tmp_path / "c.mp4")
    arrays = dict(np.load(samples / f"v1_match/root/{part}/c.npz")) | {"source": str(video)}
    np.savez(output := tmp_path / "c.npz", **arrays)
    made_by = json.loads(str(arrays["recipe"]))
    if part == "video":
        made_by["encoder"] = "handtraj_plugin.moved." + made_by["encoder"].rpartition(".")[2]
        assert not is_finished(output, provenance(**made_by | {"encoder": "mine." + made_by["encoder"]}), video)
    assert is_finished(output, provenance(**made_by), video) and stale_reason(output) is None
    colour_video(video, "r")
    assert "has changed" in stale_reason(output)


def test_another_video_at_the_same_path_does_not_inherit_labels(extract, handtraj, tmp_path, colour_video, colours):
    extract(video := colour_video(tmp_path / "card/a.mp4", "r"))
    (tmp_path / "root/labels.csv").write_text("video,query,start,end\na.mp4,red,0,1\n")
    colour_video(video, "g")
    for part in (["video", *colours], ["hands"]):
        status, _, err = handtraj("extract", *part, video, "--data-root", tmp_path / "root", "--no-cache")
        assert status == 1 and "the clip 'a' has labels" in err
    assert colours_by_clip(tmp_path / "root") == {"a": "r"} and not (tmp_path / "root/hands").exists()

    (tmp_path / "card").rename(tmp_path / "tuesday")
    extract(tmp_path / "tuesday")
    assert colours_by_clip(tmp_path / "root") == {"a": "r", "tuesday-a": "g"}
    assert clip_ids(["a.mp4"], tmp_path / "root/labels.csv") == {"a.mp4": "a"}
    extract(colour_video(video, "b"), "--keep-labels")
    assert colours_by_clip(tmp_path / "root") == {"a": "b", "tuesday-a": "g"}
