"""The square-root loss, by least squares.

A fit whose residuals have root mean square sigma is optimal at ``lam`` if it is the least-squares
fit at the *level* lam * sigma. While the lasso keeps its features, sigma² is linear in level², so
two fits give that level in closed form. For other penalties the same formula is a secant step.

Below some ``lam`` wide data are interpolated and the level is 0. The fit then continues the path
from a small level in a straight line, and the residuals at that level still prove it optimal.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hoerl.core.arrays import Array
from hoerl.design.rows import Block
from hoerl.penalties.separable import Separable
from hoerl.solvers.active_set import Factor
from hoerl.solvers.hessians import GramHessian
from hoerl.solvers.least_squares import LeastSquaresPath, Squares
from hoerl.solvers.problem import Solution, relative
from hoerl.solvers.quadratic import Quadratic

_ROUNDS = 60
_DEEPEST_STEP = 0.1  # the share of a level that the next one is at least
_DEEPEST_CURVED, _ROUNDED_GAP = 5e-6, 2e-8  # of the null loss
_BATCHED = 100  # features, up to which going back along the path costs less than a call does
_LARGEST_GRAM = 4000
_LOSES_DIGITS = 1e-3  # of the null loss: a Gram matrix gives smaller residuals only roughly


class _Fits(NamedTuple):
    """Least-squares fits. ``slope`` is that of sigma² in level², as far as it is known."""

    level: Array
    sigma: Array
    slope: Array
    coef: Array

    def at(self, index: Array | slice) -> "_Fits":
        return _Fits(*(part[index] for part in self))

    @property
    def floor(self) -> Array:
        """What sigma² would be at level 0."""
        return self.sigma**2 - self.slope * self.level**2

    def next_level(self, lams: Array) -> Array:
        """Return the level that matches each ``lam``, if the slope holds that far."""
        room, plain = 1 - self.slope * lams**2, lams * self.sigma
        level = np.where(room > 0, lams * np.sqrt(np.maximum(self.floor, 0) / room), 0.0)
        lowest = np.where(plain < self.level, _DEEPEST_STEP * self.level, plain)
        level = np.where((room > 0) | (plain <= self.level), level, 3 * self.level)
        return np.maximum(level, lowest) * (lams > 0)


class _Root(Squares):
    """Searches for the level of each ``lam``."""

    latest: _Fits | None = None

    @property
    def null(self) -> float:
        return float(np.sqrt(2 * self.quadratic.constant))

    def use(self, columns: Array, quadratic: Quadratic) -> None:
        # Near interpolation only a factorization converges, so it is worth a larger Gram matrix.
        if len(columns) <= _LARGEST_GRAM and isinstance(self.problem.regularizer, Separable):
            gram = GramHessian(quadratic.hessian.block(np.arange(len(columns))))
            quadratic = replace(quadratic, hessian=gram)
        super().use(columns, quadratic)

    def minimize(self, columns: Array, lams: Array, start: Array) -> Solution:
        size, last = len(lams) if len(start) <= _BATCHED else 1, slice(-1, None)
        null = np.array([self.null])
        known = self.latest or _Fits(null, null, np.zeros(1), start)
        known, interpolates, found = known._replace(coef=start[None]), False, []
        if start.any() and (sigma := self._sigma(start[None])) > _LOSES_DIGITS * self.null:
            known = _Fits(lams[:1] * sigma, sigma, np.zeros(1), start[None])
        with np.errstate(all="ignore"):
            for first in range(0, len(lams), size):
                if not interpolates:  # once it does, a smaller lam changes nothing
                    fits, coef = self._search(lams[first : first + size], known)
                    known, left = fits.at(last), self._measured(lams[last], coef[last]).loss
                    interpolates = left[0] <= 0.4 * self._attainable(known.sigma[0])
                found.append((*fits, coef))
            # The next search must pass through the same two levels, or they would sink.
            rise = _DEEPEST_STEP**-2 if interpolates else 1.0
            self.latest = known._replace(level=known.level * rise, sigma=known.sigma * rise)
            *parts, coef = map(np.concatenate, zip(*found, strict=True))
            return self._certified(lams, _Fits(*parts), coef)

    def _search(self, lams: Array, known: _Fits) -> tuple[_Fits, Array]:
        """Return the least-squares fits that go with ``lams``, and the best coefficients."""
        fits, index = known.at(np.zeros(len(lams), dtype=np.intp)), np.arange(len(lams))
        low, high = np.zeros(len(lams)), np.full(len(lams), np.inf)
        best, level, allowed = fits.coef.copy(), fits.next_level(lams), 0.5 * self.tol * self.null
        strictness = 0.1
        for step in range(_ROUNDS):
            lam, before = lams[index], fits.at(index)
            now = self._least_squares(level, lam, before.coef[0], strictness * allowed)
            slope = (now.sigma**2 - before.sigma**2) / (level**2 - before.level**2)
            usable = np.isfinite(slope) & (slope >= 0) & (step > 0)
            now = now._replace(slope=np.where(usable, slope, before.slope * (step == 0)))
            for part, new in zip(fits, now, strict=True):
                part[index] = new
            best[index], excess = now.coef, level - lam * now.sigma

            going = np.abs(excess) > 0.2 * allowed * lam
            rough = ~going & (strictness > 1e-9)
            if rough.any():
                objective = now.sigma + self.minimizer.regularizer.value(now.coef, lam)
                rough &= objective - self._bound(lam, now) > allowed
            going, strictness = going | rough, strictness * (0.02 if rough.any() else 1)
            vanishing = (now.floor <= 1e-2 * now.sigma**2) | (now.sigma < 1e-4 * self.null)
            for i in np.flatnonzero(vanishing & (excess > 0) & (level != before.level)):
                one = slice(i, i + 1)
                end, gap = self._end(lam[one], now.at(one), before.at(one))
                if gap <= 0.5 * self._attainable(now.sigma[i]):
                    best[index[i]], going[i] = end, False

            high[index] = np.where(rough, np.inf, np.where(excess > 0, level, high[index]))
            low[index] = np.where(rough, 0.0, np.where(excess < 0, level, low[index]))
            level = np.where(rough & (excess > 0), level, now.next_level(lam))[going]
            index = index[going]
            if not len(index):
                break
            middle = np.sqrt(low[index] * high[index])
            outside = (level <= low[index]) | (level >= high[index])
            level = np.where(outside & (middle > 0) & (middle < np.inf), middle, level)
        return fits, best

    def _attainable(self, sigma: float) -> float:
        """Return the gap to ask of an interpolation. Deep in a curved path, rounding adds to it."""
        curved = not isinstance(self.problem.regularizer, Separable)
        rounded = curved and sigma < _DEEPEST_CURVED * self.null
        return self.null * (max(self.tol, _ROUNDED_GAP) if rounded else self.tol)

    def _least_squares(self, level: Array, lams: Array, start: Array, allowed: float) -> _Fits:
        quadratic, (rising, place) = self.quadratic, np.unique(level, return_inverse=True)
        coef = np.zeros((len(rising), *start.shape))
        if len(start):
            # A gap in least squares counts for 1 / sigma as much under the root.
            tolerance = allowed * np.fmin(level / lams, self.null).min()
            coef = self.minimizer.solve(quadratic, rising[::-1].copy(), start, tolerance)[::-1]
        return _Fits(level, self._measured(rising, coef).loss[place], 0 * level, coef[place])

    def _sigma(self, coef: Array) -> Array:
        quadratic = self.quadratic
        explained = np.einsum("lmk,lmk->l", coef, quadratic.linear + quadratic.descent(coef))
        return np.sqrt(np.maximum(2 * quadratic.constant - explained, 0.0))

    def _end(self, lams: Array, now: _Fits, before: _Fits) -> tuple[Array, float]:
        """Return the fit at level 0 along the path's present direction, and its gap."""
        quadratic, regularizer = self.quadratic, self.minimizer.regularizer
        end = now.coef + (now.coef - before.coef) * now.level / (before.level - now.level)
        used = np.flatnonzero(now.coef[0])
        if isinstance(regularizer, Separable) and len(used) <= min(
            self.problem.rows.shape[0], _LARGEST_GRAM
        ):
            # Knots crowd the end of the lasso's path, so two fits seldom share a line.
            end, gram = now.coef.copy(), quadratic.hessian.block(used)
            factor, every = Factor(gram), np.ones(len(used), dtype=bool)
            for _ in range(2):
                pull = quadratic.linear[used, 0] - gram @ end[0, used, 0]
                end[0, used, 0] += factor.solve(every, pull)
        end = regularizer.prox(end[0] * (now.coef[0] != 0), 0.0)[None]
        objective = self._measured(lams, end).loss + regularizer.value(end, lams)
        return end[0], (objective - self._bound(lams, now))[0]

    def _bound(self, lams: Array, fits: _Fits) -> Array:
        """Return the dual objective at a multiple of each fit's residuals."""
        quadratic, regularizer = self.quadratic, self.minimizer.regularizer
        self.multiple = np.nan_to_num(np.fmin(1 / fits.sigma, lams / fits.level), posinf=0.0)
        descent = quadratic.descent(fits.coef) * self.multiple[:, None, None]
        shrink, slack = regularizer.slack(fits.coef, descent, lams, quadratic.reach, self.null)
        bound = shrink * self.multiple * fits.sigma**2 + regularizer.value(fits.coef, lams) - slack
        return np.maximum(bound, 0.0)

    def _certified(self, lams: Array, fits: _Fits, coef: Array) -> Solution:
        regularizer, self.dual = self.minimizer.regularizer, self._measured(lams, fits.coef)
        solution = self.dual if np.array_equal(coef, fits.coef) else self._measured(lams, coef)
        objective = solution.loss + regularizer.value(coef, lams)
        gap = np.maximum(objective - self._bound(lams, fits._replace(sigma=self.dual.loss)), 0.0)
        df = regularizer.df(coef)
        return replace(solution, objective=objective, gap=relative(gap, self.null), df=df)

    def _measured(self, lams: Array, coef: Array) -> Solution:
        """Return coefficients as a solution of which only the loss is known."""
        problem, sigma = self.problem, self._sigma(coef)
        assert self.columns is not None
        fitted = problem.unscaled(self.columns, coef, problem.target_center)
        solution = Solution(lams, self.columns, *fitted, sigma, *np.zeros((3, len(lams))))
        if len(small := np.flatnonzero(sigma < _LOSES_DIGITS * self.null)):
            squares = partial(_squares, solution.at(small), problem.held_out)
            sigma[small] = np.sqrt(np.divide(*problem.rows.sum(squares)))
        return solution

    def residuals(self, solution: Solution) -> Array:
        return super().residuals(self.dual) * self.multiple[:, None, None]


def _squares(solution: Solution, held_out: int | None, block: Block) -> tuple[Array, float]:
    weights = block.training_weights(held_out)
    return (block.y - solution.predict(block))[..., 0] ** 2 @ weights, weights.sum()


class RootPath(LeastSquaresPath):
    """The path of the square-root loss with any convex penalty."""

    restricted = _Root

    def grid(self) -> Array:
        plain = LeastSquaresPath(self.problems[:1], self.tol)
        levels = plain.grid()
        return levels / (np.sqrt(2 * plain.solve(levels[:1])[0].loss[0]) or 1.0)

    def effective_df(self, solution: Solution) -> Array:
        return super().effective_df(replace(solution, lam=solution.lam * solution.loss))
