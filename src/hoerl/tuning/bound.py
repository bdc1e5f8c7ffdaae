"""The constraint form: the lam at which the penalty reaches a given bound."""

from dataclasses import replace

import numpy as np

from hoerl.core.arrays import Array
from hoerl.solvers.problem import PathSolver, Solution

_STRETCH = 10  # values of lam solved at a time


def solve_bounded(solver: PathSolver, bound: float) -> Solution:
    """Return the fit that minimizes the loss while its penalty is at most ``bound``."""
    problem = solver.problems[0]

    def excess(solution: Solution) -> Array:
        coef = solution.coef_on(np.arange(problem.features)) * problem.scaling.scale[:, None]
        return problem.penalty.bounded_value(problem.regularizer, coef) - bound

    def fit(lam: float) -> Solution:
        return solver.solve(np.array([lam]))[0]

    top = float(solver.grid()[0])
    inside = fit(top)
    for _ in range(40):
        if excess(inside)[0] <= 0:
            break
        top *= 1e4
        inside = fit(top)
    else:
        if excess(inside)[0] > 1e-100:
            raise ValueError(f"No coefficients between lower and upper meet bound={bound:g}.")
    if excess(inside)[0] >= 0:
        return inside

    for lams in (top * 0.7 ** np.arange(1, 8 * _STRETCH + 1)).reshape(-1, _STRETCH):
        stretch = Solution.joined([inside, solver.solve(lams)[0]])
        crossed = np.flatnonzero(excess(stretch) > 0)
        if len(crossed):
            inside, outside = stretch.at([crossed[0] - 1]), stretch.at([crossed[0]])
            break
        inside = stretch.at([-1])
    else:
        unpenalized = fit(0.0)
        return unpenalized if excess(unpenalized)[0] <= 0 else inside

    # Secant steps land exactly on a linear piece; bisection in between guards the other cases.
    for step in range(80):
        below, above = excess(inside)[0], excess(outside)[0]
        high, low = inside.lam[0], outside.lam[0]
        share = below / (below - above)
        if min(-below, above) <= 1e-13 * bound or high - low <= 1e-11 * high:
            break
        trial = fit(high + (low - high) * (0.5 if step % 2 else share))
        inside, outside = (trial, outside) if excess(trial)[0] <= 0 else (inside, trial)

    # Where the penalty jumps at one lam, every blend of the two fits is optimal there.
    both, shares = Solution.joined([inside, outside]), np.array([[1 - share, share]])
    blended = ("lam", "coef", "intercept", "loss", "objective", "gap")
    nearest = both.at([round(share)])
    if min(-below, above) <= 1e-13 * bound:
        return nearest
    return replace(nearest, **{k: np.tensordot(shares, getattr(both, k), 1) for k in blended})
