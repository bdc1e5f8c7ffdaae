"""The trend filter along a grid, in every fold."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from hoerl.core import progress
from hoerl.core.arrays import Array
from hoerl.core.parallel import thread_map
from hoerl.design.rows import Block
from hoerl.solvers.problem import PATH_LENGTH, PathSolver, Problem, Solution
from hoerl.solvers.trend.active_set import Signal
from hoerl.solvers.trend.curve import Curve

_PROBES = 120


@dataclass
class _Curves(Solution):
    """Fits that predict from their curves; they have no coefficients of features."""

    curves: list[Curve] = field(default_factory=list)

    def predict(self, block: Block) -> Array:
        x = block.design.dense()[:, 0]
        return np.array([curve(x) for curve in self.curves])[..., None]


class TrendPath(PathSolver):
    """Takes problems whose rows have one feature, x.

    Attributes
    ----------
    curves : dict
        The first problem's curve at each ``lam`` so far.
    """

    def __init__(self, problems: Sequence[Problem], tol: float, order: int) -> None:
        super().__init__(problems, tol)
        block = problems[0].rows.whole()
        x, y = block.design.dense()[:, 0], block.y[:, 0]
        ranked = np.argsort(x, kind="stable")

        def signal(problem: Problem) -> Signal:
            weights = block.training_weights(problem.held_out)
            kept = ranked[weights[ranked] > 0]
            return Signal(x[kept], y[kept], weights[kept], order)

        self.work = 2e3 * len(x)  # short signals spend their time in Python
        self.signals = thread_map(signal, problems, self.work)
        self.curves: dict[float, Curve] = {}

    def grid(self) -> Array:
        """Return values from the plain polynomial down to a curve that clearly follows the noise.

        No fixed range would do: the useful one spans about n^(order + 1/2).
        """
        signal, n = self.signals[0], self.problems[0].rows.shape[0]
        top = lam = signal.top * (1 + 1e-9) or 1.0
        noise = signal.noise() * (1 + 2 / np.sqrt(n))
        best, best_df = np.inf, 0
        for _ in range(_PROBES):
            trend = signal.solve(lam / 2 ** (signal.order + 1))
            if trend.gap > 1e-3 * self.tol and lam < top:  # rounding would soon spoil the fits
                break
            lam /= 2 ** (signal.order + 1)
            gcv = trend.loss / max(1 - trend.df / n, 1e-6) ** 2
            best, best_df = min((best, best_df), (gcv, trend.df))
            overfits = trend.df > 2 * best_df + 20 and trend.loss <= noise
            if overfits or trend.loss - signal.within <= 1e-12 * signal.null:
                break
        return np.geomspace(top, lam, PATH_LENGTH)

    def solve(self, lams: Array) -> list[Solution]:
        solutions = thread_map(lambda signal: _follow(signal, lams), self.signals, self.work)
        self.curves |= zip(lams.tolist(), solutions[0].curves, strict=True)
        return list(solutions)

    def effective_df(self, solution: Solution) -> Array:
        """Rule out fits near interpolation, where no criterion holds."""
        most = max(self.problems[0].rows.shape[0] / 2, solution.df.min())
        return np.where(solution.df > most, np.inf, solution.df)


def _follow(signal: Signal, lams: Array) -> _Curves:
    trends = []
    for lam in lams:
        trends.append(signal.solve(float(lam)))
        progress.advance()
    figures = np.array([(t.loss, t.objective, t.gap, t.df - 1) for t in trends]).T
    none = np.empty(0, np.intp), np.empty((len(lams), 0, 1)), np.zeros((len(lams), 1))
    loss, objective, gap, df = figures
    return _Curves(lams, *none, loss, objective, gap, df, [trend.curve for trend in trends])
