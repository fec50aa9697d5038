"""What a model remembers of its training inputs."""

from collections.abc import Callable
from typing import Generic, TypeVar

import torch
from mmengine.dist import all_gather_object, get_world_size
from torch import Tensor, nn

_Result = TypeVar("_Result")


def of_every_rank(x: Tensor) -> list[Tensor]:
    """Each process's ``x``, of any length. Buffers are rank 0's after each step, so it has to see them all."""
    return [x] if get_world_size() == 1 else [one.to(x.device) for one in all_gather_object(x.detach().cpu())]


class Derived(Generic[_Result]):
    """Calls a costly ``function`` of buffers, but only once the first of them has changed or moved."""

    def __init__(self, function: Callable[..., _Result]) -> None:
        self._function = function
        self._kept: tuple[tuple[int, int], _Result] | None = None

    def __call__(self, *buffers: Tensor) -> _Result:
        state = buffers[0].data_ptr(), buffers[0]._version
        if self._kept is None or self._kept[0] != state:
            self._kept = state, self._function(*buffers)
        return self._kept[1]


class Standardiser(nn.Module):
    """Gives each channel the mean 0 and variance 1 over all the rows that it has been trained on."""

    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros(()))
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("variance", torch.ones(width))

    @torch.no_grad()
    def observe(self, rows: Tensor) -> None:
        share, before = len(rows) / self.count.add_(len(rows)), rows - self.mean
        self.mean.add_(share * before.mean(0))
        self.variance.lerp_((before * (rows - self.mean)).mean(0), share)

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.mean) * (self.variance + 1e-4 * self.mean.square().mean() + 1e-12).clamp(min=1e-12).rsqrt()
