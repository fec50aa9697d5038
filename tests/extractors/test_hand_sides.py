from itertools import product

import numpy as np

from handtraj_plugin.extractors.hands.sides import _best_signs, swapped_frames


def sides(frames, interval_sec=0.13):
    """For frames that list ``(x, probability of right)`` for each hand, the side given to the first listed."""
    hands = np.array([[*frame, (0, 0.5), (0, 0.5)][:2] for frame in frames])
    centres = np.stack([hands[..., 0], np.full((len(frames), 2), 0.6)], -1)
    found = np.arange(2) < np.array([len(frame) for frame in frames])[:, None]
    swapped = swapped_frames(centres, hands[..., 1], found, np.arange(len(frames)) * interval_sec)
    return "".join("R" if swap else "L" if frame else "-" for swap, frame in zip(swapped, frames, strict=True))


def test_two_hands_with_one_label_are_told_apart_by_position():
    assert sides([[(0.3, 0.9), (0.6, 0.9)], [], [(0.6, 0.1), (0.3, 0.1)]]) == "L-R"


def test_a_hand_keeps_its_side_through_a_wrong_label():
    assert sides([[(0.5, right)] for right in (0.9, 0.9, 0.01, 0.9, 0.9)]) == "RRRRR"


def test_a_hand_keeps_its_side_when_it_reaches_across():
    assert sides([[(x, 0.9)] for x in np.linspace(0.7, 0.1, 12)]) == "R" * 12


def test_a_hand_left_alone_stays_the_one_it_was():
    assert sides([[(0.55, 0.1), (0.8, 0.9)]] * 3 + [[(0.55, 0.7)]] * 3) == "L" * 6


def test_continuity_fades():
    frames = [[(0.5, 0.99)], [(0.5, 0.2)]]
    assert (sides(frames), sides(frames, interval_sec=10)) == ("RR", "RL")


def test_the_search_finds_the_best_of_all_sequences():
    rng = np.random.default_rng(0)
    for length in [1, 2, *[7] * 30]:
        evidence, links = rng.normal(size=length), rng.normal(size=length - 1) * 2
        signs = np.array(list(product((-1, 1), repeat=length)))
        best = signs[(signs @ evidence + (signs[:, 1:] * signs[:, :-1]) @ links).argmax()]
        np.testing.assert_array_equal(_best_signs(evidence, links), best)
