"""The Dantzig selector along a grid, in every fold."""

from collections.abc import Sequence

import numpy as np

from hoerl.core import progress
from hoerl.core.arrays import Array
from hoerl.core.parallel import thread_map
from hoerl.solvers.dantzig.simplex import Simplex
from hoerl.solvers.gram_rows import gram_rows, prepare, solution_of
from hoerl.solvers.problem import PathSolver, Problem, Solution, selecting_grid


class DantzigPath(PathSolver):
    """With ``refit``, the coefficients are those of least squares on the selected features."""

    def __init__(self, problems: Sequence[Problem], tol: float, refit: bool = False) -> None:
        super().__init__(problems, tol)
        self.refit, whole = refit, prepare(problems)
        # One factor for all features leaves the problem as it is, and the simplex's entries near 1.
        self.units = [float(problem.scaling.norm.max()) or 1.0 for problem in problems]
        self.simplexes = [
            Simplex(gram_rows(problem, problem.scaling.gain / unit, whole))
            for problem, unit in zip(problems, self.units, strict=True)
        ]

    def grid(self) -> Array:
        return selecting_grid(self.simplexes[0].top * self.units[0], self.problems[0].rows.shape)

    def solve(self, lams: Array) -> list[Solution]:
        work = 100.0 * len(self.problems) * self.problems[0].features ** 2
        return thread_map(lambda k: self._follow(k, lams), range(len(self.problems)), work)

    def _follow(self, k: int, lams: Array) -> Solution:
        simplex, unit = self.simplexes[k], self.units[k]
        fits = []
        for lam in lams:
            fits.append(simplex.solve(lam / unit))
            progress.advance()
        supports, values, gaps = zip(*fits, strict=True)
        columns = np.unique(np.concatenate(supports))
        coef = np.zeros((len(lams), len(columns)))
        for row, support, own in zip(coef, supports, values, strict=True):
            row[columns.searchsorted(support)] = own
        norms, problem = np.abs(coef).sum(axis=1) / unit, self.problems[k]
        if self.refit:
            coef, _ = simplex.gram.least_squares(columns, coef != 0)
        gain = problem.scaling.gain / unit
        solution = solution_of(problem, simplex.gram, gain, lams, columns, coef)
        solution.objective, solution.gap = norms, np.array(gaps)
        return solution
