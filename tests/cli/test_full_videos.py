"""Hands of Ego4D's clips, from the full videos that they are part of."""

import json
from contextlib import contextmanager

import numpy as np
import pytest

from handtraj_plugin.extractors.hands import HandDetector
from handtraj_plugin.extractors.naming import clip_videos
from handtraj_plugin.fileio.data_root import DataRoot
from handtraj_plugin.structures import HandTrack
from handtraj_plugin.video.origin import stale_reason

pytest_plugins = ["tests.media"]


class FrameNumbers:
    """A tracker whose hand's x is the frame's number, which is its brightness."""

    def __init__(self):
        self.seen = []

    def add(self, time_sec, frame):
        self.seen.append((time_sec, frame.mean()))

    def finish(self):
        times, numbers = np.array(self.seen).T
        return HandTrack(
            np.ones((1, 2, 21, 4), np.float32) * np.float32(numbers)[:, None, None, None], times, method="thorough"
        )


def annotate(root, split, **spans):
    asked = [dict(annotation_uid=split, language_queries=[dict(query="Where?")])]
    clips = [
        dict(clip_uid=uid, video_start_sec=start, video_end_sec=end, annotations=[asked[0] | dict(annotation_uid=uid)])
        for uid, (start, end) in spans.items()
    ]
    (root / "annotations").mkdir(parents=True, exist_ok=True)
    (root / f"annotations/nlq_{split}.json").write_text(json.dumps(dict(videos=[dict(video_uid="full", clips=clips)])))


@pytest.fixture
def extract(handtraj, tmp_path, write_video, in_process, monkeypatch):
    monkeypatch.setattr(HandDetector, "tracker", contextmanager(lambda self: iter([FrameNumbers()])))
    for name in ("full", "unasked"):
        write_video(tmp_path / f"videos/{name}.mp4", [np.full((32, 48, 3), i, np.uint8) for i in range(240)])
    annotate(tmp_path / "root", "val", early=(0.021, 2.021), late=(5.221, 8.021))
    annotate(tmp_path / "root", "train", middle=(3, 4))
    return lambda *args: handtraj("extract", "hands", *args, "--data-root", tmp_path / "root", "--no-cache")


def test_a_splits_clips_are_taken_from_their_places(extract, tmp_path, colour_video):
    status, _, err = extract(tmp_path / "videos", "--split", "val")
    assert status == 0 and "1 of the 2 videos hold 2 of the 2 clips" in err and "00:04 of video. Expect" in err
    root = DataRoot(tmp_path / "root")
    assert sorted(path.stem for path in root.folder("hands").iterdir()) == ["early", "late"]
    for clip, first, stop in ("early", 0, 60), ("late", 156, 240):
        with np.load(root.hands_path(clip)) as file:
            np.testing.assert_allclose(file["landmarks"][:, 0, 0, 0], range(first, stop, 4), atol=1.5)
            np.testing.assert_allclose(file["times"], np.arange(0, stop - first, 4) / 30, atol=0.022)
    assert clip_videos(root, ["late"]) == {}  # the full video would show other frames at the clip's times

    status, out, err = extract(tmp_path / "videos")
    assert out.startswith("full.mp4: the clip 'middle': a hand in") and "1 to extract, 2 skipped" in err
    colour_video(tmp_path / "videos/full.mp4", "r")
    assert "has changed" in stale_reason(root.hands_path("late"))


def test_videos_that_hold_none_of_the_split_are_an_error(extract, tmp_path):
    status, _, err = extract(tmp_path / "videos/unasked.mp4", "--split", "val")
    assert status == 1 and "none of the videos is named after a clip" in err
    assert extract(tmp_path / "videos/unasked.mp4")[1].startswith("unasked.mp4: a hand in")
