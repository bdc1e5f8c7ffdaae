"""Least squares."""

from dataclasses import dataclass

import numpy as np

from hoerl.core.arrays import Array
from hoerl.losses.base import Loss


@dataclass(eq=False, repr=False)
class Squared(Loss, name="squared"):
    """(y - f)² / 2, summed over the responses. It estimates the mean of y.

    Tuning scores it by the squared error, averaged over the responses.
    """

    kind = "quadratic"

    def value(self, y: Array, f: Array) -> Array:
        residual = y - f
        return np.einsum("...k,...k->...", residual, residual) / 2

    def score(self, y: Array, f: Array) -> Array:
        return self.value(y, f) * (2 / y.shape[1])
