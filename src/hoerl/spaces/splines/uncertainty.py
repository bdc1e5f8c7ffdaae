"""The posterior covariance of a spline model's coefficients, as far as standard errors need it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.records import Record
from hoerl.design.splines.design import BasisDesign


@dataclass(eq=False)
class Anchor(Record, tag="spline_anchor"):
    """A constant that is added to a function: the intercept, or minus a term's mean.

    Attributes
    ----------
    cross : ndarray of shape (q, C)
        Its covariance with the function's coefficients. C is 1 if all outputs share them.
    variance : ndarray of shape (C,)
    """

    cross: Array
    variance: Array


@dataclass(eq=False)
class Uncertainty(Record, ABC):
    """Covariances at unit dispersion, and the ``scale`` of each output that multiplies them."""

    scale: Array
    whole: Anchor
    terms: list[Anchor]

    def std(self, design: BasisDesign, index: Array, anchor: Anchor | None) -> Array:
        """Return the standard error of a design, whose coefficients are those at ``index``."""
        variance = self._variance(design, index)
        if anchor is not None:
            variance += 2 * design.times(anchor.cross) + anchor.variance
        return np.sqrt(np.maximum(variance, 0.0) * self.scale)

    @abstractmethod
    def _variance(self, design: BasisDesign, index: Array) -> Array:
        """Return the variance without any anchor, with shape (n, C)."""


@dataclass(eq=False)
class DenseUncertainty(Uncertainty, tag="uncertainty.dense"):
    """``covariance`` has shape (C, q, q)."""

    covariance: Array

    def _variance(self, design: BasisDesign, index: Array) -> Array:
        blocks = (matrix[np.ix_(index, index)] for matrix in self.covariance)
        return np.column_stack([design.quadratic_forms(block) for block in blocks])


@dataclass(eq=False)
class ChainUncertainty(Uncertainty, tag="uncertainty.chain"):
    """``spread[i]`` is the covariance of the state at knot i, ``cross[i]`` that with the next."""

    spread: Array
    cross: Array

    def _variance(self, design: BasisDesign, index: Array) -> Array:
        local = design.terms[0].local(design.table)
        knot, (left, right) = local.start // self.spread.shape[1], np.hsplit(local.values, 2)
        variance = np.einsum("ia,iab,ib->i", left, self.spread[knot], left)
        variance += np.einsum("ia,iab,ib->i", right, self.spread[knot + 1], right)
        variance += 2 * np.einsum("ia,iab,ib->i", left, self.cross[knot], right)
        return variance[:, None]
