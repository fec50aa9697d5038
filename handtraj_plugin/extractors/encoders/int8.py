"""A frozen linear layer that multiplies in 8-bit integers, with oneDNN on x86. It needs no calibration data."""

import platform

import torch
from torch import Tensor, nn

_WEIGHT_LEVELS = 63  # AVX2 adds pairs of products in 16 bits, which full 8-bit weights would overflow
_TYPICAL_ROWS = 512
_BLOCK = 32


def has_int8(device: torch.device) -> bool:
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return device.type == "cpu" and is_x86 and torch.backends.mkldnn.is_available() and torch.cpu._is_avx2_supported()


class Int8Linear(nn.Module):
    """Each row of the weights, and of the input, has its own scale, so a result does not depend on its batch.

    ``spread`` is for inputs with a few huge channels, which would leave the rest no levels: a Hadamard rotation of
    the input shares them out among their neighbours, and the same rotation of the weights undoes it.
    """

    def __init__(self, weight: Tensor, bias: Tensor, *, spread: bool = False) -> None:
        super().__init__()
        self._rotation = _hadamard(_BLOCK) if spread and weight.shape[1] % _BLOCK == 0 else None
        weight = self._rotated(weight)
        self._bias, self._scales = bias.clone(), _peaks(weight)[:, 0] / _WEIGHT_LEVELS
        levels = (weight / self._scales[:, None]).round_().to(torch.int8)
        self._packed = torch.ops.onednn.qlinear_prepack(levels, [_TYPICAL_ROWS, weight.shape[1]])
        self._zeros = torch.zeros(len(weight), dtype=torch.long)

    def forward(self, x: Tensor) -> Tensor:
        rows = self._rotated(x.flatten(0, -2))
        scales = _peaks(rows) / 127
        levels = (rows / scales).add_(128.5).to(torch.int16).to(torch.uint8)  # twice as quick as one cast
        y = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 128, self._packed, self._scales, self._zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self._bias, y, scales, out=y).unflatten(0, x.shape[:-1])

    def _rotated(self, rows: Tensor) -> Tensor:
        return rows if self._rotation is None else (rows.reshape(-1, _BLOCK) @ self._rotation).view(rows.shape)


def _peaks(rows: Tensor) -> Tensor:
    return torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True)).clamp_(min=1e-12)


def _hadamard(size: int) -> Tensor:
    pair = torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / 2**0.5
    return pair if size == 2 else torch.kron(pair, _hadamard(size // 2))
