"""``index`` and ``ask`` on a folder."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest

from handtraj_plugin import NLQInferencer
from handtraj_plugin.cli.ask import _split
from handtraj_plugin.cli.main import build_parser
from handtraj_plugin.extractors import cache
from handtraj_plugin.extractors.encoders import build_encoder
from handtraj_plugin.video.reader import open_video

pytest_plugins = ["tests.media"]


@pytest.fixture(autouse=True)
def scanned(tmp_path, monkeypatch):
    """An empty cache; lists the videos that are decoded."""
    monkeypatch.setenv("HANDTRAJ_CACHE", str(tmp_path / "cache"))
    paths, scan_video = [], cache.scan_video
    monkeypatch.setattr(cache, "scan_video", lambda path, *a, **k: paths.append(path) or scan_video(path, *a, **k))
    return paths


@pytest.fixture
def day(tmp_path, colour_video):
    colour_video(tmp_path / "day/left/GH01.MP4", "rrg")
    colour_video(tmp_path / "day/right/GH01.MP4", "grrgg")
    return tmp_path / "day"


def files(folder):
    return {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}


def test_moments_are_ranked_across_files_of_one_name(handtraj, day, colours):
    before, (left, right) = files(day), sorted(map(str, day.glob("*/*")))
    status, out, _ = handtraj("ask", day, "Where is the green?", "When did I see blue?", "--json", *colours)
    green, blue = json.loads(out)
    assert status == 0 and green["query"] == "Where is the green?" and green["found"] is True
    moments = sorted((video, *span[:2]) for video, span in zip(green["videos"][:3], green["spans"], strict=False))
    assert [moment[0] for moment in moments] == [left, right, right]
    np.testing.assert_allclose([moment[1:] for moment in moments], [[4, 6], [0, 2], [6, 10]], atol=0.8)
    assert blue["found"] is False and len(blue["spans"]) == len(blue["videos"]) > 0
    assert json.loads(handtraj("ask", left, right, "Where is the green?", "--json", *colours)[1]) == [green]

    out = handtraj("ask", day, "green", "blue", *colours)[1]
    assert re.match(r"green\n  Found .+\n  00:\S+ to 00:\S+  score \S+  \S+GH01.MP4\n", out)
    assert "blue\n  Not found (untrained, confidence " in out
    assert files(day) == before


def test_indexing_does_what_is_new_and_goes_on_after_a_bad_file(handtraj, day, colours, colour_video, scanned):
    (day / "broken.mp4").write_text("no video")
    status, out, err = handtraj("index", day, *colours)
    assert (status, out) == (1, "2 encoded, 0 already indexed, 1 failed\n")
    assert err.count("Device: ") == 1
    assert "Indexing left/GH01.MP4" in err and f"Skipped {day / 'broken.mp4'}" in err

    scanned.clear()
    status, out, err = handtraj("ask", day, "green", *colours)
    assert status == 0 and "broken.mp4" in err and scanned == [day / "broken.mp4"]

    (day / "broken.mp4").unlink()
    colour_video(day / "left/GH01.MP4", "b")
    assert handtraj("index", day, *colours)[:2] == (0, "1 encoded, 1 already indexed, 0 failed\n")


def test_an_interrupted_index_keeps_what_was_finished(day, colours, scanned):
    def interrupt(share, name):
        if name.startswith("right"):
            raise KeyboardInterrupt

    encoder, shares = build_encoder(*colours[1::2]), []
    with pytest.raises(KeyboardInterrupt):
        NLQInferencer(encoder=encoder).library(day).index(interrupt)
    library = NLQInferencer(encoder=encoder).library(day)
    assert library.index(lambda share, name: shares.append(share)) == ["right/GH01.MP4"] and len(scanned) == 2
    assert shares == sorted(shares) and shares[0] == 0 and shares[-1] == 1 and len(set(shares)) > 5


@pytest.mark.parametrize("on_disk", [True, False])
def test_a_library_follows_its_folder(day, colours, colour_video, tmp_path, scanned, on_disk):
    ask = NLQInferencer(encoder=build_encoder(*colours[1::2]), cache=on_disk)
    assert not ask(day, "blue")[0]["found"] and ask(day, "red")[0]["found"] and len(scanned) == 2
    colour_video(day / "left/GH01.MP4", "bbr")
    (day / "right/GH01.MP4").unlink()
    [blue] = ask(day, "blue")
    assert blue["found"] and set(blue["videos"]) == {str(day / "left/GH01.MP4")} and len(scanned) == 3
    assert (tmp_path / "cache").exists() == on_disk


def test_cut_clips_show_their_moment_under_harmless_names(handtraj, day, colours, tmp_path):
    question = "../$(touch x) green " + "é" * 300
    [answer] = json.loads(handtraj("ask", day, question, "--cut", tmp_path / "out", "--json", *colours)[1])
    clips = list(map(Path, answer["clips"]))
    assert sorted(clips) == sorted((tmp_path / "out").iterdir()) and len(clips) == len(answer["spans"]) >= 3
    assert all(re.fullmatch(r"1_touch-x-green-é+_\d_GH01_\d+s\.mp4", clip.name) for clip in clips)
    with open_video(clips[0], 48) as video:
        frames = [frame for _, frame in video.sample(0.5, 1)]
    start_sec, end_sec, _ = answer["spans"][0]
    assert np.mean(frames, (0, 1, 2)).argmax() == 1 and video.decoded_sec == pytest.approx(end_sec - start_sec, abs=0.1)


def test_a_report_covers_each_video_of_an_answer(handtraj, day, colours, tmp_path, monkeypatch):
    monkeypatch.setattr("handtraj_plugin.inference.library.can_find_hands", lambda: False)
    assert handtraj("ask", day, "green", "--report", tmp_path / "a.html", *colours)[0] == 0
    page = (tmp_path / "a.html").read_text()
    assert "left/GH01.MP4" in page and "right/GH01.MP4" in page and "data:image/" in page


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["day", "green", "--cut", "day/out"], "cut to another folder"),
        (["day", "green", "--cut", "colour_encoder.py"], "cannot be written"),
        (["day", "green", "--hands", "a.npz"], "for one clip"),
        (["day/left/GH01.MP4", "day/right/GH01.MP4"], "add a question"),
        (["day/left/GH01.MP4", "GH02.MP4", "green"], "GH02.MP4: no such file"),
        (["day", "green", "--device", "abacus"], "is no device"),
    ],
)
def test_mistakes_are_refused_before_any_work(handtraj, day, colours, scanned, monkeypatch, args, cause):
    monkeypatch.chdir(day.parent)
    status, out, err = handtraj("ask", *args, *colours)
    assert (status, out, scanned) == (1, "", []) and cause in err


def test_paths_are_told_from_questions(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("kitchen")
    Path("my day.mov").touch()
    assert _split("a.mp4", ["my day.mov", "kitchen", "who is in b.mp4", "x" * 999]) == (
        ["a.mp4", "my day.mov", "kitchen"],
        ["who is in b.mp4", "x" * 999],
    )
    assert _split("a.mp4", ["kitchen"]) == (["a.mp4"], ["kitchen"])


def test_repeated_cfg_options_add_up():
    args = build_parser().parse_args(["ask", "a.mp4", "red", "--cfg-options", "a=1", "--cfg-options", "b=2"])
    assert args.cfg_options == ["a=1", "b=2"]
