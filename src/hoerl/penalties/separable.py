"""Sums of absolute values and squares inside a box, one coefficient at a time."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.jit import jit
from hoerl.penalties.base import Regularizer


@dataclass
class Separable(Regularizer):
    """sum_j l1_j |b_j| + l2_j b_j² / 2, with lower_j <= b_j <= upper_j whatever ``lam`` is."""

    l1: Array
    l2: Array
    lower: Array
    upper: Array

    minimizer: ClassVar[str] = "separable:SeparableMinimizer"

    @classmethod
    def unbounded(cls, l1: Array, l2: Array) -> "Separable":
        return cls(l1, l2, np.full(len(l1), -np.inf), np.full(len(l1), np.inf))

    @property
    def arrays(self) -> tuple[Array, Array, Array, Array]:
        return self.l1, self.l2, self.lower, self.upper

    @cached_property
    def required(self) -> Array:
        return (self.l1 == 0) | (self.lower > 0) | (self.upper < 0)

    @property
    def unpenalized(self) -> Array:
        return self.l1 + self.l2 == 0

    def value(self, coef: Array, lams: Array) -> Array:
        return lams * _value(np.ascontiguousarray(coef), self.l1, self.l2)

    def entry(self, descent: Array) -> Array:
        return _entry(np.ascontiguousarray(descent), *self._entry_rates)

    @cached_property
    def _entry_rates(self) -> tuple[Array, Array]:
        rate = 1 / np.where(self.required, np.inf, self.l1)
        return rate * (self.upper > 0), rate * (self.lower < 0)

    def slack(
        self, coef: Array, descent: Array, lams: Array, reach: Array, null: float
    ) -> tuple[Array, Array]:
        coef, descent = np.ascontiguousarray(coef), np.ascontiguousarray(descent)
        return _slack(coef, descent, np.array(lams), *self.arrays, reach, float(null))

    def prox(self, values: Array, step: float) -> Array:
        """Return the b that minimizes ``‖b - values‖² / 2 + step * penalty(b)``, both (p, K)."""
        l1, l2, lower, upper = (array[:, None] for array in self.arrays)
        shrunk = np.maximum(values - step * l1, 0) + np.minimum(values + step * l1, 0)
        return np.minimum(np.maximum(shrunk / (1 + step * l2), lower), upper)

    def prox_slope(self, values: Array, step: float) -> tuple[Array, Array, Array]:
        """Return the Jacobian of ``prox`` at (p, 1) values: a diagonal, with no spike or groups."""
        b = self.prox(values, step)[:, 0]
        moving = ((b != 0) | (step * self.l1 == 0)) & (b > self.lower) & (b < self.upper)
        return moving / (1 + step * self.l2), np.zeros(len(b)), np.zeros(len(b), dtype=np.intp)

    def take(self, columns: Array) -> "Separable":
        return Separable(*(array[columns] for array in self.arrays))

    def df(self, coef: Array) -> Array:
        inside = (coef != 0) & (coef > self.lower[:, None]) & (coef < self.upper[:, None])
        return inside.sum(axis=(1, 2), dtype=np.float64)


def is_bounded(penalty: Regularizer) -> bool:
    """Say whether any coefficient has a bound."""
    return isinstance(penalty, Separable) and bool(
        np.isfinite([penalty.lower, penalty.upper]).any()
    )


def is_ridge(penalty: Regularizer) -> bool:
    """Say whether a penalty is a plain quadratic."""
    return isinstance(penalty, Separable) and not (penalty.l1.any() or is_bounded(penalty))


@jit
def _value(coef: Array, l1: Array, l2: Array) -> Array:
    total = np.zeros(len(coef))
    for i in range(len(coef)):
        for k in range(coef.shape[2]):
            for j in range(len(l1)):
                size = abs(coef[i, j, k])
                total[i] += size * (l1[j] + 0.5 * l2[j] * size)
    return total


@jit
def _entry(descent: Array, rising: Array, falling: Array) -> Array:
    entry = np.zeros((len(descent), len(rising)))
    for i in range(len(descent)):
        for k in range(descent.shape[2]):
            for j in range(len(rising)):  # no branch on the sign, which is unpredictable
                pull = descent[i, j, k]
                entry[i, j] = max(entry[i, j], pull * rising[j], -pull * falling[j])
    return entry


@jit
def _slack(
    coef: Array,
    descent: Array,
    lams: Array,
    l1: Array,
    l2: Array,
    lower: Array,
    upper: Array,
    reach: Array,
    null: float,
) -> tuple[Array, Array]:
    shrink, slack = np.ones(len(lams)), np.zeros(len(lams))
    negligible = 1e-7 * null  # a threshold this small is lost in the rounding of the descent
    faint = 1e-16 * null  # a ridge this weak cannot absorb that rounding
    for i in range(len(lams)):
        lam, factor, total = lams[i], 1.0, 0.0
        for k in range(coef.shape[2]):
            for j in range(len(l1)):
                pull, threshold = descent[i, j, k], lam * l1[j]
                if abs(pull) * factor > threshold and lam * l2[j] * reach[j] ** 2 <= faint:
                    wall = upper[j] if pull > 0 else lower[j]
                    if coef[i, j, k] != wall and threshold * reach[j] > negligible:
                        factor = threshold / abs(pull)
        for k in range(coef.shape[2]):
            for j in range(len(l1)):
                b, pull = coef[i, j, k], factor * descent[i, j, k]
                threshold, ridge = lam * l1[j], lam * l2[j]
                best = 0.0  # where pull * b - penalty(b) is greatest
                if abs(pull) > threshold:
                    excess = abs(pull) - threshold
                    best = excess / ridge if ridge > 0 else 2 * abs(b) + reach[j]
                    best = best if pull > 0 else -best
                if best > upper[j]:
                    best = upper[j]
                elif best < lower[j]:
                    best = lower[j]
                total += threshold * (abs(b) - abs(best))
                total += (b - best) * (0.5 * ridge * (b + best) - pull)
        shrink[i], slack[i] = factor, total if total > 0 else 0.0
    return shrink, slack
