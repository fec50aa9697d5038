"""From a collated batch to the model's device."""

from typing import Any

from mmengine.model import BaseDataPreprocessor
from torch import Tensor

from ..registry import MODELS
from .layers import copies_in_order, pad_steps

_MIN_STEPS, _TOKENS, _LENGTHS_PER_DOUBLING = 64, 16, 4


def bucket(steps: int) -> int:
    """The next of 64, 128, 192, 256, 320, 384, 448, 512, 640 and so on: past 256, at most a quarter more."""
    size = max(_MIN_STEPS, (1 << (steps - 1).bit_length()) // (2 * _LENGTHS_PER_DOUBLING))
    return -(-steps // size) * size


@MODELS.register_module()
class NLQDataPreprocessor(BaseDataPreprocessor):
    """Moves a batch to the device, and with ``buckets`` pads it to one of a few lengths, which changes no answer.

    Args:
        buckets: By default on, except on a CPU. cuDNN plans attention and convolutions anew for each shape.
        non_blocking: The host does not wait for the copy, except on Apple's GPU.
    """

    def __init__(self, *, buckets: bool | None = None, non_blocking: bool = True) -> None:
        super().__init__()
        self.buckets, self.non_blocking = buckets, non_blocking

    def forward(self, data: dict, training: bool = False) -> dict:
        self._non_blocking = self.non_blocking and copies_in_order(self.device)
        inputs: dict[str, Any] = dict(self.cast_data(data["inputs"]))
        if self.device.type != "cpu" if self.buckets is None else self.buckets:
            for name in [key.removesuffix("_mask") for key in inputs if key.endswith("_mask")]:
                values: Tensor = inputs[name]
                length = values.shape[1]
                missing = -length % _TOKENS if name == "text" else bucket(length) - length
                inputs |= {key: pad_steps(inputs[key], missing) for key in (name, f"{name}_mask")}
        return {**data, "inputs": inputs}
