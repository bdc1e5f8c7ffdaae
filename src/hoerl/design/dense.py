"""A design held as an array."""

import numpy as np

from hoerl.core.arrays import BLOCK_BYTES, Array
from hoerl.design.base import Design

_SMALL_PRODUCT = 10**6  # multiplications


class DenseDesign(Design):
    """Features in a float array of any order. Arithmetic is in float64 whatever its type."""

    def __init__(self, matrix: Array) -> None:
        self.matrix = matrix

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape[0], self.matrix.shape[1]

    @property
    def _fits_blas(self) -> bool:
        return self.matrix.dtype == np.float64 and self.matrix.flags.forc

    def rows(self, index: Array | slice) -> "DenseDesign":
        return DenseDesign(_select(self.matrix, index))

    def take(self, columns: Array | slice) -> "DenseDesign":
        return DenseDesign(_select(self.matrix.T, columns).T)

    def dense(self) -> Array:
        return np.asarray(self.matrix, dtype=np.float64)

    def times(self, coef: Array) -> Array:
        if not self._fits_blas:
            return super().times(coef)
        if (slabs := self._slabs(coef.shape[1])) is None:
            return self.matrix @ coef
        done, product = slabs[..., 0].size, np.empty((len(self.matrix), coef.shape[1]))
        np.matmul(slabs, np.ascontiguousarray(coef), product[:done].reshape(*slabs.shape[:2], -1))
        product[done:] = self.matrix[done:] @ coef
        return product

    def transpose_times(self, values: Array) -> Array:
        if not self._fits_blas:
            return super().transpose_times(values)
        if (slabs := self._slabs(values.shape[1])) is None:
            return (values.T @ self.matrix).T
        done = slabs[..., 0].size
        parts = values[:done].reshape(*slabs.shape[:2], -1).transpose(0, 2, 1) @ slabs
        return (parts.sum(axis=0) + values[done:].T @ self.matrix[done:]).T

    def _slabs(self, vectors: int) -> Array | None:
        """Cut a block that is in cache into products so small that BLAS does not copy it first."""
        n, p = self.shape
        height = _SMALL_PRODUCT // max(p * vectors, 1)
        if vectors < 2 or not 64 <= height < n or self.matrix.nbytes > 2 * BLOCK_BYTES:
            return None
        count = -(-n // height)
        return self.matrix[: n - n % count].reshape(count, -1, p)


def _select(matrix: Array, rows: Array | slice) -> Array:
    """Gather rows, reading memory in the order in which it is laid out."""
    if isinstance(rows, slice) or not matrix.flags.f_contiguous:
        return matrix[rows]
    return matrix.T.take(np.flatnonzero(rows) if rows.dtype == bool else rows, axis=1).T
