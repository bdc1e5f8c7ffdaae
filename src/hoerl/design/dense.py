"""A design held as an array."""

import numpy as np

from hoerl.core.arrays import Array
from hoerl.design.base import Design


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
        return self.matrix @ coef if self._fits_blas else super().times(coef)

    def transpose_times(self, values: Array) -> Array:
        return (values.T @ self.matrix).T if self._fits_blas else super().transpose_times(values)


def _select(matrix: Array, rows: Array | slice) -> Array:
    """Gather rows, reading memory in the order in which it is laid out."""
    if isinstance(rows, slice) or not matrix.flags.f_contiguous:
        return matrix[rows]
    return matrix.T.take(np.flatnonzero(rows) if rows.dtype == bool else rows, axis=1).T
