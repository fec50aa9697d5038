"""Deciding which detected hand is the left and which the right, over a whole first-person clip.

MediaPipe labels each hand of each frame by itself, and often gives two hands one label. Here a frame has two possible
assignments, as listed or swapped, and the sequence that best fits labels, positions and continuity is chosen.
"""

import numpy as np

# Weights, in log-odds.
_LABEL_LIMIT = 2.0  # wrong labels come with high scores too
_POSITION = 4.0  # for a lone hand, by the frame's width from its centre
_ORDER = 4.0  # for two hands, that the one further left is the left
_CONTINUITY = 6.0  # that a hand which has not moved keeps its side
_MEMORY_SEC = 1.0  # the time over which continuity fades
_SAME_HAND = 0.35  # mean distance between joints, in hand sizes; hands that touch are 0.4 and more apart


def is_same_hand(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two ``(21, 2)`` skeletons, in pixels, lie on one hand."""
    size = max(np.hypot(*np.ptp(hand, axis=0)) for hand in (a, b))
    return bool(np.linalg.norm(a - b, axis=-1).mean() <= _SAME_HAND * size)


def swapped_frames(centres: np.ndarray, right: np.ndarray, found: np.ndarray, times: np.ndarray) -> np.ndarray:
    """``(N,)``: the frames whose first listed hand is the right one.

    ``centres (N, 2, 2)`` are x and y as fractions of the frame, ``right (N, 2)`` is the detector's probability of
    a right hand, and ``found (N, 2)`` says which of the two places in a frame's list are filled.
    """
    swapped = np.zeros(len(times), bool)
    rows = np.flatnonzero(found.any(1))
    if not len(rows):
        return swapped
    centres, right, found, times = centres[rows], right[rows].clip(1e-3, 1 - 1e-3), found[rows], times[rows]

    # Sign +1 stands for "swapped". A hand's side is then the frame's sign times that of its place in the list.
    place = np.array([1, -1]) * found
    x = centres[..., 0]
    label = np.log(right / (1 - right)).clip(-_LABEL_LIMIT, _LABEL_LIMIT)
    evidence = ((label + _POSITION * (x - 0.5)) * place).sum(1)
    evidence += _ORDER * found.all(1) * np.tanh((x[:, 0] - x[:, 1]) / 0.03)

    moved = np.linalg.norm(centres[1:, :, None] - centres[:-1, None], axis=-1)
    kept = np.exp(-moved / 0.1) * place[1:, :, None] * place[:-1, None]
    links = _CONTINUITY * kept.sum((1, 2)) * np.exp(-np.diff(times) / _MEMORY_SEC)

    swapped[rows] = _best_signs(evidence, links) > 0
    return swapped


def _best_signs(evidence: np.ndarray, links: np.ndarray) -> np.ndarray:
    """The signs ``s`` that maximise ``evidence @ s + links @ (s[:-1] * s[1:])``: Viterbi with two states."""
    lead = evidence.astype(np.float64)  # half of what +1 gains over -1, given everything up to each frame
    for i, link in enumerate(links):
        lead[i + 1] += (abs(lead[i] + link) - abs(lead[i] - link)) / 2
    signs = np.where(lead > 0, 1, -1)
    for i in reversed(range(len(links))):
        signs[i] = 1 if lead[i] + links[i] * signs[i + 1] > 0 else -1
    return signs
