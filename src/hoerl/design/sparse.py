"""A design held as a sparse matrix. Centring stays implicit, so that it is never filled in."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from hoerl.core.arrays import EPS, Array
from hoerl.design.base import Design
from hoerl.design.dense import DenseDesign
from hoerl.design.moments import Moments

DENSE_ENOUGH = 0.06  # from this share of non-zeros, BLAS on small dense blocks is faster


class SparseDesign(Design):
    """Features in a SciPy CSC or CSR array."""

    is_sparse = True

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    @cached_property
    def by_column(self) -> Any:
        return self.matrix.tocsc()

    @cached_property
    def by_row(self) -> Any:
        return self.matrix.tocsr()

    @cached_property
    def transposed(self) -> Any:
        return self.matrix.T

    def rows(self, index: Array | slice) -> "SparseDesign":
        return SparseDesign(self.by_row[index])

    def take(self, columns: Array | slice) -> "SparseDesign":
        return SparseDesign(self.by_column[:, columns])

    def dense(self) -> Array:
        return self.matrix.toarray()

    def times(self, coef: Array) -> Array:
        return self.matrix @ coef

    def transpose_times(self, values: Array) -> Array:
        return self.transposed @ values

    def outer(self, center: Array, gain: Array) -> Array:
        scaled, shift = self.matrix @ sparse.diags_array(gain), center * gain
        cross = scaled @ shift
        return (scaled @ scaled.T).toarray() - cross - cross[:, None] + shift @ shift

    def moments(
        self, y: Array, weights: Array, rows: Array | None = None, diagonal: bool = False
    ) -> Moments:
        n, p = self.shape
        empty = rows is not None and len(rows) == 0
        if empty or (not diagonal and self.matrix.nnz > DENSE_ENOUGH * n * p):
            return super().moments(y, weights, rows, diagonal)
        if rows is not None:
            return self.rows(rows).moments(y[rows], weights[rows], None, diagonal)
        X, y_origin = self.matrix, y[weights.argmax()]
        y = y - y_origin
        sums = np.concatenate([weights @ X, weights @ y])
        squares = np.concatenate([weights @ X.power(2), weights @ y**2])
        if diagonal:
            raw = squares.copy()
        else:
            weighted = y * weights[:, None]
            cross = X.T @ weighted
            gram = (X.T @ X.multiply(weights[:, None]).tocsr()).toarray()
            raw = np.block([[gram, cross], [cross.T, y.T @ weighted]])
        origin = np.concatenate([np.zeros(p), y_origin])
        moments = Moments.about(origin, n, float(weights.sum()), sums, raw)
        constant = moments.variance * moments.weight <= 4 * EPS * (n + 4) * squares
        moments.scatter[constant] = moments.scatter[..., constant] = 0.0
        return moments


def design_of(matrix: Any) -> Design:
    """Wrap a dense or a sparse matrix."""
    return SparseDesign(matrix) if sparse.issparse(matrix) else DenseDesign(matrix)
