"""The Newton systems ``(Z'WZ + M) d = g``, in which Z has only the rows at their kinks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, cg

from hoerl.core.arrays import Array, row_blocks
from hoerl.core.routines import factorized
from hoerl.solvers.kinked.features import Features

_LARGEST_FACTOR = 4000
_PRODUCTS = 3000  # a whole iterative solve costs about this many BLAS-3 operations per entry of Z


@dataclass
class Metric:
    """M: a positive ``diagonal`` plus ``sign * u u'`` for the part u of ``spike`` in each group."""

    diagonal: Array
    spike: Array
    group: Array
    sign: float = -1.0

    @cached_property
    def is_diagonal(self) -> bool:
        return not self.spike.any()

    def times(self, vector: Array) -> Array:
        if self.is_diagonal:
            return self.diagonal * vector
        along = np.bincount(self.group, self.spike * vector)[self.group]
        return self.diagonal * vector + self.sign * self.spike * along

    def inverse(self) -> "Metric":
        ratio = self.spike / self.diagonal
        rest = 1 + self.sign * np.bincount(self.group, self.spike * ratio)[self.group]
        spike = ratio / np.sqrt(np.maximum(rest, 1e-15))
        return Metric(1 / self.diagonal, spike, self.group, -self.sign)

    def spikes(self) -> Array:
        """Return the non-zero vectors u as columns."""
        members = np.flatnonzero(self.spike)
        groups, place = np.unique(self.group[members], return_inverse=True)
        matrix = np.zeros((len(self.spike), len(groups)))
        matrix[members, place] = self.spike[members]
        return matrix


def newton_step(Z: Features, weights: Array, metric: Metric, gradient: Array) -> Array:
    """Solve the system by factorizing its smaller side, or by conjugate gradients."""
    m, p = Z.shape
    if m == 0:
        return metric.inverse().times(gradient)
    small, large = sorted((m, p))
    products = small * (Z.entries if m < p else large * small) + small**3 / 3
    if small > _LARGEST_FACTOR or products > _PRODUCTS * (Z.entries + 10 * (m + p) + 10**4):
        return _iterate(Z, weights, metric, gradient)
    return (_by_rows if m < p else _by_columns)(Z, weights, metric, gradient)


def _by_columns(Z: Features, weights: Array, metric: Metric, gradient: Array) -> Array:
    spikes = metric.spikes()
    matrix = np.diag(metric.diagonal) - spikes @ spikes.T
    for block in row_blocks(*Z.shape):
        part = Z.rows(block).dense() * np.sqrt(weights[block])[:, None]
        matrix += part.T @ part
    return _solve(matrix, gradient)


def _by_rows(Z: Features, weights: Array, metric: Metric, gradient: Array) -> Array:
    inverse = metric.inverse()
    matrix, images = Z.outer(np.sqrt(inverse.diagonal)), Z.times(inverse.spikes())
    matrix += images @ images.T
    matrix.flat[:: len(matrix) + 1] += 1 / weights
    forces = _solve(matrix, Z.times(inverse.times(gradient)))
    return inverse.times(gradient - Z.transpose_times(forces))


def _solve(matrix: Array, vector: Array) -> Array:
    for jitter in 10.0 ** np.arange(-15, 1, 3):
        matrix.flat[:: len(matrix) + 1] *= 1 + jitter
        if factorized(factor := np.array(matrix, order="C"), len(matrix)):
            break
    return lapack.dpotrs(factor.T, vector, lower=True)[0]


def _iterate(Z: Features, weights: Array, metric: Metric, gradient: Array) -> Array:
    def product(vector: Array) -> Array:
        return Z.transpose_times(weights * Z.times(vector)) + metric.times(vector)

    shape = (len(gradient), len(gradient))
    guide = Metric(metric.diagonal + Z.squares(weights), metric.spike, metric.group).inverse()
    operator, preconditioner = (
        LinearOperator(shape, f, dtype=float) for f in (product, guide.times)
    )
    return cg(operator, gradient, rtol=1e-2, maxiter=500, M=preconditioner)[0]
