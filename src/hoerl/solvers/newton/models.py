"""Quadratic models of the loss, and the proximal Newton steps that minimize them.

A model keeps one Hessian for many steps and several values of ``lam``. It need not be exact: the
gradients are, and they alone decide where the steps come to rest.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.jit import jit
from hoerl.design.base import Design
from hoerl.design.rows import Rows
from hoerl.losses import smooth
from hoerl.penalties.separable import Separable, is_ridge
from hoerl.solvers.hessians import ColumnHessian, GramHessian, Hessian, prefers_gram
from hoerl.solvers.newton.anchors import Anchor, take
from hoerl.solvers.newton.objective import Objective
from hoerl.solvers.newton.steps import (
    Stepper,
    cholesky,
    inverted,
    probed_shrinkage,
    stepper_for,
)

_LARGEST_COUPLED = 4000  # variables, beyond which classes are modelled one at a time
_LARGEST_GRAM = 12_000


@dataclass
class _Part:
    """Some variables, with the intercepts of their outputs minimized out.

    Attributes
    ----------
    outputs, variables : ndarray of shape (k,) and (s,)
    inverse : ndarray of shape (k, k)
        Of the intercepts' Hessian; zero without intercepts.
    means : ndarray of shape (k, s)
        How far the best intercepts fall when a variable rises.
    """

    outputs: Array
    variables: Array
    inverse: Array
    means: Array
    solver: Stepper | None


class _Coupled(Hessian):
    """The Hessian in every entry of a point, of a loss that couples the classes within rows."""

    def __init__(self, objective: Objective, design: Design, rows: smooth.Hessian) -> None:
        self.objective, self.design, self.rows = objective, design, rows

    @cached_property
    def _blocks(self) -> Array:
        return self.rows.by_row() / self.objective.weight

    @property
    def diagonal(self) -> Array:
        """Roughly: it only preconditions."""
        squares = np.append(self.objective.has_intercept, self.objective.scaling.norm**2)
        return np.outer(squares, np.einsum("nkk->k", self._blocks)).ravel()

    def times(self, coef: Array) -> Array:
        scaling, (n, count, _) = self.objective.scaling, self._blocks.shape
        points = coef.reshape(len(scaling.gain) + 1, -1)
        raw = points[1:] * scaling.gain[:, None]
        f = self.design.times(raw) + (points[0] - scaling.center @ raw)
        slopes = (self._blocks @ f.reshape(n, count, -1)).reshape(n, -1)
        sums = slopes.sum(axis=0)
        products = self.design.transpose_times(slopes) - np.outer(scaling.center, sums)
        parts = sums * self.objective.has_intercept, products * scaling.gain[:, None]
        return np.vstack(parts).reshape(coef.shape)

    def block(self, index: Array) -> Array:
        return self.times(np.eye(self.size)[:, index])[index]

    def df(self, lam: float) -> float:
        """Estimate the trace of the hat matrix of a ridge, without the intercepts."""
        l2 = cast(Separable, self.objective.regularizer).l2
        ridge = np.append(np.zeros(self.objective.problem.outputs), lam * l2)
        return max(len(l2) - probed_shrinkage(self, ridge), 0.0)


class Model:
    """Second derivatives in some of the m K coefficients; steps leave the others at zero.

    Attributes
    ----------
    price, overhead : float
        Of a new one, and of a round of trials however few they are, in evaluations of one point.
    """

    overhead = 3.0

    def __init__(
        self, objective: Objective, variables: Array, parts: list[_Part], price: float
    ) -> None:
        self.objective, self.parts, self.price = objective, parts, price
        self.coupled: _Coupled | None = None  # the Hessian that the parts only stand in for
        self.covered = np.zeros(len(objective.columns) * objective.problem.outputs, dtype=bool)
        self.covered[variables] = True

    @classmethod
    def from_gram(cls, objective: Objective, anchor: Anchor, gram: Array) -> "Model":
        part = _gram_part(objective, anchor, gram, np.arange(len(anchor.level)), anchor.variables)
        price = _gram_price(objective, len(gram)) * gram.itemsize / 8
        return cls(objective, anchor.variables, [part], price)

    @classmethod
    def by_output(cls, objective: Objective, anchor: Anchor, rows: Rows) -> "Model":
        """Return a model without the loss's coupling, from the columns where those are cheaper."""
        block, count = rows.whole(), len(anchor.level)
        hessian = anchor.hessian(objective.loss, block)
        weights, parts = hessian.uncoupled(), []
        features, outputs = np.divmod(anchor.variables, count)
        if count > 1 and _sums_to_zero(objective):
            weights = 1.5 * weights  # on such steps, the coupling multiplies curvature by 1 to 2
        # Without a Gram matrix, a step costs more than the model did unless it is a few sweeps.
        price = 4.0 * objective.regularizer.swept
        for k in range(count):
            own = outputs == k
            design = take(block.design, features[own])
            parts.append(_column_part(objective, design, weights[:, k], k, anchor.variables[own]))
            price += prefers_gram(design) * _gram_price(objective, design.shape[1])
        model = cls(objective, anchor.variables, parts, price)
        if count > 1 and _sums_to_zero(objective):
            model.coupled = _Coupled(objective, block.design, hessian)
        return model

    def effective_df(self, counts: Array, lams: Array) -> Array:
        """Return the trace of this model's hat matrix, from the coefficients in use."""
        lost = sum(part.solver.shrinkage(lams) for part in self.parts if part.solver)
        df = np.maximum(counts - lost, 0)
        if self.coupled is not None:  # the parts say how df varies over a batch, but not its size
            middle = len(lams) // 2
            df *= self.coupled.df(lams[middle]) / max(df[middle], 1e-300)
        return df

    def step(
        self, points: Array, gradient: Array, lams: Array, starts: Array, tolerances: Array
    ) -> tuple[Array, Array]:
        """Minimize the model that has ``gradient`` at ``points``, plus the penalty.

        Return the minimizers, and the gradient that the model expects there.
        """
        shape, count = points.shape, points.shape[2]
        points, gradient, starts = (a.reshape(len(lams), -1) for a in (points, gradient, starts))
        found: Array = np.zeros_like(points)
        expected: Array = np.zeros_like(points)
        for part in self.parts:
            own, pull = part.variables + count, gradient[:, part.outputs]
            level = points[:, part.outputs] - pull @ part.inverse
            if part.solver is not None:
                coef, slope = points[:, own], gradient[:, own] - pull @ part.means
                moved, expected[:, own] = part.solver.step(
                    coef, slope, lams, starts[:, own], tolerances
                )
                found[:, own] = moved
                level -= (moved - coef) @ part.means.T
            found[:, part.outputs] = level * self.objective.has_intercept
        found, expected = found.reshape(shape), expected.reshape(shape)
        if len(self.parts) > 1 and _sums_to_zero(self.objective):
            # Classes that are modelled apart see curvature along their sum, where there is none.
            found -= found.mean(axis=2, keepdims=True)
            expected -= expected.mean(axis=2, keepdims=True)
        return found, expected


def _sums_to_zero(objective: Objective) -> bool:
    """Say whether each feature's best coefficients add up to 0 over the classes."""
    return objective.loss.shift_invariant and is_ridge(objective.regularizer)


def _gram_price(objective: Objective, size: int) -> float:
    n, outputs = objective.problem.rows.shape[0], objective.problem.outputs
    if objective.problem.rows.is_sparse:
        return 4.0
    gram = n * size * (size + 100) + size**3 + 2e7
    return gram / (n * outputs * (6 * len(objective.columns) + 300) + 4 * size**2 + 1e6)


def forms_gram(objective: Objective, rows: Rows, variables: Array) -> bool:
    """Say whether to form the whole Hessian of some variables."""
    size, outputs = len(variables), objective.problem.outputs
    if not rows.in_memory or size <= 400:
        return True
    if outputs > 1 and not isinstance(objective.regularizer, Separable):
        if size > _LARGEST_GRAM:
            raise ValueError(
                f"This penalty needs a Hessian of {size:,} coefficients across the classes, and "
                f"the limit is {_LARGEST_GRAM:,}. Raise lam, or use ridge, lasso or elastic_net."
            )
        return True
    if outputs > 1:
        return objective.loss.shift_invariant and size <= _LARGEST_COUPLED
    design = rows.whole().design
    if objective.regularizer.swept and not design.is_sparse:
        return 2 * size <= rows.shape[0]
    return prefers_gram(take(design, variables)) if design.is_sparse else _tall(rows.shape[0], size)


def _tall(n: int, size: int) -> bool:
    return size <= min(max(1000, 2 * n), _LARGEST_GRAM)


def _stepper(objective: Objective, hessian: Hessian, variables: Array) -> Stepper | None:
    if not len(variables):
        return None
    regularizer = objective.regularizer
    if len(variables) < len(regularizer.required):
        regularizer = regularizer.take(variables)
    return stepper_for(hessian, regularizer, objective.null, objective.problem.rows.shape[0])


def _gram_part(
    objective: Objective, anchor: Anchor, gram: Array, outputs: Array, variables: Array
) -> _Part:
    count, scaling = len(outputs), objective.scaling
    features, own = np.divmod(variables, count)
    gain = scaling.gain[features]
    inverse, means = np.zeros((count, count)), np.zeros((count, len(variables)))
    shares: Array = means
    if objective.has_intercept:
        corner = gram[:count, :count].astype(np.float64)
        if objective.loss.shift_invariant:  # no gradient pulls along the flat direction
            corner += corner.trace() / count**2
        root = inverted(cholesky(corner))
        shares = root @ gram[:count, count:]
        inverse, means = root.T @ root, root.T @ shares
        # A shared Gram matrix is centred for another fold.
        means[own, np.arange(len(own))] += (anchor.center - scaling.center)[features]
    matrix = np.empty((len(variables),) * 2, gram.dtype)
    _reduce(gram, shares, gain / objective.weight**0.5, matrix)
    solver = _stepper(objective, GramHessian(matrix), variables)
    return _Part(outputs, variables, inverse * objective.weight, means * gain, solver)


@jit
def _reduce(gram: Array, shares: Array, gain: Array, matrix: Array) -> None:
    """Fill ``matrix`` with the scaled Gram matrix, less what the intercepts' ``shares`` explain."""
    count, row = len(shares), np.empty(len(gain))
    for i in range(len(gain)):
        source = gram[count + i, count:]
        for j in range(len(gain)):
            row[j] = source[j]
        for k in range(count):
            for j in range(len(gain)):
                row[j] -= shares[k, i] * shares[k, j]
        row[i] = abs(row[i])
        for j in range(len(gain)):
            matrix[i, j] = row[j] * gain[j] * gain[i]


def _column_part(
    objective: Objective, design: Design, weights: Array, output: int, variables: Array
) -> _Part:
    weights = np.maximum(weights / objective.weight, 0.0)
    scaling, total = objective.scaling.take(variables // objective.problem.outputs), weights.sum()
    center = scaling.center
    if objective.has_intercept or not objective.loss.has_intercept:
        center = design.transpose_times(weights[:, None])[:, 0] / total
    hessian: Hessian = ColumnHessian.of(design, weights, replace(scaling, center=center))
    if prefers_gram(design):
        hessian = GramHessian(hessian.block(np.arange(len(variables))))
    inverse = np.array([[objective.has_intercept / total]])
    means = (center - scaling.center) * scaling.gain
    solver = _stepper(objective, hessian, variables)
    return _Part(np.array([output]), variables, inverse, means[None], solver)
