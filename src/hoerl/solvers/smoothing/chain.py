"""The smoothing spline with a knot at every distinct x, in time linear in their number."""

from dataclasses import dataclass, replace

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.parallel import checkpoint
from hoerl.solvers.smoothing import kalman
from hoerl.solvers.smoothing.systems import Posterior, System


@dataclass(kw_only=True)
class ChainSystem(System):
    """Coordinates are f and its first ``order`` - 1 derivatives at each of the ``knots``.

    The misfit has the curvature ``weights`` in the values, and ``linear`` has a row for each.
    """

    knots: Array
    weights: Array
    order: int

    @property
    def free(self) -> int:
        return self.order

    def span(self) -> Array:
        # A spline on even knots has about (weight / lam) ** (1 / 2 order) / pi degrees of freedom.
        total, power = self.weights.sum(), 2 * self.order - 1
        typical = total / len(self.knots) * np.median(np.diff(self.knots)) ** power
        large = total * np.ptp(self.knots) ** power / np.pi ** (2 * self.order)
        return np.array([[1e-7 * typical], [np.sqrt(typical * large)], [large]])

    def solve(self, lams: Array) -> "ChainPosterior":
        checkpoint()
        order, lam = (0,) * self.order, float(lams[0])
        linear = np.ascontiguousarray(self.linear)
        cross, spread, states, explained, determinant = kalman.forward(
            order, np.diff(self.knots), self.weights, linear, lam
        )
        kalman.backward(order, cross, spread, states)
        pull = np.zeros_like(states)
        pull[:, 0] = (linear - self.weights[:, None] * states[:, 0]) / lam
        coef, pull = (array.reshape(-1, linear.shape[1]) for array in (states, pull))
        return ChainPosterior(self, lams, coef, pull, explained, determinant, spread, cross)

    def pooled(self, count: int) -> "ChainSystem":
        """Return a system on about ``count`` knots, each in place of a run of neighbours."""
        size = len(self.knots) // count
        firsts = np.arange(0, len(self.knots), size)
        knots = np.add.reduceat(self.knots, firsts) / np.diff(firsts, append=len(self.knots))
        weights, linear = (np.add.reduceat(a, firsts) for a in (self.weights, self.linear))
        return replace(self, knots=knots, weights=weights, linear=linear, tilt=None)


@dataclass
class ChainPosterior(Posterior):
    """``spread[i]`` is the covariance of the state at knot i, ``cross[i]`` that with the next."""

    spread: Array
    cross: Array

    @property
    def df(self) -> float:
        return float(np.einsum("i,i->", self.system.weights, self.spread[:, 0, 0]))

    @property
    def penalty(self) -> Array:
        return np.maximum(self.lams[0] * np.einsum("qr,qr->r", self.coef, self.pull), 0.0)

    @property
    def values(self) -> Array:
        return self.coef[:: self.system.order]

    @property
    def excess(self) -> float:
        # The filter gives the minimum, and the smoother a function that must attain it.
        attained = np.einsum("ir,ir->r", self.system.linear, self.values)
        return float(np.abs(attained - self.explained).sum())

    def divide(self, right: Array) -> Array:
        return self.again(right)[0]

    def again(self, linear: Array) -> tuple[Array, Array]:
        solved = replace(self.system, linear=linear).solve(self.lams)
        return solved.coef, solved.pull
