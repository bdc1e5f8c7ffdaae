"""The proximal method of multipliers, for any penalty with a proximal map.

A stage rounds off the kinks of the loss and of the penalty over some width, around the present
multipliers, and minimizes by Newton's method; only rows within that width enter the Hessian. The
multipliers then move. Their fixed point is the exact solution at every width, and a smaller width
only gets there in fewer, harder stages. Each stage moves f less than the one before, so it reads
only the rows that such a move could take to their kinks.
"""

from copy import copy
from typing import Protocol, cast

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.jit import jit
from hoerl.core.parallel import checkpoint
from hoerl.penalties.separable import is_bounded
from hoerl.solvers.kinked.features import Features
from hoerl.solvers.kinked.systems import Metric, newton_step
from hoerl.solvers.kinked.task import Answer, Method, Task

_STAGES, _STEPS = 100, 50
_NEAR, _IDLE_STAGES = 1e-4, 10  # below this gap, so many stages without gain mean rounding
_WIDTH_PER_ROOT_GAP = 0.15
_TRIALS, _LEVEL = 40, 0.1  # a line search ends where the slope is this share of its first
_FIRST_WIDTH, _LEAST_WIDTH = 0.05, 1e-7  # as shares of a typical residual
_STRONGEST = 10  # the forces of a stage, in units of the penalty's
_CLOSE = 0.8  # the least ratio of two values of lam across which the duals keep their course
_SCREENED_ENTRIES = 2**18  # a smaller design is read whole


class Proximable(Protocol):
    """What this method needs of a regularizer, for values of shape (p, 1)."""

    def prox(self, values: Array, step: float) -> Array:
        """Return the b that minimizes ``‖b - values‖² / 2 + step * penalty(b)``."""

    def prox_slope(self, values: Array, step: float) -> tuple[Array, Array, Array]:
        """Return its Jacobian: a diagonal plus u u' for the part u of a vector in each group."""


class Lagrangian(Method):
    """Minimize a kinked loss plus a convex penalty, until the gap on the columns is small."""

    name = "multipliers"

    def __init__(self, task: Task, coef: Array, dual: Array) -> None:
        self.task, self.coef, self.dual = task, coef, dual
        self.first_move = np.inf  # of f, in the first stage of the last call
        self.passed: list[tuple[float, Array]] = []  # the last two values of lam, with their duals

    def minimize(self, lam: float, columns: Array) -> Answer:
        task, slots = self.task.take(columns), np.append(columns, -1)
        stage = _Stage(task, lam, self.coef[slots], self._foreseen(lam))
        answer, gap = stage.certified()
        width, idle = min(_FIRST_WIDTH, _WIDTH_PER_ROOT_GAP * np.sqrt(gap)), 0
        residual, radius = answer[1], 3 * self.first_move
        for number in range(_STAGES):
            if gap <= task.tol / 2 or idle == _IDLE_STAGES:
                break
            while True:
                trial = copy(stage)
                rows = stage.near(residual, radius + 3 * width * task.scale)
                steps, latest = trial.run(width, rows), trial.certified()
                move = float(np.sqrt(np.mean((latest[0][1] - residual) ** 2)))
                if rows is None or move <= radius / 2 + width * task.scale:
                    break
                radius = 4 * move
            stage, residual, radius = trial, latest[0][1], 1.5 * move
            self.first_move = self.first_move if number else move
            factor = 0.2 if steps <= 4 else 0.4 if steps < 15 else 1 if steps < _STEPS else 5
            width = min(max(factor * width, _LEAST_WIDTH), 1.0)
            idle = 0 if latest[1] < gap or gap > _NEAR else idle + 1
            if not idle:
                answer, gap = latest
        self.coef = np.zeros(len(self.coef))
        self.coef[slots], self.dual = answer[0], answer[2]
        self.passed = [*[one for one in self.passed if one[0] > lam][-1:], (lam, self.dual)]
        return self.coef, answer[1], self.dual

    def _foreseen(self, lam: float) -> Array:
        """Return the duals to start from, carried on in a line along a fine path."""
        if len(self.passed) < 2 or not _CLOSE * self.passed[1][0] < lam < self.passed[1][0]:
            return self.dual
        (first, before), (last, dual) = self.passed
        share, (_, low, high) = min((last - lam) / (first - last), 1.0), self.task.kinks
        return np.clip(dual + share * (dual - before), low, high)


class _Stage:
    """The coefficients and the multipliers: ``dual`` for the rows and ``pull`` for the penalty.

    ``sparse`` is the penalty's copy of the coefficients, whose zeros are exact.
    """

    def __init__(self, task: Task, lam: float, coef: Array, dual: Array) -> None:
        self.task, self.lam, self.penalty = task, lam, cast(Proximable, task.penalty)
        self.variance = np.append(task.spread**2, 1.0)
        self.coef, self.dual = coef, dual
        self.sparse = np.append(self.penalty.prox(coef[:-1, None], 0.0), coef[-1])
        self.descent = task.features.transpose_times(dual)
        self.pull = np.append(self.descent[:-1], 0.0)
        n, p = task.features.shape
        force = 3 * (p / n + 1 / np.sqrt(n))
        self.lightness = _lightness(task, lam, force)
        self.balance = self.lightness * force * np.median(self.variance)

    def certified(self) -> tuple[Answer, float]:
        """Return the present answer and its relative gap."""
        task = self.task
        answer = self.sparse, task.kinks.target - task.features.times(self.sparse), self.dual
        return answer, task.gap(self.lam, answer, self.descent) / task.null

    def near(self, residual: Array, radius: float) -> Array | None:
        """Return the rows whose duals may change if f moves by ``radius``, or None for most."""
        if self.task.features.entries < _SCREENED_ENTRIES:
            return None
        _, low, high = self.task.kinks
        rising, falling = self.dual < high, self.dual > low
        rows = np.flatnonzero(rising & (residual > -radius) | falling & (residual < radius))
        return rows if 0 < 2 * len(rows) < len(residual) else None

    def run(self, width: float, rows: Array | None) -> int:
        """Minimize at one width and move the multipliers; return the number of Newton steps.

        Only the duals of ``rows`` change, if those are given.
        """
        task, Z, kinks, start = self.task, self.task.features, self.task.kinks, self.dual
        if rows is not None:
            Z, kinks, start = Z.rows(rows), kinks.take(rows), start[rows]
        target, low, high = kinks
        rounded = width * task.scale
        # Terms that cancel, as those of collinear columns do, are rounded on their own scale.
        swelling = max(np.abs(self.coef[:-1] * task.spread).max(initial=0) / (30 * task.scale), 1)
        self.stiffness, self.firmness = (high - low) / rounded, self.balance / (rounded * swelling)
        self.damping = 0.1 * self.lightness * self.variance * width / (task.scale * swelling)
        coef, dual, descent, decrement = self.coef, start, self.descent, np.inf
        raw = start + self.stiffness * (target - Z.times(coef))
        for steps in range(_STEPS + 1):
            checkpoint()
            before, dual, (sparse, pull) = dual, np.clip(raw, low, high), self._penalized(coef)
            descent = descent + _sparing_product(Z, dual - before)
            if steps == _STEPS or decrement <= 0.05 * self._distance(coef, dual - start, pull):
                break
            force = descent - pull - self.damping * (coef - self.coef)
            bent = np.flatnonzero((raw > low) & (raw < high))
            direction = newton_step(Z.rows(bent), self.stiffness[bent], self._metric(coef), force)
            decrement = force @ direction
            if not decrement > 0:
                break
            rates = Z.times(direction)
            step = self._search(coef, direction, (raw, low, high, dual), rates, descent, decrement)
            coef, raw = coef + step * direction, raw - step * self.stiffness * rates
        self.coef, self.sparse, self.descent = coef, sparse, descent
        self.dual, self.pull = self.dual.copy(), pull
        self.dual[slice(None) if rows is None else rows] = dual
        return steps

    def _penalized(self, coef: Array) -> tuple[Array, Array]:
        """Return the penalty's copy of ``coef``, and the gradient of the rounded penalty."""
        shifted = coef + self.pull / self.firmness
        sparse = shifted.copy()
        sparse[:-1] = self.penalty.prox(shifted[:-1, None], self.lam / self.firmness)[:, 0]
        return sparse, self.pull + self.firmness * (coef - sparse)

    def _metric(self, coef: Array) -> Metric:
        """Return the Hessian of all but the loss."""
        shifted = coef + self.pull / self.firmness
        slope, spike, group = self.penalty.prox_slope(shifted[:-1, None], self.lam / self.firmness)
        diagonal = self.damping + self.firmness * np.append(1 - slope, 0.0)
        return Metric(diagonal, np.sqrt(self.firmness) * np.append(spike, 0.0), np.append(group, 0))

    def _distance(self, coef: Array, change: Array, pull: Array) -> float:
        """Return how far the stage has come, squared, in the norm of the proximal terms."""
        rows = change**2 / np.maximum(self.stiffness, 1e-300)
        columns = (pull - self.pull) ** 2 / self.firmness + self.damping * (coef - self.coef) ** 2
        return float(rows.sum() + columns.sum())

    def _search(
        self,
        coef: Array,
        direction: Array,
        bounded: tuple[Array, Array, Array, Array],
        rates: Array,
        descent: Array,
        decrement: float,
    ) -> float:
        """Return the step of at most 1 that nearly minimizes along ``direction``."""
        start, end, step = (0.0, -decrement), (1.0, np.inf), 1.0
        for _ in range(_TRIALS):
            moved = coef + step * direction
            rest = self._penalized(moved)[1] + self.damping * (moved - self.coef) - descent
            slope = direction @ rest - _added_descent(*bounded, self.stiffness, rates, step)
            if slope <= _LEVEL * decrement and (step == 1 or slope >= -_LEVEL * decrement):
                return step
            # False position. Halving the far slope keeps one end from staying for ever.
            if slope < 0:
                start, end = (step, slope), (end[0], end[1] / 2)
            else:
                start, end = (start[0], start[1] / (2 if end[0] < 1 else 1)), (step, slope)
            step = start[0] + (end[0] - start[0]) * start[1] / (start[1] - end[1])
        return start[0]


def _sparing_product(Z: Features, values: Array) -> Array:
    """Return Z' @ values, from the rows where those are not 0 if they are few."""
    rows = np.flatnonzero(values)
    if Z.entries < _SCREENED_ENTRIES or not 0 < 4 * len(rows) < len(values):
        return Z.transpose_times(values)
    return Z.rows(rows).transpose_times(values[rows])


def _lightness(task: Task, lam: float, force: float) -> float:
    """Return the factor that scales a force of the loss's size down to that of a weak penalty.

    Otherwise the penalty's pull drowns in rounding, and hardly moves what the loss leaves free.
    """
    usual = task.scale / task.spread
    cost = task.penalty.value(usual[None, :, None], np.array([lam]))[0]
    if not cost > 0 or is_bounded(task.penalty):
        return 1.0
    return float(np.clip(_STRONGEST * cost / (len(usual) * task.scale * force), 1e-7, 1))


@jit
def _added_descent(
    raw: Array, low: Array, high: Array, dual: Array, stiffness: Array, rates: Array, step: float
) -> float:
    total = 0.0
    for i in range(len(raw)):
        moved = min(max(raw[i] - step * stiffness[i] * rates[i], low[i]), high[i])
        total += rates[i] * (moved - dual[i])
    return total
