"""Integrating exp(f) by Gauss rules on panels, which are halved where the error is too large."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.records import Record
from hoerl.design.density.axes import Axis
from hoerl.design.density.features import Features
from hoerl.design.density.grids import grid_of
from hoerl.design.splines.margins import KernelMargin
from hoerl.kernels.general import Laplacian
from hoerl.losses.smooth import capped_exp

_GRADING = 3  # how much wider than its two neighbours on one side a panel may start out


@functools.cache
def gauss(order: int) -> tuple[Array, Array]:
    """Return the nodes and weights of the Gauss-Legendre rule on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    return (nodes + 1) / 2, weights / 2


class Cells(NamedTuple):
    """Intervals of u with their measure. A tail or a level is a cell whose ends coincide."""

    low: Array
    high: Array
    measure: Array


@dataclass(eq=False)
class Rule(Record, tag="density_rule"):
    """``order`` nodes in each panel between ``edges``, and one for each tail or level."""

    axis: Axis
    edges: Array
    order: int

    @classmethod
    def between(cls, axis: Axis, breaks: Array, order: int) -> "Rule":
        """Start from the points where f is not smooth.

        Mass can hide at the end of a wide panel beside a narrow one, so wide ones are graded.
        """
        low, high = axis.ends
        edges = np.unique(np.r_[low, high, breaks[(breaks > low) & (breaks < high)]])
        rule = cls(axis, edges if axis.levels is None else edges[:0], order)
        while len(widths := np.diff(rule.edges)) > 2:
            # Each panel is judged against the two before it and the two after it.
            pairs = np.r_[np.inf, np.inf, widths[1:] + widths[:-1], np.inf, np.inf]
            wide = widths > _GRADING * np.minimum(pairs[: len(widths)], pairs[3:])
            if not (wide := wide & (widths > 1e-9 * (high - low))).any():
                break
            rule = rule.halved(wide)
        return rule

    def halved(self, panels: Array | slice = slice(None)) -> "Rule":
        middles = (self.edges[1:] + self.edges[:-1])[panels] / 2
        return replace(self, edges=np.sort(np.r_[self.edges, middles]))

    def cells(self) -> Cells:
        """Return the panels, then the tails or levels."""
        axis = self.axis
        if axis.levels is not None:
            return Cells(axis.levels, axis.levels, np.ones(len(axis.levels)))
        ends, weights = axis.ends[axis.tails > 0], axis.tail_weights[axis.tails > 0]
        low, high = self.edges[:-1], self.edges[1:]
        return Cells(np.r_[low, ends], np.r_[high, ends], np.r_[high - low, weights])

    @property
    def panels(self) -> int:
        return max(len(self.edges) - 1, 0)

    @functools.cached_property
    def nodes(self) -> Array:
        low, _, measure = self.cells()
        inner = low[: self.panels, None] + np.outer(measure[: self.panels], gauss(self.order)[0])
        return np.r_[inner.ravel(), low[self.panels :]]

    @functools.cached_property
    def weights(self) -> Array:
        measure = self.cells().measure
        inner = np.outer(measure[: self.panels], gauss(self.order)[1])
        return np.r_[inner.ravel(), measure[self.panels :]]


class Check(NamedTuple):
    """The integral of exp(f), and the error that the unrefined rules make in each panel."""

    mass: float
    errors: list[Array]

    @property
    def error(self) -> float:
        return float(sum(own.sum() for own in self.errors))


class Quadrature:
    """The product of one rule for each column."""

    def __init__(self, features: Features, rules: Sequence[Rule]) -> None:
        self.features, self.rules = features, list(rules)
        self.grid = grid_of(features, [rule.nodes for rule in rules])
        self.points = math.prod(self.grid.shape)

    @functools.cached_property
    def weights(self) -> Array:
        return functools.reduce(np.multiply.outer, [rule.weights for rule in self.rules]).ravel()

    def masses(self, coef: Array) -> Array:
        """Return the weight of each point times exp(f) there."""
        masses = capped_exp(self.grid.times(coef))
        masses *= self.weights
        return masses

    def check(self, coef: Array) -> Check:
        """Compare with the rules that halve every panel of one column."""
        coarse, correction, errors = self._masses_once(coef), 0.0, []
        for column, rule in enumerate(self.rules):
            if not rule.panels:
                errors.append(np.zeros(0))
                continue
            rules = [*self.rules[:column], rule.halved(), *self.rules[column + 1 :]]
            fine = Quadrature(self.features, rules)._masses_once(coef)
            change = _by_panel(fine, column, rule, 2) - _by_panel(coarse, column, rule, 1)
            correction += change.sum()
            errors.append(np.abs(change))
        total = coarse.sum()
        return Check(float(total + correction), [error / total for error in errors])

    def refined(self, check: Check) -> "Quadrature":
        """Halve the panels that make most of the error."""
        least = 0.03 * max(errors.max(initial=0) for errors in check.errors)
        pairs = zip(self.rules, check.errors, strict=True)
        return Quadrature(self.features, [rule.halved(errors >= least) for rule, errors in pairs])

    def with_creases(self) -> "Quadrature":
        """End panels at the landmarks of Laplacian kernels, which have a crease through each."""
        rules = list(self.rules)
        for margin in (m for m in self.features.margins if isinstance(m, KernelMargin)):
            for atom in margin.features.kernel.kernel.atoms():
                for place in map(int, atom.columns if isinstance(atom, Laplacian) else ()):
                    breaks = np.r_[rules[place].edges, landmarks_along(margin, place)]
                    rules[place] = Rule.between(rules[place].axis, breaks, 3)
        return self if rules == self.rules else Quadrature(self.features, rules)

    def fits_in(self, share: float) -> bool:
        """Say whether it has at most a share of the points that can be fitted on."""
        return self.points <= share * self.grid.most_points

    def _masses_once(self, coef: Array) -> Array:
        return (capped_exp(self.grid.evaluate(coef)) * self.weights).reshape(self.grid.shape)


def landmarks_along(margin: KernelMargin, place: int) -> Array:
    """Return where the landmarks lie along an axis. A rough kernel has a cusp at each."""
    coding = margin.features.kernel.coding
    assert coding is not None
    assert coding.gain is not None
    own = np.flatnonzero((coding.source == place) & (coding.gain > 0))[:1]
    return (margin.features.anchors[:, own] / coding.gain[own] + coding.mean[own]).ravel()


def _by_panel(masses: Array, column: int, rule: Rule, pieces: int) -> Array:
    along = masses.sum(axis=tuple(other for other in range(masses.ndim) if other != column))
    return along[: rule.panels * pieces * rule.order].reshape(rule.panels, -1).sum(axis=1)
