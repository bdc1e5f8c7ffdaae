"""Weighted means and centred products, which merge across blocks of rows without losing digits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hoerl.core.arrays import Array


@dataclass
class Moments:
    """The first two moments of the columns of a design, followed by those of y.

    Attributes
    ----------
    count : int
        Rows.
    weight : float
        Their total weight.
    mean : ndarray of shape (q,)
    scatter : ndarray of shape (q, q), or (q,) for its diagonal alone
        The weighted sum of products about the mean.
    """

    count: int
    weight: float
    mean: Array
    scatter: Array

    @classmethod
    def about(cls, origin: Array, count: int, weight: float, sums: Array, raw: Array) -> "Moments":
        """Centre the sums and the ``raw`` products of values measured from ``origin``."""
        if weight == 0:
            return cls(count, 0.0, origin, raw)
        mean = sums / weight
        excess = sums * mean if raw.ndim == 1 else np.outer(sums, mean)
        return cls(count, weight, origin + mean, np.subtract(raw, excess, out=excess))

    @classmethod
    def pooled(cls, parts: Sequence["Moments"]) -> "Moments":
        """Merge the moments of disjoint rows. A constant column keeps a scatter of exactly 0."""
        parts = [part for part in parts if part.weight] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        weights = np.array([part.weight for part in parts])
        shifts = np.array([part.mean for part in parts]) - parts[0].mean
        total = float(weights.sum())
        shift = weights @ shifts / total
        shifts -= shift
        scatter = weights @ shifts**2 if parts[0].scatter.ndim == 1 else shifts.T * weights @ shifts
        for part in parts:
            scatter += part.scatter
        return cls(sum(part.count for part in parts), total, parts[0].mean + shift, scatter)

    def __add__(self, other: "Moments") -> "Moments":
        return Moments.pooled([self, other])

    @property
    def variance(self) -> Array:
        squares = self.scatter if self.scatter.ndim == 1 else self.scatter.diagonal()
        return np.maximum(squares, 0.0) / self.weight

    def products(self, centred: bool) -> Array:
        """Return the mean products of all pairs of columns, about their means or about zero."""
        products = self.scatter / self.weight
        if not centred:
            products += np.outer(self.mean, self.mean)
        return products
