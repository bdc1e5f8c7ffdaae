"""Any loss on a Gram matrix: its Cholesky factor is a design for the linear solver."""

from collections.abc import Callable
from dataclasses import fields, replace

import numpy as np

from hoerl.core.arrays import Array
from hoerl.design.dense import DenseDesign
from hoerl.design.pivoting import pivoted_cholesky
from hoerl.design.rows import Block, MemoryRows
from hoerl.penalties.base import Layout
from hoerl.solvers.gram.machine import GramSolution, Machine
from hoerl.solvers.problem import PathSolver, Problem, Solution


class FeatureMachine(Machine):
    """Pivots on the training rows, so the dual coefficients of the others are 0."""

    pivots: Array
    whitener: Array

    def __init__(
        self,
        problem: Problem,
        weights: Array,
        tol: float,
        start: Callable[[list[Problem], float], PathSolver],
    ) -> None:
        super().__init__(problem, weights, tol)
        self.start = start
        self.solver: PathSolver = None  # type: ignore[assignment]

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.solver.name or "features"

    def _prepared(self, gram: Array) -> PathSolver:
        if self.solver is None:
            kept, problem = np.flatnonzero(self.weights), self.problem
            factor = pivoted_cholesky(gram if len(kept) == len(gram) else gram[np.ix_(kept, kept)])
            self.pivots, self.whitener = kept[factor.pivots], factor.whitener()
            training = replace(
                self.block.rows(kept),
                design=DenseDesign(factor.features),
                weights=self.weights[kept] * len(kept),
            )
            layout = Layout(np.arange(len(self.pivots)), None, problem.layout.joint)
            linear = replace(problem, rows=MemoryRows(training), layout=layout, held_out=None)
            self.solver = self.start([linear], self.tol)
        return self.solver

    def grid(self, gram: Array) -> Array:
        return self._prepared(gram).grid()

    def solve(self, gram: Array, lams: Array) -> GramSolution:
        self.linear = self._prepared(gram).solve(lams)[0]
        rank, outputs = len(self.pivots), self.problem.outputs
        primal = self.linear.coef_on(np.arange(rank)).transpose(1, 0, 2).reshape(rank, -1)
        flat = np.zeros((len(gram), primal.shape[1]))
        flat[self.pivots] = self.whitener @ primal
        coef, fitted = (
            values.reshape(len(gram), len(lams), outputs).transpose(1, 0, 2)
            for values in (flat, gram[self.pivots].T @ flat[self.pivots])
        )
        fitted += self.linear.intercept[:, None]
        if self.block.offset is not None:
            fitted += self.block.offset
        shared = {field.name: getattr(self.linear, field.name) for field in fields(Solution)}
        return GramSolution(
            **shared | {"columns": np.arange(len(gram)), "coef": coef}, fitted=fitted
        )

    def effective_df(self, solution: Solution) -> Array:
        return self.solver.effective_df(self.linear)

    def leave_one_out(self, solution: Solution) -> Callable[[Block], Array]:
        predict, training = self.solver.leave_one_out(self.linear), self.solver.problems[0].rows
        return lambda block: predict(training.whole().rows(block.design.positions))

    def log_determinant(self, lams: Array) -> tuple[Array, int]:
        return self.solver.log_determinant(lams)
