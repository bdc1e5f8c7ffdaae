"""Paths on which every smoothing parameter is a fixed multiple of one ``lam``."""

from collections.abc import Callable, Sequence

import numpy as np

from hoerl.core import progress
from hoerl.core.arrays import Array
from hoerl.design.rows import Block
from hoerl.solvers.problem import PathSolver, Problem, Solution
from hoerl.solvers.smoothing.newton import Estimate, Settled
from hoerl.solvers.smoothing.smoother import Smoother


class SmoothingPath(PathSolver):
    """Follows ``model`` on each problem's rows, with ``ratios`` times ``lam`` for its parts."""

    def __init__(
        self, problems: Sequence[Problem], tol: float, model: Smoother, ratios: Array, grid: Array
    ) -> None:
        super().__init__(problems, tol)
        self.ratios, self._grid = ratios, grid
        self.models = [
            model.on(p.rows, p.held_out) if p.held_out is not None else model for p in problems
        ]
        self.starts: list[Estimate | None] = [None] * len(problems)

    def grid(self) -> Array:
        return self._grid

    def solve(self, lams: Array) -> list[Solution]:
        solutions = []
        for index, model in enumerate(self.models):
            points = []
            for lam in lams:
                settled = model.solve(lam * self.ratios, self.tol, self.starts[index])
                self.starts[index] = settled.estimate
                points.append(solution_of(model, settled, lam))
                progress.advance()
            solutions.append(Solution.joined(points))
        return solutions

    def leave_one_out(self, solution: Solution) -> Callable[[Block], Array]:
        model = self.models[0]
        posteriors = (model.solve(lam * self.ratios, self.tol).posterior for lam in solution.lam)
        variances = [model.form.variances(posterior) for posterior in posteriors]

        def predict(block: Block) -> Array:
            leverage = np.array([variance(block.design) for variance in variances]) * block.weights
            spare = np.maximum(1 - leverage, 1e-12)[..., None]
            return block.y - (block.y - solution.predict(block)) / spare

        return predict


def solution_of(model: Smoother, settled: Settled, lam: float) -> Solution:
    """Return a finished fit as a path of one point."""
    constant, coef = model.form.split(settled.estimate.coef)
    intercept, df = model.level + constant, np.nan
    if model.outputs > 1 and getattr(model.loss, "shift_invariant", False):
        intercept, coef = intercept - intercept.mean(), coef - coef.mean(axis=1, keepdims=True)
    if model.held_out is None:  # it costs an inverse, and nothing reads that of a fold
        df = max(settled.posterior.df - constants(model), 0.0)
    numbers = np.array([lam, *model.objective(settled), settled.gap, df])[:, None]
    return Solution(numbers[0], np.arange(len(coef)), coef[None], intercept[None], *numbers[1:])


def constants(model: Smoother) -> int:
    """Return the degrees of freedom that the intercepts take in a model's systems."""
    if model.loss.kind != "smooth":
        return int(model.intercept)
    return model.intercept * (model.outputs - model.loss.shift_invariant)
