"""Rows of a Gram matrix, computed when a solver first asks for them."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.linalg import lapack

from hoerl.core.arrays import BLOCK_BYTES, Array
from hoerl.core.jit import jit
from hoerl.design.dense import DenseDesign
from hoerl.solvers.least_squares import is_tall
from hoerl.solvers.problem import Problem, Solution

COLLINEAR = 1e-11  # the share of a column's variance that is left when it adds nothing new
_CLEARLY_INDEPENDENT = 1e-6
_BATCH = 8  # about this many rows cost little more than one, since reading X dominates
_WHOLESALE = 8  # rows of the whole matrix that cost as much as one computed when it is asked for
_ALWAYS_CHEAP = 400  # columns
_CACHED = range(2**18, 2**22)  # entries of an X that is read quickly, but not in no time


class GramRows:
    """The mean products of p standardized features and the response, which comes last.

    Attributes
    ----------
    store : ndarray of shape (rows held, p + 1)
    slot, listed : ndarray of shape (p + 1,)
        Where each row is in ``store``, and which row is in each place; or -1.
    diagonal : ndarray of shape (p + 1,)
    spare : int
        How many rows that may be wanted later are worth computing along with one that is needed.
    doubt : float
        How far off the entries in the columns whose own rows are not held may be.
    """

    doubt = 0.0

    def __init__(
        self, diagonal: Array, compute: Callable[[Array, Array], object], spare: int = 0
    ) -> None:
        self.diagonal, self.compute, self.spare = diagonal, compute, spare
        self.p = len(diagonal) - 1
        self.store = np.empty((0, self.p + 1))
        self.slot, self.listed = np.full((2, self.p + 1), -1)
        self.held = 0

    @classmethod
    def of(cls, matrix: Array) -> "GramRows":
        """Wrap a matrix that is already whole."""
        gram = cls(matrix.diagonal().copy(), lambda rows, out: matrix.take(rows, 0, out))
        gram.store, gram.held = np.ascontiguousarray(matrix), len(matrix)
        gram.slot = gram.listed = np.arange(len(matrix))
        return gram

    def fetch(self, needed: Array) -> Array:
        """Return the slots of some rows."""
        if self.held <= self.p and len(missing := needed[self.slot[needed] < 0]):
            self._append(missing)
        return self.slot[needed]

    def bring(self, row: int, promise: Callable[[], Array]) -> None:
        """Compute a row that is not held, and the spare rows of highest ``promise``."""
        if not self.spare:
            return self._append(np.array([row]))
        urge = np.where(self.slot[:-1] < 0, promise(), -np.inf)
        urge[row], count = np.inf, min(self.spare + 1, self.p)
        self.fetch(np.sort(np.argpartition(urge, -count)[-count:]))

    def sharpen(self) -> None:
        """Remove all doubt from the rows, now and later."""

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

    def least_squares(self, columns: Array, used: Array) -> tuple[Array, Array]:
        """Fit the response on each set of ``columns`` that a row of ``used`` marks.

        Return the coefficients, the shortest where many fit, and the ranks.
        """
        block = self.block(columns, np.append(columns, self.p))
        coef, ranks = np.zeros(used.shape), used.sum(axis=1)
        for row in np.flatnonzero(~_solve_each(block, np.ascontiguousarray(used), coef)):
            own = np.flatnonzero(used[row])
            coef[row, own], ranks[row] = _shortest(block[np.ix_(own, np.append(own, -1))])
        return coef, ranks

    def _append(self, rows: Array) -> None:
        self.compute(rows, self._reserve(rows))

    def _reserve(self, rows: Array) -> Array:
        start, self.held = self.held, self.held + len(rows)
        if self.held > len(self.store):
            grown = np.empty((min(max(2 * self.held, 256), self.p + 1), self.p + 1))
            grown[:start] = self.store[:start]
            self.store = grown
        self.slot[rows], self.listed[start : self.held] = np.arange(start, self.held), rows
        return self.store[start : self.held]


@jit
def _solve_each(block: Array, used: Array, coef: Array) -> Array:
    """Solve by Cholesky the sets that are clearly independent, and mark those."""
    solved, own = np.ones(len(used), np.bool_), np.empty(len(block) + 1, np.int64)
    factor = np.empty((len(own), len(own)))
    for row in range(len(used)):
        count = 0
        for column in range(len(block)):
            own[count] = column
            count += used[row, column]
        own[count] = len(block)
        for a in range(count + 1):
            for b in range(min(a + 1, count) * solved[row]):
                entry = block[own[b], own[a]]
                for c in range(b):
                    entry -= factor[a, c] * factor[b, c]
                factor[a, b] = entry / factor[b, b] if b < a else np.sqrt(entry)
                if b == a and entry <= _CLEARLY_INDEPENDENT * block[own[a], own[a]]:
                    solved[row] = False
        for a in range(count * solved[row] - 1, -1, -1):
            value = coef[row, own[a]] = factor[count, a] / factor[a, a]
            for b in range(a):
                factor[count, b] -= value * factor[a, b]
    return solved


def _shortest(block: Array) -> tuple[Array, int]:
    """Return the shortest solution of [covariances, response], and the rank."""
    coef, size = np.zeros(len(block)), np.sqrt(block.diagonal())
    gain = 1 / np.where(size > 0, size, np.inf)
    block = block * gain[:, None] * np.append(gain, 1)
    kept, factor = independent(block[:, :-1])
    if len(kept):
        coef[kept] = lapack.dpotrs(factor, block[kept, -1])[0]
    if 0 < len(kept) < np.count_nonzero(size):
        rest = np.setdiff1d(np.flatnonzero(size), kept)
        leans = lapack.dpotrs(factor, block[np.ix_(kept, rest)])[0]
        coef[rest] = np.linalg.solve(np.eye(len(rest)) + leans.T @ leans, coef[kept] @ leans)
        coef[kept] -= leans @ coef[rest]
    return coef * gain, len(kept)


def independent(covariance: Array, least: float = COLLINEAR) -> tuple[Array, Array]:
    """Return a largest set of independent columns, and their upper Cholesky factor."""
    factor, order, rank, _ = lapack.dpstrf(covariance, tol=least)
    rank = rank if covariance.diagonal().max() > least else 0  # LAPACK takes any first pivot
    return order[:rank] - 1, factor[:rank, :rank]


def prepare(problems: Sequence[Problem], needed: float = np.inf) -> bool:
    """Make the pass over the rows that all folds share, and say whether it gave whole matrices.

    Each fold will ask for about ``needed`` rows of its matrix.
    """
    rows, fits = problems[0].rows, len(problems)
    few = rows.in_memory and rows.shape[1] > fits * max(_WHOLESALE * needed, _ALWAYS_CHEAP)
    whole = is_tall(rows, fits) and not few
    rows.parts(diagonal=not whole)
    return whole


def gram_rows(problem: Problem, gain: Array, whole: bool) -> GramRows:
    """Return the Gram matrix of a problem's centred features times ``gain``, and its response."""
    p, centred, gain = problem.features, problem.fit_intercept, np.append(gain, 1.0)
    if whole:
        return GramRows.of(problem.moments.products(centred) * gain * gain[:, None])
    block, center = problem.rows.whole(), problem.spread.mean * centred
    design, target, weights = block.design, block.target[:, 0] - center[p], problem.weights
    if isinstance(design, DenseDesign) and design.matrix.nbytes <= BLOCK_BYTES:
        design = DenseDesign(design.dense())  # in double precision once, and not for each row

    def compute(rows: Array, out: Array) -> None:
        raw = design.take(np.minimum(rows, p - 1)).dense()
        columns = np.empty((len(rows), len(target)))
        _weigh(np.ascontiguousarray(raw), rows, target, weights, center, gain, columns)
        products = np.ascontiguousarray(design.transpose_times(columns.T).T)
        _standardize(products, columns, target, center, gain, out)

    squares = problem.spread.variance + (0 if centred else problem.spread.mean**2)
    cached = len(target) * p in _CACHED and not design.is_sparse
    return GramRows(squares * gain**2, compute, 0 if cached else _BATCH)


@jit
def _weigh(
    raw: Array, rows: Array, target: Array, weights: Array, center: Array, gain: Array, out: Array
) -> None:
    """Set each row of ``out`` to a standardized column, or the response, times the weights."""
    for a in range(len(rows)):
        for i in range(len(target)):
            value = raw[i, a] - center[rows[a]] if rows[a] < len(gain) - 1 else target[i]
            out[a, i] = value * (weights[i] * gain[rows[a]])


@jit
def _standardize(
    products: Array, columns: Array, target: Array, center: Array, gain: Array, out: Array
) -> None:
    """Turn the products of weighted ``columns`` with the raw features into rows of the matrix."""
    for a in range(len(columns)):
        total = response = 0.0
        for i in range(len(target)):
            total, response = total + columns[a, i], response + columns[a, i] * target[i]
        for j in range(len(gain) - 1):
            out[a, j] = (products[a, j] - total * center[j]) * gain[j]
        out[a, -1] = response


def solution_of(
    problem: Problem, gram: GramRows, gain: Array, lams: Array, columns: Array, coef: Array
) -> Solution:
    """Return standardized coefficients as fits, with the loss as their objective and no gap."""
    residual, joined = np.hstack([coef, -np.ones((len(lams), 1))]), np.append(columns, gram.p)
    loss = np.maximum((residual @ gram.block(joined, joined) * residual).sum(axis=1) / 2, 0)
    coef = (coef * gain[columns])[..., None]
    intercept = problem.target_center - problem.scaling.center[columns] @ coef
    df = np.count_nonzero(coef, axis=(1, 2)).astype(np.float64)
    return Solution(lams, columns, coef, intercept, loss, loss, np.zeros(len(lams)), df)
