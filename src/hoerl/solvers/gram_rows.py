"""Rows of a Gram matrix, computed when a solver first asks for them."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.linalg import lapack

from hoerl.core.arrays import Array
from hoerl.solvers.least_squares import is_tall
from hoerl.solvers.problem import Problem, Solution

COLLINEAR = 1e-11  # the share of a column's variance that is left when it adds nothing new
_CLEARLY_INDEPENDENT = 1e-6
_BATCH = 24  # about this many rows cost no more than one, since reading X dominates


class GramRows:
    """The mean products of p standardized features and the response, which comes last.

    Attributes
    ----------
    store : ndarray of shape (rows held, p + 1)
    slot : ndarray of shape (p + 1,)
        Where each row is in ``store``, or -1.
    diagonal : ndarray of shape (p + 1,)
    """

    def __init__(self, diagonal: Array, compute: Callable[[Array], Array]) -> None:
        self.diagonal, self.compute = diagonal, compute
        self.p = len(diagonal) - 1
        self.store = np.empty((0, self.p + 1))
        self.slot = np.full(self.p + 1, -1)
        self.held = 0

    @classmethod
    def of(cls, matrix: Array) -> "GramRows":
        """Wrap a matrix that is already whole."""
        gram = cls(matrix.diagonal().copy(), matrix.__getitem__)
        gram.store, gram.held = np.ascontiguousarray(matrix), len(matrix)
        gram.slot = np.arange(len(matrix))
        return gram

    def fetch(self, needed: Array, promise: Array | None = None) -> Array:
        """Return the slots of some rows. A miss also brings the rows of highest ``promise``."""
        if self.held <= self.p and len(missing := needed[self.slot[needed] < 0]):
            if promise is not None:
                absent = np.flatnonzero(self.slot[:-1] < 0)
                count = min(_BATCH, len(absent))
                likely = np.argpartition(promise[absent], -count)[-count:] if count else absent
                missing = np.union1d(missing, absent[likely])
            self._append(missing)
        return self.slot[needed]

    def block(self, rows: Array, columns: Array) -> Array:
        """Return a submatrix."""
        slots = self.fetch(rows)
        if self.p < 4 * len(columns):  # two gathers beat one with a pair of indices
            return self.store.take(slots, axis=0).take(columns, axis=1)
        return self.store[slots[:, None], columns]

    def response(self) -> Array:
        """Return the products of every feature, and then the response, with the response."""
        (slot,) = self.fetch(np.array([self.p]))
        return self.store[slot].copy()

    def least_squares(self, columns: Array) -> tuple[Array, int]:
        """Return the coefficients of some columns, the shortest if many fit, and their rank."""
        if not len(columns):
            return np.empty(0), 0
        block = self.block(columns, np.concatenate([columns, [self.p]]))
        factor, coef, failed = lapack.dposv(block[:, :-1], block[:, -1])
        if not failed and (factor.diagonal() ** 2 > _CLEARLY_INDEPENDENT * block.diagonal()).all():
            return coef, len(columns)
        coef, size = np.zeros(len(columns)), np.sqrt(block.diagonal())
        gain = 1 / np.where(size > 0, size, np.inf)
        block *= gain[:, None] * np.append(gain, 1)
        kept, factor = independent(block[:, :-1])
        if len(kept):
            coef[kept] = lapack.dpotrs(factor, block[kept, -1])[0]
        if 0 < len(kept) < np.count_nonzero(size):
            rest = np.setdiff1d(np.flatnonzero(size), kept)
            leans = lapack.dpotrs(factor, block[np.ix_(kept, rest)])[0]
            coef[rest] = np.linalg.solve(np.eye(len(rest)) + leans.T @ leans, coef[kept] @ leans)
            coef[kept] -= leans @ coef[rest]
        return coef * gain, len(kept)

    def _append(self, rows: Array) -> None:
        start, self.held = self.held, self.held + len(rows)
        if self.held > len(self.store):
            grown = np.empty((min(max(2 * self.held, 256), self.p + 1), self.p + 1))
            grown[:start] = self.store[:start]
            self.store = grown
        self.store[start : self.held] = self.compute(rows)
        self.slot[rows] = np.arange(start, self.held)


def independent(covariance: Array) -> tuple[Array, Array]:
    """Return a largest set of independent columns, and their upper Cholesky factor."""
    factor, order, rank, _ = lapack.dpstrf(covariance, tol=COLLINEAR)
    rank = rank if covariance.diagonal().max() > COLLINEAR else 0  # LAPACK takes any first pivot
    return order[:rank] - 1, factor[:rank, :rank]


def prepare(problems: Sequence[Problem]) -> bool:
    """Make the pass over the rows that all folds share, and say whether it gave whole matrices."""
    whole = is_tall(problems[0].rows, len(problems))
    problems[0].rows.parts(diagonal=not whole)
    return whole


def gram_rows(problem: Problem, gain: Array, whole: bool) -> GramRows:
    """Return the Gram matrix of a problem's centred features times ``gain``, and its response."""
    p, centred, gain = problem.features, problem.fit_intercept, np.append(gain, 1.0)
    if whole:
        return GramRows.of(problem.moments.products(centred) * gain * gain[:, None])
    block, center = problem.rows.whole(), problem.spread.mean * centred
    target, weights = block.target[:, 0] - center[p], problem.weights

    def compute(rows: Array) -> Array:
        columns = block.design.take(np.minimum(rows, p - 1)).dense() - center[rows]
        columns[:, rows == p] = target[:, None]
        columns *= weights[:, None] * gain[rows]
        products = np.empty((len(rows), p + 1))
        products[:, :p], products[:, p] = block.design.transpose_times(columns).T, target @ columns
        products[:, :p] -= np.outer(columns.sum(axis=0), center[:p])
        products *= gain
        return products

    squares = problem.spread.variance + (0 if centred else problem.spread.mean**2)
    return GramRows(squares * gain**2, compute)


def solution_of(
    problem: Problem, gram: GramRows, gain: Array, lams: Array, fits: list[tuple[Array, Array]]
) -> Solution:
    """Gather pairs of columns and coefficients, with the loss as their objective and no gap."""
    columns = np.unique(np.concatenate([used for used, _ in fits]))
    coef = np.zeros((len(fits), len(columns) + 1))
    for row, (used, values) in zip(coef, fits, strict=True):
        row[columns.searchsorted(used)] = values
    coef[:, -1], joined = -1, np.append(columns, gram.p)
    loss = np.maximum((coef @ gram.block(joined, joined) * coef).sum(axis=1) / 2, 0)
    coef = (coef[:, :-1] * gain[columns])[..., None]
    intercept = problem.target_center - problem.scaling.center[columns] @ coef
    df = np.count_nonzero(coef, axis=(1, 2)).astype(np.float64)
    return Solution(lams, columns, coef, intercept, loss, loss, np.zeros(len(lams)), df)
