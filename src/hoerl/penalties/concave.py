"""SCAD and MCP, which select like the lasso but leave large coefficients unshrunken."""

from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from hoerl.core.arrays import Array
from hoerl.penalties.base import Layout, Penalty, Regularizer, check_weights
from hoerl.penalties.groups import check_groups, root_sizes, weighted_groups


@dataclass(eq=False, repr=False)
class Concave(Penalty):
    """A slope of ``lam`` up to ``knee * lam``, which falls linearly to 0 at ``gamma * lam``."""

    gamma: float
    _: KW_ONLY
    groups: Any = None
    weights: Any = None

    knee: ClassVar[float]

    def __post_init__(self) -> None:
        check_groups(self.groups)
        check_weights(self.weights)
        least = self.knee + 1
        if not (isinstance(self.gamma, Real) and least < float(self.gamma) < np.inf):
            raise ValueError(f"gamma must be a finite number above {least:g}, not {self.gamma!r}.")

    @property
    def kind(self) -> str:
        return "concave"

    @property
    def ignores_scale(self) -> bool:
        return True

    def bounded_value(self, regularizer: Regularizer, coef: Array) -> Array:
        raise ValueError(f"bound does not apply to {self.label}, whose shape moves with lam.")

    def regularizer(self, layout: Layout, scale: Array) -> Regularizer:
        from hoerl.penalties.folded import Folded

        p = len(layout.source)
        if self.groups is None:
            group, weights = layout.units, layout.per_unit(self.weights)
        else:
            group, weights = weighted_groups(self.groups, self.weights, layout)
        root, none = root_sizes(group, layout), np.zeros(p)
        spans_classes = self.groups is not None or layout.by_norm
        fading = self.knee * root, self.gamma * root
        return Folded(group, weights * root, none, none, *fading, spans_classes)


@dataclass(eq=False, repr=False)
class SCAD(Concave, name="scad"):
    """sum_j P(|b_j|), where P has the slope lam up to lam, falling linearly to 0 at gamma lam.

    It is not convex: the fit is the stationary point reached by following the path down.

    Parameters
    ----------
    gamma : float, default 3.7
        Above 2. The penalty tends to the lasso as it grows.
    groups : array-like or dict, optional
        As for `GroupLasso`. P then applies to each ‖b_g‖₂, with lam sqrt(size_g) for lam.
    weights : array-like or dict, optional
        A factor on P for each column, or each group. 0 leaves it unpenalized.
    """

    gamma: float = 3.7
    knee = 1.0


@dataclass(eq=False, repr=False)
class MCP(Concave, name="mcp"):
    """sum_j P(|b_j|), where P has the slope lam at 0, falling linearly to 0 at gamma lam.

    It is not convex: the fit is the stationary point reached by following the path down.

    Parameters
    ----------
    gamma : float, default 3
        Above 1. The penalty tends to the lasso as it grows.
    groups : array-like or dict, optional
        As for `GroupLasso`. P then applies to each ‖b_g‖₂, with lam sqrt(size_g) for lam.
    weights : array-like or dict, optional
        A factor on P for each column, or each group. 0 leaves it unpenalized.
    """

    gamma: float = 3.0
    knee = 0.0
