"""The fit of one column of f by linear functions, carried from one ``lam`` to the next."""

from typing import NamedTuple

import numpy as np

from hoerl.core.arrays import Array
from hoerl.design.sparse import DENSE_ENOUGH
from hoerl.penalties.base import Regularizer
from hoerl.penalties.separable import Separable, is_ridge
from hoerl.solvers.kinked.coordinates import Coordinates
from hoerl.solvers.kinked.features import Features
from hoerl.solvers.kinked.gram import LinearKernel
from hoerl.solvers.kinked.kinks import Kinks
from hoerl.solvers.kinked.lagrangian import Lagrangian
from hoerl.solvers.kinked.saddle import Saddle
from hoerl.solvers.kinked.simplex import Simplex
from hoerl.solvers.kinked.task import Method, Task

_FEW_COLUMNS = 40  # so few are not worth screening
_ROWS_PER_ENTRANT = 5000  # the more a round costs, the more columns it should try
_LARGEST_GRAM = 5000
_LARGEST_BASIS, _LARGEST_SPARSE_BASIS = 1500, 300
_LARGEST_CURVED_BASIS, _MOST_CURVED_ENTRIES = 250, 10**6
_ROUNDING = 1e-10  # a relative gap that no method can be expected to improve


class Point(NamedTuple):
    """A fit. ``coef`` belongs to ``columns``, and ``gap`` is not yet divided by the null loss."""

    columns: Array
    coef: Array
    intercept: float
    loss: float
    objective: float
    gap: float
    df: float


class LinearFit:
    """Fit a working set of columns, add those that the duals call for, and certify the result.

    ``start`` is an earlier fit of the same problem, with its duals.
    """

    def __init__(
        self,
        features: Features,
        spread: Array,
        kinks: Kinks,
        penalty: Regularizer,
        tol: float,
        start: tuple[Point, Array] | None = None,
    ) -> None:
        kinks, self.origin = kinks.centred() if features.level else (kinks, 0.0)
        self.null = kinks.loss(kinks.target)
        sizes = np.abs(kinks.target[kinks.used & (kinks.target != 0)])
        scale = min(float(np.median(sizes)), 10 * self.null) if self.null else 1.0
        spread = np.where(spread > 0, spread, 1.0)
        self.task = Task(features, spread, kinks, penalty, self.null or 1.0, scale, tol)
        self.method: Method | None = None
        self.lam, self.entry = np.inf, np.zeros(len(spread))
        self.coef, self.dual = np.zeros(len(spread) + 1), np.zeros(len(kinks.target))
        if start is not None:
            point, self.dual = start
            self.coef[point.columns], self.coef[-1] = point.coef, point.intercept - self.origin

    def solve(self, lam: float) -> Point:
        """Return the fit at ``lam``. Where one method falls short, the next starts from there."""
        task, few = self.task, len(self.entry) <= _FEW_COLUMNS
        chosen = task.penalty.required | (self.coef[:-1] != 0) | few
        self._admit(chosen, min(lam, max(2 * lam - self.lam, lam / 2)))
        self.lam = lam
        point, attempt = self._complete(lam, chosen, 0), 1
        while point.gap > max(task.tol, _ROUNDING) * task.null:
            if attempt >= len(self._methods(lam, chosen)):
                break
            point = min(point, self._complete(lam, chosen, attempt), key=lambda point: point.gap)
            attempt += 1
        return point

    def _complete(self, lam: float, chosen: Array, attempt: int) -> Point:
        """Fit the ``chosen`` columns, and add others until none wants to enter."""
        while True:
            residual, descent = self._minimize(lam, chosen, attempt)
            chosen |= self.coef[:-1] != 0
            if not self._admit(chosen, lam + 1e-14):
                gap = self.task.gap(lam, (self.coef, residual, self.dual), descent)
                return self._point(lam, residual, gap)

    def top(self) -> float:
        """Return the smallest ``lam`` that selects nothing."""
        task, required = self.task, self.task.penalty.required
        firm = 1e3 * task.spread.max() * max(1, task.spread.max() / task.scale)
        residual, _ = self._minimize(firm, required, 0)
        top = float(self.entry.max()) * (1 + 1e-9)
        tied = np.count_nonzero(np.abs(residual[task.kinks.used]) <= 1e-6 * task.scale)
        if tied <= np.count_nonzero(required) + 1 or top == 0:
            return top
        # Tied rows can share their duals in many ways, so that was only a bound: search below it.
        empty, low, high = task.kinks.loss(residual) - 2 * task.tol * task.null, 0.0, top
        while low < 0.95 * high and high > 1e-4 * top:
            lam = np.sqrt(low * high) if low else high / 2
            point = self.solve(lam)
            nothing = required[point.columns].all() or point.loss >= empty
            low, high = (low, lam) if nothing else (lam, high)
        return high if low else top

    def curvatures(self) -> tuple[float, float]:
        """Estimate the largest and smallest curvature of the loss, against that of the penalty."""
        task, (target, low, high) = self.task, self.task.kinks
        # Averaged over the rows, the kinks bend the loss by the density of the residuals at 0.
        density = (2 * max(high @ (target > 0), -low @ (target < 0))) ** 2 / task.null
        l2 = task.penalty.l2 if isinstance(task.penalty, Separable) else np.zeros(len(task.spread))
        bent = (l2 > 0) & (task.features.gain > 0)
        if not (bent.any() and density):
            return 0.0, 0.0
        root = np.append(bent / np.sqrt(np.where(bent, l2, 1.0)), 0.0)
        single = (task.spread * root[:-1])[bent] ** 2
        vector, largest = np.random.default_rng(0).standard_normal(len(root)), 1.0
        for _ in range(5):
            f = task.features.times(root * vector / np.linalg.norm(vector))
            vector = root * task.features.transpose_times((high - low) * f)
            largest = float(np.linalg.norm(vector))
        return density * max(largest, single.max()), density * single.min()

    def _minimize(self, lam: float, chosen: Array, attempt: int) -> tuple[Array, Array]:
        """Fit some columns; return the residuals and the descent of all columns."""
        kind = self._methods(lam, chosen)[: attempt + 1][-1]
        if not isinstance(self.method, kind):
            self.method = kind(self.task, self.coef, self.dual)
        self.coef, residual, self.dual = self.method.minimize(lam, np.flatnonzero(chosen))
        descent = self.task.features.transpose_times(self.dual)
        self.entry = self.task.penalty.entry(descent[None, :-1, None])[0]
        return residual, descent

    def _methods(self, lam: float, chosen: Array) -> list[type[Method]]:
        """Return the methods that suit these columns, the quickest first."""
        penalty, features = self.task.penalty, self.task.features
        if not isinstance(penalty, Separable):
            return [Lagrangian]
        n, p = len(self.dual), int(chosen.sum())
        curved = np.count_nonzero(lam * penalty.l2[penalty.required])
        methods: list[type[Method]] = [Lagrangian]
        if p <= _LARGEST_BASIS and curved <= _LARGEST_CURVED_BASIS:
            tall = curved > _FEW_COLUMNS and n * curved > _MOST_CURVED_ENTRIES
            methods.insert(int(tall), Simplex)
        if curved > _FEW_COLUMNS and curved >= p - _FEW_COLUMNS and is_ridge(penalty):
            if features.design.is_sparse and curved == p > _LARGEST_CURVED_BASIS:
                methods.insert(0, Coordinates)
            elif n <= min(5 * p, _LARGEST_GRAM):
                methods.insert(0, LinearKernel)
        elif p > _LARGEST_SPARSE_BASIS and features.entries < DENSE_ENOUGH * n * len(chosen):
            methods.insert(0, Saddle)
        return methods

    def _admit(self, chosen: Array, level: float) -> bool:
        """Add the columns that most want to enter above ``level``; tell whether there were any."""
        wanting = np.flatnonzero((self.entry > level) & ~chosen)
        room = 20 + np.count_nonzero(self.coef) // 2 + len(self.dual) // _ROWS_PER_ENTRANT
        if len(wanting) > room:
            wanting = wanting[np.argpartition(self.entry[wanting], -room)[-room:]]
        chosen[wanting] = True
        chosen[:] = self.task.penalty.completed(chosen)
        return len(wanting) > 0

    def _point(self, lam: float, residual: Array, gap: float) -> Point:
        task, kinks, coef = self.task, self.task.kinks, self.coef[None, :-1, None]
        loss, intercept = kinks.loss(residual), self.coef[-1] + self.origin
        dual = kinks.snapped(self.dual)
        shift = task.features.level * kinks.middle_shift(residual, dual)
        if kinks.loss(residual - shift) <= loss + 1e-13 * task.null:
            intercept += shift
        objective = loss + task.penalty.value(coef, np.array([lam]))[0]
        pinned = np.count_nonzero((dual > kinks.low) & (dual < kinks.high))
        df = max(min(pinned - task.features.level, task.penalty.df(coef)[0]), 0.0)
        columns = np.flatnonzero(self.coef[:-1])
        return Point(columns, self.coef[columns], intercept, loss, objective, gap, df)
