"""Paths of linear fits under the quantile and hinge losses."""

from collections.abc import Sequence

import numpy as np

from hoerl.core import progress
from hoerl.core.arrays import Array
from hoerl.core.parallel import thread_map
from hoerl.losses.kinked import KinkedLoss
from hoerl.solvers.kinked.features import Features
from hoerl.solvers.kinked.kinks import Kinks
from hoerl.solvers.kinked.linear import LinearFit, Point
from hoerl.solvers.problem import (
    PathSolver,
    Problem,
    Solution,
    relative,
    selecting_grid,
    shrinking_grid,
)

_KEPT_NUMBERS = 2**24  # larger states than this are rebuilt from their last point when needed


class KinkedPath(PathSolver):
    """Follow each column of f in each problem down the path, independently of the others."""

    def __init__(self, problems: Sequence[Problem], tol: float) -> None:
        super().__init__(problems, tol)
        self.tasks = [(i, k) for i, problem in enumerate(problems) for k in range(problem.outputs)]
        self.fits: dict[tuple[int, int], LinearFit] = {}
        self.last: dict[tuple[int, int], tuple[Point, Array]] = {}
        self.used: str | None = None
        for problem in problems:
            problem.scaling  # noqa: B018  (one pass serves all folds, so do it before any thread)

    @property
    def name(self) -> str | None:
        return self.used

    def grid(self) -> Array:
        problem = self.problems[0]
        tasks = self.tasks[: problem.outputs]
        if problem.regularizer.required.all():
            ends = np.array([self._fit(task).curvatures() for task in tasks])
            return shrinking_grid(ends.max(), ends.min())
        tops = thread_map(lambda task: self._fit(task).top(), tasks, self._work(1))
        return selecting_grid(max(tops), problem.rows.shape)

    def solve(self, lams: Array) -> list[Solution]:
        paths = iter(thread_map(lambda t: self._follow(t, lams), self.tasks, self._work(len(lams))))
        return [
            _solution(problem, lams, [next(paths) for _ in range(problem.outputs)])
            for problem in self.problems
        ]

    def _work(self, length: int) -> float:
        """Threads only pay once the compiled loops outlast the interpreter's share."""
        n, p = self.problems[0].rows.shape
        return 1e4 * length * n * p if n * p > 30_000 else 0.0

    def _fit(self, task: tuple[int, int]) -> LinearFit:
        if task not in self.fits:
            problem, column = self.problems[task[0]], task[1]
            block, scaling, loss = problem.rows.whole(), problem.scaling, problem.loss
            assert isinstance(loss, KinkedLoss)
            weights = block.training_weights(problem.held_out)
            kinks = Kinks.of(loss, block.y, weights, block.offset, column)
            level = float(problem.fit_intercept)
            features = Features(block.design, scaling.center, scaling.gain, level).compact()
            self.fits[task] = LinearFit(
                features, scaling.norm, kinks, problem.regularizer, self.tol, self.last.get(task)
            )
        return self.fits[task]

    def _follow(self, task: tuple[int, int], lams: Array) -> tuple[list[Point], float]:
        fit, points = self._fit(task), []
        for lam in lams:
            points.append(fit.solve(float(lam)))
            progress.advance(1 / self.problems[0].outputs)
        if task == self.tasks[0] and fit.method is not None:
            self.used = fit.method.name
        n, p = fit.task.features.shape
        if len(self.tasks) * n * min(p + 10, max(n, 10)) > _KEPT_NUMBERS:
            self.last[task] = points[-1], self.fits.pop(task).dual
        return points, fit.null


def _solution(problem: Problem, lams: Array, paths: list[tuple[list[Point], float]]) -> Solution:
    """Put the paths of the columns of f side by side."""
    columns = np.unique(np.concatenate([point.columns for path, _ in paths for point in path]))
    coef = np.zeros((len(lams), len(columns), len(paths)))
    for k, (path, _) in enumerate(paths):
        for i, point in enumerate(path):
            coef[i, np.searchsorted(columns, point.columns), k] = point.coef

    def field(name: str) -> Array:
        return np.array([[getattr(point, name) for point in path] for path, _ in paths]).T

    coef, intercept = problem.unscaled(columns, coef, field("intercept"))
    loss, objective, gap, df = (field(k).sum(axis=1) for k in ("loss", "objective", "gap", "df"))
    gap = relative(gap, sum(null for _, null in paths))
    return Solution(lams, columns, coef, intercept, loss, objective, gap, df)
