"""Negative log-likelihoods of exponential families."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real

import numpy as np

from hoerl.core.arrays import Array
from hoerl.losses.numeric import UserFunction
from hoerl.losses.smooth import SmoothLoss, Terms, capped_exp


@dataclass(eq=False, repr=False)
class _LogLink(SmoothLoss):
    """The families whose mean is exp(f) and whose variance is a power of the mean."""

    likelihood = True
    lowest = 0.0

    @property
    @abstractmethod
    def _power(self) -> float:
        """Return the power of the mean that the variance is proportional to."""

    def response(self, y: Array) -> Array:
        if self._power == 2:
            self.require(y, y > 0, "y > 0", "For a y with zeros use tweedie or poisson.")
        self.require(y, y >= 0, "y >= 0", "For a y of either sign use squared or huber.")
        return super().response(y)

    def _parts(self, y: Array, f: Array) -> tuple[Array | float, Array]:
        """Return mean^(2 - power) and y mean^(1 - power): the gradient is their difference."""
        if self._power == 1:
            return capped_exp(f), y
        rising = 1.0 if self._power == 2 else capped_exp((2 - self._power) * f)
        return rising, y * capped_exp((1 - self._power) * f)

    def terms(self, y: Array, f: Array) -> Terms:
        power = self._power
        rising, falling = self._parts(y, f)
        gradient = rising - falling
        if power == 1:
            value, curvature = rising - y * f, rising
        elif power == 2:
            value, curvature = f + falling, falling
        else:
            value = rising / (2 - power) + falling / (power - 1)
            curvature = (2 - power) * rising + (power - 1) * falling
        dispersion = gradient / curvature
        dispersion *= gradient
        return Terms(value, gradient, dispersion)

    def curvature(self, y: Array, f: Array) -> Array:
        rising, falling = self._parts(y, f)
        return (2 - self._power) * rising + (self._power - 1) * falling

    def saturated(self, y: Array) -> Array:
        positive = y > 0
        return self.value(y, np.log(np.where(positive, y, 1))) * positive[:, 0]

    def start(self, mean: Array) -> Array:
        return np.log(np.where(mean > 0, mean, 1e-16))  # all zeros: as good as minus infinity

    def escapes(self, y: Array, direction: Array) -> Array:
        return np.where(y == 0, -direction, -np.abs(direction))

    def mean(self, f: Array) -> Array:
        return capped_exp(f)

    def deviation(self, f: Array) -> Array:
        return capped_exp(self._power / 2 * f)


@dataclass(eq=False, repr=False)
class Poisson(_LogLink, name="poisson"):
    """exp(f) - y f, for counts and rates y >= 0. Give log exposure as the ``offset``."""

    known_scale = True
    _power = 1.0


@dataclass(eq=False, repr=False)
class Gamma(_LogLink, name="gamma"):
    """y exp(-f) + f, for y > 0 whose spread is proportional to its mean exp(f)."""

    _power = 2.0


@dataclass(eq=False, repr=False)
class Tweedie(_LogLink, name="tweedie"):
    """exp((2 - p) f) / (2 - p) + y exp((1 - p) f) / (p - 1), for amounts y >= 0 with zeros.

    Parameters
    ----------
    power : float, default 1.5
        p: the variance is proportional to the mean exp(f) to this power. From 1, which is the
        Poisson loss, to 2, which is the gamma loss.
    """

    power: float = 1.5

    def __post_init__(self) -> None:
        if not (isinstance(self.power, Real) and 1 <= self.power <= 2):
            raise ValueError(
                f"Tweedie's power must be from 1 to 2, where the loss is convex, not "
                f"{self.power!r}. For power 0 use the squared loss."
            )

    @property
    def _power(self) -> float:
        return self.power


@dataclass(eq=False, repr=False)
class ExponentialFamily(SmoothLoss):
    """b(f) - y f, for your own convex cumulant function b. f is the canonical parameter.

    Parameters
    ----------
    b : callable
        Works on arrays, entry by entry. It gives infinity or NaN outside its domain.
    derivative, second_derivative : callable, optional
        The mean and the variance as functions of f. By default, finite differences.
    """

    b: Callable[[Array], Array]
    derivative: Callable[[Array], Array] | None = None
    second_derivative: Callable[[Array], Array] | None = None

    likelihood = True
    known_scale = True

    def __post_init__(self) -> None:
        self._b = UserFunction("b", self.b, self.derivative, self.second_derivative)
        self._b.require_convex()
        self._b.require_smooth("The cumulant function of a family has none; check its formula.")

    def response(self, y: Array) -> Array:
        self.require_one_column(y)
        possible = np.isfinite(self.saturated(y))[:, None]
        self.require(y, possible, "y within the range of b'", "Check y, or use another family.")
        return y

    def terms(self, y: Array, f: Array) -> Terms:
        return Terms(self._b(f) - y * f, self._b.slope(f) - y)

    def curvature(self, y: Array, f: Array) -> Array:
        return self._b.curvature(f)

    def saturated(self, y: Array) -> Array:
        distinct, place = np.unique(y[:, 0], return_inverse=True)
        return self._b.minimize(distinct)[1][place]

    def start(self, mean: Array) -> Array:
        return self._b.minimize(mean)[0]

    def mean(self, f: Array) -> Array:
        return self._b.slope(f)

    def deviation(self, f: Array) -> Array:
        return np.sqrt(self._b.curvature(f).clip(1e-300))
