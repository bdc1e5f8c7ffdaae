"""The best subsets of several sizes, searched anew in every fold."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hoerl.core import progress
from hoerl.core.arrays import Array
from hoerl.core.parallel import thread_count, thread_map
from hoerl.design.coarse import Coarse
from hoerl.solvers.gram_rows import GramRows, gram_rows, prepare, solution_of
from hoerl.solvers.problem import PathSolver, Problem, Solution, relative
from hoerl.solvers.subsets.orthogonal import OrthogonalSearch, nearly_collinear, root_of
from hoerl.solvers.subsets.rough_rows import RoughRows
from hoerl.solvers.subsets.search import Search
from hoerl.solvers.subsets.stepwise import Leaders

_FOLD = 0.2  # the share of a limited budget that a fold gets, since its models need no proof
_HEAD_START = 1e8  # for the search on a Gram matrix whose proof would not hold
_WORTH_ROUNDING = 12  # columns in a model, whose rows repay making a coarse copy of X


class SubsetSolver(PathSolver):
    """Its ``lam`` is the number of units left out, which falls as models grow, like any ``lam``.

    A gap is the distance from a model's loss to the bound on those of its size.

    Attributes
    ----------
    leaders : Leaders
        Those of the first problem.
    """

    leaders: Leaders

    def __init__(
        self, problems: Sequence[Problem], tol: float, search: Search, deadline: float
    ) -> None:
        super().__init__(problems, tol)
        self.search, self.deadline = search, deadline
        self.whole = prepare(problems, search.rows_needed)
        self.sees_all = self.whole or search.method in ("exhaustive", "backward")
        first, self.coarse = problems[0], None
        if not (self.sees_all or first.rows.is_sparse) and search.sizes[-1] >= _WORTH_ROUNDING:
            design = first.rows.whole().design
            self.coarse = Coarse(design, first.weights, first.scaling.center, _unit_gain(first))
        everything = np.arange(first.features)
        self.blurred = self.sees_all and nearly_collinear(first, *self._gram(0), everything)

    def grid(self) -> Array:
        return self.search.free - self.search.sizes.astype(np.float64)

    def solve(self, lams: Array) -> list[Solution]:
        search = replace(self.search, sizes=self.search.free - lams.astype(np.intp))
        threads, p = thread_count(), self.problems[0].features

        def one(k: int) -> Solution:
            # Searches run from the last fold to the first problem, which inherits unused time.
            now, own = time.monotonic(), replace(search, budget=search.budget * (_FOLD if k else 1))
            deadline = now + (self.deadline - now) / (k // threads + 1)
            solution, leaders = self._search(k, own, lams, deadline)
            if k == 0:
                self.leaders = leaders
            progress.advance(len(lams))
            return solution

        compiled = p > 200 or (search.method == "exhaustive" and p > 24)  # else Python dominates
        return thread_map(one, reversed(range(len(self.problems))), 1e12 * compiled)[::-1]

    def concentrate(self, solution: Solution, position: int) -> Solution:
        """Search one size of the first problem again, alone, which prunes far more than all do."""
        lams = solution.lam[[position]]
        size = self.search.free - int(lams[0])
        search = replace(self.search, sizes=np.array([size]))
        fit, leaders = self._search(0, search, lams, self.deadline)
        worse = fit.loss[0] > solution.loss[position] * (1 + 1e-9)
        if worse or fit.gap[0] >= solution.gap[position]:
            return solution
        for name in ("member", "error", "bound"):
            getattr(self.leaders, name)[size] = getattr(leaders, name)[size]
        before, after = solution.at(slice(position)), solution.at(slice(position + 1, None))
        return Solution.joined([before, fit, after])

    def _gram(self, k: int) -> tuple[GramRows, Array]:
        """Return the Gram matrix of columns with a mean square of 1, and what scales them to it."""
        problem, gain = self.problems[k], _unit_gain(self.problems[k])
        gram = gram_rows(problem, gain, self.whole)
        return RoughRows(gram, problem, gain, self.coarse) if self.coarse else gram, gain

    def _search(
        self, k: int, search: Search, lams: Array, deadline: float
    ) -> tuple[Solution, Leaders]:
        problem, (gram, gain) = self.problems[k], self._gram(k)
        budget = min(search.budget, _HEAD_START) if self.blurred else search.budget
        leaders = replace(search, budget=budget).run(gram, deadline)
        member, unit_of = leaders.member[search.sizes], problem.layout.source
        columns = np.flatnonzero(np.take(member.any(axis=0), unit_of))
        if self.blurred or (not self.sees_all and nearly_collinear(problem, gram, gain, columns)):
            seen = np.arange(problem.features) if self.blurred else columns
            exact = OrthogonalSearch(root_of(problem, gain, seen), search.starts, leaders)
            if self.blurred:
                exact.run(
                    search.sizes, deadline, search.budget if search.method == "exhaustive" else 0
                )
            fits = map(exact.fit, leaders.member[search.sizes])
            coef, ranks, errors = map(np.array, zip(*fits, strict=True))
            if not self.blurred:  # the other columns are unseen, so only the empty model is proven
                leaders.error[search.sizes] = errors
                leaders.bound[0], leaders.bound[1:] = leaders.error[0], 0.0
            columns = np.flatnonzero(coef.any(axis=0))
            solution = solution_of(problem, gram, gain, lams, columns, coef[:, columns])
            solution.loss = solution.objective = errors / 2
        else:
            coef, ranks = gram.least_squares(columns, member[:, unit_of[columns]])
            solution = solution_of(problem, gram, gain, lams, columns, coef)
        solution.df = ranks.astype(np.float64)
        gap = (leaders.error[search.sizes] - leaders.bound[search.sizes]).clip(0)
        solution.gap = relative(gap, gram.diagonal[-1])
        return solution, leaders


def _unit_gain(problem: Problem) -> Array:
    return problem.scaling.gain / np.where(problem.scaling.norm > 0, problem.scaling.norm, 1.0)
