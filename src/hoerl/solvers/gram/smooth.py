"""A smooth loss on a fold's Gram matrix, by nonlinear conjugate gradients in the kernel's norm.

Newton's method would form a Hessian of every row at each ``lam``. Here a step costs one product
with the Gram matrix, and only the directions whose curvature outweighs ``lam`` are preconditioned:
the leading columns of a partial Cholesky factor.

With g the weighted derivatives of the loss, the objective's gradient is the function with
coefficients r = g + lam a, and the duality gap is r'Gr / (2 lam).
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from hoerl.core.arrays import EPS, Array
from hoerl.core.parallel import checkpoint
from hoerl.design.dense import DenseDesign
from hoerl.design.pivoting import Factor, randomly_pivoted
from hoerl.design.rows import MemoryRows
from hoerl.losses.smooth import Terms
from hoerl.solvers.gram.features import FeatureMachine
from hoerl.solvers.gram.machine import GramSolution
from hoerl.solvers.newton.objective import Objective
from hoerl.solvers.newton.steps import cholesky
from hoerl.solvers.newton.walk import null_models

_LEFT_CURVATURE = 30  # the trace that the preconditioner may leave out, in multiples of lam
_STEPS, _RESTARTS, _TRIALS = 15, 8, 30
_FLAT = 0.2  # the share of the slope that a step may leave
_DAMPING = 1e-3


class _Point(NamedTuple):
    """A function, or a change in one: f = origin + G a + level, and ``image`` is G a."""

    coef: Array
    level: Array
    image: Array

    def plus(self, length: float, other: "_Point") -> "_Point":
        return _Point(*(own + length * change for own, change in zip(self, other, strict=True)))

    def slope(self, residual: Array, pull: Array) -> float:
        """Return the objective's derivative along this change, from r and that in the level."""
        return float(np.vdot(residual, self.image) + pull @ self.level)


class _Model:
    """Newton's system for each output by itself, with G cut down to some ``features``."""

    def __init__(self, null: Objective, features: Array, curvature: Array, lam: float) -> None:
        self.null, self.curvature, self.lam = null, curvature, lam
        # A loss with no intercept ignores a constant, so that direction is left free too.
        self.free = int(null.has_intercept or not null.loss.has_intercept)
        self.design = np.hstack([np.ones((len(features), self.free)), features])
        ridge = lam * (np.arange(self.design.shape[1]) >= self.free)
        roots = (self.design * np.sqrt(own)[:, None] for own in curvature.T)
        self.factors = [cholesky(root.T @ root, ridge) for root in roots]

    def step(self, residual: Array, pull: Array) -> tuple[Array, Array]:
        """Return the change in the coefficients and the level, by Woodbury's identity."""
        solved = residual.T @ self.design
        solved[:, : self.free] = pull[:, None]
        for factor, row in zip(self.factors, solved, strict=True):
            row[:] = lapack.dpotrs(factor, row, lower=True)[0]
        coef = (self.curvature * (solved @ self.design.T).T - residual) / self.lam
        level = -solved[:, 0] * self.null.has_intercept
        if self.null.loss.shift_invariant and len(level) > 1:  # the optimum sums to 0 over classes
            return coef - coef.mean(axis=1, keepdims=True), level - level.mean()
        return coef, level


class SmoothMachine(FeatureMachine):
    """For folds, which need no degrees of freedom. If it stalls, Newton's method takes over."""

    point: _Point | None = None
    factor: Factor | None = None
    rank = 16

    @cached_property
    def null(self) -> Objective:
        nothing = DenseDesign(np.empty((len(self.block), 0)))
        block = replace(self.block, design=nothing, weights=self.weights)
        rows = MemoryRows(block.rows(np.flatnonzero(self.weights)))
        return null_models([replace(self.problem, rows=rows, held_out=None)])[0]

    def solve(self, gram: Array, lams: Array) -> GramSolution:
        fits: list[tuple] = []
        for lam in lams:
            with np.errstate(all="ignore"):  # a wild trial is rejected by its slope
                if self.solver is not None or (gap := self._descend(gram, lam)) is None:
                    return super().solve(gram, lams)
            assert self.point is not None
            fits.append((*self.point, self._f(self.point), self._terms(self.point).value, gap))
        coef, level, image, f, loss, gaps = map(np.array, zip(*fits, strict=True))
        objective = loss + lams * np.sum(coef * image, axis=(1, 2)) / 2
        columns, unknown = np.arange(len(gram)), np.full(len(lams), np.nan)
        level, f = level + self.null.origin, f + self.null.origin
        return GramSolution(lams, columns, coef, level, loss, objective, gaps, unknown, f)

    def _f(self, point: _Point) -> Array:
        f = point.image + point.level
        return f if self.block.offset is None else f + self.block.offset

    def _terms(self, point: _Point) -> Terms:
        return self.null.loss.totals(self.block.y, self._f(point), self.weights)

    def _descend(self, gram: Array, lam: float) -> float | None:
        """Move ``point`` to the optimum and return its gap, or None if that fails."""
        null, zeros = self.null, np.zeros((len(gram), self.problem.outputs))
        point = self.point or _Point(zeros, null.intercept, zeros)
        for _ in range(_RESTARTS):
            checkpoint()
            point = point._replace(image=_times(gram, point.coef))
            terms, before = self._terms(point), None
            model = self._model(gram, point, float(terms.value), lam)
            for _ in range(_STEPS):
                residual = terms.gradient + lam * point.coef
                pull = terms.gradient.sum(axis=0) * null.has_intercept
                coef, level = model.step(residual, pull)
                move = _Point(coef, level, _times(gram, coef))
                slope = move.slope(residual, pull)
                near = -slope <= self.tol * null.null
                if near and (gap := self._gap(gram, point, residual, pull, lam)) <= self.tol / 2:
                    self.point = point
                    return gap
                if before is not None:  # Polak and Ribière's rule
                    old_gradient, old_slope, old_move = before
                    share = (slope - move.slope(*old_gradient)) / old_slope
                    move = move.plus(max(share, 0), old_move)
                before = (residual, pull), slope, move
                if (found := self._along(point, terms, move, model.curvature, lam)) is None:
                    break
                point, terms = found
        return None

    def _gap(self, gram: Array, point: _Point, residual: Array, pull: Array, lam: float) -> float:
        """Charge the intercept's gradient as `Objective.gap` does, and the rounding of G a."""
        null = self.null
        spread = np.sqrt(2 * null.null / null.curvature)
        gap = abs(np.vdot(residual, _times(gram, residual))) / (2 * lam)
        gap += np.abs(pull) @ (np.abs(point.level - null.intercept) + spread)
        rounding = EPS * gram.diagonal().max() * np.linalg.norm(point.coef)
        return float(gap / null.null + rounding / spread)

    def _model(self, gram: Array, point: _Point, loss: float, lam: float) -> _Model:
        null, weights = self.null, self.weights
        curvature = null.loss.hessian(self.block.y, self._f(point), weights).uncoupled()
        curvature = curvature + _DAMPING * null.curvature_at(loss) * weights[:, None]
        most, allowed, diagonal = curvature.max(axis=1), _LEFT_CURVATURE * lam, gram.diagonal()
        while self.factor is None or (
            self.rank < len(gram) and most @ self.factor.residual > allowed
        ):
            self.rank *= 3
            self.factor = randomly_pivoted(gram.__getitem__, diagonal, weights, self.rank, 0)
        left = most @ diagonal - np.cumsum(most @ self.factor.features**2)
        return _Model(null, self.factor.features[:, : 1 + (left > allowed).sum()], curvature, lam)

    def _along(
        self, point: _Point, terms: Terms, move: _Point, curvature: Array, lam: float
    ) -> tuple[_Point, Terms] | None:
        """Return a point near the minimum on a line, by secants of the slope."""
        change = move.image + move.level
        tilt, bend = lam * np.vdot(point.coef, move.image), lam * np.vdot(move.coef, move.image)
        start = np.vdot(terms.gradient, change) + tilt
        if not start < 0:
            return None
        low, high, low_slope = 0.0, np.inf, start
        length = -start / (np.vdot(curvature * change, change) + bend)
        for _ in range(_TRIALS):
            trial = point.plus(length, move)
            found = self._terms(trial)
            slope = np.vdot(found.gradient, change) + tilt + length * bend
            if abs(slope) <= -_FLAT * start:
                return trial, found
            secant = low + (length - low) * low_slope / min(low_slope - slope, -1e-300)
            if slope < 0:
                low, low_slope = length, slope
            else:
                high = length
            margin = 0.1 * (high - low)
            inside = (low + margin, high - margin) if high < np.inf else (low, 8 * low)
            length = np.fmin(np.fmax(secant, inside[0]), inside[1])
        return None


def _times(gram: Array, coef: Array) -> Array:
    """Return G a, column by column while they are too few to repay BLAS for copying G."""
    if coef.shape[1] > 4:
        return (coef.T @ gram).T
    return np.array([gram @ np.ascontiguousarray(column) for column in coef.T]).T
