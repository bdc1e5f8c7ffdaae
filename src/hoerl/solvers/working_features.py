"""The standardized features of a working set, and their products, kept as the set changes."""

from typing import Any

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.jit import jit
from hoerl.core.parallel import blas_threads, even_pieces, thread_map
from hoerl.design.dense import DenseDesign
from hoerl.design.sparse import design_of
from hoerl.solvers.hessians import ColumnHessian, GramHessian, Hessian, prefers_gram
from hoerl.solvers.problem import Problem
from hoerl.solvers.quadratic import Quadratic

_TILE = 512  # features on a side of one product
_READ = 2**17  # values that are standardized while they are in cache


class WorkingFeatures:
    """Least squares on some of a problem's features. Those that stay are not read again.

    The work is shared among threads by hand, since those of BLAS would go on spinning afterwards.

    Attributes
    ----------
    features : ndarray or CSR array of shape (m, training rows)
    slots : ndarray of shape (m,)
        The row of ``features`` that holds each of the ``columns``.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.training = problem, np.flatnonzero(problem.weights)
        self.root = np.sqrt(problem.weights[self.training])[:, None]
        block = problem.rows.whole()
        self.design = block.design
        self.target = (block.target[self.training] - problem.target_center) * self.root
        self.columns = self.slots = np.empty(0, dtype=np.intp)
        self.features: Any = np.empty((0, len(self.training)))
        self.gram = np.empty((0, 0))

    @blas_threads(1)
    def quadratic(self, columns: Array) -> Quadratic:
        """Move to other sorted ``columns``; return half the mean squared residual on them."""
        hessian = self._sparse(columns) if self.design.is_sparse else self._dense(columns)
        self.columns, linear = columns, (self.features @ self.target)[self.slots]
        linear -= np.outer(self.shift, self.root.T @ self.target)
        return Quadratic(hessian, linear, float(np.vdot(self.target, self.target)) / 2)

    @blas_threads(1)
    def residuals(self, coef: Array) -> Array:
        """Return the weighted residuals, (L, n, K), of standardized (L, m, K) coefficients."""
        length, width, outputs = coef.shape
        flat = np.empty((length * outputs, width))
        flat[:, self.slots] = coef.transpose(0, 2, 1).reshape(len(flat), width)
        fitted = design_of(self.features).transpose_times(flat.T).T
        fitted = fitted - np.outer(flat @ self.shift, self.root)
        residuals = np.zeros((length, outputs, len(self.problem.weights)))
        left = self.target.T - fitted.reshape(length, outputs, -1)
        residuals[..., self.training] = left * self.root.T
        return residuals.transpose(0, 2, 1)

    def _read(self, columns: Array) -> ColumnHessian:
        problem = self.problem
        design = self.design if len(columns) == problem.features else self.design.take(columns)
        return ColumnHessian.of(design, problem.weights, problem.scaling.take(columns))

    def _fill(self, columns: Array, slots: Array, features: Array) -> None:
        """Write some standardized columns to rows of ``features``."""
        design, scaling = self.design, self.problem.scaling
        if isinstance(design, DenseDesign) and design.matrix.flags.c_contiguous:
            scales = scaling.center, scaling.gain, self.root[:, 0]
            _gather(design.matrix, self.training, columns, *scales, slots, features)
        else:
            features[slots] = self._read(columns).features

    def _sparse(self, columns: Array) -> Hessian:
        read = self._read(columns)
        self.features, self.shift, self.slots = read.features, read.shift, np.arange(len(columns))
        small = prefers_gram(design_of(read.features.T))
        return GramHessian(read.block(slice(None))) if small else read

    def _dense(self, columns: Array) -> Hessian:
        features, self.shift = np.empty((len(columns), len(self.training))), np.zeros(len(columns))
        swept = self.problem.regularizer.swept and 2 * len(columns) > len(self.training)
        small = prefers_gram(DenseDesign(features.T)) and not swept
        stays = np.isin(columns, self.columns, assume_unique=True)
        old, new = np.searchsorted(self.columns, columns[stays]), columns[~stays]
        merges, slots = small and len(self.gram) > 0, np.arange(len(columns))
        if merges:  # the new features come last, where products can reach them without a copy
            slots[stays], slots[~stays] = np.arange(len(old)), np.arange(len(old), len(columns))

        def keep(some: slice) -> None:
            features[slots[stays][some]] = self.features[self.slots[old[some]]]

        def read(some: slice) -> None:
            self._fill(new[some], slots[~stays][some], features)

        step = max(16, _READ // len(self.training))
        reads = even_pieces(0, len(new), step)
        if len(new) and not isinstance(self.design, DenseDesign):
            reads = [slice(None)]  # a few columns may cost as much as all of them
        jobs = [(read, some) for some in reads] + [
            (keep, s) for s in even_pieces(0, len(old), step)
        ]
        thread_map(lambda job: job[0](job[1]), jobs, 200.0 * features.size)
        self.features, self.slots = features, slots
        if not small:
            self.gram = np.empty((0, 0))
            return ColumnHessian(features, self.shift)
        gram = _last_products(features, len(old) if merges else 0)
        if merges:
            fresh, gram, source = gram, np.empty((len(slots), len(slots))), len(old) - 1 - slots
            source[stays] = old
            parts = self.gram, fresh, source, slots, gram
            rows = even_pieces(0, len(gram), _TILE)
            thread_map(lambda r: _merge(*parts, r.start, r.stop), rows, 50.0 * gram.size)
        self.gram = gram
        return GramHessian(gram)


def _last_products(features: Array, first: int) -> Array:
    """Return ``features[first:] @ features.T``, with no product taken twice."""
    gram = np.empty((len(features) - first, len(features)))
    old, new = even_pieces(0, first, _TILE), even_pieces(first, len(features), _TILE)

    def fill(tile: tuple[slice, slice]) -> None:
        rows, columns = tile
        part = gram[rows.start - first : rows.stop - first, columns]
        np.matmul(features[rows], features[columns].T, out=part)
        if first <= columns.start < rows.start:
            gram[columns.start - first : columns.stop - first, rows] = part.T

    tiles = [(rows, columns) for i, rows in enumerate(new) for columns in old + new[:i]]
    thread_map(fill, tiles + [(rows, rows) for rows in new], len(gram) * features.size)
    return gram


@jit
def _gather(
    matrix: Array,
    rows: Array,
    columns: Array,
    center: Array,
    gain: Array,
    root: Array,
    slots: Array,
    features: Array,
) -> None:
    """Standardize and transpose in one pass, a cache line of ``features`` at a time."""
    for first in range(0, len(rows), 8):
        for a in range(len(columns)):
            j, feature = np.uint64(columns[a]), features[slots[a]]
            shift, factor = center[j], gain[j]
            for i in range(np.uint64(first), np.uint64(min(first + 8, len(rows)))):
                feature[i] = (matrix[np.uint64(rows[i]), j] - shift) * factor * root[i]


@jit
def _merge(
    old: Array, new: Array, source: Array, slots: Array, gram: Array, start: int, stop: int
) -> None:
    """Fill rows of a Gram matrix from an old one and new rows, which ``source`` numbers from -1."""
    for i in range(start, stop):
        row = gram[i]
        if source[i] < 0:
            given = new[-1 - source[i]]
            for j in range(len(source)):
                row[j] = given[slots[j]]
        else:
            given, slot = old[source[i]], slots[i]
            for j in range(len(source)):
                row[j] = given[source[j]] if source[j] >= 0 else new[-1 - source[j], slot]
