"""From raw landmarks to pose and motion that don't depend on where a hand is or how large it looks."""

import numpy as np
from mmcv.transforms import BaseTransform

from ...registry import TRANSFORMS
from ...structures import NUM_JOINTS

_PALM = [0, 5, 9, 13, 17]
_MIN_SIZE = 1e-3
_TYPICAL_SIZE = 0.1  # of the frame


def _mean(values: np.ndarray, mask: np.ndarray, axis: int) -> np.ndarray:
    weights = mask.astype(np.float32)
    weights /= np.maximum(weights.sum(axis, keepdims=True), 1)
    return (values * weights).sum(axis, keepdims=True)


@TRANSFORMS.register_module()
class HandKinematics(BaseTransform):
    """Turns ``hands (T, S, 42, 4)``, from ``HandLandmark(samples_per_step=S)``, into ``(T, 42, 7 + 3 * S)``.

    The channels of a landmark are its position relative to the wrist, in palm sizes (3); the detector's score (1); the
    wrist's place in the frame (2); the logarithm of the palm's size (1); and a velocity for each sample, in palm sizes
    a step and compressed by asinh (3 S). ``hands_mask`` becomes ``(T, 42)``: true where any sample has the landmark.
    """

    def __init__(self, *, mode: str = "abs") -> None:
        self.mode = mode

    def transform(self, results: dict) -> dict:
        if results["hands"].ndim != 4:
            raise ValueError("HandKinematics needs HandLandmark's samples_per_step")
        steps, samples = results["hands"].shape[:2]
        hands = results["hands"].reshape(steps * samples, 2, NUM_JOINTS, 4)
        mask = results["hands_mask"].reshape(*hands.shape[:-1], 1)
        points = hands[..., :3]
        wrist = np.where(mask[:, :, :1], points[:, :, :1], _mean(points, mask, 2))
        reach = np.linalg.norm(points - wrist, axis=-1, keepdims=True)
        palm = _mean(reach[:, :, _PALM[1:]], mask[:, :, _PALM[1:]], 2)
        size = np.maximum(np.where(palm > 0, palm, _mean(reach, mask, 2)), _MIN_SIZE)
        place = np.concatenate([4 * (wrist[..., :2] - 0.5), np.log(size / _TYPICAL_SIZE)], -1)
        pose = np.concatenate([(points - wrist) / size, hands[..., 3:], place.repeat(NUM_JOINTS, 2)], -1)
        velocity = np.zeros_like(points)
        velocity[1:] = np.arcsinh(np.diff(points, axis=0) / size[1:] * samples * 2) * (mask[1:] & mask[:-1])
        if self.mode == "none":
            velocity *= 0
        if self.mode == "raw":
            pose = np.concatenate([hands, 0 * hands[..., :3]], -1)

        by_step = (steps, samples, 2 * NUM_JOINTS, -1)
        pose = _mean(pose.reshape(by_step), mask.reshape(by_step), 1)[:, 0]
        velocity = velocity.reshape(by_step).swapaxes(1, 2).reshape(steps, 2 * NUM_JOINTS, -1)
        results["hands"] = np.concatenate([pose, velocity], -1)
        results["hands_mask"] = results["hands_mask"].any(1)
        return results
