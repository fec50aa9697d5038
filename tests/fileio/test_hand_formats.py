"""Hands from other trackers."""

import json

import numpy as np
import pytest

from handtraj_plugin.errors import InputError
from handtraj_plugin.fileio.hands import read_hands, write_hands

HAND = np.random.default_rng(0).uniform(-0.06, 0.06, (21, 3)) * (np.arange(21) > 0)[:, None]  # about its wrist
# For each of a tracker's joints, MediaPipe's number, from the trackers' own lists.
ORDERS = {
    "aria": [4, 8, 12, 16, 20, 0, 2, 3, 5, 6, 7, 9, 10, 11, 13, 14, 15, 17, 18, 19, -1],
    "HoloLens": [-1, 0, 1, 2, 3, 4, -1, 5, 6, 7, 8, -1, 9, 10, 11, 12, -1, 13, 14, 15, 16, -1, 17, 18, 19, 20],
    "mano": [0, 5, 6, 7, 9, 10, 11, 17, 18, 19, 13, 14, 15, 1, 2, 3],
    "hamer": list(range(21)),
    ("INDEX_FINGER_TIP", "Elbow", "WRIST", "littleProximal", "thumb_ip", "RING_FINGERTIP"): [8, -1, 0, 17, 3, 16],
    (4, -1, 8): [4, -1, 8],
}


def save(folder, points, **declared):
    """Three frames of ``points (J, 3)`` as the right hand; the left is lost."""
    landmarks = np.full((3, 2, *np.shape(points)[-2:]), np.nan)
    landmarks[:, 1] = points
    np.savez(folder / "clip.npz", landmarks=landmarks, times=[0, 1, 2], **declared)
    return folder / "clip.npz"


@pytest.mark.parametrize("joints", ORDERS, ids=str)
def test_joints_come_in_mediapipes_order(tmp_path, joints):
    hand, order = HAND + np.array([0.5, 0.5, 0]), ORDERS[joints]
    track, present = read_hands(save(tmp_path, hand[order], joints=joints)), sorted(set(order) - {-1})
    assert np.flatnonzero(track.detected[0, 1]).tolist() == present and not track.detected[:, 0].any()
    np.testing.assert_allclose(track.landmarks[0, 1, present, :3], hand[present], atol=1e-6)


@pytest.mark.parametrize("place", [(0, 0, 0), (0.2, 0.25, 0.4), (-0.2, -0.3, 0), (0.6, 1.2, -2.5)])
def test_metres_must_be_declared_and_keep_shape_and_motion(tmp_path, place):
    points = HAND + place + np.array([-0.02, 0, 0.02])[:, None, None]
    path = save(tmp_path, points)
    with pytest.raises(InputError, match=r"clip\.npz: landmarks look like metres"):
        read_hands(path)
    tracks = [read_hands(path, dict(units="metres"))]
    (tmp_path / "meta.json").write_text(json.dumps(dict(units="m")))
    tracks += [read_hands(path), read_hands(save(tmp_path, points * 1000, units="mm"))]
    write_hands(path, tracks[0])
    for track in [*tracks, read_hands(path)]:
        expected = points - points[1].mean(0) + [0.5, 0.5, 0]
        np.testing.assert_allclose(track.landmarks[:, 1, :, :3], expected, atol=1e-5)
        assert not track.on_picture and track.frame_size == (1, 1)


def test_with_a_camera_metres_land_on_the_picture(tmp_path):
    points = [[0.1, 0.05, 0.5], [0.0, -0.06, 0.6], [0.1, 0, -0.01]]
    camera = dict(intrinsics=[500, 400, 320, 240], frame_size=[640, 480])
    track = read_hands(save(tmp_path, points, joints=[0, 8, 4], units="metres", **camera))
    expected = [[420 / 640, 280 / 480, 0, 1], [0.5, 200 / 480, 100 / 640, 1]]
    np.testing.assert_allclose(track.landmarks[0, 1, [0, 8]], expected, atol=1e-6)
    assert track.on_picture and track.frame_size == (640, 480) and track.detected[0].sum() == 2


@pytest.mark.parametrize("place", [(0.5, 0.5), (0, 0.6), (0.9, 1.05), (0.3, 0)])
def test_hands_at_the_frames_edge_are_no_metres(tmp_path, place):
    assert read_hands(save(tmp_path, HAND + np.array([*place, 0]))).on_picture


@pytest.mark.parametrize(
    "points, declared, message",
    [
        (HAND * [1, 1, 640] + [0.5, 0.5, 0], {}, "z reaches .* pixels"),
        (HAND * 1000, dict(units="metres"), "a hand would be 1.. m long"),
        (HAND, dict(units="feet"), "units must be"),
        (HAND[:16], {}, "state their order"),
        (HAND, dict(joints="hololens"), "21 joints a hand, but 26"),
        (HAND, dict(joints="leap"), "one of mediapipe"),
        (HAND[:2], dict(joints=["wrist", "index_tpi"]), "'index_tpi' is unknown"),
        (HAND[:2], dict(joints=["index_1", "index_mcp"]), "the same one"),
        (HAND[:2], dict(joints=["a", "b"]), "none of its joints"),
        (HAND, dict(units="m", intrinsics=[1, 1, 0, 0]), "need a frame_size"),
        (HAND - 1, dict(units="m", intrinsics=[1, 1, 0, 0], frame_size=[2, 2]), "behind the camera"),
    ],
)
def test_wrong_declarations_are_named(tmp_path, points, declared, message):
    with pytest.raises(InputError, match=rf"clip\.npz: .*{message}"):
        read_hands(save(tmp_path, points, **declared))


def test_openposes_third_number_is_a_confidence(tmp_path):
    points = np.c_[HAND[:, :2] + 0.5, np.linspace(0, 0.9, 21)]
    in_pixels = dict(points=points * [640, 480, 1], units="pixels", frame_size=(640, 480))
    for given in (dict(points=points), in_pixels):
        track = read_hands(save(tmp_path, joints="openpose", **given))
        assert track.detected[0].sum(1).tolist() == [0, 20]
        np.testing.assert_allclose(track.landmarks[0, 1], np.insert(points, 2, 0, axis=1), atol=1e-6)
    with_depth = read_hands(save(tmp_path, HAND + np.array([0.5, 0.5, 0]), joints="openpose"))
    np.testing.assert_allclose(with_depth.landmarks[0, 1, :, 2], HAND[:, 2], atol=1e-6)
