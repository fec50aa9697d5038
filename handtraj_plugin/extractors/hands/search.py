"""The thorough way to find hands: search a different view of each frame, and follow every find forwards and backwards.

A hand that grips something is seldom recognised afresh, but is easy to follow from a frame where it was. So is a wooden
spoon, which is why each run of sightings is judged as a whole once it has ended.
"""

import math
from collections import deque
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from ...structures import HandTrack
from .networks import Crop, Hand, HandNetworks
from .sides import is_same_hand
from .sightings import Sightings

# A change to any of these needs a new version of the method in `__init__.py`.
_PALM_SCORE = 0.3  # low, since a palm is only a proposal, which the second network then checks
_SECOND_LOOK = 0.1  # the presence from which a doubtful hand is looked at again, in a crop that fits it better
_BEST_PASSES = 0.5  # the presence that the best sighting of a run must keep when it is mirrored and tilted
_ANY_PASSES, _CHECK_EVERY = 0.85, 8  # or else any eighth one must keep this
_CERTAIN = 0.975  # the presence that a small thing must reach once, since most of those are no hands
_NEAR = 0.2  # the least side of the crop of a hand within reach, over the root of the frame's area
_TILT = 0.4  # radians
_PATIENCE_SEC = 0.5  # how long a hand is followed after its last sighting
_FRAMES_BACK = 15
_LOOKS_A_FRAME, _MOST_SAVED = 3.5, 30  # of either network. Searching pauses while following has used them up
_FLOW_POINTS = np.mgrid[0.35:0.66:0.1, 0.35:0.66:0.1].reshape(2, -1).T  # the middle of a crop


@dataclass(eq=False)
class _Run:
    """The sightings of one followed thing."""

    sightings: int = 0
    near: int = 0  # near sightings less far ones
    is_clear: bool = False  # one sighting has passed the check in other crops by a wide margin
    is_hand: bool = False  # decided when the run ends


@dataclass(eq=False)
class _Frame:
    time_sec: float
    pixels: np.ndarray
    grey: np.ndarray
    hands: dict[_Run, Hand] = field(default_factory=dict)

    def is_near(self, crop: Crop) -> bool:
        return crop.side >= _NEAR * math.sqrt(self.grey.size)

    def holds(self, hand: Hand) -> bool:
        return any(is_same_hand(hand.points, other.points) for other in self.hands.values())


@dataclass(eq=False)
class _Lead:
    """The end of a run that is being followed, in either direction."""

    run: _Run
    frame: _Frame
    crop: Crop
    seen_sec: float
    best: tuple[_Frame, Hand]  # the sighting with the highest presence


class HandSearch:
    """Takes a clip's frames in order, and holds the pixels of only the last few."""

    def __init__(self, networks: HandNetworks, confidence: float) -> None:
        self._networks, self._confidence = networks, confidence
        self._recent: deque[_Frame] = deque()
        self._leads: list[_Lead] = []
        self._searches, self._looks_left = 0, float(_MOST_SAVED)
        self._sightings = Sightings()
        self._runs: list[tuple[_Run, ...]] = []  # of each row of the sightings

    def add(self, time_sec: float, frame: np.ndarray) -> None:
        now = _Frame(time_sec, frame, cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY))
        self._looks_left = min(self._looks_left + _LOOKS_A_FRAME, _MOST_SAVED)
        latest_first = sorted(self._leads, key=lambda lead: -lead.seen_sec)
        self._leads = []
        for lead in latest_first:
            if self._follow(lead, now):
                self._leads.append(lead)
            else:
                self._judge(lead)
        if len(now.hands) < 2 and self._looks_left > 0 and (hand := self._search(now)):
            lead = _Lead(_Run(), now, hand.crop, time_sec, (now, hand))
            self._note(lead, hand)
            for earlier in reversed(self._recent):
                if not self._follow(lead, earlier):
                    break
            self._leads.append(replace(lead, frame=now, crop=hand.crop, seen_sec=time_sec))
        self._recent.append(now)
        if len(self._recent) > _FRAMES_BACK:
            self._settle(self._recent.popleft())

    def finish(self) -> HandTrack:
        while self._leads:
            self._judge(self._leads.pop())
        while self._recent:
            self._settle(self._recent.popleft())
        kept = np.zeros((len(self._runs), 2), bool)
        for row, runs in zip(kept, self._runs, strict=True):
            row[: len(runs)] = [run.is_hand for run in runs]
        return self._sightings.track(kept)

    def _search(self, frame: _Frame) -> Hand | None:
        """A hand that the frame does not hold yet, from the best palm in the next of the views."""
        views = _views(*frame.grey.shape)
        view, self._searches = views[self._searches % len(views)], self._searches + 1
        self._looks_left -= 1
        taken = [hand.crop for hand in frame.hands.values()]
        for crop in self._networks.palms(frame.pixels, view, min(_PALM_SCORE, self._confidence)):
            if not any(crop.shares_centre(other) for other in taken):
                hand = self._look(frame, crop)
                return hand if hand.presence >= self._confidence and not frame.holds(hand) else None
        return None

    def _follow(self, lead: _Lead, frame: _Frame) -> bool:
        """Move ``lead`` to a neighbouring frame. Returns whether it is worth following further."""
        if len(frame.hands) == 2:
            return False
        lead.frame, lead.crop = frame, _carried(lead.crop, lead.frame.grey, frame.grey)
        hand = self._look(frame, lead.crop)
        if hand.presence >= self._confidence:
            if frame.holds(hand):
                return False
            self._note(lead, hand)
        return abs(frame.time_sec - lead.seen_sec) < _PATIENCE_SEC

    def _look(self, frame: _Frame, crop: Crop) -> Hand:
        hand = self._networks.hand(frame.pixels, crop)
        self._looks_left -= 1
        if _SECOND_LOOK < hand.presence < self._confidence and frame.is_near(hand.crop):
            self._looks_left -= 1
            return max(hand, self._networks.hand(frame.pixels, hand.crop), key=lambda one: one.presence)
        return hand

    def _note(self, lead: _Lead, hand: Hand) -> None:
        run, frame = lead.run, lead.frame
        frame.hands[run], lead.crop, lead.seen_sec = hand, hand.crop, frame.time_sec
        lead.best = max(lead.best, (frame, hand), key=lambda sighting: sighting[1].presence)
        run.near += 1 if frame.is_near(hand.crop) else -1
        run.sightings += 1
        if not run.is_clear and run.sightings % _CHECK_EVERY == 0:  # so that one frame cannot lose a long run
            run.is_clear = self._passes(frame, hand, _ANY_PASSES)

    def _judge(self, lead: _Lead) -> None:
        run, (frame, hand) = lead.run, lead.best
        if run.near > 0 or hand.presence >= _CERTAIN:
            self._looks_left -= 2
            run.is_hand = run.is_clear or self._passes(frame, hand, min(_BEST_PASSES, self._confidence))

    def _passes(self, frame: _Frame, hand: Hand, presence: float) -> bool:
        """Following seeks the crop in which a thing looks most like a hand. A real one looks so in a mirror as well."""
        crop = hand.crop
        others = [Crop(crop.x, crop.y, 1.2 * crop.side, crop.angle + tilt, True) for tilt in (_TILT, -_TILT)]
        return all(self._networks.hand(frame.pixels, other).presence >= presence for other in others)

    def _settle(self, frame: _Frame) -> None:
        height, width = frame.grey.shape
        hands = [(hand.joints / (width, height, width), hand.right) for hand in frame.hands.values()]
        self._sightings.add(frame.time_sec, hands)
        self._runs.append(tuple(frame.hands))


def _views(height: int, width: int) -> list[Crop]:
    """The whole frame and its lower left and right, where a wearer's hands are; then the three mirrored."""
    side = 0.6 * max(height, width)
    y = max(height - side / 2, height / 2)
    return [
        view
        for tilt, mirrored in ((_TILT, False), (-_TILT, True))
        for view in (
            Crop(width / 2, height / 2, max(height, width), 0, mirrored),
            Crop(0.35 * width, y, side, tilt, mirrored),
            Crop(0.65 * width, y, side, -tilt, mirrored),
        )
    ]


def _carried(crop: Crop, before: np.ndarray, after: np.ndarray) -> Crop:
    """``crop``, moved with what it shows. Between two frames, a turn of the head can move a hand out of its crop."""
    if before.shape != after.shape:
        return crop
    points = crop.to_frame(_FLOW_POINTS).astype(np.float32)
    moved, found, _ = cv2.calcOpticalFlowPyrLK(before, after, points, points.copy())
    if not found.any():
        return crop
    x, y = np.median((moved - points)[found[:, 0] > 0], axis=0)
    return replace(crop, x=crop.x + float(x), y=crop.y + float(y))
