"""A plan at one size, laid out for the solvers: in dense coordinates, or as a chain of knots."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from hoerl.core.arrays import Array
from hoerl.design.base import Design
from hoerl.design.columns import Table
from hoerl.design.splines.axes import SplineAxis
from hoerl.design.splines.design import BasisDesign, SplineDesign, expand
from hoerl.design.splines.hermite import HermiteMargin
from hoerl.design.splines.plan import Plan
from hoerl.design.splines.terms import FREE, Part, TermBasis
from hoerl.solvers.smoothing.forms import ChainForm, DenseForm, Form
from hoerl.solvers.smoothing.smoother import Smoother
from hoerl.spaces.splines.uncertainty import (
    Anchor,
    ChainUncertainty,
    DenseUncertainty,
    Uncertainty,
)
from hoerl.tuning.path import Path


class Arrangement(ABC):
    """The features of some ``terms``, each of which belongs to a ``part`` of a term, ``owner``."""

    terms: list[TermBasis]
    parts: list[Part]
    owner: Array
    part: Array

    @abstractmethod
    def design(self, table: Table) -> Design:
        """Return the features of training rows."""

    @abstractmethod
    def form(self, intercept: bool, separable: bool) -> Form:
        """Return a new form for those features, under a loss that is or is not a sum over rows."""

    @abstractmethod
    def in_basis(self, coef: Array) -> Array:
        """Turn coefficients of the features into those of the terms' bases."""

    @abstractmethod
    def term_df(self, model: Smoother, posterior: Any) -> Array:
        """Return the degrees of freedom of each term."""

    @abstractmethod
    def uncertainty(self, model: Smoother, posterior: Any, means: Array) -> Uncertainty:
        """Return the covariances, given the means about which features are centred."""

    def path_in_basis(self, path: Path) -> Path:
        """Return a path on the features as one on the terms' bases."""
        coef = np.zeros((len(self.owner), *path.levels.shape))
        coef[path.columns] = path.values.transpose(1, 0, 2)
        coef = self.in_basis(coef.reshape(len(coef), path.levels.size))
        values = coef.reshape(len(coef), *path.levels.shape).transpose(1, 0, 2)
        return replace(path, features=len(coef), columns=np.arange(len(coef)), values=values)


class DenseArrangement(Arrangement):
    """Coordinates in which each penalty is a sum of squares.

    Free features are penalized too if there are more than ``most_free``.
    """

    def __init__(self, plan: Plan, most_free: float = np.inf) -> None:
        self.terms, self.coordinates = plan.bases()
        if np.count_nonzero(self.coordinates.part == FREE) > most_free:
            self.coordinates = self.coordinates.shrunk()
        self.parts, self.owner = self.coordinates.parts, self.coordinates.term
        self.part = self.coordinates.part

    def design(self, table: Table) -> SplineDesign:
        return SplineDesign(BasisDesign(table, self.terms), self.coordinates.transforms)

    def form(self, intercept: bool, separable: bool) -> DenseForm:
        levels = self.coordinates.levels if separable else None
        return DenseForm(self.coordinates.part, len(self.parts), intercept, levels)

    def in_basis(self, coef: Array) -> Array:
        return expand(self.coordinates.transforms, coef)

    def freedom(self, model: Smoother, posterior: Any) -> Array:
        """Return the degrees of freedom of each feature (rows) in each coupled output."""
        return model.form.unpacked(posterior.freedom[:, None])[1:]

    def term_df(self, model: Smoother, posterior: Any) -> Array:
        return np.bincount(self.owner, self.freedom(model, posterior).sum(axis=1), len(self.terms))

    def uncertainty(self, model: Smoother, posterior: Any, means: Array) -> Uncertainty:
        assert isinstance(model.form, DenseForm)
        relative = getattr(model.loss, "shift_invariant", False)
        matrices = model.form.covariances(posterior, relative and model.outputs > 1)
        transforms = self.coordinates.transforms

        def anchor(constant: float, shift: Array, term: int | None = None) -> Anchor:
            weights = np.append(constant, shift)
            used = np.flatnonzero(weights)
            cross = (matrices[:, :, used] @ weights[used]).T
            if term is None:
                return Anchor(self.in_basis(cross[1:]), weights @ cross)
            return Anchor(transforms[term] @ cross[1:][self.owner == term], weights @ cross)

        whole = anchor(1.0, 0 * means) if model.intercept else anchor(0.0, -means)
        terms = [anchor(0.0, -means * (self.owner == t), t) for t in range(len(self.terms))]
        covariance = np.array([self.in_basis(self.in_basis(m[1:, 1:]).T) for m in matrices])
        return DenseUncertainty(posterior.scale, whole, terms, covariance)


class ChainArrangement(Arrangement):
    """A lone spline with a knot at each of its values, solved in linear time."""

    def __init__(self, plan: Plan, axis: SplineAxis) -> None:
        (term,) = plan.terms
        # Stretching x divides the penalty, as a multiple of the kernel does.
        unit = np.ptp(axis.values) / term.scale ** (1 / (2 * axis.order - 1))
        self.margin = HermiteMargin(axis.column, axis.values, axis.order, float(unit))
        self.terms, self.parts = [TermBasis(term.label, [self.margin])], [Part(0, (0,), ())]
        self.owner = self.part = np.zeros(self.margin.size, np.intp)

    def design(self, table: Table) -> Design:
        return self.margin.at_knots(table)

    def form(self, intercept: bool, separable: bool) -> ChainForm:
        margin = self.margin
        return ChainForm((margin.knots - margin.knots[0]) / margin.unit, margin.order)

    def in_basis(self, coef: Array) -> Array:
        return coef

    def term_df(self, model: Smoother, posterior: Any) -> Array:
        return np.array([max(posterior.df - 1, 0.0)])

    def uncertainty(self, model: Smoother, posterior: Any, means: Array) -> Uncertainty:
        cross = posterior.divide(model.form.packed(means[:, None]))
        whole, term = Anchor(0 * cross, np.zeros(1)), Anchor(-cross, means @ cross)
        return ChainUncertainty(posterior.scale, whole, [term], posterior.spread, posterior.cross)
