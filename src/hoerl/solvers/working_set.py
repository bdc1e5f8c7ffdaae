"""Paths on wide data: fit a few features at many values of lam, then check all with one product.

A product with all of X is bound by memory, so a dozen vectors cost little more than one does.
Every fold therefore advances a batch of values at a time, and several are checked together. A fit
that no outside feature would change is optimal, with the gap that it has on its own features.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from hoerl.core import progress
from hoerl.core.arrays import Array
from hoerl.core.parallel import blas_threads, thread_count, thread_map
from hoerl.solvers.problem import Problem, Solution
from hoerl.solvers.screening import Screen

_BATCH = 15
_SPARE = 200  # candidates beyond those in use
_PRODUCTS = 2**20  # numbers that are few beside any X
_DRIFT = 0.15  # urges seldom outgrow their forecast by more than this power of the fall in lam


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
    """One problem's way down the path. It keeps nothing as long as a row of X."""

    def __init__(self, restricted: Restricted) -> None:
        self.restricted, self.problem = restricted, restricted.problem
        self.regularizer = regularizer = self.problem.regularizer
        self.columns = np.flatnonzero(regularizer.completed(regularizer.required))
        self.strictness = float(regularizer.entry(self.problem.scaling.norm[None, :, None]).mean())
        self.lams, self.attempted, self.stalls, self.top = np.ones(1), 1, 0, 0.0
        self.start: Solution | None = None
        self.screen: Screen | None = None
        self.pieces: list[Solution] = []

    @property
    def complete(self) -> bool:
        return len(self.columns) == self.problem.features

    def attempt(self) -> None:
        problem, lams = self.problem, self.lams[: self.attempted]
        if not lams.all():
            self.columns = np.arange(problem.features)
        start = np.zeros((len(self.columns), problem.outputs))
        if self.start is not None:
            start = self.start.coef_on(self.columns)[0] * problem.scaling.scale[self.columns, None]
        self.latest = self.restricted.fit(self.columns, lams, start)
        if not self.complete:
            residuals = self.restricted.residuals(self.latest)
            with blas_threads(1):
                self.screen = Screen(problem, residuals, lams, self.strictness)

    def find_top(self, last: bool) -> None:
        """Learn where the first feature enters, from a fit without any."""
        assert self.screen is not None
        urge = self.screen.urge(0)
        self.top = float(urge.max() * self.lams[0])
        self.lams = np.array([max(self.top, 1e-150)])
        if last:
            self.choose(self.columns[:0], urge, 0)

    def review(self) -> None:
        """Keep the fits that pass, and choose the features and the values to try next."""
        latest, screen, convex = self.latest, self.screen, self.regularizer.convex
        passed = len(latest.lam)
        if screen:
            passed, wanted = screen.verdict(self.columns)
        if passed:
            self.pieces.append(latest.at(slice(passed)).trimmed())
            self.lams = self.lams[passed:]
            progress.advance(passed)
        if screen and passed < len(latest.lam) and not convex:
            # Such a path jumps, so later fits say nothing. Descent goes on from the first to fail.
            self.start = latest.at([passed]).trimmed()
            self.attempted, self.stalls = passed + 2, 0 if passed else self.stalls + 1
            kept = self.columns if self.stalls > 3 else self.start.columns
            self.choose(kept, screen.urge(passed), _SPARE)
            return
        self.start = latest.at([max(passed - 1, 0)]).trimmed()
        if passed and convex:  # a short rest is not worth a round of its own
            self.attempted = _BATCH if len(self.lams) > 1.4 * _BATCH else len(self.lams)
        elif passed:
            self.attempted += min(2 * passed, _BATCH) - passed
        if screen:
            # Without progress the set only grows, so the walk must end.
            kept = latest.at(slice(passed - 1, None)).trimmed().columns if passed else self.columns
            urge = screen.urge(-1)
            urge[wanted], entered, least = screen.highest[wanted], 0, 0.0
            if convex and len(self.lams) and len(latest.lam) > 2:
                # As many may enter as just did, and first those whose pull is on the rise.
                entered = int((latest.coef[-1].any(axis=1) > latest.coef[0].any(axis=1)).sum())
                last = self.lams[: self.attempted][-1]
                urge = np.maximum(urge, screen.foreseen(last))
                least = (last / self.start.lam[0]) ** _DRIFT if last > 0 else 0.0
            self.choose(kept, urge, len(wanted) + entered, least)

    def choose(self, kept: Array, urge: Array, violators: int, least: float = 0.0) -> None:
        """Add to the ``kept`` features those of the highest urge, but few below ``least``."""
        chosen = self.regularizer.required.copy()
        chosen[kept] = True
        # Among few features a miss costs little, so fewer are carried in case.
        held, usual = int(chosen.sum()), int(np.clip(len(chosen) // 25, _SPARE // 3, _SPARE))
        spare = usual + held // 3 + min(violators, _SPARE + held)
        spare = min(spare, usual + int(((urge >= least) > chosen).sum()))
        if held + spare > 0.6 * len(chosen):
            chosen[:] = True
        else:
            chosen[np.argpartition(np.where(chosen, 1, -urge), spare)[:spare]] = True
        self.columns = np.flatnonzero(self.regularizer.completed(chosen))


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
        if not self.walks[0].complete:
            if len(self.walks[0].columns):  # they may be penalized, so refit them at the top
                self._round(self.walks, lambda walk: walk.find_top(last=False))
            self._round(self.walks, lambda walk: walk.find_top(last=True))
        self.top = self.walks[0].top

    def solve(self, lams: Array) -> list[Solution]:
        """Return each problem's fits at decreasing ``lams``."""
        for walk in self.walks:
            walk.lams, walk.attempted, walk.pieces = lams, _BATCH, []
        while walks := [walk for walk in self.walks if len(walk.lams)]:
            self._round(walks, _Walk.review)
        return [Solution.joined(walk.pieces) for walk in self.walks]

    def _round(self, walks: list[_Walk], review: Callable[[_Walk], None]) -> None:
        """Fit each walk's batch, and have it reviewed once X has met its residuals."""

        def check(group: list[_Walk]) -> None:
            if screens := [walk.screen for walk in group if walk.screen]:
                bases = [screen.basis for screen in screens]
                products = self.design.transpose_times(np.concatenate(bases).T).T
                shares = np.split(products, np.cumsum([len(basis) for basis in bases])[:-1])
                for screen, share in zip(screens, shares, strict=True):
                    screen.receive(share)
            for walk in group:
                review(walk)
                walk.screen = None

        thread_map(_Walk.attempt, walks)
        # Each thread's products stay a small part of X.
        vectors = sum(len(walk.screen.basis) for walk in walks if walk.screen)
        n, p = self.design.shape
        threads, most = thread_count(), max(8, n // 32, _PRODUCTS // p)
        count = min(len(walks), threads * (1 + vectors // (threads * most)))
        with blas_threads(1):  # its threads would go on spinning, in the way of the fits
            thread_map(check, [walks[first::count] for first in range(count)])
