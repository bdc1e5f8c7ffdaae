"""Smooth losses for classes.

y holds -1 and +1: one column for two classes, else one column per class, against the rest.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from hoerl.core.arrays import Array, row_blocks
from hoerl.losses.base import Loss
from hoerl.losses.numeric import UserFunction
from hoerl.losses.smooth import MAX_EXPONENT, Hessian, RowReader, SmoothLoss, Terms, capped_exp

_TIE_BREAK = 1e-12


@dataclass(eq=False, repr=False)
class MarginLoss(SmoothLoss):
    """A smooth function phi of the margin m = y f."""

    classifies = True

    def response(self, y: Array) -> Array:
        self.require(y, np.abs(y) == 1, "classes coded -1 and +1", "Classifier codes any labels.")
        return y

    def saturated(self, y: Array) -> Array:
        return np.zeros(len(y))

    def mean(self, f: Array) -> Array:
        """Return the probability of +1 at which f is the best prediction."""
        one = np.ones(f.shape[-2:])
        against = np.maximum(self.terms(-one, f).gradient, 0)
        return against / (against + np.maximum(-self.terms(one, f).gradient, 0))

    def probabilities(self, f: Array) -> Array:
        """Return the probability of each class, in the order of f."""
        if f.shape[-1] == 1:
            return np.concatenate([self.mean(-f), self.mean(f)], axis=-1)
        # Some links reach 0 and 1. A trace of f keeps the likeliest class the one with largest f.
        chances = self.mean(f) + _TIE_BREAK * (1 + (f == f.max(axis=-1, keepdims=True)))
        return chances / chances.sum(axis=-1, keepdims=True)


@dataclass(eq=False, repr=False)
class Logistic(MarginLoss, name="logistic"):
    """log(1 + exp(-m)), with m = y f, so that f is the log odds.

    With three or more classes it is the multinomial loss.
    """

    likelihood = True
    known_scale = True

    def adapted(self, y: Array, weights: Array) -> Loss:
        return self if y.shape[1] == 1 else Multinomial()

    def terms(self, y: Array, f: Array) -> Terms:
        against = f * -y
        odds = capped_exp(against)
        value = np.log1p(odds)
        np.maximum(value, against, out=value)  # exact beyond the cap
        gradient = np.add(odds, 1, out=against)
        np.divide(odds, gradient, out=gradient)
        gradient *= -y
        return Terms(value, gradient, odds)

    def curvature(self, y: Array, f: Array) -> Array:
        odds = capped_exp(-np.abs(f))
        return odds / (1 + odds) ** 2

    def start(self, mean: Array) -> Array:
        return 2 * np.arctanh(np.clip(mean, -1 + 1e-15, 1 - 1e-15))

    def escapes(self, y: Array, direction: Array) -> Array:
        return y * direction

    def mean(self, f: Array) -> Array:
        return 1 / (1 + capped_exp(-f))


@dataclass(eq=False, repr=False)
class Multinomial(MarginLoss, name="multinomial"):
    """log(sum_k exp(f_k)) - f_y, with one f per class. With two classes it is the logistic loss."""

    likelihood = True
    known_scale = True
    shift_invariant = True

    def adapted(self, y: Array, weights: Array) -> Loss:
        return Logistic().adapted(y, weights)

    def terms(self, y: Array, f: Array) -> Terms:
        observed = np.asfortranarray(y > 0, dtype=float)
        chances = f - f.max(axis=-1, keepdims=True)
        own = np.einsum("...nk,nk->...n", chances, observed)[..., None]
        np.maximum(chances, -MAX_EXPONENT, out=chances)
        np.exp(chances, out=chances)
        chances *= 1 - observed  # the others are summed by themselves, to keep their digits
        others, right = chances.sum(axis=-1, keepdims=True), capped_exp(own)
        chances -= observed * others
        chances /= others + right
        odds = others / right
        return Terms(np.maximum(np.log1p(odds), -own), chances, odds)

    def curvature(self, y: Array, f: Array) -> Array:
        chances = self.mean(f)
        return chances * (1 - chances)

    def hessian(self, y: Array, f: Array, weights: Array) -> Hessian:
        chances = self.mean(f)
        return _SoftmaxHessian(chances * weights[..., None], chances * np.sqrt(weights)[..., None])

    def start(self, mean: Array) -> Array:
        logs = np.log(np.maximum(1 + mean, 1e-15))
        return logs - logs.mean(axis=-1, keepdims=True)

    def escapes(self, y: Array, direction: Array) -> Array:
        return np.where(y > 0, direction, 0).sum(axis=-1, keepdims=True) - direction

    def mean(self, f: Array) -> Array:
        chances = capped_exp(f - f.max(axis=-1, keepdims=True))
        return chances / chances.sum(axis=-1, keepdims=True)

    def probabilities(self, f: Array) -> Array:
        return self.mean(f)


@dataclass
class _SoftmaxHessian(Hessian):
    """diag(p) - p p' in each row."""

    root: Array  # p, times the square root of the row's weight

    def factors(self, x: RowReader, outputs: Array) -> Iterator[Array]:
        for rows in row_blocks(len(self.root), 4 * len(outputs), least=512):
            part = x(rows)
            yield part * np.ascontiguousarray(self.root[rows], part.dtype).take(outputs, axis=1)

    def uncoupled(self) -> Array:
        return np.maximum(self.diagonal - self.root**2, 0)

    def entries(self, first: Array, second: Array) -> Array:
        own = super().entries(first, second)
        return np.where(first == second, own, -self.root[..., first] * self.root[..., second])


@dataclass(eq=False, repr=False)
class SquaredHinge(MarginLoss, name="squared_hinge"):
    """max(0, 1 - m)², with m = y f. The probability of +1 is (1 + f) / 2, clipped."""

    def terms(self, y: Array, f: Array) -> Terms:
        shortfall = np.maximum(1 - y * f, 0)
        value = shortfall**2
        return Terms(value, shortfall * (-2 * y), value)

    def curvature(self, y: Array, f: Array) -> Array:
        return 2.0 * (y * f < 1)

    def start(self, mean: Array) -> Array:
        return mean


@dataclass(eq=False, repr=False)
class Exponential(MarginLoss, name="exponential"):
    """exp(-m), with m = y f, as in boosting. f is half the log odds."""

    def terms(self, y: Array, f: Array) -> Terms:
        value = self.curvature(y, f)
        return Terms(value, value * -y, value)

    def curvature(self, y: Array, f: Array) -> Array:
        return capped_exp(f * -y)

    def start(self, mean: Array) -> Array:
        return Logistic().start(mean) / 2

    def escapes(self, y: Array, direction: Array) -> Array:
        return y * direction


@dataclass(eq=False, repr=False)
class Margin(MarginLoss):
    """Your own phi(m), with m = y f.

    It must be convex and Fisher consistent, which for a convex function means differentiable at
    0 with phi'(0) < 0: the sign of the best f is then the Bayes rule.

    Parameters
    ----------
    phi : callable
        Works on arrays, entry by entry.
    derivative, second_derivative : callable, optional
        By default, finite differences.
    """

    phi: Callable[[Array], Array]
    derivative: Callable[[Array], Array] | None = None
    second_derivative: Callable[[Array], Array] | None = None

    def __post_init__(self) -> None:
        phi = self._phi = UserFunction("phi", self.phi, self.derivative, self.second_derivative)
        phi.require_convex()
        slope = phi.slope(np.zeros(1))[0]
        if 0 in phi.kinks() or not np.isfinite(slope):
            raise ValueError("phi is not Fisher consistent: it is not differentiable at 0.")
        if slope > -1e-9:
            raise ValueError(
                f"phi is not Fisher consistent: phi'(0) is {round(slope, 8) + 0:g}, and must be "
                "negative, so that a correct sign costs less than a wrong one."
            )
        place, least = phi.minimize(np.zeros(1))
        if not np.isfinite(least[0]):
            raise ValueError("phi has no lower bound, so the fit need not have an optimum.")
        self._least = float(least[0])
        self._always_falls = bool(place[0] > phi.probes[-1])

    def adapted(self, y: Array, weights: Array) -> Loss:
        self._phi.require_smooth("Round it off, or use loss='hinge', which is solved exactly.")
        return self

    def terms(self, y: Array, f: Array) -> Terms:
        return Terms(self._phi(y * f), y * self._phi.slope(y * f))

    def curvature(self, y: Array, f: Array) -> Array:
        return self._phi.curvature(y * f)

    def saturated(self, y: Array) -> Array:
        return np.full(len(y), self._least * y.shape[1])

    def escapes(self, y: Array, direction: Array) -> Array:
        return y * direction if self._always_falls else super().escapes(y, direction)
