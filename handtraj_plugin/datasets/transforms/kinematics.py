"""From raw landmarks to pose and motion that don't depend on where a hand is or how large it looks."""

from itertools import combinations

import numpy as np
from einops import rearrange
from mmcv.transforms import BaseTransform

from ...registry import TRANSFORMS
from ...structures import NUM_JOINTS

_KNUCKLES = [5, 9, 13, 17]
_PAIRS = np.array(list(combinations(range(0, NUM_JOINTS, 2), 2))).T  # of the wrist, fingertips and middle joints
_MIN_SIZE = 1e-3
_TYPICAL_SIZE = 0.1  # of the frame


def _mean(values: np.ndarray, mask: np.ndarray, axis: int) -> np.ndarray:
    weights = mask.astype(np.float32)
    weights /= np.maximum(weights.sum(axis, keepdims=True), 1)
    return (values * weights).sum(axis, keepdims=True)


def _previous(values: np.ndarray) -> np.ndarray:
    """The sample before each of ``(..., sample, step)``; the first stands for itself."""
    earlier = np.roll(values, 1, -2)
    earlier[..., 0, 1:], earlier[..., 0, 0] = values[..., -1, :-1], values[..., 0, 0]
    return earlier


@TRANSFORMS.register_module()
class HandKinematics(BaseTransform):
    """Turns ``hands (T, S, 42, 4)``, from ``HandLandmark(samples_per_step=S)``, into one token for each hand.

    ``hands`` becomes ``(T, 2, 122 + 63 * S)``, and ``hands_mask`` becomes ``(T, 2)``. With lengths in palm sizes, a
    token holds the joints relative to the wrist (63); the distances between every second joint (55); the wrist's place
    in the frame, the logarithm of the palm's size and the detector's score (4); and for each sample the joints'
    velocities a step, compressed by asinh (63 S). Each is scaled to vary by about 1.
    """

    def transform(self, results: dict) -> dict:
        if results["hands"].ndim != 4:
            raise ValueError("HandKinematics needs HandLandmark's samples_per_step")
        samples = results["hands"].shape[1]
        # Time goes last, where numpy is fast: (channel, joint, hand, sample, step).
        hands = np.ascontiguousarray(rearrange(results["hands"], "t s (h j) c -> c j h s t", h=2))
        mask = np.ascontiguousarray(rearrange(results["hands_mask"], "t s (h j) -> 1 j h s t", h=2))
        points = hands[:3]
        wrist = np.where(mask[:, :1], points[:, :1], _mean(points, mask, 1))
        relative = points - wrist
        reach = np.linalg.norm(relative, axis=0, keepdims=True)
        palm = _mean(reach[:, _KNUCKLES], mask[:, _KNUCKLES], 1)
        size = np.maximum(np.where(palm > 0, palm, _mean(reach, mask, 1)), _MIN_SIZE)
        seen = mask.max(1, keepdims=True)
        place = np.concatenate([4 * (wrist[:2] - 0.5), np.log(size / _TYPICAL_SIZE), _mean(hands[3:], mask, 1)])
        velocity = np.arcsinh((points - _previous(points)) * (2 * samples / size)) * (mask & _previous(mask))
        pose, known = _mean(relative / size, mask, 3), mask.max(3, keepdims=True)
        gaps = np.linalg.norm(pose[:, _PAIRS[0]] - pose[:, _PAIRS[1]], axis=0, keepdims=True)
        gaps = 3 * (gaps - 1) * (known[:, _PAIRS[0]] & known[:, _PAIRS[1]])
        channels = [pose, gaps, _mean(place, seen, 3), velocity]
        results["hands"] = np.concatenate([rearrange(x, "c j h s t -> t h (s j c)") for x in channels], -1)
        results["hands_mask"] = seen.any((0, 1, 3)).T
        return results
