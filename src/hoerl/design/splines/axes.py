"""Margins before their size is settled: what the data allow, and how much of it is in use."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hoerl.core.arrays import Array
from hoerl.design.landmarks import asked_rank, choose_landmarks
from hoerl.design.pivoting import pivoted_cholesky
from hoerl.design.points import BoundKernel, Coding
from hoerl.design.rows import Rows
from hoerl.design.splines import bsplines
from hoerl.design.splines.margins import (
    CurveMargin,
    KernelMargin,
    Margin,
    SplineMargin,
    trapezoid,
    wrap,
)
from hoerl.kernels.general import General, Radial
from hoerl.kernels.structured import Knotted, Periodic


class Axis(ABC):
    """A margin with ``count`` knots or landmarks, which may lie between ``least`` and ``most``."""

    count = least = most = 0
    width: float | None = None  # a multiple of the usual bandwidth, where that is left to tune

    @property
    @abstractmethod
    def size(self) -> int:
        """Return a bound on the size of the margin, without building it."""

    @abstractmethod
    def margin(self) -> Margin:
        """Return the margin at the present count."""

    def resize(self, count: float) -> None:
        """Take the allowed count that is nearest."""
        self.count = int(min(max(count, self.least), self.most))


@dataclass(eq=False)
class FixedAxis(Axis):
    """A margin that leaves nothing to choose."""

    given: Margin

    @property
    def size(self) -> int:
        return self.given.size

    def margin(self) -> Margin:
        return self.given


class SplineAxis(Axis):
    """A spline whose knots lie among the distinct ``values`` of a column.

    It is ``complete`` if those are all its values, and it may have a knot at each.
    """

    def __init__(self, kernel: Knotted, column: int, values: Array, complete: bool = True) -> None:
        self.column, self.periodic = column, isinstance(kernel, Periodic)
        low, high = values.min(), values.max()
        if isinstance(kernel, Periodic):
            if kernel.period is None:
                raise ValueError(
                    f"The kernel {kernel} needs its period, as in periodic(month, period=12)."
                )
            high = low + kernel.period
            values = np.append(wrap(values, low, kernel.period), high)
        self.values = bsplines.distinct(values, high - low)
        self.values[-1] = high
        self.order = min(kernel.order, len(self.values))  # two values cannot tell a parabola
        if len(self.values) == 1:  # a constant: the intercept leaves this spline nothing to fit
            self.values = np.array([low, low + max(abs(low), 1.0)])
        self.most = len(self.values)
        self.least = min(self.order + 1 + self.periodic, self.most)
        if kernel.knots != "auto":
            asked = self.most if kernel.knots == "all" else int(kernel.knots) + self.periodic
            self.least = self.most = min(asked, self.most)
            self.order = min(self.order, self.most)
        self.count, self.complete = self.least, complete and self.most == len(self.values)

    def learn(self, values: Array) -> None:
        """Take all the values of a column that is not periodic, in place of a sample."""
        self.values = np.append(bsplines.distinct(values, np.ptp(values))[:-1], values.max())

    @property
    def size(self) -> int:
        return self.count + 2 * self.order - 2

    def margin(self) -> SplineMargin:
        knots = bsplines.spread(self.values, self.count)
        return SplineMargin(self.column, knots, self.order, self.periodic)


class CurveAxis(Axis):
    """The integrals of a curve, divided by ``unit``, against a basis for beta(t)."""

    def __init__(self, kernel: Any, coding: Coding, grid: Array, unit: float) -> None:
        self.kernel, self.coding, self.grid, self.unit = kernel, coding, grid, unit
        self.least = self.most = len(grid)
        if isinstance(kernel, Knotted):
            self.spline = SplineAxis(kernel, 0, grid)
            self.least, self.most = self.spline.least, self.spline.most
        elif isinstance(kernel, Radial) and kernel.bandwidth is None:
            self.width = 1.0
        self.count = self.least

    @property
    def size(self) -> int:
        return self.count

    def margin(self) -> CurveMargin:
        beta, free = self._general() if isinstance(self.kernel, General) else self._knotted()
        loadings = beta * (trapezoid(self.grid) / self.unit)[:, None]
        return CurveMargin(self.coding, loadings, free, self.grid)

    def _knotted(self) -> tuple[Array, int]:
        self.spline.resize(self.count)
        margin = self.spline.margin()
        constant, free, penalized = (subspace.basis for subspace in margin.subspaces())
        local, coef = margin.at(self.grid), np.hstack([constant, free, penalized])
        beta = np.einsum("ia,iak->ik", local.values, coef[local.start[:, None] + local.offsets])
        return beta, 1 + free.shape[1]

    def _general(self) -> tuple[Array, int]:
        kernel, t = self.kernel, self.grid[:, None]
        if self.width is not None:
            kernel = replace(kernel, bandwidth=self.width * kernel.typical_distance(t))
        return pivoted_cholesky(kernel.gram(t, t)).features, 0


class KernelAxis(Axis):
    """A product of general kernels, on landmarks among some ``rows``."""

    def __init__(self, kernel: BoundKernel, rows: Rows, constant: bool, seed: int) -> None:
        self.kernel, self.rows, self.constant, self.seed = kernel, rows, constant, seed
        self.asked, self.most = asked_rank(kernel.kernel), rows.shape[0]
        self.least = min(4, self.most)
        if isinstance(self.asked, np.ndarray):
            self.least = self.most = len(self.asked)
        elif self.asked == "exact":
            self.least = self.most
        elif self.asked != "auto":
            self.least = self.most = min(self.most, self.asked)
        self.count = self.least
        self.unset = [isinstance(a, Radial) and a.bandwidth is None for a in kernel.kernel.atoms()]
        if any(self.unset):
            self.width = 1.0
            self.kernel = kernel.with_typical_bandwidths(kernel.points(rows.probe(2000).design))

    @property
    def size(self) -> int:
        return self.count + self.constant

    def margin(self) -> KernelMargin:
        unset = iter(self.unset)

        def widened(atom: Any) -> Any:
            return replace(atom, bandwidth=atom.bandwidth * self.width) if next(unset) else atom

        kernel = replace(self.kernel, kernel=self.kernel.kernel.map_atoms(widened))
        rank = self.asked if isinstance(self.asked, np.ndarray) else self.count
        return KernelMargin(choose_landmarks(kernel, self.rows, rank, self.seed), self.constant)
