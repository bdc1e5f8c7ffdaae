"""Bases in one column or one group of columns: the factors of which a term is the product."""

import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.records import Record
from hoerl.design.columns import Columns, Table
from hoerl.design.frames import level_name
from hoerl.design.landmarks import LandmarkFeatures
from hoerl.design.points import Coding
from hoerl.design.splines import bsplines, loops
from hoerl.design.splines.local import ONE_RUN, Local


class Subspace(NamedTuple):
    """Some functions of a margin, as columns of coefficients in its basis.

    ``kind`` is "constant", "free", "ridge", or "graded": penalized and sorted from smooth to
    rough. Penalized columns are orthonormal in the kernel's norm.
    """

    kind: str
    basis: Array


class Margin(Record, ABC):
    """A basis of ``size`` functions, and its split into constant, free and penalized ones."""

    @property
    @abstractmethod
    def size(self) -> int:
        """Return the number of basis functions."""

    @abstractmethod
    def local(self, table: Table) -> Local:
        """Return the basis at the rows of a table."""

    def subspaces(self) -> list[Subspace]:
        """Return the orthogonal parts of the space, some of which may be empty."""
        return [Subspace("free", np.eye(self.size))]

    def lone_subspaces(self) -> list[Subspace]:
        """Return the same, up to free functions, for a term with no other margin."""
        return self.subspaces()

    @property
    @abstractmethod
    def reads(self) -> list[int]:
        """Return the positions of the columns on which the basis depends."""

    def derivative(self, table: Table, column: int, order: int) -> Local:
        """Return the derivative of the basis in one of the columns that it reads."""
        raise ValueError(
            f"Column {table.columns.names[column]!r} enters a factor or a general kernel; "
            "derivatives are for spline, periodic and linear terms."
        )


@dataclass(eq=False)
class SplineMargin(Margin, tag="margin.spline"):
    """B-splines of degree 2 order - 1. Periodic ones repeat from the first knot to the last."""

    column: int
    knots: Array
    order: int
    periodic: bool = False

    @property
    def size(self) -> int:
        return len(self.knots) + 2 * self.order - 2

    @property
    def reads(self) -> list[int]:
        return [self.column]

    def local(self, table: Table) -> Local:
        return self.at(table.column(self.column))

    def derivative(self, table: Table, column: int, order: int) -> Local:
        return self.at(table.column(self.column), order)

    def at(self, x: Array, derivative: int = 0) -> Local:
        """Return the basis, or a derivative of it, at ``x``."""
        edges, origins, rates, pieces = self._pieces
        pieces = bsplines.differentiated(pieces, rates, derivative)
        x = np.require(self.wrapped(x), np.float64, ["C", "W"])
        start, values = loops.evaluate(x, edges, origins, rates, pieces)
        return Local(start, ONE_RUN, values)

    def wrapped(self, x: Array) -> Array:
        """Return x, moved by whole periods to lie among the knots."""
        return wrap(x, self.knots[0], self.knots[-1] - self.knots[0]) if self.periodic else x

    def subspaces(self) -> list[Subspace]:
        return self._split(alone=False)

    def lone_subspaces(self) -> list[Subspace]:
        return self._split(alone=True)

    def _split(self, alone: bool) -> list[Subspace]:
        free, penalized = bsplines.sobolev_basis(self.knots, self.order, self.periodic, alone)
        constant = np.ones((self.size, 1))
        return [
            Subspace("constant", constant),
            Subspace("free", free),
            Subspace("graded", penalized),
        ]

    @cached_property
    def _pieces(self) -> tuple[Array, Array, Array, Array]:
        knots = self.knots
        edges = np.full(2 ** len(knots).bit_length(), np.inf)
        edges[1 : len(knots) + 1] = knots
        edges[len(knots)] = np.nextafter(knots[-1], np.inf)  # the last knot is within the range
        origins = np.concatenate([knots[:1], knots])
        rates = 1 / np.diff(knots)[np.clip(np.arange(-1, len(knots)), 0, len(knots) - 2)]
        table = bsplines.pieces(knots, 2 * self.order - 1, self.periodic)
        return edges, origins, rates, bsplines.continued(table)


def wrap(x: Array, origin: float, period: float) -> Array:
    """Move x by whole periods into [origin, origin + period]."""
    return np.clip(x - period * np.floor((x - origin) / period), origin, origin + period)


@dataclass(eq=False)
class FactorMargin(Margin, tag="margin.factor"):
    """An indicator for each of the sorted ``levels``, and a last one for any other value."""

    column: int
    levels: Array

    @property
    def size(self) -> int:
        return len(self.levels) + 1

    @property
    def reads(self) -> list[int]:
        return [self.column]

    def names(self, columns: Columns) -> list[str]:
        """Return the name of each level."""
        return columns.levels.get(self.column) or list(map(level_name, self.levels))

    def local(self, table: Table) -> Local:
        x = table.column(self.column)
        if self.column in table.columns.levels:  # codes, of which the table has already warned
            start = np.where(x < 0, len(self.levels), x.astype(np.int64))
        else:
            start = np.searchsorted(self.levels, x).astype(np.int64)
            unseen = self.levels.take(start, mode="clip") != x
            start[unseen] = len(self.levels)
            if unseen.any():
                warnings.warn(
                    f"Column {table.columns.names[self.column]!r} has levels not seen in fit "
                    f"(such as {x[unseen][0]:g}); they get the average effect.",
                    stacklevel=2,
                )
        return Local(start, ONE_RUN, np.ones((len(x), 1)))

    def subspaces(self) -> list[Subspace]:
        return [Subspace("constant", np.ones((self.size, 1))), Subspace("ridge", np.eye(self.size))]


@dataclass(eq=False)
class LinearMargin(Margin, tag="margin.linear"):
    """The columns of points @ loadings, of which the first ``free`` are not penalized."""

    coding: Coding
    loadings: Array
    free: int

    @property
    def size(self) -> int:
        return self.loadings.shape[1]

    @property
    def reads(self) -> list[int]:
        return np.unique(self.coding.source).tolist()

    def local(self, table: Table) -> Local:
        return Local.dense(self.coding.points(table) @ self.loadings)

    def derivative(self, table: Table, column: int, order: int) -> Local:
        slope = (self.coding.source == column) @ self.loadings * (order == 1)
        return Local.dense(np.tile(slope, (table.shape[0], 1)))

    def subspaces(self) -> list[Subspace]:
        free, penalized = np.hsplit(np.eye(self.size), [self.free])
        return [Subspace("free", free), Subspace("graded", penalized)]


@dataclass(eq=False)
class CurveMargin(LinearMargin, tag="margin.curve"):
    """Integrals of a curve on ``grid``, times each function in a basis for beta(t).

    The loadings are the values of those functions, times the weights of the trapezoid rule.
    """

    grid: Array


def trapezoid(grid: Array) -> Array:
    """Return the weights of the trapezoid rule."""
    return np.convolve(np.diff(grid), [0.5, 0.5])


@dataclass(eq=False)
class KernelMargin(Margin, tag="margin.kernel"):
    """The features of a general kernel, after a constant if it is to have main effects."""

    features: LandmarkFeatures
    constant: bool

    @property
    def size(self) -> int:
        return self.features.rank + self.constant

    @property
    def reads(self) -> list[int]:
        assert self.features.kernel.coding is not None
        return np.unique(self.features.kernel.coding.source).tolist()

    def local(self, table: Table) -> Local:
        values = self.features.transform(table)
        return Local.dense(np.hstack([np.ones((len(values), int(self.constant))), values]))

    def subspaces(self) -> list[Subspace]:
        constant, penalized = np.hsplit(np.eye(self.size), [int(self.constant)])
        return [Subspace("constant", constant), Subspace("ridge", penalized)]
