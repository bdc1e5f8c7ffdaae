"""Training rows as points on the axes of a density."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hoerl.core.arrays import Array
from hoerl.design.columns import Table
from hoerl.design.density.axes import Axis
from hoerl.design.density.quadrature import gauss
from hoerl.design.density.ties import Heaps, Tally


@dataclass
class Reader:
    """Turns rows into the points u of one group of columns."""

    axes: list[Axis]
    heaps: list[Heaps | None]
    rounded: list[tuple[Array, Array] | None]  # the values, and half the width of each

    @classmethod
    def of(cls, axes: list[Axis], tallies: list[Tally]) -> "Reader":
        reader = cls(axes, [], [])
        for axis, tally in zip(axes, tallies, strict=True):
            reaches = tally.reaches() if axis.levels is None else None
            reader.heaps.append(tally.heaps() if axis.levels is None else None)
            reader.rounded.append(None if reaches is None else (tally.values, reaches))
        return reader

    def points(self, table: Table) -> tuple[Array, Array]:
        """Return u and log du/dx."""
        return _joined([axis.enter(table.column(axis.column)) for axis in self.axes])

    def spread(self, table: Table) -> Iterator[tuple[Array, Array]]:
        """Yield ``points`` that average to the mean over the interval of each rounded value."""
        choices = []
        for axis, rounded in zip(self.axes, self.rounded, strict=True):
            places = [table.column(axis.column)]
            if rounded is not None:
                ends = places[0] + np.outer([-1, 1], np.interp(places[0], *rounded))
                low, high = ends if axis.circular else ends.clip(*axis.limits)
                places = [low + node * (high - low) for node in gauss(2)[0]]
            choices.append([axis.enter(x) for x in places])
        return map(_joined, itertools.product(*choices))

    def kept(self, table: Table) -> Array:
        """Return the share of each row that is left once heaps are levelled."""
        kept = np.ones(table.shape[0])
        for axis, heaps in zip(self.axes, self.heaps, strict=True):
            if heaps is not None and len(heaps.values):
                kept *= heaps.kept(table.column(axis.column))
        return kept


def _joined(entered: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
    return np.column_stack([u for u, _ in entered]), np.sum([logs for _, logs in entered], axis=0)
