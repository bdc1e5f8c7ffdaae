"""The test of a batch of fits against the features that they left out.

Residuals along a path lie close to a space of a few dimensions. The products of X with a basis of
that space give the pull on every feature at every ``lam``, up to an error that the Cauchy-Schwarz
inequality bounds. Only the few features that the bound leaves in doubt are read again.
"""

from functools import cached_property

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.jit import jit
from hoerl.solvers.problem import Problem

_TIE = 1e-11  # a feature this close to entering changes the gap by about as much
_DOUBT = 0.06  # the error allowed, as a share of lam
_WIDE = 20_000  # with fewer features, a longer basis costs less than reading some again does
_TREND = 0.6  # the share of a pull's drift that is expected to last
_TILE = 256


class Screen:
    """The (L, n, K) residuals of one problem's fits at ``lams``, in few dimensions.

    ``strictness`` is the entry level of a typical feature under a pull as large as its norm.

    Attributes
    ----------
    basis : ndarray of shape (rank * K, n)
        What X is to be multiplied by, a row at a time.
    products : ndarray of shape (rank, K, p)
        The result, once it has been received.
    """

    products: Array

    def __init__(self, problem: Problem, residuals: Array, lams: Array, strictness: float) -> None:
        self.problem, weights = problem, problem.weights
        self.lams = np.maximum(lams, 1e-150)
        self.residuals = residuals = residuals.transpose(0, 2, 1)
        if problem.fit_intercept:  # the bound is on products with centred features
            self.residuals = residuals = residuals - residuals.sum(axis=2, keepdims=True) * weights
        scaled = residuals / np.sqrt(np.where(weights > 0, weights, 1.0))
        flat = scaled.reshape(len(lams), -1)
        sizes = np.maximum(np.linalg.norm(flat, axis=1), 1e-300)
        unit, sizes = flat / sizes[:, None], sizes / self.lams
        values, vectors = np.linalg.eigh(unit @ unit.T)
        tails = np.sqrt(np.cumsum(vectors**2 * np.maximum(values, 0), axis=1)) * sizes[:, None]
        allowed = _DOUBT * min(1.0, problem.features / _WIDE)
        kept = vectors[:, np.count_nonzero(tails.max(axis=0)[:-1] * strictness <= allowed) :]
        basis = kept.T @ unit
        left = (unit - kept @ basis).reshape(scaled.shape)
        self.mixing = kept * sizes[:, None]
        self.error = np.linalg.norm(left, axis=2) * sizes[:, None]
        self.basis = basis.reshape(-1, len(weights)) * np.sqrt(weights)

    def receive(self, products: Array) -> None:
        """Take ``basis @ X``, which is overwritten."""
        products *= self.problem.scaling.gain
        shape = self.mixing.shape[1], self.error.shape[1], self.problem.features
        self.products = np.ascontiguousarray(products).reshape(shape)

    def urge(self, position: int) -> Array:
        """Return about what each feature's entry level is at one fit, as a share of ``lam``."""
        return self._urge(self.mixing[position])

    def foreseen(self, lam: float) -> Array:
        """Return a guess at the urges on the way down to ``lam``, from the last three fits."""
        logs = np.log([self.lams[-3], self.lams[-1], max(lam, 1e-150)])
        ahead = np.clip((logs[1] - logs[2]) / max(logs[0] - logs[1], 1e-9), 0, 10)
        return self._urge(self.mixing[-1] + _TREND * ahead * (self.mixing[-1] - self.mixing[-3]))

    def _urge(self, mixing: Array) -> Array:
        pulls = np.einsum("r,rkp->kp", mixing, self.products)
        return self.problem.regularizer.entry(pulls.T[None])[0]

    @cached_property
    def highest(self) -> Array:
        """A bound on each feature's urge at any of the fits."""
        entry, norm = self.problem.regularizer.entry, self.problem.scaling.norm
        return entry(_extremes(self.products, self.mixing, self.error, norm)[None])[0]

    def verdict(self, columns: Array) -> tuple[int, Array]:
        """Return how many leading fits on ``columns`` are optimal, and what would enter others."""
        regularizer, norm = self.problem.regularizer, self.problem.scaling.norm
        doubtful = self.highest > 1 + _TIE
        doubtful[columns] = False
        suspects = np.flatnonzero(doubtful)
        if not len(suspects):
            return len(self.lams), suspects
        entry, products = regularizer.take(suspects).entry, self.products.take(suspects, axis=2)
        urges = entry(np.tensordot(self.mixing, products, 1).transpose(0, 2, 1))
        if passed := _leading(urges):
            early = _extremes(products, self.mixing[:passed], self.error[:passed], norm[suspects])
            again = np.flatnonzero(entry(early[None])[0] > 1 + _TIE)
            if len(again):
                urges[:passed, again] = self._exact(suspects[again], passed)
                passed = _leading(urges)
        return passed, suspects[urges.max(axis=0) > 1 + _TIE]

    def _exact(self, features: Array, count: int) -> Array:
        problem, residuals = self.problem, self.residuals[:count]
        design = problem.rows.whole().design.take(features)
        pulls = design.transpose_times(residuals.reshape(-1, design.shape[0]).T).T
        pulls = (pulls * problem.scaling.gain[features]).reshape(count, -1, len(features))
        entry = problem.regularizer.take(features).entry(pulls.transpose(0, 2, 1))
        return entry / self.lams[:count, None]


def _leading(urges: Array) -> int:
    """Count the fits before the first that some feature would enter."""
    return int(np.cumprod(urges.max(axis=1) <= 1 + _TIE).sum())


@jit
def _extremes(products: Array, mixing: Array, error: Array, norm: Array) -> Array:
    """Return, with shape (p, 2 K), the highest and the lowest that each pull may be, or 0."""
    rank, outputs, p = products.shape
    extremes, work = np.empty((p, 2 * outputs)), np.empty((3, _TILE))
    pull, high, low = work[0], work[1], work[2]
    for start in range(0, p, _TILE):
        size, norms = min(_TILE, p - start), norm[start:]
        for k in range(outputs):
            for j in range(size):
                pull[j] = high[j] = low[j] = 0.0
            for i in range(len(mixing)):
                for r in range(rank):
                    share, row = mixing[i, r], products[r, k, start:]
                    for j in range(size):
                        pull[j] += share * row[j]
                doubt = error[i, k]
                for j in range(size):
                    up, down = pull[j] + doubt * norms[j], pull[j] - doubt * norms[j]
                    high[j] = up if up > high[j] else high[j]
                    low[j] = down if down < low[j] else low[j]
                    pull[j] = 0.0
            for j in range(size):
                extremes[start + j, 2 * k], extremes[start + j, 2 * k + 1] = high[j], low[j]
    return extremes
