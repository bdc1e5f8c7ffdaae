"""Huber's robust loss."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Self

import numpy as np

from hoerl.core.arrays import Array
from hoerl.losses.smooth import SmoothLoss, Terms

_EFFICIENT = 1.345  # in standard deviations: 95% as efficient as least squares on normal errors
_MEDIAN_DEVIATION = 0.6744897501960817  # of a standard normal variable


@dataclass(eq=False, repr=False)
class Huber(SmoothLoss, name="huber"):
    """u² / 2 where |u| <= delta, and delta (|u| - delta / 2) beyond, with u = y - f.

    Parameters
    ----------
    delta : float, optional
        In the units of y. By default, 1.345 robust standard deviations of y, from the median
        absolute deviation of the values that differ from the median.
    """

    delta: float | None = None

    of_residual = True

    def __post_init__(self) -> None:
        valid = isinstance(self.delta, Real) and 0 < self.delta < np.inf
        if self.delta is not None and not valid:
            raise ValueError(f"Huber's delta must be a positive number, not {self.delta!r}.")

    @property
    def learns_scale(self) -> bool:
        return self.delta is None

    def adapted(self, y: Array, weights: Array) -> Self:
        if not self.learns_scale:
            return self
        deviation = np.abs(y[:, 0] - _median(y[:, 0], weights))
        differs = deviation > 0  # else a y that is mostly one value would have no scale
        spread = _median(deviation[differs], weights[differs]) if differs.any() else 1.0
        return replace(self, delta=_EFFICIENT * spread / _MEDIAN_DEVIATION)

    @property
    def _delta(self) -> float:
        if self.delta is None:
            raise ValueError("This Huber loss has no delta yet. Give one, or call adapted first.")
        return self.delta

    def terms(self, y: Array, f: Array) -> Terms:
        error = f - y
        slope = np.clip(error, -self._delta, self._delta)
        return Terms(slope * (error - slope / 2), slope)

    def curvature(self, y: Array, f: Array) -> Array:
        return (np.abs(f - y) <= self._delta).astype(float)

    def saturated(self, y: Array) -> Array:
        return np.zeros(len(y))

    def start(self, mean: Array) -> Array:
        return mean


def _median(values: Array, weights: Array) -> float:
    """Return the midpoint of the weighted medians."""
    levels = [0.5 - 1e-12, 0.5 + 1e-12]
    return float(np.quantile(values, levels, weights=weights, method="inverted_cdf").mean())
