"""A spline held as its value and lower derivatives at every knot."""

import math
from dataclasses import dataclass

import numpy as np

from hoerl.core.arrays import Array
from hoerl.design.base import Design
from hoerl.design.columns import Table
from hoerl.design.moments import Moments
from hoerl.design.splines.local import ONE_RUN, Local
from hoerl.design.splines.margins import Margin


@dataclass(eq=False)
class HermiteMargin(Margin, tag="margin.hermite"):
    """Pieces of degree 2 order - 1, given by ``order`` derivatives in x / ``unit`` at each knot."""

    column: int
    knots: Array
    order: int
    unit: float

    @property
    def size(self) -> int:
        return len(self.knots) * self.order

    @property
    def reads(self) -> list[int]:
        return [self.column]

    def local(self, table: Table) -> Local:
        return self.derivative(table, self.column, 0)

    def derivative(self, table: Table, column: int, order: int) -> Local:
        x = table.column(self.column)
        inside = x.clip(self.knots[0], self.knots[-1])
        piece, beyond = _pieces(self.knots[:-1], inside), x != inside
        values = self._within(inside, piece, order)
        if beyond.any():
            slopes = self._within(inside[beyond], piece[beyond], 1) * (self.order > 1)
            values[beyond] *= order == 0
            values[beyond] += slopes * ((x - inside)[beyond, None] if order == 0 else order == 1)
        return Local(piece * self.order, ONE_RUN, values)

    def at_knots(self, table: Table) -> "KnotDesign":
        """Return the design of training rows, each of which lies at a knot."""
        x = table.column(self.column)
        return KnotDesign(_pieces(self.knots, x) * self.order, self.size)

    def _within(self, x: Array, piece: Array, derivative: int) -> Array:
        m, left = self.order, self.knots[piece]
        step, degrees = (self.knots[piece + 1] - left)[:, None], np.arange(2 * m)
        falling = np.array(
            [[math.perm(d, a) for d in degrees] for a in range(max(m, derivative + 1))]
        )
        ends = np.vstack([falling[:m] * np.eye(m, 2 * m), falling[:m]])
        pieces = (np.linalg.inv(ends) * falling[derivative, :, None])[derivative:]
        values = np.vander((x - left) / step[:, 0], len(pieces), increasing=True) @ pieces
        values *= np.tile(np.vander(step[:, 0] / self.unit, m, increasing=True), 2)
        return values / step**derivative if derivative else values


def _pieces(knots: Array, x: Array) -> Array:
    """Return the last knot at or below each x."""
    order, found = np.argsort(x), np.empty(len(x), np.int64)  # sorted searches stay in cache
    found[order] = np.searchsorted(knots, x[order], side="right") - 1
    return found


class KnotDesign(Design):
    """Row i is 1 in column ``index[i]``, and 0 elsewhere."""

    is_sparse = True

    def __init__(self, index: Array, size: int) -> None:
        self.index, self.size = index, size

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.index), self.size

    def rows(self, index: Array | slice) -> "KnotDesign":
        return KnotDesign(self.index[index], self.size)

    def dense(self) -> Array:
        return np.equal.outer(self.index, np.arange(self.size)).astype(np.float64)

    def times(self, coef: Array) -> Array:
        return coef.take(self.index, axis=0)

    def transpose_times(self, values: Array) -> Array:
        return np.array([np.bincount(self.index, column, self.size) for column in values.T]).T

    def moments(
        self, y: Array, weights: Array, rows: Array | None = None, diagonal: bool = False
    ) -> Moments:
        if not diagonal:
            return super().moments(y, weights, rows, diagonal)
        chosen = slice(None) if rows is None else rows
        y, weights = y[chosen], weights[chosen]
        counts = np.bincount(self.index[chosen], weights, self.size).astype(np.float64)
        sums, squares = np.append(counts, weights @ y), np.append(counts, weights @ y**2)
        return Moments.about(np.zeros(len(sums)), len(y), float(weights.sum()), sums, squares)
