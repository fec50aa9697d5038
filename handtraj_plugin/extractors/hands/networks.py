"""The two networks of MediaPipe's hand model, each of which looks at one square crop of a frame.

The first proposes palms. The second places the joints of the hand that fills its crop, and says whether there is one.
The constants are those with which the networks were trained.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ...errors import require
from ...structures import NUM_JOINTS

_PALM_PIXELS, _HAND_PIXELS = 192, 224  # the sides of the two inputs
_PALM_GRIDS = ((24, 2), (12, 6))  # cells a side, and anchors in each cell
_ANCHORS = np.array(
    [
        ((x + 0.5) / cells, (y + 0.5) / cells)
        for cells, each in _PALM_GRIDS
        for y, x, _ in np.ndindex(cells, cells, each)
    ]
)
_DEPTH_UNIT = 0.4
_WRIST, _KNUCKLES = 0, [5, 9, 9, 13]  # the middle finger's counts twice
_STEADY_JOINTS = [0, 1, 2, 3, 5, 6, 9, 10, 13, 14, 17, 18]  # all but the ends of the fingers


@dataclass(frozen=True)
class Crop:
    """A square of a frame, in pixels. It is turned clockwise by ``angle`` radians, and may reach past the edges."""

    x: float
    y: float
    side: float
    angle: float = 0.0
    mirrored: bool = False

    def to_frame(self, points: np.ndarray) -> np.ndarray:
        """``(..., 2)`` pixels of the frame, from fractions of the crop."""
        return (points - 0.5) @ self._axes() + (self.x, self.y)

    def cut(self, frame: np.ndarray, pixels: int, border: int) -> np.ndarray:
        """``(pixels, pixels, 3)`` floats from 0 to 1. ``border`` is OpenCV's way to fill what lies outside."""
        matrix = np.column_stack([self._axes().T / pixels, self.to_frame(np.zeros(2))])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(frame, matrix, (pixels, pixels), flags=flags, borderMode=border) * np.float32(1 / 255)

    def shares_centre(self, other: "Crop") -> bool:
        return math.hypot(self.x - other.x, self.y - other.y) < 0.3 * max(self.side, other.side)

    def _axes(self) -> np.ndarray:
        axes = self.side * _turned_axes(self.angle)
        return axes * [[-1], [1]] if self.mirrored else axes


@dataclass(frozen=True, eq=False)
class Hand:
    joints: np.ndarray  # (21, 3): x, y and depth from the wrist, in pixels
    presence: float  # the network's score that its crop held a hand
    right: float  # its probability of a right hand

    @property
    def points(self) -> np.ndarray:
        return self.joints[:, :2]

    @cached_property
    def crop(self) -> Crop:
        """The crop that this hand fills, with its fingers up."""
        angle = _angle(self.points[_WRIST], self.points[_KNUCKLES].mean(0))
        axes = _turned_axes(angle)
        upright = self.points[_STEADY_JOINTS] @ axes.T
        size = np.ptp(upright, axis=0)
        x, y = (upright.min(0) + size * (0.5, 0.4)) @ axes
        return Crop(x, y, 2 * size.max(), angle)


class HandNetworks:
    """Takes the content of the two ``.tflite`` files. Frames are ``(height, width, 3)`` uint8 RGB."""

    def __init__(self, palms: bytes, joints: bytes) -> None:
        self._palms, self._joints = _Network(palms, _PALM_PIXELS, 2), _Network(joints, _HAND_PIXELS, 4)

    def palms(self, frame: np.ndarray, view: Crop, min_score: float) -> Iterator[Crop]:
        """The likely crop of a hand for each palm in ``view``, the surest first."""
        boxes, logits = self._palms(view.cut(frame, _PALM_PIXELS, cv2.BORDER_CONSTANT))
        rows = np.flatnonzero(logits > math.log(min_score / (1 - min_score)))
        scores = 1 / (1 + np.exp(-logits[rows]))
        boxes = boxes.reshape(len(_ANCHORS), -1, 2)[rows] / _PALM_PIXELS  # centre, size, and seven points of the palm
        sides, points = boxes[:, 1].max(1) * view.side, view.to_frame(boxes[:, [0, 2, 4]] + _ANCHORS[rows, None])
        while scores.any():  # many anchors see each palm, and their mean is steadier than the best of them
            best = scores.argmax()
            weights = scores * (np.linalg.norm(points[:, 0] - points[best, 0], axis=1) <= abs(sides[best]) / 2)
            (centre, wrist, knuckle), side = np.average(points, 0, weights), np.average(sides, 0, weights)
            angle = _angle(wrist, knuckle)
            x, y = centre - side / 2 * _turned_axes(angle)[1]
            yield Crop(x, y, 2.6 * float(side), angle, view.mirrored)
            scores = scores - weights

    def hand(self, frame: np.ndarray, crop: Crop) -> Hand:
        joints, (presence,), (right,), _ = self._joints(crop.cut(frame, _HAND_PIXELS, cv2.BORDER_REPLICATE))
        joints = joints.reshape(NUM_JOINTS, 3) / _HAND_PIXELS
        joints = np.column_stack([crop.to_frame(joints[:, :2]), joints[:, 2] * crop.side / _DEPTH_UNIT])
        return Hand(joints, float(presence), float(1 - right if crop.mirrored else right))


class _Network:
    def __init__(self, content: bytes, pixels: int, outputs: int) -> None:
        self._model = require("ai_edge_litert.interpreter", "video").Interpreter(model_content=content, num_threads=1)
        self._model.allocate_tensors()
        self._input = self._model.get_input_details()[0]["index"]
        self._outputs = [output["index"] for output in self._model.get_output_details()]
        if len(self(np.zeros((pixels, pixels, 3), np.float32))) != outputs:
            raise ValueError("a network in it has other outputs than MediaPipe's")

    def __call__(self, image: np.ndarray) -> list[np.ndarray]:
        self._model.set_tensor(self._input, image[None])
        self._model.invoke()
        return [self._model.get_tensor(index).ravel() for index in self._outputs]


def _angle(wrist: np.ndarray, knuckle: np.ndarray) -> float:
    """How far clockwise from straight up a hand points."""
    return math.atan2(knuckle[0] - wrist[0], wrist[1] - knuckle[1])


def _turned_axes(angle: float) -> np.ndarray:
    """Rows: the directions of a crop's right and down."""
    return np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
