"""A fitted sum of terms, and the ways of reading it."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.errors import unknown
from hoerl.design.columns import Columns, Table
from hoerl.design.splines.design import BasisDesign
from hoerl.design.splines.hermite import HermiteMargin
from hoerl.design.splines.margins import (
    CurveMargin,
    FactorMargin,
    LinearMargin,
    Margin,
    SplineMargin,
    trapezoid,
)
from hoerl.design.splines.terms import Derivative, TermBasis
from hoerl.spaces.fit import Basis, Fit
from hoerl.spaces.splines.uncertainty import Uncertainty


class Effect(NamedTuple):
    """A function at some rows, and its posterior standard error (None where there is none)."""

    effect: Array
    std: Any


class Profile(NamedTuple):
    """A term on a grid: ``effect`` and ``std`` have a dimension for each of the named ``axes``."""

    label: str
    axes: dict[str, Array]
    effect: Array
    std: Any


@dataclass
class SplineBasis(Basis, tag="basis.spline"):
    """The basis functions of each term, side by side."""

    columns: Columns
    terms: list[TermBasis]

    def design(self, table: Table) -> BasisDesign:
        return BasisDesign(table, self.terms)

    def places(self, terms: list[int]) -> Array:
        """Return where the coefficients of some terms are."""
        owner = np.repeat(np.arange(len(self.terms)), [term.size for term in self.terms])
        return np.flatnonzero(np.isin(owner, terms))


@dataclass
class SplineFit(Fit, tag="fit.spline"):
    """A fit whose coefficients, and those of its path, belong to the basis functions.

    Attributes
    ----------
    centers : ndarray of shape (terms, K)
        The training mean of each term, or 0 for one that is not centred.
    term_df, term_lams, term_weights : ndarray of shape (terms,)
        A product has several smoothing parameters, and these are of the least.
    """

    basis: SplineBasis
    centers: Array
    term_df: Array
    term_lams: Array
    term_weights: Array
    uncertainty: Uncertainty | None

    def standard_error(self, table: Table) -> Array:
        uncertainty, index = self._uncertainty(), np.arange(len(self.coef))
        return uncertainty.std(self.basis.design(table), index, uncertainty.whole)

    def effects(self, table: Table) -> dict[str, Effect]:
        """Return each term's centred effect."""
        terms = enumerate(self.basis.terms)
        return {term.label: self._read(table, index, term, True) for index, term in terms}

    def derivative(self, table: Table, column: str | int, order: int, std: bool) -> Effect:
        """Return a derivative of f in one column, and its standard error if asked."""
        if not isinstance(order, Integral) or not 1 <= order <= 5:
            raise ValueError(f"order must be a whole number from 1 to 5, not {order!r}.")
        columns = self.basis.columns
        place = columns.position(column)
        terms: dict[int, TermBasis] = {
            index: Derivative(term.label, term.margins, place, order)
            for index, term in enumerate(self.basis.terms)
            if any(place in margin.reads for margin in term.margins)
        }
        if not terms or place in columns.levels:
            raise ValueError(f"No term of the model is smooth in column {columns.names[place]!r}.")
        design, places = BasisDesign(table, list(terms.values())), self.basis.places(list(terms))
        error = self._uncertainty().std(design, places, None) if std else None
        return Effect(design.times(self.coef[places]), error)

    def profile(self, term: int | str, points: int = 100) -> Profile | None:
        """Return a term over the training range, if it has one or two axes to be drawn on.

        A functional term gives beta(t), and a varying coefficient x f(t) gives f.
        """
        if not isinstance(points, Integral) or not 2 <= points <= 2000:
            raise ValueError(f"points must be a whole number from 2 to 2,000, not {points!r}.")
        index, columns = self._position(term), self.basis.columns
        basis = self.basis.terms[index]
        found = [_axis(margin, columns, points, len(basis.margins) > 1) for margin in basis.margins]
        axes = [axis for axis in found if axis is not None]
        shown = {name: ticks for name, ticks, _ in axes if name}
        reads = [place for margin in basis.margins for place in margin.reads]
        if len(axes) < len(found) or len(set(reads)) < len(reads) or not 1 <= len(shown) <= 2:
            return None
        picks = np.indices([len(ticks) for _, ticks, _ in axes]).reshape(len(axes), -1)
        values = np.zeros((picks.shape[1], columns.count), order="F")
        margins = []
        for margin, (_, _, rows), pick in zip(basis.margins, axes, picks, strict=True):
            if isinstance(margin, LinearMargin):
                values[:, margin.coding.source] = rows[pick]
                margins.append(replace(margin, coding=replace(margin.coding, centred=False)))
            else:
                values[:, margin.reads] = rows[pick]
                margins.append(margin)
        centred = not any(isinstance(margin, LinearMargin) for margin in margins)
        read = self._read(Table(values, columns), index, TermBasis("", margins), centred)
        shape = (*map(len, shown.values()), -1)
        return Profile(basis.label, shown, *(a if a is None else a.reshape(shape) for a in read))

    def attributes(self) -> dict[str, Any]:
        terms, (names, coef) = self.basis.terms, self._named_coefficients()
        table = [
            {"term": term.label, "df": float(df), "lam": float(lam), "size": term.size}
            for term, df, lam in zip(terms, self.term_df, self.term_lams, strict=True)
        ]
        return super().attributes() | {
            "intercept": self.intercept + self.centers.sum(axis=0),
            "coef": coef.T,
            "coef_names": np.array(names, dtype=object),
            "terms": table,
            "term_names": np.array([term.label for term in terms], dtype=object),
            "term_df": self.term_df,
            "term_weights": self.term_weights,
        }

    def _position(self, term: int | str) -> int:
        labels = [term.label for term in self.basis.terms]
        if isinstance(term, Integral) and -len(labels) <= int(term) < len(labels):
            return int(term) % len(labels)
        if term not in labels:
            raise unknown("term", term, labels)
        return labels.index(str(term))

    def _uncertainty(self) -> Uncertainty:
        if self.uncertainty is None:
            raise ValueError("return_std needs the ridge penalty, which is a normal prior.")
        return self.uncertainty

    def _read(self, table: Table, index: int, term: TermBasis, centred: bool) -> Effect:
        design, places = BasisDesign(table, [term]), self.basis.places([index])
        effect = design.times(self.coef[places]) - centred * self.centers[index]
        if self.uncertainty is None:
            return Effect(effect, None)
        anchor = self.uncertainty.terms[index] if centred else None
        return Effect(effect, self.uncertainty.std(design, places, anchor))

    def _named_coefficients(self) -> tuple[list[str], Array]:
        """Return the slopes of linear terms and the centred effects of factors."""
        columns, names, values = self.basis.columns, [], [self.coef[:0]]
        for index, term in enumerate(self.basis.terms):
            margin, *others = term.margins
            if not others and type(margin) is LinearMargin:
                for place, level in zip(margin.coding.source, margin.coding.level, strict=True):
                    suffix = "" if level < 0 else f"={columns.levels[place][level]}"
                    names.append(columns.names[place] + suffix)
                values.append(margin.loadings @ self.coef[self.basis.places([index])])
            elif not others and isinstance(margin, FactorMargin):
                name = columns.names[margin.column]
                names += [f"{name}={level}" for level in margin.names(columns)]
                values.append(self.coef[self.basis.places([index])[:-1]] - self.centers[index])
        return names, np.concatenate(values)


def _axis(
    margin: Margin, columns: Columns, points: int, multiplies: bool
) -> tuple[str, Array, Array] | None:
    """Return the name and the ticks of a margin's axis, and its columns' values at each tick."""
    name = columns.names[margin.reads[0]]
    if isinstance(margin, SplineMargin | HermiteMargin):
        ticks = np.linspace(margin.knots[0], margin.knots[-1], points)
        return name, ticks, ticks[:, None]
    if isinstance(margin, FactorMargin):
        return name, np.array(margin.names(columns), dtype=object), margin.levels[:, None]
    if isinstance(margin, CurveMargin):
        return "t", margin.grid, np.diag(1 / trapezoid(margin.grid))  # impulses pick out beta
    if isinstance(margin, LinearMargin) and multiplies and margin.size == 1:
        return "", np.ones(1), np.ones((1, 1))
    return None
