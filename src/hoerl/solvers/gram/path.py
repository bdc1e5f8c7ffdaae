"""The path of an exact kernel machine in every fold, and the choice of its algorithm."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from hoerl.core import progress
from hoerl.core.arrays import Array
from hoerl.core.parallel import thread_map
from hoerl.design.gram import Grams
from hoerl.design.pivoting import randomly_pivoted
from hoerl.design.rows import Block
from hoerl.solvers.gram.features import FeatureMachine
from hoerl.solvers.gram.machine import GramSolution, Machine
from hoerl.solvers.problem import PathSolver, Problem, Solution
from hoerl.solvers.table import Route

_KEPT_VALUES = 2**26  # of all folds' Gram matrices; beyond it each is built again when needed

Start = Callable[[list[Problem], float], PathSolver]
Build = Callable[[Problem, Array, float], Machine]


@dataclass(frozen=True)
class GramRoute(Route):
    """A route for linear ridge problems, taken to a Gram matrix.

    Attributes
    ----------
    direct : bool
        Whether an algorithm that works on the Gram matrix itself may replace the route's own.
    tuning : str
        The method that the solver must serve, or "fixed" for a single ``lam``.
    """

    direct: bool = True
    tuning: str = "cv"

    def start(self, problems: list[Problem], tol: float) -> PathSolver:
        return GramPath(problems, tol, self._machine(problems[0]))

    def _machine(self, problem: Problem) -> Build:
        if self.direct and problem.loss.kind == "kinked":
            from hoerl.solvers.gram.kinked import KinkedMachine

            return KinkedMachine
        gram = problem.rows.whole().design.grams.whole
        if self.direct and problem.loss.kind == "quadratic" and not _has_low_rank(gram):
            from hoerl.solvers.gram.ridge import CholeskyMachine, TridiagonalMachine

            return CholeskyMachine if self.tuning == "fixed" else TridiagonalMachine
        if self.direct and problem.loss.kind == "smooth" and self.tuning == "cv":
            return partial(FeatureMachine if _has_low_rank(gram) else _smooth, start=super().start)
        return partial(FeatureMachine, start=super().start)


def _smooth(problem: Problem, weights: Array, tol: float, start: Start) -> Machine:
    from hoerl.solvers.gram.smooth import SmoothMachine

    machine = FeatureMachine if problem.held_out is None else SmoothMachine
    return machine(problem, weights, tol, start)


def _has_low_rank(gram: Array) -> bool:
    n = len(gram)
    limit = min(n // 2, max(n // 4, 200))
    factor = randomly_pivoted(gram.__getitem__, gram.diagonal(), np.ones(n), limit, 0)
    return not factor.residual.any()


class GramPath(PathSolver):
    """Runs a machine for each problem. The design is a `GramDesign`."""

    def __init__(self, problems: Sequence[Problem], tol: float, build: Build) -> None:
        super().__init__(problems, tol)
        design = problems[0].rows.whole().design
        self.grams: Grams = design.grams
        n = design.shape[1]
        self.machines = [
            build(problem, np.bincount(design.positions, problem.weights, n), tol)
            for problem in problems
        ]
        self.keeps = len(problems) * n**2 <= _KEPT_VALUES
        self.kept: dict[Machine, Array] = {}

    @property
    def name(self) -> str:
        return self.machines[0].name

    def grid(self) -> Array:
        return self.machines[0].grid(self._gram(self.machines[0]))

    def solve(self, lams: Array) -> list[Solution]:
        def one(machine: Machine) -> GramSolution:
            solution = machine.solve(self._gram(machine), lams)
            progress.advance(len(lams))
            return solution

        solutions = thread_map(one, self.machines, 1e3 * len(self.grams.block) ** 2)
        return [
            solution.plain() if problem.held_out is None else solution
            for problem, solution in zip(self.problems, solutions, strict=True)
        ]

    def _gram(self, machine: Machine) -> Array:
        if machine in self.kept:
            return self.kept[machine]
        gram = self.grams.trained_on(machine.weights)
        if self.keeps:
            self.kept[machine] = gram
        return gram

    def effective_df(self, solution: Solution) -> Array:
        return self.machines[0].effective_df(solution)

    def leave_one_out(self, solution: Solution) -> Callable[[Block], Array]:
        return self.machines[0].leave_one_out(solution)

    def log_determinant(self, lams: Array) -> tuple[Array, int]:
        return self.machines[0].log_determinant(lams)
