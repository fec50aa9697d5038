import weakref
from dataclasses import replace

import cv2
import numpy as np
import pytest

from handtraj_plugin.extractors.hands.networks import Crop, Hand
from handtraj_plugin.extractors.hands.search import HandSearch

SHAPE = np.array([(0.1 * (j % 5) - 0.2, 0.25 - 0.025 * j) for j in range(21)])
TEXTURE = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 256, (200, 600, 3), np.uint8), None, 4)
TEXTURE = cv2.normalize(TEXTURE, None, 0, 255, cv2.NORM_MINMAX)


class Scene:
    """Stands in for the networks. One thing has a presence in each frame, and a palm only in ``palms``."""

    def __init__(self, presence, palms, size=80, speed=0, shows_in=lambda view: True):
        self.presence, self.with_palm, self.size, self.speed, self.shows_in = presence, palms, size, speed, shows_in

    def x(self, frame):
        return 150 - self.speed * int(frame[0, 0, 0])

    def palms(self, frame, view, min_score):
        if frame[0, 0, 0] in self.with_palm and self.shows_in(view):
            yield Crop(self.x(frame), 100, self.size)

    def hand(self, frame, crop):
        points = SHAPE * self.size + (self.x(frame), 100)
        presence = self.presence[frame[0, 0, 0]] if abs(crop.x - self.x(frame)) < 12 else 0
        return Hand(np.column_stack([points, np.zeros(21)]), presence, 0.9)

    def frame(self, index):
        frame = TEXTURE[:, index * self.speed :][:, :200].copy()
        frame[0, 0, 0] = index
        return frame

    def found(self):
        search = HandSearch(self, 0.7)
        for index in range(len(self.presence)):
            search.add(index * 2 / 15, self.frame(index))
        hands = search.finish().detected[..., 0].sum(1)
        assert len(hands) == len(self.presence) and hands.max() <= 1
        return np.flatnonzero(hands).tolist()


def test_one_find_is_followed_both_ways_and_over_short_gaps_only():
    presence = [0.9, 0, 0, 0, 0, 0.9, 0, 0.9, 0.9, 0, 0, 0, 0.9, 0, 0, 0, 0, 0.9]
    assert Scene(presence, palms={8}).found() == [5, 7, 8, 12]


def test_following_backwards_stops_at_the_run_before():
    assert Scene([0.9, 0.9, 0, 0, 0, 0, 0.9, 0.9], palms=range(8)).found() == [0, 1, 6, 7]


def test_a_hand_is_followed_through_a_turn_of_the_head():
    assert Scene([0.9] * 6, palms={3}, speed=16).found() == list(range(6))


@pytest.mark.parametrize("shows_in", [lambda view: view.mirrored, lambda view: view.side < 200])
def test_a_palm_that_only_another_view_shows_is_found(shows_in):
    assert Scene([0.9] * 6, palms=range(6), shows_in=shows_in).found() == list(range(6))


@pytest.mark.parametrize(
    ("presence", "size", "expected"),
    [
        ([0, 0.9, 0], 80, [1]),
        ([0.9, 0.9, 0.9], 20, []),
        ([0.9, 0.9, 0.99], 20, [0, 1, 2]),
        ([0.6, 0.6, 0.6], 80, []),
    ],
)
def test_a_small_thing_counts_only_if_it_is_certain_once(presence, size, expected):
    assert Scene(presence, palms=range(3), size=size).found() == expected


def test_a_thing_that_is_no_hand_in_a_mirror_is_dropped(monkeypatch):
    hand = Scene.hand
    monkeypatch.setattr(Scene, "hand", lambda *args: replace(hand(*args), presence=0.3 if args[2].mirrored else 0.9))
    assert Scene([0.9] * 6, palms={0}).found() == []


def test_one_bad_mirror_image_does_not_lose_a_long_run(monkeypatch):
    def hand(scene, frame, crop, true_hand=Scene.hand):
        found = true_hand(scene, frame, crop)
        return replace(found, presence=0.3) if crop.mirrored and found.presence > 0.95 else found

    monkeypatch.setattr(Scene, "hand", hand)
    assert Scene([0.99] + [0.9] * 9, palms={0}).found() == list(range(10))


def test_searching_pauses_while_following_uses_up_the_time(monkeypatch):
    looks, hand, palms = [], Scene.hand, Scene.palms
    monkeypatch.setattr(Scene, "hand", lambda *args: looks.append(1) or hand(*args))
    monkeypatch.setattr(Scene, "palms", lambda *args: looks.append(1) or [*palms(*args), Crop(20, 20, 80)])
    assert len(Scene([0.9, 0.6, 0.6, 0.6] * 60, palms={0}).found()) == 60
    assert len(looks) <= 3.5 * 240 + 37


def test_old_frames_are_let_go():
    scene, frames = Scene([0.9] * 60, palms={5}), []
    search = HandSearch(scene, 0.7)
    for index in range(60):
        frames.append(weakref.ref(frame := scene.frame(index)))
        search.add(index / 8, frame)
    assert sum(frame() is not None for frame in frames) <= 17


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_point_of_a_crop_maps_back_to_where_it_was(mirrored):
    frame, crop = np.zeros((90, 120, 3), np.uint8), Crop(60, 50, 70, 0.7, mirrored)
    frame[39:42, 74:77] = 255
    y, x = np.argwhere(crop.cut(frame, 140, cv2.BORDER_CONSTANT)[..., 0] > 0.5).mean(0)
    np.testing.assert_allclose(crop.to_frame(np.array([x, y]) / 140), [75, 40], atol=0.3)
