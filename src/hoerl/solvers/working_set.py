"""Paths on wide data: fit a few features at many values of lam, then check all with one product.

A product with all of X is bound by memory, so it costs little more for a hundred residuals than for
one. Every fold therefore advances a batch of values at a time, and all are checked together. A fit
that no outside feature would change is optimal, with the gap that it has on its own features.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from hoerl.core import progress
from hoerl.core.arrays import Array
from hoerl.core.parallel import thread_count, thread_map
from hoerl.solvers.problem import Problem, Solution

_BATCH = 13
_SPARE = 200  # candidates beyond those in use
_TIE = 1e-11  # a feature this close to entering changes the gap by about as much


class Restricted(ABC):
    """Fits one problem using only some of its features."""

    def __init__(self, problem: Problem, tol: float) -> None:
        self.problem, self.tol = problem, tol

    @abstractmethod
    def fit(self, columns: Array, lams: Array, start: Array) -> Solution:
        """Return the fits on sorted ``columns``, from standardized (m, K) coefficients."""

    @abstractmethod
    def residuals(self, solution: Solution) -> Array:
        """Return minus the derivative of the mean loss in each row's f, with shape (L, n, K).

        ``solution`` is the last fit. Held-out rows get 0. With an intercept, the rows sum to 0.
        """


class _Walk:
    """One problem's way down the path."""

    def __init__(self, restricted: Restricted) -> None:
        self.restricted, self.problem = restricted, restricted.problem
        self.regularizer = self.problem.regularizer
        self.columns = np.flatnonzero(self.regularizer.completed(self.regularizer.required))
        self.coef = np.zeros((self.problem.features, self.problem.outputs))
        self.entry = np.zeros(self.problem.features)  # at the deepest fit so far
        self.lams, self.attempted, self.stalls = np.empty(0), 0, 0
        self.pieces: list[Solution] = []

    @property
    def complete(self) -> bool:
        return len(self.columns) == self.problem.features

    def attempt(self) -> Solution:
        lams = self.lams[: self.attempted]
        self.latest = self.restricted.fit(self.columns, lams, self.coef[self.columns])
        return self.latest

    def entries(self, products: Array) -> Array:
        """Return the entry levels, (L, p), from X' residuals."""
        return self.regularizer.entry(products * self.problem.scaling.gain[:, None])

    def review(self, products: Array | None) -> None:
        """Keep the fits that pass, and choose the features and the values to try next."""
        latest = self.latest
        passed, wanted = len(latest.lam), np.zeros(self.problem.features, dtype=bool)
        if products is not None:
            entry = self.entries(products)
            self.entry, inside = entry[-1].copy(), entry[:, self.columns]
            entry[:, self.columns] = 0
            violations = entry > latest.lam[:, None] * (1 + _TIE)
            failed = violations.any(axis=1)
            if failed.any():
                passed = int(failed.argmax())
                wanted[:] = violations[passed:].any(axis=0)
                self.entry[wanted] = (entry[:, wanted] / _positive(latest.lam)[:, None]).max(axis=0)
                self.entry[wanted] *= _positive(latest.lam)[-1]
        if passed:
            self.pieces.append(latest.at(slice(passed)).trimmed())
            self.lams = self.lams[passed:]
            progress.advance(passed)
        self.coef[:] = 0
        scale = self.problem.scaling.scale[self.columns, None]
        if wanted.any() and not self.regularizer.convex:
            # Such a path jumps, so later fits say nothing. Descent goes on from the first to fail.
            self.entry, self.coef[self.columns] = entry[passed], latest.coef[passed] * scale
            self.entry[self.columns] = inside[passed]
            self.attempted, self.stalls = passed + 2, 0 if passed else self.stalls + 1
            kept = latest.coef[passed].any(axis=1) | (self.stalls > 3)
            self.choose(self.columns[kept], _SPARE)
            return
        self.coef[self.columns] = latest.coef[max(passed - 1, 0)] * scale
        growth = _BATCH if self.regularizer.convex else min(2 * passed, _BATCH)
        self.attempted += growth - passed if passed else 0
        # Without progress the set only grows, so the walk must end.
        kept = latest.coef[passed - 1 :].any(axis=(0, 2)) if passed else slice(None)
        self.choose(self.columns[kept], int(wanted.sum()))

    def choose(self, kept: Array, violators: int) -> None:
        if self.complete:
            return
        chosen = self.regularizer.required.copy()
        chosen[kept] = True
        held = int(chosen.sum())
        spare = _SPARE + held // 3 + min(violators, _SPARE + held)
        if held + spare > 0.6 * len(chosen) or not self.lams[: self.attempted].all():
            chosen[:] = True
        else:
            chosen[np.argpartition(np.where(chosen, 0, -self.entry), spare)[:spare]] = True
        self.columns = np.flatnonzero(self.regularizer.completed(chosen))


def _positive(lams: Array) -> Array:
    return np.maximum(lams, 1e-150)


class WorkingSets:
    """Takes several problems on the same rows down a path together.

    Attributes
    ----------
    top : float
        The smallest ``lam`` at which the first problem selects nothing.
    """

    def __init__(self, restricted: Sequence[Restricted]) -> None:
        self.walks = thread_map(_Walk, restricted)
        self.design = restricted[0].problem.rows.whole().design
        self.top = 0.0
        if not self.walks[0].complete:
            self._start()

    def _start(self) -> None:
        lams = [np.ones(1)] * len(self.walks)
        for _ in range(2):  # required features may be penalized, so refit them at the top
            for walk, lam in zip(self.walks, lams, strict=True):
                walk.lams, walk.attempted = lam, 1
            for walk, products in zip(self.walks, self._round(self.walks), strict=True):
                assert products is not None
                walk.entry = walk.entries(products)[0]
            lams = [_positive(walk.entry.max(keepdims=True)) for walk in self.walks]
            if not len(self.walks[0].columns):
                break
        self.top = float(self.walks[0].entry.max())

    def solve(self, lams: Array) -> list[Solution]:
        """Return each problem's fits at decreasing ``lams``."""
        for walk in self.walks:
            walk.lams, walk.attempted, walk.pieces = lams, _BATCH, []
            walk.choose(np.flatnonzero(walk.coef.any(axis=1)), 0)
        while walks := [walk for walk in self.walks if len(walk.lams)]:
            pairs = zip(walks, self._round(walks), strict=True)
            thread_map(lambda pair: pair[0].review(pair[1]), pairs)
        return [Solution.joined(walk.pieces) for walk in self.walks]

    def _round(self, walks: list[_Walk]) -> list[Array | None]:
        """Fit each walk's batch; return X' residuals, (L, p, K), where features were left out."""

        def attempt(walk: _Walk) -> Array | None:
            solution = walk.attempt()
            return None if walk.complete else walk.restricted.residuals(solution)

        residuals = thread_map(attempt, walks)
        stacked = [r.transpose(0, 2, 1) for r in residuals if r is not None]
        if not stacked:
            return residuals
        n, p = self.design.shape
        rows = np.concatenate(stacked).reshape(-1, n)
        # BLAS's own threads would go on spinning afterwards, in the way of the folds' threads.
        parts = np.array_split(rows, min(thread_count(), len(stacked)))
        flat = thread_map(lambda part: self.design.transpose_times(part.T).T, parts, rows.size * p)
        products = np.concatenate(flat).reshape(-1, stacked[0].shape[1], p).transpose(0, 2, 1)
        shares = iter(np.split(products, np.cumsum([len(r) for r in stacked])))
        return [None if r is None else next(shares) for r in residuals]
