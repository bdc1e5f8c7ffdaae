"""A kinked loss with its corner rounded, which has the curvature that REML needs."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, xlogy

from hoerl.core.arrays import Array
from hoerl.losses.kinked import KinkedLoss
from hoerl.losses.smooth import Hessian, SmoothLoss, Terms

_POOLED = 0.1  # the share of each row's curvature that is the mean of all


@dataclass(eq=False, repr=False)
class Rounded(SmoothLoss):
    """``kinked``, averaged over logistic noise of scale ``width`` added to f.

    Its mean curvature estimates the density of the residuals at the kink.
    """

    kinked: KinkedLoss
    width: float

    def outputs(self, y: Array) -> int:
        return self.kinked.outputs(y)

    def terms(self, y: Array, f: Array) -> Terms:
        low, high = self.kinked.slopes(y)
        u = (y - f) / self.width
        value = self.width * (low * u + (high - low) * np.logaddexp(0.0, u))
        return Terms(value, -low - (high - low) * expit(u))

    def curvature(self, y: Array, f: Array) -> Array:
        low, high = self.kinked.slopes(y)
        tail = np.exp(-np.abs(y - f) / self.width)
        return (high - low) / self.width * tail / (1 + tail) ** 2

    def hessian(self, y: Array, f: Array, weights: Array) -> Hessian:
        # Few rows lie near the kink. A stretch without any must not pass for one without data.
        own = self.curvature(y, f)
        usual = weights @ own / (weights.sum() or 1.0) + 1e-12 / self.width
        return Hessian(((1 - _POOLED) * own + _POOLED * usual) * weights[:, None])

    def saturated(self, y: Array) -> Array:
        low, high = self.kinked.slopes(y)
        span = high - low
        least = -self.width * (xlogy(high, high / span) + xlogy(-low, -low / span))
        return np.broadcast_to(least, (len(y), self.outputs(y))).sum(axis=1)

    def start(self, mean: Array) -> Array:
        return np.broadcast_to(mean, self.outputs(mean[None]))
