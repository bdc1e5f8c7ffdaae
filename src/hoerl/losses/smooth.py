"""What the Newton solver asks of a loss."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from hoerl.core.arrays import Array
from hoerl.losses.base import Loss

# Squares and sums of exp(300) are still finite, so a wild trial step has a value to be rejected by.
MAX_EXPONENT = 300.0

RowReader = Callable[[Array | slice], Array]


class Terms(NamedTuple):
    """A loss to first order.

    ``dispersion`` bounds the conjugate of the loss between the gradient g and 0, which is all of
    the conjugate that a duality gap needs: for 0 <= s <= 1,

        conjugate(s g) <= s g f - value + (1 - s)² dispersion.

    For a likelihood it is Pearson's statistic, g² / curvature. It may be left out: convexity alone
    gives the same with (1 - s) (value - saturated), for the price of a Newton step or so.
    """

    value: Array
    gradient: Array
    dispersion: Array | None = None


@dataclass
class Hessian:
    """The second derivative of a sum of losses in f: diag(``diagonal``) less a coupling C."""

    diagonal: Array  # (n, K)

    def factors(self, x: RowReader, outputs: Array) -> Iterator[Array]:
        """Yield matrices Z whose Z'Z add up to x'Cx.

        ``x`` gives some rows of a matrix whose column j acts on column ``outputs[j]`` of f.
        """
        return iter(())

    def uncoupled(self) -> Array:
        """Return the weights of a diagonal matrix that can stand in for the whole."""
        return self.diagonal

    def by_row(self) -> Array:
        """Return each row's own block, with shape (n, K, K)."""
        count = self.diagonal.shape[1]
        return self.entries(*np.indices((count, count)).reshape(2, -1)).reshape(-1, count, count)

    def entries(self, first: Array, second: Array) -> Array:
        """Return some entries of each row's own block, with shape (..., n, entries)."""
        own = self.uncoupled()
        return own if own.shape[-1] == 1 else own[..., first] * (first == second)


@dataclass(eq=False, repr=False)
class DifferentiableLoss(Loss):
    """A convex loss with a continuous gradient, seen through weighted sums over rows."""

    kind = "smooth"
    likelihood: ClassVar[bool] = False  # is it a negative log-likelihood, up to scale?
    known_scale: ClassVar[bool] = False  # is that scale 1?
    shift_invariant: ClassVar[bool] = False  # can one number be added to every column of f?
    of_residual: ClassVar[bool] = False  # does it depend on y - f alone?

    @abstractmethod
    def totals(self, y: Array, f: Array, weights: Array) -> Terms:
        """Return the sum of losses with ``weights`` (..., n), and its gradient by row."""

    @abstractmethod
    def total_saturated(self, y: Array, weights: Array) -> Array:
        """Return the infimum of that sum over f."""

    @abstractmethod
    def hessian(self, y: Array, f: Array, weights: Array) -> Hessian:
        """Return the second derivative of that sum, at an f of shape (n, K).

        A separable loss also takes leading axes, of which only `Hessian.entries` is asked.
        """

    def start(self, mean: Array) -> Array:
        """Return a constant f to start from, given the mean of y."""
        return np.zeros(self.outputs(mean[None]))

    def escapes(self, y: Array, direction: Array) -> Array:
        """Return entries that are positive where the loss falls for ever along ``direction``.

        They are negative where it rises in the end. A direction with some positive entries and
        no negative ones shows that no optimum exists.
        """
        return -np.abs(direction)


@dataclass(eq=False, repr=False)
class SmoothLoss(DifferentiableLoss):
    """A differentiable loss in which each row stands alone.

    A new one defines ``terms``, ``curvature`` and ``saturated``, each entry by entry.
    """

    @abstractmethod
    def terms(self, y: Array, f: Array) -> Terms:
        """Return the loss and its derivative in f, as new arrays."""

    @abstractmethod
    def curvature(self, y: Array, f: Array) -> Array:
        """Return the second derivative in f."""

    @abstractmethod
    def saturated(self, y: Array) -> Array:
        """Return the infimum of the loss over f, for each row."""

    def response(self, y: Array) -> Array:
        self.require_one_column(y)
        return y

    def value(self, y: Array, f: Array) -> Array:
        return _by_row(self.terms(y, f).value)

    def score(self, y: Array, f: Array) -> Array:
        value = self.value(y, f)
        return 2 * (value - self.saturated(y)) if self.likelihood else value

    def totals(self, y: Array, f: Array, weights: Array) -> Terms:
        value, gradient, dispersion = self.terms(y, f)
        gradient *= weights[..., None]
        if dispersion is not None:
            dispersion = np.vecdot(_by_row(dispersion), weights)
        return Terms(np.vecdot(_by_row(value), weights), gradient, dispersion)

    def total_saturated(self, y: Array, weights: Array) -> Array:
        return weights @ self.saturated(y)

    def hessian(self, y: Array, f: Array, weights: Array) -> Hessian:
        return Hessian(self.curvature(y, f) * weights[..., None])


@dataclass(eq=False, repr=False)
class FromOrigin(SmoothLoss):
    """A loss of y - f in which f is measured from ``origin``, and so keeps its digits."""

    loss: SmoothLoss
    origin: float

    def terms(self, y: Array, f: Array) -> Terms:
        return self.loss.terms(y - self.origin, f)

    def curvature(self, y: Array, f: Array) -> Array:
        return self.loss.curvature(y - self.origin, f)

    def saturated(self, y: Array) -> Array:
        return self.loss.saturated(y)

    def start(self, mean: Array) -> Array:
        return self.loss.start(mean - self.origin)


def _by_row(entries: Array) -> Array:
    return entries[..., 0] if entries.shape[-1] == 1 else entries.sum(axis=-1)


def capped_exp(exponent: Array) -> Array:
    """Return exp, kept positive and far from overflow."""
    capped = exponent.clip(-MAX_EXPONENT, MAX_EXPONENT)
    return np.exp(capped, out=capped)
