"""A few numbers for each hand and step: few enough to learn from minutes of labels."""

import numpy as np
from einops import rearrange
from mmcv.transforms import BaseTransform

from ...registry import TRANSFORMS

_WRIST, _KNUCKLES, _TIPS = 0, [5, 9, 13, 17], [4, 8, 12, 16, 20]
_PAIRS = np.array([*((_WRIST, tip) for tip in _TIPS), *((4, tip) for tip in _TIPS[1:]), (8, 12), (12, 16), (16, 20)]).T
_USUAL_GAPS = np.array([1.2, 1.5, 1.5, 1.4, 1.3, 0.7, 0.8, 0.9, 1.0, 0.4, 0.3, 0.4], np.float32)  # in palm sizes
_MIN_SIZE, _TYPICAL_SIZE = 1e-3, 0.1  # of the frame


def _mean(values: np.ndarray, known: np.ndarray, axis: int) -> np.ndarray:
    return (values * known).sum(axis) / np.maximum(known.sum(axis, dtype=np.float32), 1)


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt((vectors * vectors).sum(0, keepdims=True))


@TRANSFORMS.register_module()
class HandSummary(BaseTransform):
    """Turns ``hands (T, S, 42, 4)``, from ``HandLandmark(samples_per_step=S)``, into ``(T, 2, 44)`` with a mask.

    With lengths in palm sizes, a hand's token holds its place, size and share of samples seen; 12 distances between the
    wrist and the fingertips; where the palm points and faces; its offset from the other hand; and how its place,
    fingers and direction change during the step, both on balance and in all. Each is scaled to vary by about 1.
    """

    def transform(self, results: dict) -> dict:
        if results["hands"].ndim != 4:
            raise ValueError("HandSummary needs HandLandmark's samples_per_step")
        samples = results["hands"].shape[1]
        # Time goes last, where numpy is fast: (channel, joint, hand, time).
        points = np.ascontiguousarray(rearrange(results["hands"][..., :3], "t s (h j) c -> c j h (t s)", h=2))
        known = np.ascontiguousarray(rearrange(results["hands_mask"], "t s (h j) -> 1 j h (t s)", h=2))
        seen, centre = known.max(1), _mean(points, known, 1)
        points = np.where(known, points, centre[:, None])
        palm = points[:, _KNUCKLES] - points[:, [_WRIST]]
        size = np.maximum(_length(palm).mean(1), _MIN_SIZE)
        gaps = _length(points[:, _PAIRS[0]] - points[:, _PAIRS[1]])[0] / size
        gaps = 2.5 * (np.minimum(gaps, 3) - _USUAL_GAPS[:, None, None]) * known[0, _PAIRS].all(0)
        along, facing = palm.mean(1), np.cross(palm[:, 0], palm[:, -1], axis=0)
        along, facing = (x / np.maximum(_length(x), 1e-9) for x in (along, facing))
        scale, both = np.log(size / _TYPICAL_SIZE), seen & seen[:, ::-1]
        apart = 4 * (centre[:2] - centre[:2, ::-1]) * both
        state = np.concatenate([4 * (centre[:2] - 0.5), scale, gaps, along, facing, apart, _length(apart), both])

        def rate(values: np.ndarray) -> np.ndarray:
            return np.diff(values, prepend=values[..., :1]) * samples

        def by_step(values: np.ndarray, valid: np.ndarray) -> np.ndarray:
            return _mean(values.reshape(len(values), 2, -1, samples), valid.reshape(1, 2, -1, samples), -1)

        moves = [2 * rate(centre[:2]) / size, 2 * rate(points[:2, 8]) / size, rate(gaps[:6]), 2 * rate(along)]
        moves.append(2 * rate(facing))
        tracked = seen & np.roll(seen, 1, -1)
        change = by_step(np.concatenate([*moves[:4], 4 * rate(scale), *map(_length, moves)]), tracked)
        parts = [by_step(state, seen), np.arcsinh(change)]
        results["hands"] = np.ascontiguousarray(np.concatenate(parts).T, np.float32)
        results["hands_mask"] = seen.reshape(2, -1, samples).any(-1).T
        return results
