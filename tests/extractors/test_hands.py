from types import SimpleNamespace

import av
import numpy as np
import pytest

from handtraj_plugin.extractors.hands import HandDetector
from handtraj_plugin.extractors.hands.landmarker import LandmarkerTracker
from handtraj_plugin.extractors.scan import scan_video
from handtraj_plugin.structures import TimeGrid

pytest_plugins = ["tests.media"]
STEP_SEC = 16 / 30


def track_of(path, method="thorough"):
    return scan_video(path, STEP_SEC, detector=HandDetector(method=method)).hands


def tracked(frames, interval_sec=0.13):
    """The wrists' x and v, where the landmarker reports each ``(x, label, score)`` of each frame."""
    results = (
        SimpleNamespace(
            hand_landmarks=[[SimpleNamespace(x=x + j / 200, y=j / 100, z=0) for j in range(21)] for x, _, _ in hands],
            handedness=[[SimpleNamespace(category_name=label, score=score)] for _, label, score in hands],
        )
        for hands in frames
    )
    tracker = LandmarkerTracker(SimpleNamespace(detect_for_video=lambda image, stamp: next(results)))
    for index in range(len(frames)):
        tracker.add(index * interval_sec, np.zeros((36, 64, 3), np.uint8))
    return tracker.finish().landmarks[:, :, 0, [0, 3]]


def test_a_flash_is_dropped_only_where_its_neighbours_were_examined():
    hand = [(0.7, "Right", 0.9)]
    frames = [hand, *[[]] * 12, hand, [], hand]
    assert np.flatnonzero(tracked(frames).any((1, 2))).tolist() == [13, 15]
    assert np.flatnonzero(tracked(frames, interval_sec=2).any((1, 2))).tolist() == [0, 13, 15]


def test_two_hands_with_one_label_are_both_kept():
    np.testing.assert_allclose(tracked([[(0.7, "Left", 0.8), (0.2, "Left", 0.9)]])[0], [[0.2, 0.9], [0.7, 0.8]])


def test_a_hand_found_twice_is_kept_once():
    np.testing.assert_allclose(tracked([[(0.7, "Left", 0.6), (0.71, "Right", 0.9)]])[0], [[0, 0], [0.71, 0.9]])


@pytest.mark.parametrize("method", ["thorough", "plain"])
def test_a_video_without_hands_yields_none_and_no_chatter(tmp_path, write_video, capfd, method):
    blotches = np.random.default_rng(0).integers(0, 256, (18, 40, 3), np.uint8).repeat(10, 0).repeat(10, 1)
    path = write_video(tmp_path / "a.mp4", [blotches[:, i : i + 320] for i in range(40)])
    track = track_of(path, method)
    assert track.landmarks.shape == (10, 2, 21, 4) and not track.landmarks.any()
    assert capfd.readouterr().err == ""


def test_real_clips_have_hands_on_the_proper_sides(shared):
    tracks = [track_of(path) for path in sorted(shared.glob("clips/cooking/*_1.mp4"))]
    assert np.mean([track.steps_seen(TimeGrid(10, STEP_SEC)) for track in tracks]) >= 0.98
    landmarks = np.concatenate([track.landmarks for track in tracks])
    x = landmarks[(landmarks[:, :, 0, 3] > 0).all(1), :, :, 0].mean(-1)
    assert len(x) > len(landmarks) / 3 and (x[:, 0] < x[:, 1]).mean() >= 0.95


@pytest.fixture(scope="module")
def original(shared, write_video, tmp_path_factory):
    path = shared / "clips/cooking/technique_error_2_1.mp4"
    with av.open(str(path)) as container:
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)][-40:]
    return frames, track_of(write_video(tmp_path_factory.mktemp("original") / "a.mp4", frames))


@pytest.mark.parametrize("copy", [90, 180, 270, "variable rate", "vp9"])
def test_copies_give_the_same_hands(tmp_path, write_video, original, copy):
    frames, expected = original
    if copy == "vp9":
        path = write_video(tmp_path / "a.webm", frames, codec="libvpx-vp9")
    elif copy == "variable rate":
        kept = [*range(16), *range(16, 40, 2)]
        path = write_video(tmp_path / "a.mp4", [frames[i] for i in kept], [i / 30 for i in kept])
    else:
        path = write_video(tmp_path / "a.mp4", [np.rot90(frame, -copy // 90) for frame in frames], rotation=copy)
    track = track_of(path)
    np.testing.assert_allclose(track.times, expected.times, atol=1e-3)
    assert (track.detected == expected.detected).mean() >= 0.9
    both = track.detected & expected.detected
    assert both.mean() >= 0.4 and np.abs(track.landmarks - expected.landmarks)[both][:, :2].mean() < 0.005
