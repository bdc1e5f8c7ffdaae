"""A stretch of the path in every fold, from a skeleton of its values to all of them.

A few widely spaced values of ``lam`` are brought near their optima by Newton steps, and then more
between those. The rest start from a cubic through their neighbours' gradients and Hessians, and
borrow a blend of those Hessians, so that most are certified at their first or second trial.
"""

from collections.abc import Callable, Sequence

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.parallel import blas_threads, thread_map
from hoerl.design.rows import MemoryRows, Rows
from hoerl.penalties.separable import Separable
from hoerl.solvers.newton import faces, ledger
from hoerl.solvers.newton.lattice import loops
from hoerl.solvers.newton.lattice.stack import Stack
from hoerl.solvers.newton.ledger import (
    DEPTH,
    ERROR,
    FAILURES,
    GAP,
    LEAST_DAMPING,
    LOSS,
    NULL,
    OPEN,
    RATE,
    SATURATED,
    VALUE,
)
from hoerl.solvers.newton.objective import Objective
from hoerl.solvers.problem import Solution

# Moves are measured by the root of the share of the remaining loss that they explain.
_SKELETONS = ((1.5, 0.1), (0.375, 0.005))  # the spacing in log lam, and the move that may be left
_STALE = 0.03  # the move after which a point takes a new Hessian
_SLOW = 0.2  # the rate of convergence at which it does so too
_MOST_ROUNDS = 40
_PROBE = 4096  # rows
_WORTH_HALVES = 2e7  # operations
_HELD = 2**23  # entries of Hessians, of which about a third are filled in
_SMALL = 5e8  # operations, for which degrees of freedom come from Hessians of their own


def suits(objectives: Sequence[Objective], length: int) -> bool:
    """Say whether ``length`` values of ``lam`` can afford this method's many Hessians."""
    problem = objectives[0].problem
    rows, size = problem.rows, (1 + problem.features) * problem.outputs
    if not (problem.loss.separable and isinstance(problem.regularizer, Separable)):
        return False
    if not problem.features or size > 200 or (rows.is_sparse and rows.shape[0] > _PROBE):
        return False
    if size <= (40 if rows.in_memory else 64) or (length <= 2 and not rows.in_memory):
        return True
    return rows.shape[0] * size**2 <= (1.1e7 if len(objectives) > 1 else 4e6)


def longest(stack: Stack) -> int:
    """Return how many values of ``lam`` a sheet may have."""
    count, _, size = stack.terms.shape
    return min(max(_HELD // (count * size**2), 8), 128)


class Sheet:
    """The state of F problems at L values of ``lam``. Point f L + l is problem f at value l.

    Attributes
    ----------
    trial, expected : ndarray of shape (P, s)
        The next points, and the gradients that their models have there.
    best, anchors : ndarray of shape (2, P, s)
        Points and gradients: the best so far, and those where ``hessians`` were taken.
    ends, shares : ndarray of shape (P, 2) and (P,)
        The points whose Hessians each one blends, and the share of the second.
    drift : ndarray of shape (P,)
        How far each trial is from where its Hessian holds.
    """

    def __init__(self, stack: Stack, rows: Rows, lams: Array, start: Array | None) -> None:
        self.stack, self.rows, self.grid = stack, rows, lams
        self.owner = np.arange(len(stack.objectives)).repeat(len(lams))
        self.lams = np.tile(lams, len(stack.objectives))
        self.cold = start is None
        self.trial = stack.nulls[self.owner] if start is None else start
        count, size = self.trial.shape
        self.expected, self.ledger = np.zeros((count, size)), stack.blank[self.owner]
        self.best, self.anchors = np.zeros((2, 2, count, size))
        self.best[0] = stack.nulls[self.owner]
        self.history = np.empty((count, 1, 3, size))
        self.hessians = np.zeros((count, size, size))
        self.ends, self.shares = np.arange(count).repeat(2).reshape(-1, 2), np.zeros(count)
        self.drift, self.damping = np.full(count, np.inf), np.full(count, LEAST_DAMPING)

    def solve(self) -> list[Solution]:
        """Return each problem's best fits. Some may have missed the tolerance."""
        with blas_threads(1), np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            self._converge()
        shape = len(self.stack.objectives), len(self.grid)
        points = self.best[0].reshape(*shape, *self.stack.shape)
        losses, gaps = self.ledger.T[[LOSS, GAP]].reshape(2, *shape)
        fits = zip(self.stack.objectives, points, losses, gaps, strict=True)
        return [one.solution(own, self.grid, loss, gap) for one, own, loss, gap in fits]

    def nearest(self, lams: Array) -> Array:
        """Return each problem's fits at the values nearest to ``lams``, to start those from."""
        nearest = np.abs(self.grid - lams[:, None]).argmin(axis=1)
        points = self.best[0].reshape(len(self.stack.objectives), len(self.grid), -1)
        return points.take(nearest, axis=1).reshape(-1, points.shape[2])

    def shrinkage(self) -> Array:
        """Return the degrees of freedom that a ridge term takes from the first problem's fits."""
        stack, index = self.stack, np.arange(len(self.grid))
        if self.rows.in_memory and self.rows.shape[0] * self.hessians[index].size < _SMALL:
            every = np.full(len(index), True)
            _, packed = stack.evaluate(self.rows, self.owner[index], self.best[0, index], every)
            self._anchor(index, packed)
        left, right = self.hessians[self.ends[index].T]
        first = 0 if stack.objectives[0].has_intercept else stack.outputs
        systems = (left + self.shares[index, None, None] * (right - left))[:, first:, first:]
        ridge = self.grid[:, None] * stack.terms[0, 1, first:]
        diagonal = np.einsum("lii->li", systems)
        diagonal += ridge + 1e-13 * diagonal + (diagonal + ridge == 0)
        lost = np.einsum("lii,li->li", np.linalg.inv(systems), ridge)
        return np.vecdot(lost, self.best[0, index, first:] != 0)

    def _converge(self) -> None:
        logs = np.log(np.maximum(self.grid, 1e-300))
        known = np.zeros(len(logs), dtype=bool)
        for spacing, near in _SKELETONS:
            wanted = np.diff((logs[0] - logs) // spacing, prepend=-1) > 0
            wanted[-1] = True
            if known.any():
                self._admit(known, wanted & ~known)
            elif self.cold:
                self._pilot(np.flatnonzero(wanted), near)
            if known.any() and wanted.mean() < 0.6:
                self.drift[self._points(wanted & ~known)] = np.inf
            known |= wanted
            if not known.all():
                self._approach(self._points(known), near)
        self._admit(known, ~known)
        for _ in range(_MOST_ROUNDS):
            index = np.flatnonzero(self.ledger[:, OPEN])
            if not len(index):
                break
            self._round(index, self.drift[index] > _STALE, True)

    def _pilot(self, index: Array, near: float) -> None:
        """Start every problem from the first one's fits, to a sample if the rows are many."""
        pilot, stack = self, self.stack
        if self.rows.shape[0] > 4 * _PROBE:
            pilot = Sheet(stack, MemoryRows(self.rows.probe(_PROBE)), self.grid, None)
            pilot.ledger[:, VALUE] = np.inf
        pilot._approach(index, near)
        trials = self.trial.reshape(len(stack.terms), len(self.grid), -1)
        trials[:, index] = pilot.trial[index].clip(stack.terms[:, 2:3], stack.terms[:, 3:4])

    def _points(self, marked: Array) -> Array:
        return np.flatnonzero(np.tile(marked, len(self.stack.objectives)))

    def _approach(self, index: Array, near: float) -> None:
        """Take Newton steps until what is left of each move is ``near``."""
        for _ in range(_MOST_ROUNDS):
            index = index[~(self.drift[index] <= near)]
            if not len(index):
                break
            self._round(index, np.full(len(index), True), False)

    def _admit(self, known: Array, new: Array) -> None:
        """Take the first step at ``new`` values, from between their ``known`` neighbours."""
        if not new.any():
            return
        index, nodes = self._points(new), self._points(known)
        ends = nodes[np.add.outer(np.searchsorted(nodes, index), [-1, 0])]
        high, low = self.lams[ends.T]
        shares = (high - self.lams[index]) / np.maximum(high - low, 1e-300)
        self.ends[index], self.shares[index], self.drift[index] = ends, shares, 0.0

        def start(half: slice) -> None:
            origins = loops.interpolate(self.anchors, self.hessians, ends[half], shares[half])
            self._step(index[half], origins, self.ledger[ends[half, 1], VALUE])

        self._halves(index, start)

    def _halves(self, index: Array, task: Callable[[slice], None]) -> None:
        """Do a task on some points. Where the rows are too few to share, threads share folds."""
        (n, p), owner = self.rows.shape, self.owner[index]
        middle = int(np.searchsorted(owner, owner[len(index) // 2]))
        work = len(index) * (n * (4 * p + 200) + 2 * self.trial.shape[1] ** 3)
        if middle and self.rows.in_memory and n <= _PROBE and work > _WORTH_HALVES:
            thread_map(task, [slice(middle, None), slice(middle)])
        else:
            task(slice(None))

    def _round(self, index: Array, curved: Array, certifies: bool) -> None:
        self._halves(index, lambda half: self._try(index[half], curved[half], certifies))

    def _try(self, index: Array, curved: Array, certifies: bool) -> None:
        """Evaluate some trials, keep those that are better, and prepare the next."""
        stack, owner, lams = self.stack, self.owner[index], self.lams[index]
        trial, packed = stack.evaluate(self.rows, owner, self.trial[index], curved)
        penalty = stack.penalty(owner, trial.points, lams)
        gap = stack.gap(owner, trial, lams, penalty) if certifies else np.full(len(lams), np.inf)
        misfit = (trial.gradient - self.expected[index]) * stack.units[owner]
        trials = np.array([trial.points, trial.gradient, misfit])
        figures = np.array([trial.loss, trial.loss + penalty, gap])
        self.ledger[index, DEPTH] = 0
        ledger.record(self.ledger, self.best, self.history, index, trials, figures, stack.tol)

        rows = self.ledger[index]
        kept = rows[:, FAILURES] == 0
        if (renewed := kept & curved).any():
            self._anchor(index[renewed], packed[kept[curved]])
        self.drift[index[kept & ~curved & (rows[:, RATE] > _SLOW)]] = np.inf
        damping = self.damping[index]
        raised = np.where(rows[:, FAILURES] > 1, (30 * damping).clip(1e-3, 1e8), damping)
        self.damping[index] = np.where(kept, np.maximum(damping / 10, LEAST_DAMPING), raised)
        going = index[rows[:, OPEN] > 0]
        self._step(going, self.best.take(going, axis=1), self.ledger[going, VALUE])
        if not kept.all():
            self._retreat(index[~kept])

    def _anchor(self, index: Array, packed: Array) -> None:
        self.stack.unpack(packed, self.owner[index], index, self.hessians)
        self.anchors[:, index] = self.best[:, index]
        self.ends[index], self.shares[index], self.drift[index] = index[:, None], 0.0, 0.0

    def _step(self, index: Array, origins: Array, values: Array) -> None:
        stack, owner = self.stack, self.owner[index]
        null = stack.blank[owner, NULL]
        left = ((values - stack.blank[owner, SATURATED]) / null).clip(1e-30, 1)
        damping = self.damping[index] * stack.curvature[owner] * left
        model = self.hessians, self.ends[index], self.shares[index], damping
        found = faces.on_blends(origins, *model, stack.terms, owner, self.lams[index])
        curved = np.vecdot(*(found - origins))
        # A model that promises more than is left to explain has lost its curvature.
        move = np.sqrt(np.abs(curved) / (2 * left * null))
        if (wild := move > 2).any():
            moves = found[0, wild] - origins[0, wild]
            found[0, wild] = origins[0, wild] + moves * (2 / move[wild, None]) ** 2
        self.trial[index], self.expected[index] = found
        self.drift[index] += move

    def _retreat(self, index: Array) -> None:
        """Shorten the trials that follow a failure. A start that fails gives way to the null."""
        best, unstarted = self.best[0, index], self.ledger[index, ERROR] == np.inf
        shorter = best + 0.25 ** self.ledger[index, FAILURES, None] * (self.trial[index] - best)
        self.trial[index], self.drift[index] = np.where(unstarted[:, None], best, shorter), np.inf
        self.ledger[index[unstarted], VALUE] = np.inf
