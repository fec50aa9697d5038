"""Fixed weighted sums, each of a few of a row's values."""

import warnings
from functools import cache, cached_property, reduce
from typing import Any

import torch
from torch import Tensor

from .linear import full_precision


class WeightedSums:
    """Sum ``k`` of a row ``width`` long is ``row[places[k]] @ weights[k]``. Each sum's ``places`` must rise.

    On a CPU that is a product with a sparse matrix, which is faster than gathering the terms.
    """

    def __init__(self, places: Tensor, weights: Tensor, width: int) -> None:
        self.places, self.weights, self.width = places, weights, width

    def __call__(self, rows: Tensor) -> Tensor:
        return _SparseProduct.apply(rows, self) if rows.is_cpu else self.gathered(rows)

    def gathered(self, rows: Tensor) -> Tensor:
        """A term at a time, which takes far less memory than all at once."""
        pairs = zip(self.places.T.long(), self.weights.T, strict=True)
        return reduce(torch.add, (rows.gather(1, places.expand(len(rows), -1)) * weights for places, weights in pairs))

    @cached_property
    def matrix(self) -> Tensor:
        count, terms = self.places.shape
        firsts = terms * torch.arange(count + 1, device="cpu")
        return _sparse(firsts, self.places.flatten(), self.weights.flatten(), self.width)

    @cached_property
    def transposed(self) -> Tensor:
        found = self.matrix.t().to_sparse_csr()
        places = found.col_indices().clone()  # torch's is a view that keeps twice its size alive
        return _sparse(found.crow_indices(), places, found.values(), len(self.places))


class _SparseProduct(torch.autograd.Function):
    """Torch's own gradient transposes the matrix again at each call, and needs MKL."""

    @staticmethod
    def forward(rows: Tensor, sums: WeightedSums) -> Tensor:
        return _product(sums.matrix, rows)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        ctx.sums = inputs[1]

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return _product(ctx.sums.transposed, gradients[0]), None


@cache
def _hush() -> None:
    """Torch warns once in a process that the layout is in beta."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.ones(1, 1, device="cpu").to_sparse_csr()


def _sparse(firsts: Tensor, places: Tensor, weights: Tensor, width: int) -> Tensor:
    _hush()
    with torch.inference_mode(False):  # it is kept, and training may use it too
        parts, size = (firsts.int(), places.int(), weights), (len(firsts) - 1, width)
        return torch.sparse_csr_tensor(*parts, size, device="cpu", check_invariants=False)


def _product(matrix: Tensor, rows: Tensor) -> Tensor:
    with full_precision(rows):
        columns = rows.T.contiguous().to(matrix.dtype)
        return ((matrix @ columns[:, 0])[None] if len(rows) == 1 else (matrix @ columns).T.contiguous()).to(rows.dtype)
