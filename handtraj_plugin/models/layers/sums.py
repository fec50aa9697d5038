"""Fixed weighted sums, each of a few of a row's values."""

import warnings
from functools import cached_property
from typing import Any

import torch
from torch import Tensor


class WeightedSums:
    """Sum ``k`` of a row ``width`` long is ``row[places[k]] @ weights[k]``. Each sum's ``places`` must rise.

    On a CPU that is a product with a sparse matrix, which is several times as fast as gathering the terms.
    """

    def __init__(self, places: Tensor, weights: Tensor, width: int) -> None:
        self.places, self.weights, self.width = places, weights, width

    def __call__(self, rows: Tensor) -> Tensor:
        return _SparseProduct.apply(rows, self) if rows.is_cpu else self.gathered(rows)

    def gathered(self, rows: Tensor) -> Tensor:
        terms = rows.gather(1, self.places.flatten().long().expand(len(rows), -1))
        return (terms.view(-1, *self.places.shape) * self.weights).sum(-1)

    @cached_property
    def matrix(self) -> Tensor:
        count, terms = self.places.shape
        with warnings.catch_warnings(), torch.inference_mode(False):
            warnings.filterwarnings("ignore", "Sparse")  # torch calls the layout beta
            firsts = terms * torch.arange(count + 1, dtype=self.places.dtype)
            return torch.sparse_csr_tensor(firsts, self.places.flatten(), self.weights.flatten(), (count, self.width))

    @cached_property
    def transposed(self) -> Tensor:
        return self.matrix.t().to_sparse_csr()


class _SparseProduct(torch.autograd.Function):
    """Torch's own gradient transposes the matrix again at each call, and needs MKL."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, sums: WeightedSums) -> Tensor:
        ctx.sums = sums
        return _product(sums.matrix, rows)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return _product(ctx.sums.transposed, gradients[0]), None


def _product(matrix: Tensor, rows: Tensor) -> Tensor:
    columns = rows.T.contiguous().to(matrix.dtype)
    return ((matrix @ columns[:, 0])[None] if len(rows) == 1 else (matrix @ columns).T.contiguous()).to(rows.dtype)
