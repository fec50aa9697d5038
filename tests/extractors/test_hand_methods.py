"""A data root and a model keep the method of their hands, including those from when there was only one."""

import shutil

import pytest

from handtraj_plugin import NLQInferencer
from handtraj_plugin.extractors.hands import HandDetector
from handtraj_plugin.fileio.hands import stored_hand_method

pytest_plugins = ["tests.media"]


@pytest.fixture
def old(samples):
    return samples / "v1_match"


@pytest.fixture
def methods(monkeypatch):
    """The method of each pass over a video."""
    used, tracker = [], HandDetector.tracker
    monkeypatch.setattr(HandDetector, "tracker", lambda self: used.append(self.method) or tracker(self))
    return used


@pytest.fixture
def new_root(handtraj, old, tmp_path, in_process):
    root = shutil.copytree(old / "root", tmp_path / "new", ignore=shutil.ignore_patterns("hands"))
    assert handtraj("extract", "hands", old / "videos", "--data-root", root, "--per-step", 1, "--no-cache")[0] == 0
    return root


def test_an_earlier_root_keeps_its_hands_and_their_method(handtraj, old, tmp_path, in_process, methods):
    root = shutil.copytree(old / "root", tmp_path / "root")
    extract = ("extract", "hands", old / "videos", "--data-root", root, "--no-cache")
    before = (root / "hands/a.npz").read_bytes()
    (root / "hands/c.npz").unlink()
    status, _, err = handtraj(*extract)
    assert status == 0 and "2 skipped" in err and methods == ["plain"]
    status, _, err = handtraj(*extract, "--method", "thorough")
    assert status == 1 and "found by the plain method" in err
    assert (root / "hands/a.npz").read_bytes() == before


def test_an_earlier_checkpoint_gets_plain_hands_and_is_not_refused(handtraj, old, new_root, methods):
    methods.clear()
    NLQInferencer(checkpoint=old / "match.pth", encoder=old / "siglip", cache=False)(old / "videos/c.mp4", "red")
    assert methods == ["plain"]
    status, _, err = handtraj("test", old / "match.pth", "--data-root", new_root)
    assert status == 0 and "--method plain" in err


def test_a_new_checkpoint_gets_its_own_hands_and_refuses_others(handtraj, old, new_root, tmp_path, methods):
    assert stored_hand_method(new_root / "hands") == "thorough"
    options = ("--work-dir", tmp_path / "run", "--cfg-options", "train_cfg.max_epochs=1")
    assert handtraj("train", "small/handtraj_match", "--data-root", new_root, *options)[0] == 0
    checkpoint = tmp_path / "run/last.pth"
    methods.clear()
    library = NLQInferencer(checkpoint=checkpoint, encoder=old / "siglip", cache=False).library(old / "videos/c.mp4")
    library.index()
    assert methods == ["thorough"]
    library.use(old / "match.pth")
    assert library.clip("c.mp4").hands.method == "plain"

    for command in (["test", checkpoint], ["ask", "c", "red", "--checkpoint", checkpoint, "--encoder", old / "siglip"]):
        status, _, err = handtraj(*command, "--data-root", old / "root")
        assert status == 1 and "--method thorough" in err
