"""A convex penalty of the user's own, known only by its value and its proximal map."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from hoerl.core.arrays import Array
from hoerl.penalties.base import Layout, Penalty, Regularizer


@dataclass(eq=False, repr=False)
class Proximal(Penalty):
    """value(b), for any convex function of the standardized coefficients.

    b has shape (features,), or (features, outputs) with several responses or classes.

    Parameters
    ----------
    value : callable
        ``value(b)`` returns the penalty, without ``lam``. It may be infinite, for a constraint.
    prox : callable
        ``prox(v, step)`` returns the b that minimizes ‖b - v‖² / 2 + step * value(b).
    """

    value: Callable[[Array], float]
    prox: Callable[[Array, float], Array]

    def __post_init__(self) -> None:
        if not (callable(self.value) and callable(self.prox)):
            raise ValueError("Proximal needs two functions: value(b) and prox(v, step).")

    @property
    def kind(self) -> str:
        return "proximal"

    def regularizer(self, layout: Layout, scale: Array) -> Regularizer:
        return Opaque(self, len(layout.source), len(layout.source))


@dataclass
class Opaque(Regularizer):
    """The user's functions, which may tie any feature to any other."""

    given: Proximal
    features: int
    size: int  # a multiple of the features, where classes are laid out as one column

    minimizer: ClassVar[str] = "gradient:GradientMinimizer"

    @property
    def required(self) -> Array:
        return np.ones(self.size, dtype=bool)

    @property
    def unpenalized(self) -> Array:
        return ~self.required

    def _shown(self, coef: Array) -> Array:
        """Return a copy in the shape that the user's functions expect."""
        coef = coef.reshape(self.features, -1).copy()
        return coef[:, 0] if coef.shape[1] == 1 else coef

    def _at(self, coef: Array) -> float:
        value: Any = self.given.value(self._shown(coef))
        if np.ndim(value) or np.isnan(value):
            raise ValueError(f"The penalty's value(b) must return one number, not {value!r:.60}.")
        return float(value)

    def value(self, coef: Array, lams: Array) -> Array:
        return np.array([lam and lam * self._at(b) for b, lam in zip(coef, lams, strict=True)])

    def prox(self, values: Array, step: float) -> Array:
        """Return the b that minimizes ‖b - values‖² / 2 + step * penalty(b)."""
        shown = self._shown(values)
        found = np.asarray(self.given.prox(shown, step), dtype=np.float64)
        if found.shape != shown.shape or not np.isfinite(found).all():
            raise ValueError(
                f"The penalty's prox(v, step) must return finite numbers in the shape of v, "
                f"{shown.shape}, but at step={step:g} it returned {found!r:.60}."
            )
        return found.reshape(values.shape)

    def check(self, values: Array, step: float) -> None:
        """Refuse what is not the proximal map of a convex ``value``, seen from a few points."""
        shifts = np.random.default_rng(0).standard_normal((6, *values.shape))
        points = values + shifts * np.abs(values).max() * np.geomspace(1e-2, 3, 6)[:, None, None]
        found = np.array([self.prox(point, step) for point in points]).reshape(6, -1)
        costs = self.value(found, np.full(6, step))
        # What the map takes away is a subgradient, whose plane lies below every other value.
        tilts = (points.reshape(6, -1) - found) @ found.T
        planes = costs[:, None] + tilts - tilts.diagonal()[:, None]
        margin = 1e-6 * (np.abs(costs).max() + np.abs(tilts).max())
        if not (np.isfinite(costs).all() and (planes <= costs + margin).all()):
            raise ValueError(
                "The penalty's prox(v, step) does not minimize ‖b - v‖² / 2 + step * value(b), or "
                "its value is not convex. Check that both use the same factors, and no lam."
            )

    def entry(self, descent: Array) -> Array:
        return np.zeros(descent.shape[:2])

    def slack(
        self, coef: Array, descent: Array, lams: Array, reach: Array, null: float
    ) -> tuple[Array, Array]:
        """Bound the penalty from below by its tangent plane one proximal step away."""
        step = float(reach[reach > 0].min() ** 2 / (2 * null)) if reach.any() and null > 0 else 1.0
        aims = coef + step * descent
        near = np.array([self.prox(aim, step * lam) for aim, lam in zip(aims, lams, strict=True)])
        tangent = (aims - near) / step
        above = self.value(coef, lams) - self.value(near, lams)
        above -= np.einsum("lpk,lpk->l", tangent, coef - near)
        drift = np.abs(descent - tangent) * (2 * np.abs(coef) + reach[:, None])
        return np.ones(len(lams)), np.maximum(above, 0) + drift.sum(axis=(1, 2))

    def take(self, columns: Array) -> Self:
        return replace(self, size=len(columns))  # solvers leave no required feature out
