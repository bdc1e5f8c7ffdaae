"""The lasso on many sparse columns, by alternate gradient steps on coefficients and duals.

This is the primal-dual hybrid gradient method. Each step is reflected and drawn towards an anchor
(Halpern's iteration), and the anchor moves whenever progress slows, which makes convergence linear.
A step costs the non-zeros of the rows near their kinks, where a basis would be a dense matrix.
"""

from typing import NamedTuple

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.jit import jit
from hoerl.core.parallel import checkpoint
from hoerl.design.sparse import SparseDesign
from hoerl.penalties.separable import Separable
from hoerl.solvers.kinked.kinks import Kinks
from hoerl.solvers.kinked.task import Answer, Method, Task

_STEPS, _ROUNDS = 100, 2000  # a round is so many steps, then a look at all rows and columns
_ENOUGH, _SOME, _OVERDUE = 0.2, 0.8, 0.36  # when the anchor moves: see ``_is_due``


class _Side(NamedTuple):
    """The coefficients or the duals. ``feasible`` is the end of the last plain step."""

    point: Array
    anchor: Array
    feasible: Array
    rate: Array  # each variable's step size, up to a common factor

    @classmethod
    def at(cls, start: Array, rate: Array) -> "_Side":
        return cls(start.copy(), start.copy(), start.copy(), rate)

    def distance(self, other: Array) -> float:
        """Return how far the feasible point is from another."""
        return float(np.sqrt((self.feasible - other) ** 2 @ (1 / self.rate.clip(1e-300))))


class Saddle(Method):
    """Minimize a kinked loss plus a separable penalty, on all the columns of a sparse design."""

    name = "primal-dual"

    def __init__(self, task: Task, coef: Array, dual: Array) -> None:
        Z, penalty, (_, low, high) = task.features, task.penalty, task.kinks
        assert isinstance(penalty, Separable)
        assert isinstance(Z.design, SparseDesign)
        self.task, self.coef, self.dual, X = task, coef, dual, Z.design.by_row
        compressed = X.indptr.astype(np.uint64), X.indices.astype(np.uint32), X.data.astype(float)
        self.matrix = (*compressed, Z.center, Z.gain, Z.level)
        ends = zip(penalty.arrays, (0.0, 0.0, -np.inf, np.inf), strict=True)
        self.terms = tuple(np.append(array, end) for array, end in ends)
        self.coef_rate = np.append(task.spread**-2.0, 1.0)
        lengths = np.sqrt(X.power(2) @ (Z.gain / task.spread) ** 2 + 1)
        self.dual_rate = (high - low) / lengths * lengths.mean()
        self.balance = 1 / task.scale  # the step size of the duals over that of the coefficients
        self.norm = self._norm()

    def minimize(self, lam: float, columns: Array) -> Answer:
        task, Z, (target, low, high) = self.task, self.task.features, self.task.kinks
        coef, dual = _Side.at(self.coef, self.coef_rate), _Side.at(self.dual, self.dual_rate)
        changes: list[float] = []  # the length of each round's last step, since the anchor moved
        before = np.full(len(target), np.inf)
        for done in range(_ROUNDS):
            checkpoint()
            residual, descent = target - Z.times(coef.feasible), Z.transpose_times(dual.feasible)
            answer = coef.feasible, residual, dual.feasible
            if task.gap(lam, answer, descent) <= 0.9 * task.tol * task.null:
                break
            if _is_due(changes, done):
                ratio = dual.distance(dual.anchor) / (coef.distance(coef.anchor) or np.inf)
                self.balance = np.sqrt(self.balance * ratio) or self.balance
                coef, dual = (_Side.at(side.feasible, side.rate) for side in (coef, dual))
                changes = []
            margin, before = 2 * np.sqrt(np.mean((residual - before) ** 2)), residual
            resting = np.where(dual.anchor >= high, residual > margin, residual < -margin)
            resting &= (dual.point == dual.anchor) & ((dual.anchor <= low) | (dual.anchor >= high))
            rows = np.flatnonzero(~resting & task.kinks.used).astype(np.uint64)
            sizes = 1 / (self.norm * self.balance), self.balance / self.norm
            state = coef, dual, Z.design.transpose_times(dual.point), _STEPS * len(changes)
            changes.append(_steps(self.matrix, task.kinks, self.terms, lam, sizes, rows, state))
        self.coef, self.dual = coef.feasible, dual.feasible
        return self.coef, target - Z.times(self.coef), self.dual

    def _norm(self) -> float:
        """Return a little more than the norm of the features, in the metric of the rates."""
        Z, root, square = self.task.features, np.sqrt(self.coef_rate), 1.0
        leading = np.random.default_rng(0).standard_normal(len(root))
        for _ in range(60):
            image = root * Z.transpose_times(self.dual_rate * Z.times(root * leading))
            square = float(np.linalg.norm(image)) or 1.0
            leading = image / square
        return 1.03 * np.sqrt(square)


def _is_due(changes: list[float], rounds: int) -> bool:
    """Tell whether the steps since the anchor have shrunk enough, stalled or gone on for long."""
    if len(changes) < 2:
        return False
    stalled = changes[-2] < changes[-1] < _SOME * changes[0]
    return changes[-1] < _ENOUGH * changes[0] or stalled or len(changes) > _OVERDUE * rounds


@jit
def _steps(
    matrix: tuple, kinks: Kinks, terms: tuple, lam: float, sizes: tuple, rows: Array, state: tuple
) -> float:
    """Step the coefficients and the duals of ``rows``; return the length of the last step.

    ``sums`` is the product of the uncentred columns with the duals, and ``age`` counts the steps
    since the anchor moved.
    """
    starts, columns, values, center, gain, level = matrix
    (l1, l2, lower, upper), (coef, dual, sums, age) = terms, state
    p, total, change = len(gain), dual.point.sum(), 0.0
    scaled, descent = np.empty(p + 1), np.empty(p + 1)
    for step in range(age, age + _STEPS):
        share, change = (step + 1) / (step + 2), 0.0
        for j in range(p):
            descent[j] = (sums[j] - total * center[j]) * gain[j]
        descent[p] = level * total
        for j in range(p + 1):
            size, old = sizes[0] * coef.rate[j], coef.point[j]
            moved, dead = old + size * descent[j], size * lam * l1[j]
            moved = (moved - min(max(moved, -dead), dead)) / (1 + size * lam * l2[j])
            coef.feasible[j] = moved = min(max(moved, lower[j]), upper[j])
            scaled[j] = 2 * moved - old
            coef.point[j] = coef.anchor[j] + share * (scaled[j] - coef.anchor[j])
            change += (moved - old) ** 2 / size
        constant = level * scaled[p]
        for j in range(p):
            scaled[j] *= gain[j]
            constant -= center[j] * scaled[j]
        for i in rows:
            residual, old = kinks.target[i] - constant, dual.point[i]
            first, last = starts[i], starts[i + np.uint64(1)]
            for entry in range(first, last):
                residual -= values[entry] * scaled[columns[entry]]
            size = sizes[1] * dual.rate[i]
            dual.feasible[i] = moved = min(max(old + size * residual, kinks.low[i]), kinks.high[i])
            dual.point[i] = dual.anchor[i] + share * (2 * moved - old - dual.anchor[i])
            shift = dual.point[i] - old
            total, change = total + shift, change + (moved - old) ** 2 / size
            for entry in range(first, last):
                sums[columns[entry]] += shift * values[entry]
    return np.sqrt(change)
