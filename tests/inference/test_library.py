"""A library follows its folder."""

import json
import os
import shutil
import sys

import pytest

from handtraj_plugin import InputError, NLQInferencer
from handtraj_plugin.extractors.encoders import build_encoder

pytest_plugins = ["tests.media"]


@pytest.fixture
def library(tmp_path, colours, monkeypatch):
    monkeypatch.setenv("HANDTRAJ_CACHE", str(tmp_path / "cache"))
    (tmp_path / "day").mkdir()
    return NLQInferencer(encoder=build_encoder(*colours[1::2])).library(tmp_path / "day")


def test_an_empty_folder_waits_for_videos(library, tmp_path, colour_video, handtraj, colours):
    assert library.index() == [] and not library.has_changes()
    for command in (["index", tmp_path / "day"], ["ask", tmp_path / "day", "red"]):
        status, _, err = handtraj(*command, *colours)
        assert status == 1 and "holds no video" in err

    colour_video(tmp_path / "day/a.mp4", "r")
    (tmp_path / "day/broken.mp4").write_text("no video")
    assert library.has_changes() and library.index() == ["a.mp4"] and not library.has_changes()
    shutil.rmtree(tmp_path / "day")
    assert library.has_changes() and library.index() == [] and library.videos == {}


def test_deleted_and_replaced_videos_stop_answering_at_once(library, tmp_path, colour_video):
    for name in "abc":
        colour_video(tmp_path / f"day/{name}.mp4", "rrg")
    library.index()
    revision = library.revision
    assert library.index() == [] and not library.drop_stale() and library.revision == revision

    (tmp_path / "day/a.mp4").unlink()
    colour_video(tmp_path / "day/b.mp4", "rrb")
    assert {moment.video for moment in library.ask("green").moments} == {"c.mp4"} and library.revision > revision
    assert library.index() == ["b.mp4"] and library.ask("blue").moments[0].video == "b.mp4"

    (tmp_path / "day/c.mp4").rename(tmp_path / "day/d.mp4")
    assert library.index() == [] and library.indexed == ["b.mp4", "d.mp4"]
    for video in library.videos.values():
        video.unlink()
    with pytest.raises(InputError):
        library.ask("blue")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_utf8_become_text(library, tmp_path, colour_video):
    for name, colours in ((b"caf\xe9.mp4", "rrg"), (b"caf\xe8.mp4", "rrb")):
        colour_video(tmp_path / "new.mp4", colours).rename(tmp_path / "day" / os.fsdecode(name))
    (tmp_path / "day" / os.fsdecode(b"\xff.mp4")).write_text("no video")
    assert library.index() == ["caf%E8.mp4", "caf%E9.mp4"] and library.ask("green").moments[0].video == "caf%E9.mp4"
    assert b"%FF.mp4" in json.dumps(list(library.failed.values()), ensure_ascii=False).encode()
