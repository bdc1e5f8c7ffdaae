"""A = Q T Q' with T tridiagonal: half the work of eigenvectors, and as good for every A + lam I."""

import numpy as np

from hoerl.core.arrays import EPS, Array
from hoerl.core.jit import jit
from hoerl.core.parallel import thread_map
from hoerl.core.routines import lapack

_WORK_PER_ROW = 256
_STRIP = 64  # rows of Q, whose recurrences for every lam stay in cache


class Tridiagonal:
    """Takes over a positive semidefinite matrix in C order, and keeps Q's reflections in it.

    Attributes
    ----------
    values : ndarray of shape (n,)
        The eigenvalues, in increasing order.
    """

    def __init__(self, matrix: Array) -> None:
        n, self.mirrors = len(matrix), matrix.T
        self.diagonal, self.beside, self.sizes = np.zeros((3, n))
        lapack("dsytrd", "L", n, self.mirrors, self.diagonal, self.beside, self.sizes, *_work(n))
        values = self.diagonal.copy()
        lapack("dsterf", n, values, self.beside.copy())
        self.least_lam = max(4 * EPS * values[-1] - values[0], 1e-300)  # that rounding leaves whole
        self.values = values.clip(0)

    def solve(self, lams: Array, target: Array) -> Array:
        """Return (A + lam I)⁻¹ target, with shape (L, n, K)."""
        n, outputs = target.shape
        solved = np.tile(self._turned(target.T.copy(), "T"), (len(lams), 1, 1))
        for pivots, ratios, columns in zip(*self._factors(lams), solved, strict=True):
            lapack("dpttrs", n, outputs, pivots, ratios, columns.T)
        return self._turned(solved.reshape(-1, n), "N").reshape(solved.shape).transpose(0, 2, 1)

    def basis(self) -> Array:
        """Return Q."""
        basis = self.mirrors.copy(order="F")
        lapack("dorgtr", "L", len(basis), basis, self.sizes, *_work(len(basis)))
        return basis

    def forms(self, lams: Array, rows: Array) -> Array:
        """Return q (T + lam I)⁻¹ q' for each row q, with shape (L, rows)."""
        pivots, ratios = self._factors(lams)
        inverses = 1 / pivots

        def strip(start: int) -> Array:
            return _forms(inverses, ratios, rows[start : start + _STRIP].T.copy())

        return np.hstack(thread_map(strip, range(0, len(rows), _STRIP), len(lams) * rows.size))

    def _factors(self, lams: Array) -> tuple[Array, Array]:
        """Return D and the subdiagonal of L, where T + lam I = L D L'."""
        pivots = self.diagonal + np.maximum(lams, self.least_lam)[:, None]
        ratios = np.tile(self.beside, (len(lams), 1))
        for own in zip(pivots, ratios, strict=True):
            lapack("dpttrf", len(self.diagonal), *own)
        return pivots, ratios

    def _turned(self, rows: Array, form: str) -> Array:
        """Multiply each row in place by Q, or for the form "T" by Q'."""
        count, n = rows.shape
        shape = "L", "L", form, n, count
        lapack("dormtr", *shape, self.mirrors, self.sizes, rows.T, *_work(max(n, count)))
        return rows


def _work(n: int) -> tuple[Array, int]:
    return np.empty(_WORK_PER_ROW * n), _WORK_PER_ROW * n


@jit
def _forms(inverses: Array, ratios: Array, columns: Array) -> Array:
    """Sum the squares of L⁻¹q over D, for each ``lam`` and column q."""
    n, width = columns.shape
    totals, solved = np.zeros((len(inverses), width)), np.zeros((len(inverses), width))
    for k in range(n):
        for i in range(len(inverses)):
            ratio, inverse = ratios[i, k - 1] if k else 0.0, inverses[i, k]
            for j in range(width):
                solved[i, j] = value = columns[k, j] - ratio * solved[i, j]
                totals[i, j] += value * value * inverse
    return totals
