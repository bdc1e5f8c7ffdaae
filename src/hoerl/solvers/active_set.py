"""The exact minimizer of a quadratic plus a separable penalty, from its Gram matrix.

A coefficient is *active* while it is away from the kink at zero and from its bounds. Among the
active ones the objective is a quadratic, solved with a Cholesky factor that gains and loses rows as
the set changes, so correlation costs nothing. Each move stops where a coefficient reaches a kink or
a bound, so the objective never rises.

The factor is of the Gram matrix plus a tiny multiple of its diagonal. Dependent columns then give a
long step along their null direction, which the same stopping rule turns into an exchange.
"""

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.parallel import checkpoint
from hoerl.penalties.separable import Separable
from hoerl.solvers.active_loops import follow, refresh, settle, substitute

_DEPENDENT = 1e-8  # the jitter of many features adds up in the pivot of their combination


class ActiveSet:
    """Holds the factor between solves."""

    def __init__(self, gram: Array, penalty: Separable) -> None:
        size = len(gram)
        self.gram, self.penalty = gram, penalty
        self.factor = np.zeros((size + 4, size + 4))  # padded, since rows go in fours
        self.order = np.empty(size, dtype=np.int64)
        self.count, self.factored_lam = 0, -1.0

    def solve(self, linear: Array, lams: Array, start: Array) -> Array:
        """Return the (L, m) minimizers of b'Gb/2 - linear'b + lam * penalty.

        ``linear`` has shape (m,), or a row for each ``lam``.
        """
        linear, lams = np.array(linear, ndmin=2, order="C"), np.array(lams, dtype=np.float64)
        path = np.empty((len(lams), len(start)))
        coef, done = np.array(start), 0
        while done < len(lams):
            checkpoint()
            state = self.factor, self.order, self.count, self.factored_lam
            done, self.count, self.factored_lam = follow(
                self.gram, linear, lams, *self.penalty.arrays, coef, path, done, *state
            )
        return path


class Factor:
    """Solves with the Gram matrix of a set of features that changes a little at a time."""

    def __init__(self, gram: Array) -> None:
        self.gram, self.ridge, self.count = gram, np.zeros(len(gram)), 0
        self.factor = np.zeros((len(gram) + 4, len(gram) + 4))
        self.order = np.empty(len(gram), dtype=np.int64)

    def solve(self, active: Array, vector: Array) -> Array:
        """Return the x that is 0 outside the mask ``active``, and has gram x = vector inside."""
        self.count = refresh(self.gram, self.ridge, self.factor, self.order, self.count, active)
        order, solution = self.order[: self.count], np.zeros(len(vector))
        part = vector[order]
        substitute(self.factor, self.count, part)
        solution[order] = part
        return solution

    def settle(self, linear: Array, shape: Array, coef: Array) -> bool:
        """Move ``coef`` towards a stationary point under a folded penalty; say if it got there."""
        state = self.ridge, self.factor, self.order, self.count
        self.count, done = settle(self.gram, linear, shape, coef, *state)
        return done

    @property
    def rank(self) -> int:
        """How many of the features in the last solve are not combinations of the others."""
        pivots, order = self.factor.diagonal()[: self.count], self.order[: self.count]
        return int(np.count_nonzero(pivots**2 > _DEPENDENT * self.gram[order, order] + 1e-299))
