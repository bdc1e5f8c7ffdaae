"""The path of a smooth loss: on every feature if the data are tall, by working sets if wide."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from hoerl.core import progress
from hoerl.core.arrays import Array
from hoerl.design.rows import Block, MemoryRows
from hoerl.penalties.separable import Separable, is_ridge
from hoerl.solvers.least_squares import ridge_grid
from hoerl.solvers.newton.anchors import predict, take
from hoerl.solvers.newton.influence import Influence
from hoerl.solvers.newton.lattice.sheet import Sheet, longest, suits
from hoerl.solvers.newton.lattice.stack import Stack
from hoerl.solvers.newton.objective import Objective
from hoerl.solvers.newton.separation import refuse_separation
from hoerl.solvers.newton.walk import Trail, Walk, null_models
from hoerl.solvers.problem import PathSolver, Problem, Solution, selecting_grid
from hoerl.solvers.working_set import Restricted, WorkingSets

_EXACT_DF = 2e9  # operations; beyond, a ridge's degrees of freedom are by the latest model


class _AllFeatures:
    """Every problem on every feature, sharing each pass over the rows."""

    def __init__(self, nulls: Sequence[Objective], tol: float) -> None:
        self.rows, self.tol = nulls[0].problem.rows, tol
        self.objectives = [null.on(np.arange(self.rows.shape[1])) for null in nulls]
        self.sheet: Sheet | None = None  # the latest, unless its values were walked

    @cached_property
    def walk(self) -> Walk:
        return Walk(self.rows, list(map(Trail.at_null, self.objectives)), self.tol)

    @property
    def top(self) -> float:
        objective = self.objectives[0]
        walk = Walk(self.rows, [Trail.at_null(objective)], self.tol)
        top = 1e100
        # Required features may be penalized, so refit them at the top.
        for _ in range(2 * objective.regularizer.required.any()):
            walk.solve(np.array([top]))
            top = max(objective.entry(walk.trails[0].fits.gradient[-1:]).max(), 1e-150)
        return float(objective.entry(walk.trails[0].fits.gradient[-1:]).max())

    @cached_property
    def stack(self) -> Stack:
        return Stack(self.objectives, float(self.tol))

    def solve(self, lams: Array) -> list[Solution]:
        if not suits(self.objectives, len(lams)):
            return self._walked(lams)
        stretches = map(self._stretch, np.array_split(lams, -(-len(lams) // longest(self.stack))))
        return [Solution.joined(pieces) for pieces in zip(*stretches, strict=True)]

    def _walked(self, lams: Array) -> list[Solution]:
        self.sheet = None
        return self.walk.solve(lams, progress.advance)

    def _stretch(self, lams: Array) -> list[Solution]:
        """Solve these values all at once or, should any fit miss its tolerance so, in turn."""
        start = self.sheet.nearest(lams) if self.sheet else None
        sheet = Sheet(self.stack, self.rows, lams, start)
        solutions, problem = sheet.solve(), self.objectives[0].problem
        if not all(solution.gap.max() <= self.tol for solution in solutions):
            return self._walked(lams)
        self.sheet = sheet
        if problem.held_out is None and is_ridge(problem.regularizer):
            solutions[0].df = np.maximum(solutions[0].df - sheet.shrinkage(), 0)
        progress.advance(len(lams) * len(solutions))
        return solutions


class _SomeFeatures(Restricted):
    """One problem on a working set. Its trail carries over from one set to the next."""

    def __init__(self, null: Objective, tol: float) -> None:
        super().__init__(null.problem, tol)
        self.trail, self.batch = Trail.at_null(null), 5

    def fit(self, columns: Array, lams: Array, start: Array) -> Solution:
        block = self.problem.rows.whole()
        self.block = replace(block, design=take(block.design, columns))
        self.trail = self.trail.on(columns, lams)
        walk = Walk(MemoryRows(self.block), [self.trail], self.tol, self.batch)
        solution = walk.solve(lams)[0]
        self.batch = walk.batch
        return solution

    def residuals(self, solution: Solution) -> Array:
        objective = self.trail.objective
        f = predict(self.block, solution.coef, solution.intercept - objective.origin)
        return -objective.loss.totals(self.block.y, f, self.problem.weights).gradient


class NewtonPath(PathSolver):
    """The path of any smooth loss, with any penalty that has a minimizer."""

    def __init__(self, problems: Sequence[Problem], tol: float) -> None:
        super().__init__(problems, tol)
        problems[0].rows.parts(diagonal=True)
        self.nulls, self.has_optimum = null_models(problems), False
        self.driver: _AllFeatures | WorkingSets
        if _uses_all_features(problems[0]):
            self.driver = _AllFeatures(self.nulls, tol)
        else:
            self.driver = WorkingSets([_SomeFeatures(null, tol) for null in self.nulls])

    @property
    def name(self) -> str:
        return "newton"

    def grid(self) -> Array:
        problem = self.problems[0]
        regularizer = problem.regularizer
        if isinstance(regularizer, Separable) and not regularizer.l1.any():
            return ridge_grid(problem.scaling.norm**2 * self.nulls[0].curvature, regularizer.l2)
        return selecting_grid(
            0.0 if self.nulls[0].explained else self.driver.top, problem.rows.shape
        )

    def solve(self, lams: Array) -> list[Solution]:
        solutions, null = self.driver.solve(lams), self.nulls[0]
        # Whether an optimum exists is the same at every positive lam.
        if len(lams) and (lams[-1] == 0 or not self.has_optimum):
            refuse_separation(null, solutions[0].at([-1]).trimmed())
            self.has_optimum = True
        problem, (n, p) = null.problem, null.problem.rows.shape
        if problem.held_out is None and problem.rows.in_memory and is_ridge(problem.regularizer):
            work = (n + p) * (p * problem.outputs) ** 2 * len(lams) ** 1.5
            counted = isinstance(self.driver, _AllFeatures) and self.driver.sheet
            if work < _EXACT_DF and not counted:
                solutions[0].df = self.effective_df(solutions[0])
        return solutions

    def effective_df(self, solution: Solution) -> Array:
        regularizer = self.problems[0].regularizer
        if isinstance(regularizer, Separable) and regularizer.l2.any():
            return Influence(self.nulls[0], solution).df()
        return solution.df

    def leave_one_out(self, solution: Solution) -> Callable[[Block], Array]:
        return Influence(self.nulls[0], solution).left_out


def _uses_all_features(problem: Problem) -> bool:
    rows, (n, p) = problem.rows, problem.rows.shape
    if not rows.in_memory or p <= 300 or problem.regularizer.required.mean() > 0.5:
        return True
    if rows.is_sparse:  # a whole gradient costs less than the fits that a working set would repeat
        return n >= 2000 and p <= min(8 * n, rows.whole().design.matrix.nnz // 10)
    return p <= min(n // 4, 1000)
