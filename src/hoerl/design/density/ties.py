"""Tied values, which would make held-out likelihood reward a spike at each of them.

Ties come in three kinds. A coarsely rounded value stands for the interval around it. A heap, one
value far more common than its neighbours, is levelled for tuning. Copies of rows are no new
evidence, so they count as one.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hoerl.core.arrays import Array

_FEW = 10  # distinct values, too few to judge their spacing
_COARSE = 64  # distinct values, so few that knots can follow each one
_REGULAR = 0.7  # the usual ratio of neighbouring gaps is 1/3 for continuous data and 1 for rounded


@dataclass
class Heaps:
    """The heaped values of a column, and the share of their rows that tuning keeps."""

    values: Array
    shares: Array

    def kept(self, x: Array) -> Array:
        """Return the share of each row."""
        if not len(self.values):
            return np.ones(len(x))
        nearest = np.searchsorted(self.values, x).clip(max=len(self.values) - 1)
        return np.where(self.values[nearest] == x, self.shares[nearest], 1.0)


@dataclass
class Tally:
    """The sorted distinct values of a column, with the number and the weight of their rows."""

    values: Array
    counts: Array
    weights: Array

    @classmethod
    def of(cls, x: Array, weights: Array) -> "Tally":
        values, inverse, counts = np.unique(x, return_inverse=True, return_counts=True)
        return cls(values, counts, np.bincount(inverse, weights))

    def reaching(self, low: float, high: float, weight: float) -> "Tally":
        """Add the extremes that a subsample has missed."""
        ends = int(low < self.values[0]), int(high > self.values[-1])
        return Tally(
            np.pad(self.values, ends, constant_values=(low, high)),
            np.pad(self.counts, ends, constant_values=1),
            np.pad(self.weights, ends, constant_values=weight),
        )

    def part(self, values: slice) -> "Tally":
        return Tally(self.values[values], self.counts[values], self.weights[values])

    @cached_property
    def levels(self) -> Array:
        """The share of the weight up to the middle of each value. No heap dominates it."""
        weights = np.minimum(self.weights, 3 * _larger_neighbour(self.weights))
        return (np.cumsum(weights) - weights / 2) / weights.sum()

    def quantiles(self, levels: Array) -> Array:
        """Return quantiles that are continuous in the data."""
        return np.interp(levels, self.levels, self.values)

    def heaps(self) -> Heaps:
        """Return the values that are over twice as common as both neighbours, beyond chance."""
        usual = _larger_neighbour(self.counts)
        heaped = self.counts > 2 * usual + 3 * np.sqrt(usual)
        return Heaps(self.values[heaped], usual[heaped] / self.counts[heaped])

    @cached_property
    def regular(self) -> bool:
        """Whether most of the weight lies where the values are evenly spaced."""
        gaps = np.diff(self.values)
        even = np.minimum(gaps[1:], gaps[:-1]) > _REGULAR * np.maximum(gaps[1:], gaps[:-1])
        weights = np.diff(self.levels)
        weights = weights[1:] + weights[:-1]
        return bool(weights @ even >= weights.sum() / 2)

    def reaches(self) -> Array | None:
        """For a coarsely rounded column, return half the width that each value stands for."""
        if not (2 <= len(self.values) <= _COARSE and self.regular):
            return None
        gaps = np.pad(np.diff(self.values), 1, mode="edge")
        return np.minimum(gaps[1:], gaps[:-1]) / 2

    def chance_pairs(self) -> float:
        """Return a bound on the ordered pairs of rows that rounding alone would tie."""
        if len(self.values) <= _FEW or self.regular:
            return np.inf
        gaps, counts = np.diff(self.values), self.counts * self.heaps().kept(self.values)
        # On a fine lattice, two rows share a value about as often as they are one step apart.
        return 2.0 * float((counts[1:] * counts[:-1]) @ (gaps < 1.5 * gaps.min()))


def _larger_neighbour(amounts: Array) -> Array:
    """Return the larger of the entries before and after each one."""
    padded = np.pad(amounts, 1, mode="reflect")
    return np.maximum(padded[2:], padded[:-2])


def copies(points: Array, kept: Array, tallies: list[Tally], share: float) -> float:
    """Return how many times the usual row occurs, from a ``share`` of all rows.

    ``kept`` levels the heaps, and ``tallies`` are those of the continuous columns.
    """
    chance = min((tally.chance_pairs() for tally in tallies), default=np.inf)
    if chance == np.inf or any(tally.counts.max() == 1 for tally in tallies):
        return 1.0
    order = np.lexsort(points.T)
    firsts = np.flatnonzero(np.r_[True, np.diff(points[order], axis=0).any(axis=1)])
    counts = np.add.reduceat(kept[order], firsts)
    pairs = counts @ np.maximum(counts - 1, 0)
    return 1 + max(float(pairs) - chance, 0.0) / (float(counts.sum()) * share)
