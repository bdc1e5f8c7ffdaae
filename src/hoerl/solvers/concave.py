"""Stationary points of SCAD and MCP, each reached from the one at a slightly larger ``lam``."""

import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np

from hoerl.core import progress
from hoerl.core.arrays import Array
from hoerl.core.parallel import checkpoint
from hoerl.penalties.folded import Folded
from hoerl.solvers.active_set import Factor
from hoerl.solvers.hessians import GramHessian
from hoerl.solvers.problem import PathSolver, Problem, Solution
from hoerl.solvers.quadratic import Minimizer, Quadratic, load

_MOST_CALLS = 200
_LARGEST_GRAM = 3000
_LOWEST = 1e-4  # of the top: below it the penalty all but vanishes, and steps need not be short


class ConcaveMinimizer(Minimizer):
    """Exact for single coefficients on a Gram matrix, and by block descent otherwise."""

    regularizer: Folded

    def solve(self, quadratic: Quadratic, lams: Array, start: Array, tolerance: float) -> Array:
        penalty = self.regularizer
        has_gram = isinstance(self.hessian, GramHessian) or len(start) <= _LARGEST_GRAM
        if start.size > len(penalty.strength) or not has_gram:
            return self._blocks.solve(quadratic, lams, start, tolerance)
        factor, linear, coef = self._factor, quadratic.linear[:, 0].copy(), start[:, 0].copy()
        shape = np.array([penalty.strength, penalty.knee, penalty.end]).take(penalty.group, axis=1)
        path = np.empty((len(lams), *start.shape))
        # A Hessian that separation has left as rounding never lets it rest. Each call takes many
        # more steps than a few features need, so those are given up soon.
        calls = min(2 + len(coef) ** 3 // 10**7, _MOST_CALLS)
        for i, lam in enumerate(lams):
            for _ in range(calls):
                checkpoint()
                if factor.settle(linear, lam * shape, coef):
                    break
            path[i, :, 0] = coef
        return path

    @cached_property
    def _factor(self) -> Factor:
        return Factor(self.hessian.block(np.arange(self.hessian.size)))

    @cached_property
    def _blocks(self) -> Minimizer:
        return load("groups.minimizer:GroupMinimizer")(self.hessian, self.regularizer)


class FollowedPath(PathSolver):
    """Reaches any ``lam`` through the automatic grid, since the start decides the answer."""

    def __init__(self, problems: Sequence[Problem], tol: float) -> None:
        super().__init__(problems, tol)
        quadratic = problems[0].loss.kind == "quadratic"
        code = "least_squares:LeastSquaresPath" if quadratic else "newton.path:NewtonPath"
        self.driver: PathSolver = load(code)(problems, tol)
        self.usual, self.reached = self.driver.grid(), np.inf

    @property
    def name(self) -> str | None:
        return self.driver.name

    def grid(self) -> Array:
        return self.usual

    def vet(self, fit: Solution) -> None:
        if self.problems[0].loss.kind == "quadratic":
            return
        if load("newton.separation:outgrows_penalty")(cast(Any, self.driver).nulls[0], fit):
            warnings.warn(
                f"Separation: at lam={fit.lam[0]:g} the selected features separate the rows, and "
                f"{self.problems[0].penalty.label} does not hold large coefficients back, so their "
                "size is arbitrary. Use a larger lam, or penalty='adaptive_lasso'.",
                stacklevel=2,
            )

    def solve(self, lams: Array) -> list[Solution]:
        top, ratio = self.usual[0], self.usual[1] / self.usual[0]
        further = top * ratio ** np.arange(len(self.usual), np.log(_LOWEST) / np.log(ratio))
        steps = np.concatenate([self.usual, further])
        above = np.append(self.reached, lams[:-1])
        gaps = [
            (high, low) for high, low in zip(above, lams, strict=True) if low < high * ratio**2.5
        ]
        between = [steps[(steps < high) & (steps > low * (1 + 1e-9))] for high, low in gaps]
        every = np.concatenate([lams, *between])
        order, self.reached = np.argsort(-every, kind="stable"), float(lams[-1])
        progress.expect((len(every) - len(lams)) * len(self.problems))
        solutions = self.driver.solve(every[order])
        return [solution.at(np.flatnonzero(order < len(lams))) for solution in solutions]
