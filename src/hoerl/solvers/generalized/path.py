"""The generalized lasso along a grid: what it needs beyond least squares or Newton's method."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from hoerl.core.arrays import Array
from hoerl.penalties.generalized import REMEMBERED, Contrasts
from hoerl.solvers.gram_rows import prepare
from hoerl.solvers.problem import PathSolver, Problem, Scaling, Solution, selecting_grid
from hoerl.solvers.quadratic import load

_DRIVERS = {"quadratic": "least_squares:LeastSquaresPath", "smooth": "newton.path:NewtonPath"}
_MOST_PROBES = 30


class GeneralizedPath(PathSolver):
    """Finds the top of the grid and the degrees of freedom, which both come from the dual."""

    def __init__(self, problems: Sequence[Problem], tol: float) -> None:
        super().__init__(problems, tol)
        if problems[0].loss.kind == "quadratic":
            prepare(problems)
        for problem in problems:
            _settle_constant_columns(problem)
        self.driver = _driver(problems, tol)

    @property
    def name(self) -> str:
        return "generalized"

    def solve(self, lams: Array) -> list[Solution]:
        stretches = []
        for first in range(0, len(lams), REMEMBERED):
            solutions = self.driver.solve(lams[first : first + REMEMBERED])
            for problem, solution in zip(self.problems, solutions, strict=True):
                duals = _contrasts(problem).duals
                most = (problem.spread.count - problem.fit_intercept) * problem.outputs
                solution.df = np.array([min(duals[lam].df, most) for lam in solution.lam], float)
            stretches.append(solutions)
        return [Solution.joined(pieces) for pieces in zip(*stretches, strict=True)]

    def grid(self) -> Array:
        n, p = self.problems[0].rows.shape
        # A signal has as many rows as features, or a few less, and needs the longer grid.
        return selecting_grid(self._top(), (2 * n, p))

    def _top(self) -> float:
        """Return the smallest ``lam`` at which D b = 0.

        If u are multipliers for that fit, ‖u‖∞ is an upper bound and u'D b / ‖D b‖₁ a lower one for
        any b. Taking for b the fit at the last lower bound is Dinkelbach's method, which is finite.
        """
        problem = replace(self.problems[0])
        _settle_constant_columns(problem)
        driver = _driver([problem], self.tol)
        contrasts = _contrasts(problem).take(np.arange(problem.features).repeat(problem.outputs))

        def differences(lam: float) -> Array:
            coef = driver.solve(np.array([lam]))[0].coef_on(np.arange(problem.features))[0]
            return contrasts.differences(coef * problem.scaling.scale[:, None])

        pull = problem.scaling.norm.sum() * (
            np.sqrt(problem.spread.variance[problem.features]) or 1
        )
        if not (pull and contrasts.matrix.nnz):
            return 0.0
        lam = float(1e12 * pull / np.median(np.abs(contrasts.matrix.data)))
        differences(lam)
        multipliers, least_df = contrasts.duals[lam]
        lower, rounding, upper = 0.0, 0.0, float(np.abs(multipliers).max())
        if upper <= 1e-23 * lam:  # D b = 0 already fits as well as any b, up to rounding
            return 0.0
        for _ in range(_MOST_PROBES):
            jumps = differences(lam := max(lower, 0.8 * upper))
            size = float(np.abs(jumps).sum())
            if size > rounding and contrasts.duals[lam].df > least_df:
                lower, rounding = max(lower, multipliers @ jumps / size), rounding or 1e-7 * size
            if lower <= lam * (1 + 1e-9):
                upper = lam
            if lower >= upper * (1 - 1e-9):
                break
        return upper * (1 + 1e-9)


def _driver(problems: Sequence[Problem], tol: float) -> PathSolver:
    return load(_DRIVERS[problems[0].loss.kind])(problems, tol)


def _contrasts(problem: Problem) -> Contrasts:
    return cast(Contrasts, problem.regularizer)


def _settle_constant_columns(problem: Problem) -> None:
    """Say what the standardized coefficient of a column with no spread means.

    If the column varies in the held-out rows, it takes its scale from them, and its coefficient
    from its neighbours in D. Otherwise the coefficient is 0, and so has no part in D b.
    """
    scaling, p = problem.scaling, problem.features
    alive = scaling.gain > 0
    if not problem.standardize or alive.all():
        return
    whole = Scaling.of(problem.rows.moments(diagonal=True), p, True, problem.fit_intercept)
    varies = whole.gain > 0
    ratio = np.median(scaling.scale[alive] / whole.scale[alive]) if alive.any() else 1.0
    scaling.scale[varies & ~alive] = ratio * whole.scale[varies & ~alive]
    problem.regularizer = Contrasts.of(_contrasts(problem).matrix.multiply(varies))
