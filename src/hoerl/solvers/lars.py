"""The exact lasso path, which is linear in ``lam`` between knots where a feature enters or leaves.

Ties are settled by steps of length 0 in which the first eligible feature moves, a rule that cannot
cycle. A column in the span of those in use has nothing to add, and so never enters. On wide data
the path runs for some knots on a few features, and one product with X then checks all those knots.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from hoerl.core import progress
from hoerl.core.arrays import Array
from hoerl.core.jit import jit
from hoerl.core.parallel import checkpoint, thread_map
from hoerl.penalties.separable import Separable
from hoerl.solvers.active_set import Factor
from hoerl.solvers.least_squares import certified, is_tall
from hoerl.solvers.problem import PathSolver, Problem, Solution
from hoerl.solvers.quadratic import Quadratic
from hoerl.solvers.working_features import WorkingFeatures

_TIE = 1e-9  # knots this close, relatively, are one
_STRETCH, _SPARE = 40, 300  # knots between checks, and candidates for them
_ILL_CONDITIONED = 1e4  # along a direction, from where the factor's jitter starts to show
_MOST_FEATURES = 10_000


class LarsPath(PathSolver):
    """Finds each problem's knots, and reads any other ``lam`` off the lines between them."""

    def __init__(self, problems: Sequence[Problem], tol: float) -> None:
        super().__init__(problems, tol)
        tall = is_tall(problems[0].rows, len(problems))
        problems[0].rows.parts(diagonal=not tall)
        _check(problems[0])
        self.work = 100.0 * len(problems) * problems[0].features ** 2
        self.paths = thread_map(lambda problem: _Knots(problem, tall), problems, self.work)

    @property
    def name(self) -> str:
        return "lars"

    def grid(self) -> Array:
        self.paths[0].extend(0.0)
        return np.array(self.paths[0].lams)

    def solve(self, lams: Array) -> list[Solution]:
        return thread_map(lambda path: path.solve(lams), self.paths, self.work)


def _check(problem: Problem) -> None:
    penalty = problem.regularizer
    if problem.outputs > 1 or not isinstance(penalty, Separable) or penalty.l2.any():
        raise ValueError(
            "solver='lars' needs the lasso on columns and one response: no other path is piecewise "
            "linear. Use solver='auto'."
        )
    bounds = np.abs([penalty.lower, penalty.upper])
    if not np.isin(bounds, (0, np.inf)).all() or not bounds[:, penalty.l1 == 0].all():
        raise ValueError(
            "solver='lars' takes no bounds but 0, on penalized columns. Use solver='auto'."
        )


class _Knots:
    """The knots of one problem, from the top down, in stretches on the same features."""

    def __init__(self, problem: Problem, tall: bool) -> None:
        assert isinstance(problem.regularizer, Separable)
        self.problem, self.penalty, self.tall = problem, problem.regularizer, tall
        self.free = self.penalty.required & (problem.scaling.norm > 0)
        self._use(np.arange(problem.features) if tall else np.flatnonzero(self.free))
        free, coef = self.free[self.columns], np.zeros(len(self.columns))
        factor = Factor(self.gram)
        for _ in range(2 * free.any()):
            coef += factor.solve(free, self.quadratic.linear[:, 0] - self.gram @ coef)
        self.entry = self._entries(coef[None])[0]
        self.lams, self.fits = [float(self.entry.max())], [(self.columns, coef[None])]

    def _use(self, columns: Array) -> None:
        if len(columns) > _MOST_FEATURES:
            raise ValueError(
                f"solver='lars' would need the Gram matrix of {len(columns):,} features, and takes "
                f"at most {_MOST_FEATURES:,}. Give lam, or use solver='auto'."
            )
        self.columns, self.quadratic = columns, self._quadratic(columns)
        self.gram = self.quadratic.hessian.block(np.arange(len(columns)))

    def _quadratic(self, columns: Array) -> Quadratic:
        problem = self.problem
        if self.tall:
            return Quadratic.least_squares(problem.moments, problem.scaling, problem.fit_intercept)
        return self.features.quadratic(columns)

    @cached_property
    def features(self) -> WorkingFeatures:
        return WorkingFeatures(self.problem)

    def _entries(self, coef: Array) -> Array:
        """Return the ``lam`` at which every feature would enter each of the (L, m) fits."""
        problem = self.problem
        if self.tall:
            return self.penalty.entry(self.quadratic.descent(coef[..., None]))
        residuals = self.features.residuals(coef[..., None])
        products = problem.rows.whole().design.transpose_times(residuals[..., 0].T).T
        products *= problem.scaling.gain
        noise = 1e-11 * np.sqrt(2 * self.quadratic.constant) * problem.scaling.norm
        products[np.abs(products) <= noise] = 0.0
        return self.penalty.entry(products[..., None])

    def extend(self, stop: float) -> None:
        """Find the knots down to the first that is at most ``stop``."""
        p, stalled = self.problem.features, False
        while self.lams[-1] > stop:
            start = np.zeros(p)
            start[self.fits[-1][0]] = self.fits[-1][1][-1]
            if len(self.columns) < p:
                chosen = self.free | (start != 0)
                chosen[self.columns] |= stalled  # without progress the set only grows
                spare = min(_SPARE + int(chosen.sum()) // 2, p - 1)
                chosen[np.argpartition(np.where(chosen, 1, -self.entry), spare)[:spare]] = True
                self._use(np.arange(p) if chosen.mean() > 0.7 else np.flatnonzero(chosen))
            complete = len(self.columns) == p
            lams, coef = self._follow(start[self.columns], stop, np.inf if complete else _STRETCH)
            passed = len(lams) if complete else self._review(lams, coef)
            self.lams += lams[:passed].tolist()
            self.fits += [(self.columns, coef[:passed])] if passed else []
            stalled = not passed

    def _review(self, lams: Array, coef: Array) -> int:
        """Return how many knots no other feature would have changed, and rank those features."""
        entry = self._entries(coef)
        inside = entry[:, self.columns]
        entry[:, self.columns] = 0
        failed = entry.max(axis=1) > lams * (1 + _TIE)
        passed = int(failed.argmax()) if failed.any() else len(lams)
        entry[:, self.columns] = inside
        last = min(passed, len(lams) - 1)
        self.entry = entry[last]
        return passed

    def _follow(self, coef: Array, stop: float, most: float) -> tuple[Array, Array]:
        """Return the next knots on the features in use, and the coefficients there."""
        gram, penalty, lam = self.gram, self.penalty.take(self.columns), self.lams[-1]
        pull, side = self.quadratic.linear[:, 0] - gram @ coef, np.sign(coef)
        active, factor = (coef != 0) | self.free[self.columns], Factor(gram)
        diagonal = gram.diagonal().copy()
        fixed = gram, np.sqrt(diagonal), penalty.l1, penalty.lower, penalty.upper
        lams: list[float] = []
        path, scale = [], np.sqrt(2 * self.quadratic.constant)
        for _ in range(1000 + 100 * len(coef)):
            checkpoint()
            direction = factor.solve(active, pull)
            if direction**2 @ diagonal > _ILL_CONDITIONED * abs(direction @ pull):
                for _ in range(3):
                    direction += factor.solve(active, pull - gram @ direction)
            share = _step(*fixed, scale, lam, direction, pull, coef, side, active)
            if share > 0:
                if len(lams) >= most or lam <= stop:  # ties at the last knot are settled by now
                    break
                lam *= 1 - share
                lams.append(lam)
                path.append(coef.copy())
                if lam == 0:
                    break
            elif path:
                path[-1] = coef.copy()
        else:  # rounding keeps the ties from settling; the gap at 0 will tell
            lams.append(0.0)
            path.append(coef)
        return np.array(lams), np.array(path)

    def solve(self, lams: Array) -> Solution:
        self.extend(float(lams[-1]))
        knots, used = np.array(self.lams), [own[coef.any(axis=0)] for own, coef in self.fits]
        columns = self.columns if self.tall else np.unique(np.concatenate(used))
        path = np.zeros((len(knots), len(columns)))
        stretches = np.split(path, np.cumsum([len(coef) for _, coef in self.fits])[:-1])
        for stretch, some, (own, coef) in zip(stretches, used, self.fits, strict=True):
            if self.tall:
                stretch[:] = coef
            else:
                stretch[:, np.searchsorted(columns, some)] = coef[:, np.searchsorted(own, some)]
        below = np.searchsorted(-knots, -lams)
        above = np.maximum(below - 1, 0)
        span = np.where(below > 0, knots[above] - knots[below], np.inf)
        coef, shares = path[below], (lams - knots[below]) / span
        off = np.flatnonzero(shares)
        coef[off] += shares[off, None] * (path[above[off]] - coef[off])
        quadratic = (
            self.quadratic if self.tall else WorkingFeatures(self.problem).quadratic(columns)
        )
        progress.advance(len(lams))
        return certified(self.problem, quadratic, columns, lams, coef[..., None])


@jit
def _step(
    gram: Array,
    size: Array,
    l1: Array,
    lower: Array,
    upper: Array,
    scale: float,
    lam: float,
    direction: Array,
    pull: Array,
    coef: Array,
    side: Array,
    active: Array,
) -> float:
    """Move towards the unpenalized fit of the active features; return the share of the way.

    ``pull`` is the negative gradient. The move ends where a feature enters or leaves.
    """
    m, noise, leftover = len(coef), scale, 0.0
    final = pull.copy()  # the pull at the end of the whole way
    for j in range(m):
        if active[j]:
            row, d = gram[j], direction[j]
            noise += abs(d) * size[j]
            for i in range(m):
                final[i] -= d * row[i]
    for j in range(m):
        if active[j] and abs(final[j]) > leftover * size[j]:
            leftover = abs(final[j]) / size[j]
    noise = 1e-13 * noise + 20 * leftover

    share, mover = 1.0, -1
    for j in range(m):
        room = 1.0
        if active[j]:
            if l1[j] > 0 and direction[j] * side[j] < 0:
                room = abs(coef[j] / direction[j])
        elif abs(final[j]) > noise * size[j] and (upper[j] if final[j] > 0 else lower[j]) != 0:
            slack = lam * l1[j] - (pull[j] if final[j] > 0 else -pull[j])
            room = slack / (slack + abs(final[j])) if slack > 0 else 0.0
        room = 0.0 if room <= _TIE else 1.0 if room >= 1 - _TIE else room
        if room < share:
            share, mover = room, j
    for j in range(m):
        coef[j] += share * direction[j]
        pull[j] += share * (final[j] - pull[j])
    if mover >= 0:
        active[mover] = not active[mover]
        coef[mover], side[mover] = 0.0, 1.0 if final[mover] > 0 else -1.0
    return share
