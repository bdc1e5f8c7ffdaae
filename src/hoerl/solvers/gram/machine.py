"""What a solver on one Gram matrix provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np

from hoerl.core.arrays import Array
from hoerl.design.rows import Block
from hoerl.solvers.problem import Problem, Solution


@dataclass
class GramSolution(Solution):
    """Dual coefficients, with their f on every row: a fold's Gram matrix is not the design's."""

    fitted: Array  # (L, n, K), offset included

    def predict(self, block: Block) -> Array:
        return self.fitted[:, block.design.positions]

    def plain(self) -> Solution:
        return Solution(**{field.name: getattr(self, field.name) for field in fields(Solution)})


class Machine(ABC):
    """Minimizes the mean loss of f = G a + intercept plus ``lam * a'Ga / 2``, for one fold.

    It is handed its Gram matrix at each call, so that those of all folds need not be held at once.

    Attributes
    ----------
    block : Block
        The rows of the Gram matrix.
    weights : ndarray of shape (n,)
        Summing to 1, and 0 where held out.
    """

    name: str

    def __init__(self, problem: Problem, weights: Array, tol: float) -> None:
        self.problem, self.weights, self.tol = problem, weights, tol
        self.block: Block = problem.rows.whole().design.grams.block

    @abstractmethod
    def grid(self, gram: Array) -> Array:
        """Return decreasing values of ``lam``."""

    @abstractmethod
    def solve(self, gram: Array, lams: Array) -> GramSolution:
        """Return the fits at decreasing ``lams``."""

    def effective_df(self, solution: Solution) -> Array:
        """As for `PathSolver`."""
        return solution.df

    def leave_one_out(self, solution: Solution) -> Callable[[Block], Array]:
        """As for `PathSolver`."""
        raise ValueError("tuning='loo' does not apply to this loss; use tuning='cv'.")

    def log_determinant(self, lams: Array) -> tuple[Array, int]:
        """As for `PathSolver`."""
        raise ValueError("tuning='reml' does not apply to this loss; use tuning='cv'.")


def curvature_bound(gram: Array) -> float:
    """Return about the largest eigenvalue of the centred Gram matrix over n, erring upwards."""
    some = gram[:: len(gram) // 256 + 1, :: len(gram) // 256 + 1]
    some = some - some.mean(axis=0)
    return float(np.linalg.norm(some - some.mean(axis=1)[:, None])) / len(some)
