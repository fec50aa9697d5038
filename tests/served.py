"""Fixtures for the tests of ``handtraj serve``: a folder of generated videos, and sessions on it."""

import shutil
from contextlib import ExitStack, closing

import numpy as np
import pytest

from handtraj_plugin import NLQInferencer
from handtraj_plugin.extractors.encoders import build_encoder
from handtraj_plugin.inference import library as libraries
from handtraj_plugin.serve import folder as folders
from handtraj_plugin.serve.labels import sheet_file
from handtraj_plugin.serve.session import Session


@pytest.fixture(scope="session")
def odd_name():
    return "=1+1 <img src=x> & #é.mp4"


@pytest.fixture(scope="session")
def served_files(tmp_path_factory, write_video, odd_name):
    """Videos with a second of each colour (k is black), the last in a codec that no browser plays."""
    top = tmp_path_factory.mktemp("served")
    for name, colours in {"cam1/a.mp4": "krrrk", "cam2/a.mp4": "gggkk", odd_name: "kkbbb"}.items():
        images = [np.full((32, 48, 3), [220 * (colour == c) for c in "rgb"], np.uint8) for colour in colours]
        frames = [image + 30 for image in images for _ in range(30)]
        write_video(top / "videos" / name, frames, codec="mpeg4" if name == odd_name else "libx264")
    (top / "videos" / "broken.mp4").write_text("not a video")
    (top / "videos" / "notes.txt").write_text("private")
    return top


@pytest.fixture
def own_videos(served_files, tmp_path):
    """A copy of the videos, to rename and delete."""
    return shutil.copytree(served_files / "videos", tmp_path / "videos")


@pytest.fixture
def label():
    """What the page sends for a label of one of a session's videos."""

    def label(session, video, question, span):
        return {
            "video": video,
            "content": session.folder.contents()[video],
            "question": question,
            "span": span and [*span],
        }

    return label


@pytest.fixture
def new_session(served_files, colours, tmp_path, monkeypatch):
    """Opens a session, as a new start of the server does. Those of one test share their labels."""
    monkeypatch.setattr(libraries, "can_find_hands", lambda: False)  # a test that wants hands brings them back
    monkeypatch.setattr(folders, "WATCH_SEC", 0.1)
    monkeypatch.setattr(sheet_file, "_SETTLE_SEC", 0)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "share"))
    with ExitStack() as sessions:

        def start(folder=served_files / "videos", wait=True, **options):
            library = NLQInferencer(encoder=build_encoder(colours[1], colours[3])).library(folder)
            session = Session(library, folder, train_options={"train_cfg.max_epochs": 2}, **options)
            sessions.enter_context(closing(session))
            if wait:
                session.start()
                session.folder.indexing.wait()
            return session

        yield start
