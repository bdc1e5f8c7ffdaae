"""Quadratic models of the loss, and the proximal Newton steps that minimize them.

A model keeps one Hessian for many steps and several values of ``lam``. It need not be exact: the
gradients are, and they alone decide where the steps come to rest.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from hoerl.core.arrays import Array
from hoerl.design.base import Design
from hoerl.design.rows import Rows
from hoerl.penalties.base import Regularizer
from hoerl.penalties.separable import Separable
from hoerl.solvers.hessians import ColumnHessian, GramHessian, Hessian, prefers_gram
from hoerl.solvers.newton.objective import Objective, is_ridge
from hoerl.solvers.newton.passes import Anchor, take
from hoerl.solvers.quadratic import Minimizer, Quadratic, minimizer_for

_LARGEST_COUPLED = 2500  # variables, beyond which classes are modelled one at a time
_LARGEST_GRAM = 12_000
_WORTH_SHARING = 200  # variables, from which neighbouring values of lam share a ridge factor


class _Penalized:
    """Minimizes over the variables of a part. Each ``lam`` keeps its own factorization."""

    def __init__(self, hessian: Hessian, regularizer: Regularizer, null: float) -> None:
        self.hessian, self.regularizer, self.null = hessian, regularizer, null
        self.kept: dict[float, Minimizer] = {}

    def step(
        self, coef: Array, gradient: Array, lams: Array, starts: Array, tolerances: Array
    ) -> tuple[Array, Array]:
        """Return the minimizers, (L, s), and the gradients that the model has there."""
        kept, hessian = self.kept, self.hessian
        self.kept = {lam: kept.get(lam) or minimizer_for(hessian, self.regularizer) for lam in lams}
        linear, found = hessian.times(coef.T).T - gradient, np.empty_like(coef)
        constants = self.null + np.abs(np.einsum("ls,ls->l", linear, starts)) / 2
        for i, lam in enumerate(lams):
            quadratic = Quadratic(hessian, linear[i, :, None], constants[i])
            minimizer, start = self.kept[lam], starts[i, :, None]
            found[i] = minimizer.solve(quadratic, lams[i : i + 1], start, tolerances[i]).ravel()
        return found, hessian.times(found.T).T - linear


class _Ridge:
    """The same for a quadratic penalty, by Cholesky factors."""

    def __init__(self, gram: Array, l2: Array, shares: bool) -> None:
        self.gram, self.l2, self.shares = gram, l2, shares
        self.factors: dict[float, Array] = {}

    def step(
        self, coef: Array, gradient: Array, lams: Array, starts: Array, tolerances: Array
    ) -> tuple[Array, Array]:
        ridge, factored = lams[:, None] * self.l2, lams
        if self.shares:
            middle = lams[len(lams) // 2]
            near = [lam for lam in self.factors if lams[-1] / 1.3 <= lam <= lams[0] * 1.3]
            factored = np.full(len(lams), near[0] if near else middle)
        kept = self.factors
        self.factors = {lam: kept[lam] if lam in kept else self._factor(lam) for lam in {*factored}}
        found, slopes = coef.copy(), gradient + ridge * coef
        for lam, factor in self.factors.items():
            own = factored == lam
            found[own] -= linalg.lapack.dpotrs(factor, slopes[own].T, lower=True)[0].T
        return found, -ridge * found

    def _factor(self, lam: float) -> Array:
        return cholesky(self.gram, lam * self.l2)


def cholesky(gram: Array, ridge: Array) -> Array:
    """Return the lower factor of gram + diag(ridge), with whatever jitter rounding demands."""
    diagonal = np.abs(gram.diagonal()) + ridge
    diagonal[diagonal == 0] = 1.0
    for jitter in 10.0 ** np.arange(-13, 4, 2):
        system = gram.copy().T
        np.fill_diagonal(system, diagonal * (1 + jitter))
        factor, failed = linalg.lapack.dpotrf(system, lower=True, overwrite_a=True, clean=False)
        if not failed:
            break
    return factor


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
    solver: _Penalized | _Ridge | None


class Model:
    """Second derivatives in some of the m K coefficients; steps leave the others at zero."""

    def __init__(self, objective: Objective, variables: Array, parts: list[_Part]) -> None:
        self.objective, self.parts = objective, parts
        self.covered = np.zeros(len(objective.columns) * objective.problem.outputs, dtype=bool)
        self.covered[variables] = True

    @classmethod
    def from_gram(cls, objective: Objective, anchor: Anchor, gram: Array) -> "Model":
        part = _gram_part(objective, anchor, gram, np.arange(len(anchor.level)), anchor.variables)
        return cls(objective, anchor.variables, [part])

    @classmethod
    def by_output(cls, objective: Objective, anchor: Anchor, rows: Rows) -> "Model":
        """Return a model without the loss's coupling, from the columns where those are cheaper."""
        block, count = rows.whole(), len(anchor.level)
        weights, parts = anchor.hessian(objective.loss, block).uncoupled(), []
        features, outputs = np.divmod(anchor.variables, count)
        for k in range(count):
            own = outputs == k
            design = take(block.design, features[own])
            parts.append(_column_part(objective, design, weights[:, k], k, anchor.variables[own]))
        return cls(objective, anchor.variables, parts)

    def step(
        self, points: Array, gradient: Array, lams: Array, starts: Array, tolerances: Array
    ) -> tuple[Array, Array]:
        """Minimize the model that has ``gradient`` at ``points``, plus the penalty.

        Return the minimizers, and the gradient that the model expects there.
        """
        shape, count = points.shape, points.shape[2]
        points, gradient, starts = (a.reshape(len(lams), -1) for a in (points, gradient, starts))
        found, expected = np.zeros_like(points), np.zeros_like(points)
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
        return found.reshape(shape), expected.reshape(shape)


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
    return prefers_gram(take(design, variables)) if design.is_sparse else _tall(rows.shape[0], size)


def _tall(n: int, size: int) -> bool:
    return size <= min(max(1000, 2 * n), _LARGEST_GRAM)


def _solver(objective: Objective, hessian: Hessian, variables: Array) -> _Penalized | _Ridge | None:
    if not len(variables):
        return None
    regularizer = objective.regularizer
    if len(variables) < len(regularizer.required):
        regularizer = regularizer.take(variables)
    if isinstance(hessian, GramHessian) and is_ridge(regularizer):
        assert isinstance(regularizer, Separable)
        size, n = len(variables), objective.problem.rows.shape[0]
        return _Ridge(hessian.matrix, regularizer.l2, size > _WORTH_SHARING and size**2 > 30 * n)
    return _Penalized(hessian, regularizer, objective.null)


def _gram_part(
    objective: Objective, anchor: Anchor, gram: Array, outputs: Array, variables: Array
) -> _Part:
    count, scaling = len(outputs), objective.scaling
    features, own = np.divmod(variables, count)
    gain = scaling.gain[features]
    inverse, means = np.zeros((count, count)), np.zeros((count, len(variables)))
    matrix = gram[count:, count:]
    if objective.has_intercept:
        corner = gram[:count, :count]
        if objective.loss.shift_invariant:  # no gradient pulls along the flat direction
            corner = corner + corner.trace() / count**2
        root = linalg.lapack.dtrtri(np.tril(cholesky(corner, np.zeros(count))), lower=True)[0]
        shares = root @ gram[:count, count:]
        inverse, means, matrix = root.T @ root, root.T @ shares, matrix - shares.T @ shares
        # A shared Gram matrix is centred for another fold.
        means[own, np.arange(len(own))] += (anchor.center - scaling.center)[features]
    matrix = matrix * (gain / objective.weight)
    matrix *= gain[:, None]
    np.fill_diagonal(matrix, np.abs(matrix.diagonal()))
    solver = _solver(objective, GramHessian(matrix), variables)
    return _Part(outputs, variables, inverse * objective.weight, means * gain, solver)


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
    solver = _solver(objective, hessian, variables)
    return _Part(np.array([output]), variables, inverse, means[None], solver)
