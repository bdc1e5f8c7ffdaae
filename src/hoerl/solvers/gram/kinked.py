"""The support vector machine and kernel quantile regression, by their dual."""

from typing import Any

import numpy as np

from hoerl.core.arrays import Array
from hoerl.solvers.gram.machine import GramSolution, Machine, curvature_bound
from hoerl.solvers.kinked.dual import DualSolver
from hoerl.solvers.problem import PATH_LENGTH

_RELEASED = np.empty((0, 0))


class KinkedMachine(Machine):
    """Keeps the dual solver warm between calls, but not its Gram matrix."""

    name = "dual"
    solver: DualSolver | None = None

    def _holding(self, gram: Array) -> DualSolver:
        if self.solver is None:
            block = self.block
            loss: Any = self.problem.loss
            free = np.ones((len(gram), int(self.problem.fit_intercept)))
            self.solver = DualSolver(
                gram, loss, block.y, self.weights, block.offset, free, self.tol
            )
        for column in self.solver.columns:
            column.gram = gram
        return self.solver

    def grid(self, gram: Array) -> Array:
        # Slopes are about 1, so the size of f is at most the top eigenvalue over lam.
        null = max(column.null for column in self._holding(gram).columns)
        top = 10 * (curvature_bound(gram) or 1.0) / (null or 1.0)
        return np.geomspace(top, 1e-7 * top, PATH_LENGTH)

    def solve(self, gram: Array, lams: Array) -> GramSolution:
        path = self._holding(gram).solve(lams)
        self._holding(_RELEASED)
        intercept = path.free_coef.sum(axis=1)
        loss = self.problem.loss.value(self.block.y, path.fitted) @ self.weights
        df = np.maximum(path.df - self.problem.fit_intercept * self.problem.outputs, 0)
        columns = np.arange(len(gram))
        return GramSolution(
            lams, columns, path.coef, intercept, loss, path.objective, path.gap, df, path.fitted
        )
