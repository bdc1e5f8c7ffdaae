"""The pilot fits of the adaptive lasso."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hoerl.core import progress
from hoerl.core.parallel import thread_map
from hoerl.penalties.adaptive import AdaptiveLasso
from hoerl.solvers.problem import PathSolver, Problem, selecting_grid

_STRIDE = 9  # the pilot needs only the end of its path


def after_pilots(
    start: Callable[[list[Problem], float], PathSolver], problems: list[Problem], tol: float
) -> PathSolver:
    """Start a lasso solver on the problems, each weighted by a fit to its own training rows."""
    penalty = problems[0].penalty
    assert isinstance(penalty, AdaptiveLasso)

    def weighted(problem: Problem) -> Problem:
        pilot = replace(problem, penalty=penalty.pilot)
        solver = start([pilot], tol)
        lams = selecting_grid(float(solver.grid()[0]), problem.rows.shape)[::_STRIDE].copy()
        progress.expect(len(lams))
        coef = solver.solve(lams)[0].at([-1]).coef_on(np.arange(problem.features))[0]
        coef = coef * pilot.scaling.scale[:, None]
        return replace(problem, penalty=penalty.after(coef, problem.layout))

    # The first pilot leaves the moments of all folds behind for the others.
    first, (n, p) = weighted(problems[0]), problems[0].rows.shape
    return start([first, *thread_map(weighted, problems[1:], 100.0 * n * p)], tol)
