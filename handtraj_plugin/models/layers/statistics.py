"""What a model remembers of its training inputs."""

from collections.abc import Callable
from typing import Generic, TypeVar

import torch
from mmengine.dist import all_gather, all_reduce, get_world_size
from torch import Tensor, nn

_Result = TypeVar("_Result")


def of_every_rank(x: Tensor, length: int, *, repeat: bool = False) -> list[Tensor]:
    """Each process's first ``length`` rows of ``x``. Buffers are rank 0's after each step, so it has to see them all.

    Among several processes, fewer rows are padded with zeros, or with ``repeat`` by the last one. To learn how many the
    others have, the host would have to wait for the device.
    """
    x = x.detach()[:length]
    if get_world_size() == 1 or not length:
        return [x]
    padding = x[-1] if repeat else torch.zeros_like(x[-1])
    return all_gather(torch.cat([x, padding.expand(length - len(x), *padding.shape)]))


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
    def observe(self, rows: Tensor, mask: Tensor | None = None) -> None:
        """Add ``rows (..., C)``, or those in ``mask (...)``, and those of the other processes. Welford's update."""
        rows = rows.flatten(0, -2)
        valid = torch.ones_like(rows[:, :1], dtype=torch.bool) if mask is None else mask.reshape(-1, 1)
        count = _summed(valid)[0]
        total, before = self.count.add_(count).clamp(min=1), torch.where(valid, rows - self.mean, 0)
        self.mean.add_(_summed(before) / total)
        squares = _summed(torch.where(valid, before * (rows - self.mean), 0))
        self.variance.lerp_(squares / count.clamp(min=1), count / total)

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.mean) * (self.variance + 1e-4 * self.mean.square().mean() + 1e-12).clamp(min=1e-12).rsqrt()


def _summed(rows: Tensor) -> Tensor:
    """Over the rows of all processes."""
    all_reduce(total := rows.float().sum(0))
    return total
