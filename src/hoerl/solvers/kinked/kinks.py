"""One column of a kinked loss, as arrays.

The loss is the sum over rows of ``max(low * u, high * u)`` with ``u = target - f``. Its dual has
one variable for each row, between ``low`` and ``high``, and inside only at the kink, where u = 0.
"""

from typing import NamedTuple

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.jit import jit
from hoerl.losses.kinked import KinkedLoss


class Kinks(NamedTuple):
    """Where each row's loss bends, and its slopes on either side, weights included."""

    target: Array
    low: Array
    high: Array

    @classmethod
    def of(
        cls, loss: KinkedLoss, y: Array, weights: Array, offset: Array | None, column: int
    ) -> "Kinks":
        """Return the problem of one column of f."""
        shape, share = (len(y), loss.outputs(y)), weights / weights.sum()
        parts = (y, 0.0 if offset is None else offset, *loss.slopes(y))
        target, shift, low, high = (np.broadcast_to(part, shape)[:, column] for part in parts)
        return cls(np.subtract(target, shift, dtype=float), low * share, high * share)

    @property
    def used(self) -> Array:
        """Mark the rows of positive weight."""
        return self.high > self.low

    def take(self, rows: Array | slice) -> "Kinks":
        """Return some rows."""
        return Kinks(self.target[rows], self.low[rows], self.high[rows])

    def centred(self) -> tuple["Kinks", float]:
        """Return the problem that is left by the best constant, and that constant."""
        order = np.argsort(self.target)
        slope = np.cumsum((self.high - self.low)[order]) - self.high.sum()
        first = int(np.argmax((slope >= 0) & self.used[order]))
        constant = float(self.target[order[first]])
        return self._replace(target=self.target - constant), constant

    def loss(self, residual: Array) -> float:
        """Return the loss at these residuals."""
        return _loss(residual, self.low, self.high)

    def slack(self, residual: Array, dual: Array) -> float:
        """Return the rows' part of the duality gap."""
        return max(self.loss(residual) - float(dual @ residual), 0.0)

    def snapped(self, dual: Array) -> Array:
        """Return ``dual`` with the variables that only rounding keeps off a bound put on it."""
        margin = 1e-11 * np.minimum(self.high - self.low, np.abs(dual).max())
        dual = np.where(dual <= self.low + margin, self.low, dual)
        return np.where(dual >= self.high - margin, self.high, dual)

    def middle_shift(self, residual: Array, dual: Array) -> float:
        """Return the middle of the constants that, added to f, agree with ``dual``.

        Either end would favour one of two equal classes.
        """
        ends = [end for end in _shifts(residual, dual, self.low, self.high) if abs(end) < np.inf]
        return sum(ends) / max(len(ends), 1)


@jit
def _loss(residual: Array, low: Array, high: Array) -> float:
    total = 0.0
    for i in range(len(residual)):
        total += max(low[i] * residual[i], high[i] * residual[i])
    return total


@jit
def _shifts(residual: Array, dual: Array, low: Array, high: Array) -> tuple[float, float]:
    least, greatest = -np.inf, np.inf
    for i in range(len(residual)):
        least = max(least, residual[i] if dual[i] < high[i] else -np.inf)
        greatest = min(greatest, residual[i] if dual[i] > low[i] else np.inf)
    return least, greatest
