"""The search along a grid of lam, which grows while the best value lies at its edge."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hoerl.core.arrays import Array
from hoerl.solvers.problem import Solution

_GROWTH, _MOST_GROWTHS = 20, 4
_NEGLIGIBLE = 1e-4  # of the range of the scores: an improvement that is not worth another stretch
_THINNING, _STRETCH = 4, 3  # a frugal search takes every fourth value, three at a time


@dataclass
class Trial:
    """The fits to all rows along a grid, with their scores.

    Attributes
    ----------
    cost : ndarray of shape (L,)
        The score, turned so that less is better.
    error : ndarray of shape (L,)
        Its standard error, or NaN.
    gap : ndarray of shape (L,)
        The largest among all the fits behind each score.
    """

    solution: Solution
    cost: Array
    error: Array
    gap: Array

    def then(self, other: "Trial") -> "Trial":
        scores = (
            np.concatenate([getattr(self, k), getattr(other, k)]) for k in ("cost", "error", "gap")
        )
        return Trial(Solution.joined([self.solution, other.solution]), *scores)

    def first(self, count: int) -> "Trial":
        keep = slice(count)
        return Trial(self.solution.at(keep), self.cost[keep], self.error[keep], self.gap[keep])

    def eligible_cost(self, tol: float) -> Array:
        """Return the cost, made infinite where a fit missed ``tol``, unless all did."""
        cost = np.where(np.isnan(self.cost), np.inf, self.cost)
        certified = self.gap <= tol
        return np.where(certified, cost, np.inf) if certified.any() else cost

    def best(self, tol: float, rule: str = "min") -> int:
        """Return the position of the best fit, or of the simplest within one standard error."""
        cost = self.eligible_cost(tol)
        best = int(cost.argmin())
        if rule == "1se" and np.isfinite(self.error[best]):
            return int(np.argmax(cost <= cost[best] + self.error[best]))
        return best


def search(evaluate: Callable[[Array], Trial], grid: Array, tol: float, grow: bool = True) -> Trial:
    """Score a decreasing grid, and extend it while that still improves the score."""
    trial = evaluate(grid)
    for _ in range(_MOST_GROWTHS if grow and len(grid) > 1 else 0):
        cost, lams, best = trial.eligible_cost(tol), trial.solution.lam, trial.best(tol)
        finite = cost[np.isfinite(cost)]
        if 0 < best < len(lams) - 1 or len(finite) < 2 or not lams[-1] > 0:
            break
        inside = cost[min(_GROWTH // 2, len(cost) - 1)] if best == 0 else cost[-_GROWTH // 2 :][0]
        if inside - cost[best] <= _NEGLIGIBLE * min(np.ptp(finite), abs(cost[best]) or np.inf):
            break
        steps = (grid[-1] / grid[0]) ** (np.arange(1, _GROWTH + 1) / (len(grid) - 1))
        if best:
            trial = _extended(trial, evaluate(lams[-1] * steps), tol)
            if len(trial.cost) < len(lams) + _GROWTH:
                break
        elif np.ptp(trial.solution.coef[:2], axis=0).any() and trial.solution.coef[0].all():
            trial = evaluate(lams[0] / steps[::-1]).then(trial)
        else:  # a selecting penalty has nothing left to drop
            break
    return trial


def descend(evaluate: Callable[[Array], Trial], grid: Array, tol: float) -> Trial:
    """Score a thinned grid from the top, and past its end, until the score turns or settles."""
    step = (grid[-1] / grid[0]) ** (_THINNING / (len(grid) - 1))
    lams = grid[0] * step ** np.arange((len(grid) + _GROWTH * _MOST_GROWTHS) // _THINNING)
    trial = evaluate(lams[: 3 * _STRETCH])
    for done in range(3 * _STRETCH, len(lams), _STRETCH):
        cost, best = trial.eligible_cost(tol), trial.best(tol)
        if len(cost) < done or not np.isfinite(cost[-1]):
            break
        noise = np.fmax(trial.error[best], 0.01 * min(abs(cost[best]), np.ptp(trial.cost)))
        turned = best < done - 2 and cost[-1] > cost[best] + noise
        drift = np.ptp(cost[-_STRETCH - 1 :])
        if turned or drift < 10 * _NEGLIGIBLE * min(abs(cost[best]), cost[0] - cost[best] - noise):
            break
        trial = _extended(trial, evaluate(lams[done : done + _STRETCH]), tol)
    return trial


def _extended(trial: Trial, more: Trial, tol: float) -> Trial:
    """Add values that nobody asked for, as far down as rounding lets them be certified."""
    count = int(np.cumprod(more.gap <= tol).sum())
    return trial.then(more.first(count)) if count else trial
