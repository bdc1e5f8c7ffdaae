"""Ways to minimize one quadratic model plus a penalty, at several values of ``lam``."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack

from hoerl.core.arrays import Array
from hoerl.core.parallel import checkpoint
from hoerl.penalties.base import Regularizer
from hoerl.penalties.separable import Separable
from hoerl.solvers.active_set import ActiveSet
from hoerl.solvers.hessians import GramHessian, Hessian
from hoerl.solvers.quadratic import Minimizer, Quadratic, minimizer_for

_JITTER = 1e-11  # of the diagonal: it outweighs the rounding of a Schur complement
_WORTH_SHARING = 200  # variables, from which neighbouring values of lam share a ridge term
_FEW = 48  # variables, for which a factor costs less than the bookkeeping that would save it
_PROBED = 20_000  # random signs behind an estimated trace, in at least four vectors
_NEAR = 1.3  # the ratio by which a shared ridge term may lie outside a batch


class Stepper(ABC):
    """Holds a Hessian and what has been factorized of it. Arrays have shape (L, s)."""

    @abstractmethod
    def step(
        self, coef: Array, gradient: Array, lams: Array, starts: Array, tolerances: Array
    ) -> tuple[Array, Array]:
        """Minimize the model that has ``gradient`` at ``coef``, searching from ``starts``.

        Return the minimizers, and the gradients that the model has there.
        """

    def shrinkage(self, lams: Array) -> Array | float:
        """Return the degrees of freedom that a quadratic penalty takes away, where known."""
        return 0.0


def stepper_for(hessian: Hessian, regularizer: Regularizer, null: float, rows: int) -> Stepper:
    """Return the cheapest way to take steps with this Hessian and penalty."""
    if isinstance(hessian, GramHessian) and isinstance(regularizer, Separable):
        size = len(hessian.matrix)
        shares = size > _WORTH_SHARING and size**2 > 30 * rows
        if is_ridge(regularizer):
            return _Ridge(hessian.matrix, regularizer.l2, shares)
        if size <= _FEW:
            return _Direct(hessian.matrix, regularizer)
        if shares or not regularizer.l2.any():
            return _Elimination(hessian.matrix, regularizer)
    return _Minimizers(hessian, regularizer, null)


def is_ridge(regularizer: Regularizer) -> bool:
    """Say whether a penalty is a plain quadratic."""
    return isinstance(regularizer, Separable) and not (
        regularizer.l1.any() or np.isfinite([regularizer.lower, regularizer.upper]).any()
    )


def cholesky(gram: Array, ridge: Array | float = 0.0) -> Array:
    """Return the lower factor of gram + diag(ridge), with whatever jitter rounding demands."""
    diagonal = np.abs(gram.diagonal()) + ridge
    diagonal[diagonal == 0] = 1.0
    for digits in range(-13, 4, 2):
        system = gram.copy()
        system.ravel()[:: len(system) + 1] = diagonal * (1 + 10.0**digits)
        factor, failed = lapack.dpotrf(system.T, lower=True, overwrite_a=True)
        if not failed:
            break
    return factor


def inverted(factor: Array) -> Array:
    """Return the inverse of a lower triangle."""
    return lapack.dtrtri(factor, lower=True)[0]


def _serves(shared: float, lams: Array) -> bool:
    return bool(lams[-1] / _NEAR <= shared <= lams[0] * _NEAR)


class _Minimizers(Stepper):
    """Any penalty, by its own minimizer. Each ``lam`` keeps one, with its factorization."""

    def __init__(self, hessian: Hessian, regularizer: Regularizer, null: float) -> None:
        self.hessian, self.regularizer, self.null = hessian, regularizer, null
        self.kept: dict[float, Minimizer] = {}

    def step(
        self, coef: Array, gradient: Array, lams: Array, starts: Array, tolerances: Array
    ) -> tuple[Array, Array]:
        kept, hessian = self.kept, self.hessian
        self.kept = {lam: kept.get(lam) or minimizer_for(hessian, self.regularizer) for lam in lams}
        linear, found = hessian.times(coef.T).T - gradient, np.empty_like(coef)
        constants = self.null + np.abs(np.einsum("ls,ls->l", linear, starts)) / 2
        for i, lam in enumerate(lams):
            quadratic = Quadratic(hessian, linear[i, :, None], constants[i])
            minimizer, start = self.kept[lam], starts[i, :, None]
            found[i] = minimizer.solve(quadratic, lams[i : i + 1], start, tolerances[i]).ravel()
        return found, hessian.times(found.T).T - linear

    def shrinkage(self, lams: Array) -> Array | float:
        ridge = self.regularizer
        if not (isinstance(ridge, Separable) and is_ridge(ridge)):
            return 0.0
        return np.array([_probed_shrinkage(self.hessian, lam * ridge.l2) for lam in lams])


def _probed_shrinkage(hessian: Hessian, ridge: Array) -> float:
    """Estimate the trace of (H + R)⁻¹ R by conjugate gradients on fixed random signs."""
    size, total = hessian.size, hessian.diagonal + ridge
    probes = max(4, _PROBED // size)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (size, probes))
    residual, inverse = np.sqrt(ridge)[:, None] * signs, 1 / np.where(total > 0, total, np.inf)
    direction, energy, lost = inverse[:, None] * residual, inverse @ residual**2, 0.0
    for _ in range(size):
        checkpoint()
        curved = hessian.times(direction) + ridge[:, None] * direction
        length = energy / (np.einsum("sk,sk->k", direction, curved) + 1e-300)
        gained = length @ energy / probes
        lost += gained
        if gained <= 1e-3 * max(size - lost, 1e-3):
            break
        residual -= length * curved
        previous, energy = energy, inverse @ residual**2
        direction = inverse[:, None] * residual + energy / (previous + 1e-300) * direction
    return lost


class _Direct(Stepper):
    """The lasso's kin on few variables, by one call of the active set for all values of ``lam``."""

    def __init__(self, gram: Array, penalty: Separable) -> None:
        self.gram = gram + np.diag(_JITTER * gram.diagonal())
        self.active_set = ActiveSet(self.gram, penalty)

    def step(
        self, coef: Array, gradient: Array, lams: Array, starts: Array, tolerances: Array
    ) -> tuple[Array, Array]:
        linear = coef @ self.gram - gradient
        found = self.active_set.solve(linear, lams, starts[0])
        return found, found @ self.gram - linear


class _Ridge(Stepper):
    """A quadratic penalty, by a Cholesky factor for each ``lam`` or one for all."""

    def __init__(self, gram: Array, l2: Array, shares: bool) -> None:
        self.gram, self.l2, self.shares = gram, l2, shares
        self.factors: dict[float, Array] = {}

    def _factored(self, lams: Array) -> list[tuple[float, slice]]:
        """Return the values of ``lam`` that are factorized, with those that each stands for."""
        plan = [(lam, slice(i, i + 1)) for i, lam in enumerate(lams.tolist())]
        if self.shares:
            near = [lam for lam in self.factors if _serves(lam, lams)]
            plan = [(near[0] if near else lams[len(lams) // 2], slice(None))]
        kept = self.factors
        self.factors = {
            lam: kept[lam] if lam in kept else cholesky(self.gram, lam * self.l2) for lam, _ in plan
        }
        return plan

    def step(
        self, coef: Array, gradient: Array, lams: Array, starts: Array, tolerances: Array
    ) -> tuple[Array, Array]:
        ridge = lams[:, None] * self.l2
        moves = gradient + ridge * coef
        for lam, own in self._factored(lams):
            moves[own] = lapack.dpotrs(self.factors[lam], moves[own].T, lower=True)[0].T
        return coef - moves, ridge * (moves - coef)

    def shrinkage(self, lams: Array) -> Array:
        lost = np.empty((len(lams), len(self.l2)))
        for lam, own in self._factored(lams):
            root = inverted(self.factors[lam])
            rate = self.l2 * np.einsum("ij,ij->j", root, root)
            lost[own] = lams[own, None] * rate
            lost[own] /= lost[own] + np.maximum(1 - lam * rate, 1e-300)
        return lost.sum(axis=1)


class _Elimination(Stepper):
    """The lasso's kin. Coefficients that keep their sign are solved for by one factor.

    Between neighbouring values of ``lam`` most coefficients in use stay clear of zero and of their
    bounds. On this *core* the penalty is linear, so it is minimized out, and the active set has
    only the few at the *fringe* left to settle. A core coefficient that crosses joins the fringe.
    """

    def __init__(self, gram: Array, penalty: Separable) -> None:
        self.gram, self.penalty = gram, penalty
        self.size = np.sqrt(gram.diagonal())
        self.split: _Split | None = None
        self.deepest = self.highest = np.nan

    def step(
        self, coef: Array, gradient: Array, lams: Array, starts: Array, tolerances: Array
    ) -> tuple[Array, Array]:
        if self.split is None or not self.deepest <= lams[-1] <= lams[0] <= self.highest:
            self.highest, self.deepest = lams[0], lams[-1]
            self._divide(self._steady(starts), np.sign(starts[0]), lams)
        ridge = lams[:, None] * self.penalty.l2
        while True:
            split = self.split
            assert split is not None
            found, expected = split.step(coef, gradient + ridge * coef, lams, starts)
            if self._clear(found, split.side)[split.core].all():
                return found, expected - ridge * found
            steady = self._clear(found - 0.3 * starts, split.side) & self._clear(found, split.side)
            steady[split.fringe] = False
            self._divide(steady, split.side, lams)

    def _divide(self, steady: Array, side: Array, lams: Array) -> None:
        self.split = _Split(self.gram, self.penalty, steady, side, lams[len(lams) // 2])

    def _clear(self, coef: Array, side: Array) -> Array:
        """Mark the coefficients that lie strictly on their side of 0 and inside their bounds."""
        low, high, penalty = coef.min(axis=0), coef.max(axis=0), self.penalty
        signed = (np.minimum(low * side, high * side) > 0) | (penalty.l1 == 0)
        return signed & (low > penalty.lower) & (high < penalty.upper)

    def _steady(self, starts: Array) -> Array:
        """Mark the coefficients that are far from 0, given how much they and the others move."""
        side, drift = np.sign(starts[0]), np.ptp(starts, axis=0) * self.size
        steady = self._clear(starts, side) & (self.size > 0)
        if not steady.any():
            return steady
        typical = np.sqrt(np.mean(drift[steady] ** 2)) if len(starts) > 1 else np.inf
        least = np.abs(starts).min(axis=0) * self.size
        margin = min(typical, np.sort(least[steady])[steady.sum() // 3])
        return steady & ((least >= margin) | (self.penalty.l1 == 0))


class _Split:
    """A Gram matrix with its core factorized, and the Schur complement of its fringe."""

    def __init__(
        self, gram: Array, penalty: Separable, steady: Array, side: Array, lam: float
    ) -> None:
        self.core, self.fringe, self.side = np.flatnonzero(steady), np.flatnonzero(~steady), side
        self.slope = (penalty.l1 * side)[self.core]
        self.penalty = replace(penalty.take(self.fringe), l2=np.zeros(len(self.fringe)))
        added = lam * penalty.l2 + _JITTER * gram.diagonal()
        edge = gram.take(self.fringe, axis=0)
        self.reduced = edge.take(self.fringe, axis=1)
        self.reduced.ravel()[:: len(self.fringe) + 1] += added[self.fringe]
        if len(self.core):
            block = gram.take(self.core, axis=0).take(self.core, axis=1)
            self.factor = cholesky(block, added[self.core])
        self.coupling = self._whitened(edge.take(self.core, axis=1))
        self.reduced -= self.coupling @ self.coupling.T
        np.fill_diagonal(self.reduced, np.maximum(self.reduced.diagonal(), added[self.fringe]))

    def _whitened(self, rows: Array, back: bool = False) -> Array:
        if not rows.size:
            return rows
        return blas.dtrsm(1.0, self.factor, rows.T, lower=True, trans_a=back, overwrite_b=True).T

    @cached_property
    def _active_set(self) -> ActiveSet:
        return ActiveSet(self.reduced, self.penalty)

    def step(self, coef: Array, gradient: Array, lams: Array, starts: Array) -> tuple[Array, Array]:
        core, fringe = self.core, self.fringe
        found, expected = np.empty_like(coef), np.empty_like(coef)
        expected[:, core] = pull = -lams[:, None] * self.slope
        force = self._whitened(gradient.take(core, axis=1) - pull)
        if len(fringe):
            old = coef.take(fringe, axis=1)
            linear = old @ self.reduced - gradient.take(fringe, axis=1) + force @ self.coupling.T
            found[:, fringe] = new = self._active_set.solve(linear, lams, starts[0, fringe])
            expected[:, fringe] = new @ self.reduced - linear
            force += (new - old) @ self.coupling
        found[:, core] = coef.take(core, axis=1) - self._whitened(force, back=True)
        return found, expected
