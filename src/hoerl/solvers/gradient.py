"""Accelerated proximal gradient descent, which needs only a penalty's proximal map.

It minimizes least squares directly, and any other smooth loss through Newton's quadratic models.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.parallel import checkpoint
from hoerl.design.rows import Block
from hoerl.losses.smooth import DifferentiableLoss
from hoerl.penalties.base import Layout, Penalty, Regularizer
from hoerl.penalties.elastic import Lasso
from hoerl.penalties.proximal import Opaque
from hoerl.solvers.hessians import Hessian
from hoerl.solvers.problem import PathSolver, Problem, Solution, selecting_grid
from hoerl.solvers.quadratic import Minimizer, Quadratic, load

_MOST_STEPS = 100_000
_CHECK_EVERY = 10
_RUNAWAY = 200
_HUGE = 1e12  # times the lam that matches the gradient: as good as infinite


class GradientMinimizer(Minimizer):
    """FISTA with a backtracking line search. Momentum restarts whenever it points uphill."""

    def __init__(self, hessian: Hessian, regularizer: Any) -> None:
        super().__init__(hessian, regularizer)
        self.curvature = float(hessian.diagonal.max(initial=0)) or 1.0

    def solve(self, quadratic: Quadratic, lams: Array, start: Array, tolerance: float) -> Array:
        path, tolerance = [], max(tolerance, 1e-14 * quadratic.constant)
        for lam in lams:
            start = self._minimize(quadratic, float(lam), start, tolerance)
            path.append(start)
        return np.array(path)

    def _minimize(self, quadratic: Quadratic, lam: float, coef: Array, tolerance: float) -> Array:
        descent = quadratic.linear - self.hessian.times(coef)
        ahead, pull, age = coef, descent, 0
        for count in range(_MOST_STEPS):
            new, after = self._step(quadratic, lam, ahead, pull)
            resting = np.abs(new - ahead).max() <= 1e-15 * np.abs(new).max()
            if resting or count % _CHECK_EVERY == 0:
                checkpoint()
                # A flat Newton model can fall without end. Its step is rejected, however exact.
                resting |= np.vdot(new, quadratic.linear + after) > _RUNAWAY * quadratic.constant
                fit = new[None], np.array([lam]), after[None]
                if resting or quadratic.certify(self.regularizer, *fit)[1][0] <= tolerance:
                    break
            move = new - coef
            age = 0 if np.vdot(ahead - new, move) > 0 else age + 1
            momentum = age / (age + 3)
            ahead, pull = new + momentum * move, after + momentum * (after - descent)
            coef, descent = new, after
        return new

    def _step(
        self, quadratic: Quadratic, lam: float, at: Array, pull: Array
    ) -> tuple[Array, Array]:
        """Return the proximal step from ``at``, and the descent there."""
        while True:
            new = self.regularizer.prox(at + pull / self.curvature, lam / self.curvature)
            move, after = new - at, quadratic.linear - self.hessian.times(new)
            length = np.vdot(move, move)
            rounding = length <= 1e-26 * np.vdot(new, new)
            if rounding or not np.vdot(move, pull - after) > self.curvature * length:
                return new, after
            self.curvature *= 1.5


@dataclass
class _Descended(Regularizer):
    """A built-in penalty, handed to the gradient method in place of its own minimizer."""

    own: Any

    minimizer: ClassVar[str] = "gradient:GradientMinimizer"

    @property
    def required(self) -> Array:
        return self.own.required

    @property
    def unpenalized(self) -> Array:
        return self.own.unpenalized

    def value(self, coef: Array, lams: Array) -> Array:
        return self.own.value(coef, lams)

    def prox(self, values: Array, step: float) -> Array:
        return self.own.prox(values, step)

    def entry(self, descent: Array) -> Array:
        return self.own.entry(descent)

    def slack(
        self, coef: Array, descent: Array, lams: Array, reach: Array, null: float
    ) -> tuple[Array, Array]:
        return self.own.slack(coef, descent, lams, reach, null)

    def take(self, columns: Array) -> Self:
        return replace(self, own=self.own.take(columns))

    def completed(self, chosen: Array) -> Array:
        return self.own.completed(chosen)

    def df(self, coef: Array) -> Array:
        return self.own.df(coef)


@dataclass(eq=False, repr=False)
class _ByGradient(Penalty):
    own: Penalty

    @property
    def kind(self) -> str:
        return self.own.kind

    def regularizer(self, layout: Layout, scale: Array) -> Regularizer:
        return _Descended(self.own.regularizer(layout, scale))


class GradientPath(PathSolver):
    """The path of a loss's usual driver, with every quadratic minimized by gradient steps."""

    def __init__(self, problems: Sequence[Problem], tol: float) -> None:
        super().__init__(problems, tol)
        self.usual = load(_DRIVERS[problems[0].loss.kind])
        if problems[0].penalty.kind == "proximal":
            self.top = self._checked_top()
        self.driver = self.usual(
            [replace(p, penalty=_ByGradient(p.penalty)) for p in problems], tol
        )

    @property
    def name(self) -> str:
        return "gradient"

    def grid(self) -> Array:
        if self.problems[0].penalty.kind == "proximal":
            return selecting_grid(self.top, self.problems[0].rows.shape)
        return self.usual(self.problems[:1], self.tol).grid()

    def solve(self, lams: Array) -> list[Solution]:
        return self.driver.solve(lams)

    def effective_df(self, solution: Solution) -> Array:
        return self.usual(self.problems[:1], self.tol).effective_df(solution)

    def _checked_top(self) -> float:
        """Return the ``lam`` above which the user's penalty has done all that it can."""
        problem = self.problems[0]
        lasso = self.usual([replace(problem, penalty=Lasso())], self.tol)
        null = lasso.solve(lasso.grid()[:1])[0]
        products, total, weight = problem.rows.sum(
            partial(_descent, problem.loss, null, problem.held_out)
        )
        descent = products - np.outer(problem.scaling.center, total)
        descent *= problem.scaling.gain[:, None] / weight
        penalty, size = problem.regularizer, float(np.abs(descent).max())
        assert isinstance(penalty, Opaque)
        penalty.check(descent if size else descent + 1, size / 2 or 0.5)
        top = _settling(penalty, descent) if size else 0.0
        # Under the root, gradients are divided by the loss.
        return top / (null.loss[0] or 1.0) if problem.loss.kind == "root" else top


_DRIVERS = {
    "quadratic": "least_squares:LeastSquaresPath",
    "root": "root:RootPath",
    "smooth": "newton.path:NewtonPath",
}


def _descent(loss: Any, null: Solution, held_out: int | None, block: Block) -> tuple:
    weights, f = block.training_weights(held_out), null.predict(block)[0]
    if isinstance(loss, DifferentiableLoss):
        slopes = -loss.totals(block.y, f, weights).gradient
    else:
        slopes = (block.y - f) * weights[:, None]
    return block.design.transpose_times(slopes), slopes.sum(axis=0), weights.sum()


def _settling(penalty: Opaque, descent: Array) -> float:
    """Return the step beyond which the proximal map of ``descent`` stays, or all but stays, put."""
    size = max(float(np.abs(descent).max()), 1.0)
    limit = penalty.prox(descent, _HUGE * size)
    whole = np.linalg.norm(descent - limit)

    def first_within(share: float) -> float:
        low, high = np.abs(descent).max() / _HUGE, _HUGE * size
        for _ in range(50):
            step = np.sqrt(low * high)
            near = np.linalg.norm(penalty.prox(descent, step) - limit) <= share * whole
            low, high = (low, step) if near else (step, high)
        return float(high)

    exact, nearly = first_within(1e-9), first_within(1e-2)
    return exact * (1 + 1e-6) if exact <= 100 * nearly else nearly
