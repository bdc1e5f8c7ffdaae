"""Ridge on wide data. The coefficients lie in the span of the rows, so n features are enough."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.parallel import thread_map
from hoerl.design.dense import DenseDesign
from hoerl.design.pivoting import pivoted_cholesky
from hoerl.design.rows import Block, MemoryRows
from hoerl.penalties import Ridge
from hoerl.penalties.base import Layout
from hoerl.penalties.separable import Separable
from hoerl.solvers.newton.anchors import take
from hoerl.solvers.newton.path import NewtonPath
from hoerl.solvers.problem import PathSolver, Problem, Solution


class _Rotation:
    """One problem on an orthonormal basis of its training rows, followed by its free features."""

    def __init__(self, problem: Problem, tol: float) -> None:
        self.problem, scaling, ridge = problem, problem.scaling, problem.regularizer
        assert isinstance(ridge, Separable)
        whole, kept = problem.rows.whole(), np.flatnonzero(problem.weights)
        self.free = np.flatnonzero(ridge.l2 == 0)
        self.gain = scaling.gain / np.sqrt(np.where(ridge.l2 > 0, ridge.l2, np.inf))
        factor = pivoted_cholesky(whole.design.outer(scaling.center, self.gain)[np.ix_(kept, kept)])
        self.pivots, self.whitener = kept[factor.pivots], factor.whitener()
        free = take(whole.design, self.free).dense()[kept] - scaling.center[self.free]
        features = np.hstack([factor.features, free * scaling.gain[self.free]])
        self.block = replace(whole, design=DenseDesign(np.empty((len(whole), 0)))).rows(kept)
        self.block.design = DenseDesign(features)
        penalized = np.arange(features.shape[1]) < len(self.pivots)
        rotated = replace(
            problem,
            rows=MemoryRows(self.block, problem.rows.folds),
            penalty=Ridge(weights=penalized),
            layout=Layout(np.arange(len(penalized))),
            standardize=False,
        )
        self.solver = NewtonPath([rotated], tol)

    def solve(self, lams: Array) -> Solution:
        self.latest = self.solver.solve(lams)[0]
        problem, scaling, rank = self.problem, self.problem.scaling, len(self.pivots)
        rotated = self.latest.coef_on(np.arange(self.block.design.shape[1]))
        dual = np.zeros((problem.rows.shape[0], len(lams) * problem.outputs))
        dual[self.pivots] = self.whitener @ np.hstack(list(rotated[:, :rank]))
        flat = problem.rows.whole().design.transpose_times(dual)
        flat -= np.outer(scaling.center, dual.sum(axis=0))
        flat *= self.gain[:, None] ** 2
        coef = flat.reshape(-1, len(lams), problem.outputs).transpose(1, 0, 2)
        coef[:, self.free] = rotated[:, rank:] * scaling.gain[self.free, None]
        intercept = self.latest.intercept - scaling.center @ coef
        columns = np.arange(problem.features)
        return replace(self.latest, columns=columns, coef=coef, intercept=intercept)


class RowSpacePath(PathSolver):
    """Newton's path after a rotation, which changes neither the objective nor the gap."""

    def __init__(self, problems: Sequence[Problem], tol: float) -> None:
        super().__init__(problems, tol)
        n, p = problems[0].rows.shape
        problems[0].rows.parts(diagonal=True)
        self.rotations = thread_map(lambda problem: _Rotation(problem, tol), problems, n * n * p)

    def grid(self) -> Array:
        return self.rotations[0].solver.grid()

    def solve(self, lams: Array) -> list[Solution]:
        work = 10 * self.problems[0].rows.shape[0] ** 3
        return thread_map(lambda rotation: rotation.solve(lams), self.rotations, work)

    def effective_df(self, solution: Solution) -> Array:
        return self.rotations[0].solver.effective_df(self.rotations[0].latest)

    def leave_one_out(self, solution: Solution) -> Callable[[Block], Array]:
        first = self.rotations[0]
        predict, order = first.solver.leave_one_out(first.latest), np.argsort(first.block.index)
        return lambda block: predict(
            first.block.rows(order[np.searchsorted(first.block.index, block.index, sorter=order)])
        )
