"""Least squares with any penalty: from one Gram matrix if tall, by working sets if wide."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from hoerl.core import progress
from hoerl.core.arrays import Array
from hoerl.core.parallel import thread_map
from hoerl.design.rows import Rows
from hoerl.penalties.grouped import Grouped
from hoerl.penalties.separable import Separable
from hoerl.solvers.hessians import Hessian, prefers_gram
from hoerl.solvers.problem import (
    PathSolver,
    Problem,
    Solution,
    relative,
    selecting_grid,
    shrinking_grid,
)
from hoerl.solvers.quadratic import Quadratic, load, minimizer_for
from hoerl.solvers.working_features import WorkingFeatures
from hoerl.solvers.working_set import Restricted, WorkingSets


def certified(
    problem: Problem, quadratic: Quadratic, columns: Array, lams: Array, coef: Array, *known: Array
) -> Solution:
    """Return standardized least-squares coefficients as a solution. q and gaps may be known."""
    regularizer = problem.regularizer
    if len(columns) < problem.features:
        regularizer = regularizer.take(columns)
    loss, gap = known or quadratic.certify(regularizer, coef, lams)
    objective = loss + regularizer.value(coef, lams)
    unscaled, intercept = problem.unscaled(columns, coef, problem.target_center)
    gap = relative(gap, quadratic.constant)
    return Solution(lams, columns, unscaled, intercept, loss, objective, gap, regularizer.df(coef))


class Squares(Restricted):
    """The quadratic of some features, which is kept once they are all of them."""

    columns: Array | None = None
    previous: Solution | None = None

    @cached_property
    def features(self) -> WorkingFeatures:
        return WorkingFeatures(self.problem)

    def use(self, columns: Array, quadratic: Quadratic) -> None:
        regularizer = self.problem.regularizer
        if len(columns) < self.problem.features:
            regularizer = regularizer.take(columns)
        self.columns, self.quadratic = columns, quadratic
        self.minimizer = minimizer_for(quadratic.hessian, regularizer)
        self.minimizer.alone = self.problem.held_out is None

    def fit(self, columns: Array, lams: Array, start: Array) -> Solution:
        complete = len(columns) == self.problem.features
        if self.columns is None:
            self.use(columns, self.features.quadratic(columns))
            if complete:
                del self.features  # nothing is left to check
        self.previous = solution = self.minimize(columns, lams, start)
        if not complete:  # the next set will differ, and factors of every fold would add up
            self.columns = None
            del self.minimizer, self.quadratic
        return solution

    def minimize(self, columns: Array, lams: Array, start: Array) -> Solution:
        """Return the fits on the features in use."""
        quadratic, previous, earlier = self.quadratic, self.previous, None
        if not len(columns):
            coef = np.zeros((len(lams), *start.shape))
            return certified(self.problem, quadratic, columns, lams, coef)
        if previous is not None and len(previous.columns):
            places = np.searchsorted(previous.columns[:-1], columns)
            scale = self.problem.scaling.scale[columns] * (previous.columns[places] == columns)
            earlier = previous.lam, previous.coef.take(places, axis=1) * scale[:, None]
        tolerance = 0.9 * self.tol * quadratic.constant
        fits = self.minimizer.resume(quadratic, lams, start, tolerance, earlier)
        return certified(self.problem, quadratic, columns, lams, *fits)

    def residuals(self, solution: Solution) -> Array:
        scale = self.problem.scaling.scale[solution.columns, None]
        return self.features.residuals(solution.coef * scale)


class _WholeGram:
    """Every feature at once, from the moments that all folds get in one pass."""

    def __init__(self, problems: Sequence[Problem], tol: float, kind: type[Squares]) -> None:
        first = problems[0]
        first.rows.parts()
        self.columns = np.arange(first.features)
        self.work = 100.0 * len(problems) * first.features**2
        self.fits = thread_map(self._prepare, [kind(p, tol) for p in problems], self.work)
        self.starts = [np.zeros((first.features, first.outputs)) for _ in problems]

    def _prepare(self, squares: Squares) -> Squares:
        problem, moments = squares.problem, squares.problem.moments
        squares.use(
            self.columns, Quadratic.least_squares(moments, problem.scaling, problem.fit_intercept)
        )
        return squares

    @property
    def top(self) -> float:
        squares = self.fits[0]
        regularizer, start = squares.problem.regularizer, self.starts[0]
        if not regularizer.required.any():
            return float(regularizer.entry(squares.quadratic.linear[None]).max())
        top = 1e100
        for _ in range(2):  # required features may be penalized, so refit them at the top
            coef = squares.minimizer.solve(squares.quadratic, np.array([top]), start, 0.0)
            top = max(float(regularizer.entry(squares.quadratic.descent(coef)).max()), 1e-150)
        return top if top > 1e-150 else 0.0

    def solve(self, lams: Array) -> list[Solution]:
        def one(index: int) -> Solution:
            squares = self.fits[index]
            solution = squares.fit(self.columns, lams, self.starts[index])
            self.starts[index] = solution.coef[-1] * squares.problem.scaling.scale[:, None]
            progress.advance(len(lams))
            return solution

        return thread_map(one, range(len(self.fits)), self.work)


class LeastSquaresPath(PathSolver):
    """The path of the squared loss with any penalty that has a minimizer."""

    restricted = Squares

    def __init__(self, problems: Sequence[Problem], tol: float) -> None:
        super().__init__(problems, tol)
        self.driver: _WholeGram | WorkingSets
        if is_tall(problems[0].rows, len(problems)):
            self.driver = _WholeGram(problems, tol, self.restricted)
        else:
            problems[0].rows.parts(diagonal=True)
            self.driver = WorkingSets([self.restricted(problem, tol) for problem in problems])

    @property
    def name(self) -> str:
        return "gram" if isinstance(self.driver, _WholeGram) else "working_set"

    def grid(self) -> Array:
        problem = self.problems[0]
        regularizer = problem.regularizer
        if isinstance(regularizer, Separable) and not regularizer.l1.any():
            return ridge_grid(problem.scaling.norm**2, regularizer.l2)
        return selecting_grid(self.driver.top, problem.rows.shape)

    def solve(self, lams: Array) -> list[Solution]:
        return self.driver.solve(lams)

    def effective_df(self, solution: Solution) -> Array:
        """Return the trace of the hat matrix, which ridge terms and norms bring below the count."""
        problem = self.problems[0]
        regularizer = problem.regularizer
        if isinstance(regularizer, Separable) and regularizer.l2.any():
            trace = _hat_trace
        elif isinstance(regularizer, Grouped) and regularizer.convex:
            trace = load("groups.newton:hat_trace")
        else:
            return solution.df
        hessian = (
            self.driver.fits[0].quadratic
            if isinstance(self.driver, _WholeGram)
            else WorkingFeatures(problem).quadratic(solution.columns)
        ).hessian
        chosen: Any = regularizer.take(solution.columns)
        coef = solution.coef * problem.scaling.scale[solution.columns, None]
        return np.array(
            [trace(hessian, chosen, *fit) for fit in zip(coef, solution.lam, strict=True)]
        )


def _hat_trace(hessian: Hessian, penalty: Separable, coef: Array, lam: float) -> float:
    b = coef[:, 0]
    inside = ~np.isclose(b, penalty.lower, atol=0) & ~np.isclose(b, penalty.upper, atol=0)
    used = np.flatnonzero((b != 0) & inside)
    ridge = lam * penalty.l2[used]
    system = hessian.block(used) + np.diag(ridge + 1e-12 * hessian.diagonal[used])
    return coef.shape[1] * (len(used) - float(ridge @ np.linalg.inv(system).diagonal()))


def ridge_grid(curvatures: Array, l2: Array) -> Array:
    """Return a ridge grid from the diagonal of the Hessian, where its spectrum is not known."""
    ratios = (curvatures / np.where(l2 > 0, l2, np.inf))[curvatures * l2 > 0]
    if not len(ratios):
        return shrinking_grid(0.0, 0.0)
    return shrinking_grid(float(ratios.max()) * np.sqrt(len(ratios)), float(ratios.min()) * 0.1)


def is_tall(rows: Rows, fits: int = 1) -> bool:
    """Say whether to form the whole Gram matrix, which all folds share the cost of."""
    n, p = rows.shape
    if not rows.in_memory or p <= 150:
        return True
    return p <= n and p * p * fits <= max(1e8, n * p) and prefers_gram(rows.whole().design)
