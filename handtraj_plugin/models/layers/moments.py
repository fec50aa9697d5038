"""What a model remembers of its training inputs."""

from collections.abc import Callable
from functools import partial
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_MAX_CHANNELS = 1024  # of a covariance: wider inputs are judged by their first channels

_Result = TypeVar("_Result")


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


class Novelty(nn.Module):
    """How far directions lie outside those that it has been trained on.

    That is the part of a unit vector, less the training mean, which a ridge regression on the training rows leaves
    unexplained. The ridge is ``ridge`` times their total variance, so neither the encoder's scale nor repeats matter.
    """

    count: Tensor
    mean: Tensor
    covariance: Tensor

    def __init__(self, width: int, ridge: float) -> None:
        super().__init__()
        width = min(width, _MAX_CHANNELS)
        self.register_buffer("count", torch.zeros(()))
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("covariance", torch.zeros(width, width))
        self._form = Derived(partial(_unexplained, ridge=ridge))

    @torch.no_grad()
    def observe(self, rows: Tensor) -> None:
        rows = self._unit(rows)
        share, before = len(rows) / self.count.add_(len(rows)), rows - self.mean
        self.mean.add_(share * before.mean(0))
        self.covariance.mul_(1 - share).addmm_(before.T * (share / len(rows)), rows - self.mean)

    def forward(self, rows: Tensor) -> Tensor:
        """For each of ``rows (..., C)``, the unexplained part's energy over the training rows' variance."""
        rows = self._unit(rows) - self.mean
        return (F.linear(rows, self._form(self.covariance)) * rows).sum(-1)

    def _unit(self, rows: Tensor) -> Tensor:
        return F.normalize(rows[..., : len(self.mean)].float(), dim=-1)


def _unexplained(covariance: Tensor, ridge: float) -> Tensor:
    """The quadratic form of ``Novelty.forward``."""
    exact = covariance.cpu().double()
    total = exact.trace().clamp(min=1e-9)
    return (ridge * torch.linalg.inv(exact + ridge * total * torch.eye(len(exact)))).float().to(covariance.device)
