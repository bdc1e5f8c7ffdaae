"""Linear functions of the columns, with one indicator for each level of a categorical one."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from hoerl.core.arrays import Array
from hoerl.design.base import Design
from hoerl.design.columns import UNSEEN, Columns, Table
from hoerl.design.rows import Block
from hoerl.design.sample import Sample
from hoerl.design.sparse import design_of
from hoerl.penalties.base import Layout
from hoerl.solvers.problem import Problem
from hoerl.spaces.fit import Basis, Fit
from hoerl.tuning.settings import Settings
from hoerl.tuning.tune import Tuned, tune

_FAR = 1e4  # the ratio of a column's size to its range at which products start to lose digits
_FAR_IF_SPARSE = 30  # sparse columns are multiplied before they are centred, which squares the loss


@dataclass
class LinearBasis(Basis, tag="basis.linear"):
    """The columns themselves, with categorical ones expanded in place.

    Attributes
    ----------
    shares : dict
        The training share of each level, by column. It stands in for a level not seen in training.
    origins : dict
        What is subtracted from each column that lies far from 0, so that solvers need not care.
    """

    columns: Columns
    shares: dict[int, Array] = field(default_factory=dict)
    origins: dict[int, float] = field(default_factory=dict)

    @classmethod
    def learn(cls, sample: Sample, centred: bool = True) -> "LinearBasis":
        columns = sample.columns
        sizes = {position: len(levels) for position, levels in columns.levels.items()}

        def weigh(block: Block) -> list[Array]:
            codes = {j: block.design.column(j).astype(np.intp) for j in sizes}
            return [np.bincount(codes[j], block.weights, size) for j, size in sizes.items()]

        totals = sample.rows.sum(weigh) if sizes else []
        shares = {j: total / total.sum() for j, total in zip(sizes, totals, strict=True)}
        return cls(columns, shares, _far_columns(sample.rows.glimpse()) if centred else {})

    @property
    def source(self) -> Array:
        """The input column of each feature."""
        sizes = np.ones(self.columns.count, dtype=np.intp)
        sizes[list(self.shares)] = [len(shares) for shares in self.shares.values()]
        return np.repeat(np.arange(len(sizes)), sizes)

    @property
    def names(self) -> list[str]:
        names, levels = self.columns.names, self.columns.levels
        if not levels:
            return names
        per_column = (
            [f"{name}={level}" for level in levels[j]] if j in levels else [name]
            for j, name in enumerate(names)
        )
        return [name for group in per_column for name in group]

    def design(self, table: Table) -> Design:
        values = table.values
        if self.origins:
            values = _shifted(values, list(self.origins), np.array(list(self.origins.values())))
        return design_of(self._expanded(values) if self.shares else values)

    def _expanded(self, values: Array) -> Any:
        n, source = len(values), self.source
        first = np.searchsorted(source, np.arange(self.columns.count))
        numeric = np.setdiff1d(np.arange(self.columns.count), list(self.shares))
        rows, features = [np.repeat(np.arange(n), len(numeric))], [np.tile(first[numeric], n)]
        entries = [values[:, numeric].ravel()]
        for j, shares in self.shares.items():
            codes = values[:, j].astype(np.intp)
            seen, unseen = np.flatnonzero(codes != UNSEEN), np.flatnonzero(codes == UNSEEN)
            rows += [seen, np.repeat(unseen, len(shares))]
            features += [
                first[j] + codes[seen],
                np.tile(first[j] + np.arange(len(shares)), len(unseen)),
            ]
            entries += [np.ones(len(seen)), np.tile(shares, len(unseen))]
        places = np.concatenate(rows), np.concatenate(features)
        matrix = sparse.coo_array((np.concatenate(entries), places), shape=(n, len(source)))
        return matrix.tocsc() if len(source) > 8 * self.columns.count + 32 else matrix.toarray()

    def restored(self, coef: Array, intercept: Array, features: Array) -> Array:
        """Return the intercept for unshifted columns, given (..., m, K) coefficients."""
        if not self.origins:
            return intercept
        origin = np.zeros(self.columns.count)
        origin[list(self.origins)] = list(self.origins.values())
        return intercept - origin[self.source[features]] @ coef


def _far_columns(block: Block) -> dict[int, float]:
    table = block.design
    ratio = _FAR_IF_SPARSE if sparse.issparse(table.values) or table.columns.levels else _FAR
    first, last = design_of(table.values[[0, -1]]).dense()
    maybe = np.flatnonzero(np.abs(first) > ratio / 2 * np.abs(first - last))
    values = design_of(table.values[:, maybe]).dense()
    low, high = values.min(axis=0), values.max(axis=0)
    far = np.abs(low) > ratio * np.where(high > low, high - low, 1.0)
    found = zip(maybe[far].tolist(), low[far].tolist(), strict=True)
    return {j: origin for j, origin in found if j not in table.columns.levels}


def _shifted(values: Any, positions: list[int], origins: Array) -> Any:
    if not sparse.issparse(values):
        values = np.array(values, dtype=np.float64)
        values[:, positions] -= origins
        return values
    row = sparse.csr_array((origins, ([0] * len(origins), positions)), shape=(1, values.shape[1]))
    return sparse.csc_array(values - sparse.csr_array(np.ones((values.shape[0], 1))) @ row)


@dataclass
class LinearFit(Fit, tag="fit.linear"):
    """A fit whose coefficients belong to the user's columns.

    Attributes
    ----------
    spread : ndarray of shape (p,)
        The standard deviation of each feature, which makes coefficients comparable.
    selection : ndarray of shape (p,) or None
        For a penalty that selects, the share of the folds that used each feature.
    """

    basis: LinearBasis
    spread: Array = field(kw_only=True)
    selection: Array | None = field(kw_only=True)

    @classmethod
    def chosen(cls, basis: Any, tuned: Tuned, **more: Any) -> "LinearFit":
        path, problem = tuned.path, tuned.solver.problems[0]
        more["spread"] = problem.scaling.norm * problem.scaling.scale
        shares = tuned.unseen.selection(path.lam[tuned.chosen], problem.features)
        more["selection"] = None if problem.penalty.kind == "ridge" else shares
        levels = basis.restored(path.values, path.levels, path.columns)
        return super().chosen(basis, replace(tuned, path=replace(path, levels=levels)), **more)

    def attributes(self) -> dict[str, Any]:
        intercept = self.basis.restored(self.coef, self.intercept, np.arange(len(self.coef)))
        names = np.array(self.basis.names, dtype=object)
        stability = {} if self.selection is None else {"selection_frequency": self.selection}
        return super().attributes() | {"intercept": intercept, "coef_names": names} | stability


def linear_problem(sample: Sample, settings: Settings) -> tuple[LinearBasis, Problem]:
    """Return the linear features of a sample, and the problem on them."""
    basis = LinearBasis.learn(sample, settings.fit_intercept)
    joint = sample.outputs if sample.loss.kind == "quadratic" else 1
    return basis, Problem(
        sample.rows.with_design(basis.design),
        sample.loss,
        settings.penalty,
        Layout(basis.source, sample.columns.labels, joint),
        sample.outputs,
        settings.standardize,
        settings.fit_intercept,
    )


def fit_linear(sample: Sample, settings: Settings) -> Fit:
    """Fit and tune a linear model."""
    basis, problem = linear_problem(sample, settings)
    if not settings.refit:
        return LinearFit.chosen(basis, tune(problem, settings))
    from hoerl.tuning.refit import tune_refitted

    return LinearFit.chosen(basis, tune_refitted(problem, settings))
