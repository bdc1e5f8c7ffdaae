"""Designs made of a kernel's values, which are computed a block at a time and never kept."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from hoerl.core.arrays import Array, row_blocks
from hoerl.core.parallel import checkpoint, thread_map
from hoerl.core.routines import blas
from hoerl.design.base import Design
from hoerl.design.columns import Table
from hoerl.design.moments import Moments
from hoerl.design.points import BoundKernel

_SAFE_CONDITION = 1e6  # of a Gram matrix of landmarks, for their kernel values to be squared
_MOST_LANE_NUMBERS = 2**23


class KernelDesign(Design):
    """The values k(x_i, anchor_j)."""

    def __init__(self, kernel: BoundKernel, anchors: Array, table: Table) -> None:
        if sparse.issparse(table.values):  # it is read by rows
            table = Table(table.values.tocsr(), table.columns)
        self.kernel, self.anchors, self.table = kernel, anchors, table

    @property
    def shape(self) -> tuple[int, int]:
        return self.table.shape[0], len(self.anchors)

    def rows(self, index: Array | slice) -> "KernelDesign":
        return KernelDesign(self.kernel, self.anchors, self.table.rows(index))

    def dense(self) -> Array:
        points = self.kernel.points(self.table)
        small = len(row_blocks(*self.shape, least=1024)) <= 1
        return (self.kernel.block if small else self.kernel.gram)(points, self.anchors)

    def _blocks(self) -> list[slice]:
        width = max(self.shape[1], self.table.shape[1])
        return row_blocks(self.shape[0], width, least=64) or [slice(0)]

    def _work(self, other: Array) -> float:
        return 4 * super()._work(other)


@dataclass
class Whitening:
    """An upper triangular matrix W, for which K @ W is well conditioned where K is not."""

    matrix: Array

    @cached_property
    def split(self) -> tuple[Array, Array]:
        """Return ``head`` and ``rest``, with W = [head; 0, I] @ rest.

        Nearly all of the size of K lies along its first few pivots. Once ``head`` has taken those
        out, K can be squared without losing the small directions, and ``rest`` can wait till then.
        """
        W = self.matrix
        largest = np.maximum.accumulate(W.diagonal()[::-1] ** -2.0)
        inverse = np.cumsum(np.einsum("ij,ij->i", W, W)[::-1])
        k = int(np.count_nonzero(largest * inverse > _SAFE_CONDITION))
        overlap = linalg.solve_triangular(W[k:, k:], W[:k, k:].T, trans="T").T
        return np.hstack([W[:k, :k], overlap]), linalg.block_diag(np.eye(k), W[k:, k:])


class _Deflated(Design):
    """Kernel values times [head; 0, I]."""

    def __init__(self, values: KernelDesign, head: Array) -> None:
        self.values, self.head = values, head

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    def rows(self, index: Array | slice) -> "_Deflated":
        return _Deflated(self.values.rows(index), self.head)

    def dense(self) -> Array:
        values, k = self.values.dense(), len(self.head)
        if not k:
            return values
        deflated = values[:, :k] @ self.head
        deflated[:, k:] += values[:, k:]
        return deflated

    def _lanes(self, pieces: list) -> list[list]:  # type: ignore[override]
        # Each lane holds a square matrix.
        lanes = super()._lanes(pieces)
        roomy = len(lanes) * self.shape[1] ** 2 <= _MOST_LANE_NUMBERS
        return lanes if roomy or len(lanes) < 2 else [pieces[::2], pieces[1::2]]


class LandmarkDesign(Design):
    """Kernel values times some columns of a whitening, which goes to the small side of products."""

    def __init__(self, values: KernelDesign, whitening: Whitening, columns: Array) -> None:
        self.values, self.whitening, self.columns = values, whitening, columns

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], len(self.columns)

    def rows(self, index: Array | slice) -> "LandmarkDesign":
        return LandmarkDesign(self.values.rows(index), self.whitening, self.columns)

    def take(self, columns: Array | slice) -> "LandmarkDesign":
        return LandmarkDesign(self.values, self.whitening, self.columns[columns])

    def dense(self) -> Array:
        rank, result = self.values.shape[1], np.empty(self.shape)
        # BLAS takes the shape on trust, and this matrix may come from a file.
        matrix = np.asfortranarray(self.whitening.matrix.reshape(rank, rank), np.float64)

        def fill(rows: slice) -> None:
            checkpoint()
            values = np.require(self.values.rows(rows).dense(), np.float64, "C").T
            blas("dtrmm", "L", "U", "T", "N", *values.shape, 1.0, matrix, values)
            result[rows] = self._taken(values.T)

        thread_map(fill, self.values._blocks(), self.values._work(matrix))
        return result

    def times(self, coef: Array) -> Array:
        return self.values.times(self._taken(self.whitening.matrix) @ coef)

    def transpose_times(self, values: Array) -> Array:
        return (self.whitening.matrix.T @ self.values.transpose_times(values))[self.columns]

    def moments(
        self, y: Array, weights: Array, rows: Array | None = None, diagonal: bool = False
    ) -> Moments:
        count, anchors, p = len(y if rows is None else rows), self.values.shape[1], self.shape[1]
        if count < 2 * anchors or anchors > 2 * p:
            return super().moments(y, weights, rows, diagonal)
        # Whitening the moments instead of the rows takes a third of the work.
        head, rest = self.whitening.split
        raw = _Deflated(self.values, head).moments(y, weights, rows)
        change = linalg.block_diag(self._taken(rest), np.eye(y.shape[1]))
        half = raw.scatter @ change
        scatter = np.einsum("ij,ij->j", change, half) if diagonal else change.T @ half
        return replace(raw, mean=raw.mean @ change, scatter=(scatter + scatter.T) / 2)

    def _taken(self, matrix: Array) -> Array:
        whole = np.array_equal(self.columns, np.arange(matrix.shape[1]))
        return matrix if whole else matrix[:, self.columns]
