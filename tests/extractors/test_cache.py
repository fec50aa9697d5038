"""No frame is encoded twice, whatever asked for it first and however that ended."""

import errno
import json
import os
import shutil
import stat
from itertools import pairwise

import av
import numpy as np
import pytest

from handtraj_plugin import InputError, NLQInferencer
from handtraj_plugin.extractors import cache, steps
from handtraj_plugin.extractors.cache import VideoCache
from handtraj_plugin.extractors.encoders import FrozenEncoder, build_encoder
from handtraj_plugin.extractors.entries import Entries

pytest_plugins = ["tests.media"]
STEP_SEC, NUM_STEPS = 16 / 30, 15


class Clock(FrozenEncoder):
    """Reads each frame's number off its brightness, and notes it."""

    def __init__(self, source="clock"):
        super().__init__(source)
        self.seen = []

    def encode_frames(self, frames):
        self.seen += (numbers := [round(frame.mean()) for frame in frames])
        return np.float32([[number, 1] for number in numbers])

    def embed_texts(self, texts):
        return np.ones((len(texts), 2), np.float32)


class Motion(FrozenEncoder):
    num_frames, frame_interval_sec = 4, 8 / 30

    def encode_clips(self, clips):
        return np.float32([[frame.mean() for frame in clip] for clip in clips])


@pytest.fixture(scope="module")
def video(tmp_path_factory, write_video):
    frames = [np.full((32, 48, 3), number, np.uint8) for number in range(16 * NUM_STEPS)]
    return write_video(tmp_path_factory.mktemp("day") / "a.mp4", frames)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HANDTRAJ_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(steps, "_BATCH_FRAMES", 1)
    return tmp_path / "cache/videos"


def steps_of(numbers):
    return [round(number / 16) for number in numbers]


def stop_at(limit, then=lambda: None):
    def progress(share, *name):
        if share >= limit:
            then()
            raise KeyboardInterrupt

    return progress


@pytest.mark.parametrize("on_disk", [True, False])
def test_training_adds_only_the_steps_that_the_index_and_closer_looks_left_out(video, on_disk, monkeypatch):
    monkeypatch.setattr("handtraj_plugin.inference.library.can_find_hands", lambda: False)
    library = NLQInferencer(encoder=(clock := Clock()), cache=on_disk).library(video)
    library.index()
    index = library.clip("a.mp4")
    assert steps_of(clock.seen) == list(range(0, NUM_STEPS, 2)) and index.grid.step_sec == 2 * STEP_SEC

    for _ in range(2):
        looked_at = library._extractors.frames_at(video, [3 * STEP_SEC, 2 * STEP_SEC, 1.0, 3 * STEP_SEC, 99])
        np.testing.assert_allclose(looked_at[:, 0], [48, 32, 30, 48, 239], atol=2)
        assert len(clock.seen) == 8 + 3

    clock.seen.clear()
    whole = library.training_clip("a.mp4")
    assert steps_of(clock.seen) == [1, 5, 7, 9, 11, 13] and whole.grid.step_sec == STEP_SEC
    np.testing.assert_array_equal(
        whole.features, VideoCache(Entries(None), Clock(), STEP_SEC).encode(video, None).features
    )


def test_the_index_of_an_extracted_video_is_its_every_second_row(video, folder):
    whole = VideoCache(Entries(folder), Clock(), STEP_SEC).encode(video, None)
    index = VideoCache(Entries(folder), clock := Clock(), STEP_SEC, stride=2)
    assert index.has(video)
    np.testing.assert_array_equal(index.encode(video, None).features, whole.features[::2])
    assert clock.seen == []


@pytest.mark.parametrize("encoder", [Clock(), Motion("motion")])
def test_an_interrupted_pass_goes_on_inside_the_file(video, folder, encoder, monkeypatch):
    expected = VideoCache(Entries(None), encoder, STEP_SEC).encode(video, None)
    with pytest.raises(KeyboardInterrupt):
        VideoCache(Entries(folder), encoder, STEP_SEC).encode(video, None, stop_at(0.5))
    shares, again = [], VideoCache(Entries(folder), encoder, STEP_SEC)
    assert not again.has(video)
    clip = again.encode(video, None, shares.append)
    np.testing.assert_array_equal(clip.features, expected.features)
    assert shares[0] > 0.5 and clip.duration_sec == expected.duration_sec
    [entry] = folder.iterdir()
    assert os.name != "posix" or stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert sorted(np.load(entry)) == ["damage", "duration_sec", "features", "frame_size"]


def test_an_encoder_gets_the_frames_that_it_declares(video):
    every = VideoCache(Entries(None), Motion("motion"), STEP_SEC)
    expected = (16 * np.arange(NUM_STEPS)[:, None] + [-16, -8, 0, 8]).clip(0)
    np.testing.assert_allclose(every.frames_at(video, [0, 5 * STEP_SEC]), expected[[0, 5]], atol=2)
    np.testing.assert_allclose(every.encode(video, None).features, expected, atol=2)
    index = VideoCache(Entries(None), Motion("motion"), STEP_SEC, stride=2)
    np.testing.assert_allclose(index.encode(video, None).features, expected[::2], atol=2)
    with pytest.raises(InputError, match="motion: cannot compare text with video"):
        NLQInferencer(encoder=Motion("motion"))(video, "red")


@pytest.mark.parametrize(
    ("features", "cause"),
    [(np.ones((2, 3)), r"shape \(2, 3\) for 1 steps"), (np.ones(1), "one row for each"), ([[np.nan]], "not finite")],
)
def test_wrong_rows_are_the_encoders_fault_and_are_not_kept(video, folder, features, cause):
    (clock := Clock()).encode_frames = lambda frames: features
    with pytest.raises(InputError, match=f"clock .*{cause}"):
        NLQInferencer(encoder=clock).library(video).index()
    assert not list(folder.rglob("*.npz"))


def test_a_video_answers_while_it_is_indexed(video, monkeypatch):
    monkeypatch.setattr(cache, "_PART_SEC", 0)
    library, seen = NLQInferencer(encoder=Clock()).library(video), []

    def ask(share, name):
        if library.partial:
            seen.append((library.partial[name], library.revision))
            assert library.ask("any", refine=False).moments and library.clip(name, hands=False).duration_sec == 8

    library.index(ask)
    assert len(seen) > 4 and all(a[0] < b[0] and a[1] < b[1] for a, b in pairwise(seen))
    assert not library.partial and library.revision > seen[-1][1]


def test_ask_uses_what_a_running_index_has_done_and_finishes_one_that_stopped(video, monkeypatch, caplog):
    monkeypatch.setattr(cache, "_PART_SEC", 0)
    other = NLQInferencer(encoder=(clock := Clock())).library(video)
    with pytest.raises(KeyboardInterrupt):
        NLQInferencer(encoder=Clock()).library(video).index(stop_at(0.5, other.index), keep=False)
    assert clock.seen == [] and other.partial == {"a.mp4": pytest.approx(10 * STEP_SEC)}
    assert "only its first 5 s of 8 s" in caplog.text
    other.index()
    assert steps_of(clock.seen) == [10, 12, 14] and not other.partial


def test_a_full_disk_fails_index_and_not_ask(handtraj, video, colours, folder, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    status, out, err = handtraj("index", video, *colours)
    assert (status, out) == (1, "") and "No space left on device" in err and "HANDTRAJ_CACHE" in err
    status, out, err = handtraj("ask", video, "red", *colours)
    assert status == 0 and err.count("Not cached") == 1 and not list(folder.rglob("*.partial"))


def test_damage_that_an_interrupted_pass_met_is_still_named(video, folder, tmp_path, caplog):
    with av.open(str(video)) as container:
        byte, content = [packet.pos for packet in container.demux()][20], video.read_bytes()
    (damaged := tmp_path / "a.mp4").write_bytes(content[:byte] + b"\xff" * 8 + content[byte + 8 :])
    with pytest.raises(KeyboardInterrupt):
        VideoCache(Entries(folder), Clock(), STEP_SEC).encode(damaged, None, stop_at(0.5))
    assert len(VideoCache(Entries(folder), Clock(), STEP_SEC).encode(damaged, None).features) == NUM_STEPS
    assert "a.mp4: is damaged near 0." in caplog.text


def test_entries_of_the_earlier_release_are_used(samples, tmp_path, folder, monkeypatch):
    sample = samples / "v1_match"
    shutil.copytree(sample / "cache/videos", folder)
    modified_ns = json.loads((sample / "answers.json").read_text())["modified_ns"]
    for video in shutil.copytree(sample / "videos", tmp_path / "day").rglob("*.mp4"):
        os.utime(video, ns=(modified_ns, modified_ns))
    monkeypatch.setattr(cache, "scan_video", None)
    library = NLQInferencer(encoder=build_encoder(sample / "siglip")).library(tmp_path / "day")
    assert library.index() == [] and len(library.indexed) == 3
    extracted = np.load(sample / "root/video/c.npz")["features"]
    np.testing.assert_allclose(library.clip("c.mp4", hands=False).features, extracted[::2], atol=0.01)
