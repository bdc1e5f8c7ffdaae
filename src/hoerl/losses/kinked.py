"""Losses made of two straight pieces."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from hoerl.core.arrays import Array
from hoerl.losses.base import Loss


@dataclass(eq=False, repr=False)
class KinkedLoss(Loss):
    """max(low u, high u) with u = y - f and low ≤ 0 ≤ high, summed over the columns of f.

    The two slopes are all that the solvers need: they are also the bounds of the dual variables.
    Each column of f is a problem of its own, and all share one ``lam``.
    """

    kind = "kinked"

    @abstractmethod
    def slopes(self, y: Array) -> tuple[Array, Array]:
        """Return ``low`` and ``high``, which broadcast to (n, K)."""

    def value(self, y: Array, f: Array) -> Array:
        low, high = self.slopes(y)
        residual = y - f
        return np.maximum(low * residual, high * residual).sum(axis=-1)
