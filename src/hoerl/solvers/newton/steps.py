"""Ways to minimize one quadratic model plus a penalty, at several values of ``lam``."""

import math
from abc import ABC, abstractmethod

import numpy as np
from scipy.linalg import lapack

from hoerl.core.arrays import Array
from hoerl.core.parallel import checkpoint
from hoerl.core.symmetric import add_products, mirror
from hoerl.design.dense import times_few
from hoerl.penalties.base import Regularizer
from hoerl.penalties.separable import Separable, is_ridge
from hoerl.solvers.hessians import GramHessian, Hessian
from hoerl.solvers.newton import faces
from hoerl.solvers.newton.faces import COEF, EXPECTED, GIVEN, GRADIENT, IMPLIED, ORIGIN
from hoerl.solvers.quadratic import Minimizer, Quadratic, load, minimizer_for

_MOST_DIFFERENT = 160  # variables in use, between a step and its swept Hessian
_PANEL = 128  # variables that are swept together
_WORTH_SHARING = 200  # variables, from which neighbouring values of lam share a ridge term
_FEW = 64  # variables, for which a factor costs less than the bookkeeping that would save it
_PROBED = 20_000  # random signs behind an estimated trace, in at least four vectors
_PRECISIONS = np.float32, np.float64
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
            return _Ridge(hessian.matrix.astype(np.float64, copy=False), regularizer.l2, shares)
        # A fit that starts in single precision stays with one loop, and so compiles only that.
        if size <= _FEW and (hessian.matrix.dtype == np.float64 or regularizer.l2.any()):
            return _Direct(hessian.matrix, regularizer)
        if shares or not regularizer.l2.any():
            return _Swept(hessian.matrix, regularizer)
    if isinstance(hessian, GramHessian):
        hessian = GramHessian(hessian.matrix.astype(np.float64, copy=False))
    if regularizer.swept:
        return load("groups.steps:GroupSteps")(hessian, regularizer, null)
    return _Minimizers(hessian, regularizer, null)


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


def _jitter(gram: Array) -> Array:
    """Return what outweighs the rounding of a Gram matrix when added to its diagonal."""
    return max(faces.JITTER, 20 * float(np.finfo(gram.dtype).eps)) * gram.diagonal().astype(float)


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
        return np.array([probed_shrinkage(self.hessian, lam * ridge.l2) for lam in lams])


def probed_shrinkage(hessian: Hessian, ridge: Array) -> float:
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
    """The lasso's kin on few variables, with a factor for each ``lam`` at each step."""

    def __init__(self, gram: Array, penalty: Separable) -> None:
        self.gram = gram[None].astype(np.float64)
        self.terms = np.array([[*penalty.arrays, _jitter(gram)]])

    def step(
        self, coef: Array, gradient: Array, lams: Array, starts: Array, tolerances: Array
    ) -> tuple[Array, Array]:
        # A mixed point may use more coefficients than its start does, or be out of bounds.
        origins = np.array([starts, gradient + (starts - coef) @ self.gram[0]])
        first, ones = np.zeros((len(lams), 2), np.intp), np.ones(len(lams))
        owner = np.zeros(len(lams), np.intp)
        found = faces.on_blends(
            origins, self.gram, first, ones, ones, self.terms, owner, lams.copy()
        )
        return found[0], found[1]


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


class _Swept(Stepper):
    """The lasso's kin, on a Hessian that is swept on the coefficients in use.

    Neighbouring values of ``lam`` use nearly the same ones, so each step is one product with that
    matrix and a small system for the difference. All share the ridge term of one value.

    Attributes
    ----------
    dependent : int
        How many coefficients in use were left unswept, since the others all but span them.
    """

    def __init__(self, gram: Array, penalty: Separable) -> None:
        self.gram, self.penalty = gram, penalty
        self.terms = np.array([penalty.l1, 0 * penalty.l2, penalty.lower, penalty.upper])
        self.factor, self.shared = np.empty(gram.shape), np.nan
        self.most = max(_MOST_DIFFERENT, len(gram) // 6)

    def step(
        self, coef: Array, gradient: Array, lams: Array, starts: Array, tolerances: Array
    ) -> tuple[Array, Array]:
        l2, middle = self.penalty.l2, len(lams) // 2
        if np.isnan(self.shared) or (l2.any() and not _serves(self.shared, lams)):
            self._share(lams[middle])
        ridge, states = lams[:, None] * l2, np.empty((len(lams), 6, len(l2)))
        states[:, ORIGIN], states[:, GRADIENT] = coef, gradient + ridge * coef
        states[:, COEF], signs = starts, np.sign(starts)
        # Starts that share their signs know less than the solution before them.
        follows = np.append(False, (signs[1:] == signs[:-1]).all(axis=1))
        different = (self._moving(starts[middle], lams[middle]) != self.swept).sum()
        far = different - self.dependent > self.most / math.sqrt(len(lams) + 3)
        if far and not (follows[middle] and self.swept.any()):
            self._rebase(starts[middle], lams[middle])
        done = self._settle(states, lams, follows)
        while done < len(lams):
            self.most += 4  # so that this ends, whatever rounding does
            self._rebase(states[done, COEF], lams[done])
            done += self._settle(states[done:], lams[done:], follows[done:])
        return states[:, COEF], states[:, EXPECTED] - ridge * states[:, COEF]

    def _share(self, lam: float) -> None:
        """Start afresh, with the ridge term of this ``lam``."""
        l2 = self.penalty.l2
        self.shared, self.swept, self.dependent = lam, np.zeros(len(l2), dtype=bool), 0
        self.matrix = self.gram.copy() if l2.any() else self.gram
        diagonal = self.gram.diagonal() + _jitter(self.gram) + lam * l2
        np.fill_diagonal(self.matrix, diagonal)
        self.gain = np.where(diagonal > 0, diagonal, np.inf) ** -0.5

    def _settle(self, states: Array, lams: Array, follows: Array) -> int:
        checkpoint()
        coef, matrix = states[:, COEF], self.matrix
        pull = -lams[:, None] * self.penalty.l1 * np.sign(coef) - states[:, GRADIENT]
        given = np.where(self.swept, pull * (coef != 0), coef - states[:, ORIGIN])
        states[:, GIVEN] = given = given.astype(matrix.dtype, copy=False)
        states[:, IMPLIED] = times_few(matrix, given.T).T
        single, double = (matrix if matrix.dtype == t else np.empty((0, 0), t) for t in _PRECISIONS)
        model, most = (single, double, self.swept, self.terms), self.most + self.dependent
        return faces.on_swept(*model, lams.copy(), states, follows, most, self.factor)

    def _moving(self, coef: Array, lam: float) -> Array:
        l1, _, lower, upper = self.terms
        return ((coef != 0) | (lam * l1 == 0)) & (coef > lower) & (coef < upper)

    def _rebase(self, coef: Array, lam: float) -> None:
        """Sweep on just the variables that are free to move at ``coef``."""
        wanted, panel = self._moving(coef, lam), max(_PANEL, len(coef) // 4)
        for sign, changing in ((-1.0, self.swept & ~wanted), (1.0, wanted & ~self.swept)):
            every = np.flatnonzero(changing)
            for first in range(0, len(every), panel):
                checkpoint()
                some = every[first : first + panel]
                self._sweep(self._independent(some) if sign > 0 else some, sign)
        mirror(self.matrix)
        self.dependent = int((wanted != self.swept).sum())

    def _independent(self, some: Array) -> Array:
        """Return those that have a pivot well clear of rounding."""
        gain, least = self.gain[some], float(np.finfo(self.matrix.dtype).eps) ** 0.6
        block = self.matrix[some].take(some, axis=1) * gain * gain[:, None]
        if not block.diagonal().max() > least:
            return some[:0]
        _, order, rank, _ = lapack.dpstrf(block.T, least, overwrite_a=True)
        return some[np.sort(order[:rank] - 1)]

    def _sweep(self, some: Array, sign: float) -> None:
        """Sweep the lower triangle on some variables or, with a ``sign`` of -1, undo that."""
        if not len(some):
            return
        rows = np.empty((len(some), len(self.matrix)), self.matrix.dtype)
        faces.cut(self.matrix, some, rows)
        root = inverted(cholesky(np.multiply(sign, rows[:, some], dtype=np.float64)))
        rows[:, some] = -sign * np.eye(len(some))
        add_products(root.astype(rows.dtype) @ rows, self.matrix, -sign)
        self.swept[some] = sign > 0
