"""Ridge regression in closed form, by a system with a row per feature or one with a row per row."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
from scipy.linalg import orth

from hoerl.core import progress
from hoerl.core.arrays import Array, row_blocks
from hoerl.core.parallel import checkpoint, thread_map
from hoerl.design.rows import Block
from hoerl.penalties.separable import Separable
from hoerl.solvers.least_squares import certified
from hoerl.solvers.problem import PathSolver, Problem, Solution, relative, shrinking_grid
from hoerl.solvers.quadratic import Quadratic
from hoerl.solvers.spectrum import Root, Spectrum
from hoerl.solvers.triangle import triangle

_WORST_CONDITION = 1e10  # of a Gram matrix; beyond it fewer than six digits survive


class _System(ABC):
    """(A'A + lam diag(penalty)) x = A'b for one problem, factorized as ``method`` says."""

    gram: Array
    linear: Array
    penalty: Array

    def __init__(self, problem: Problem, method: str) -> None:
        self.problem, self.method, self.used = problem, method, method
        self._spectra: dict[str, Spectrum] = {}

    @cached_property
    def l2(self) -> Array:
        regularizer = self.problem.regularizer
        assert isinstance(regularizer, Separable)
        return regularizer.l2

    @property
    @abstractmethod
    def root(self) -> tuple[Array, Array]:
        """Return A, or a matrix with the same Gram, and b to match."""

    @abstractmethod
    def solution(self, spectrum: Spectrum, lams: Array) -> Solution:
        """Return the certified fits."""

    @abstractmethod
    def leave_one_out(self, spectrum: Spectrum, lams: Array) -> Callable[[Block], Array]:
        """Return a function giving the residuals of a block's rows, each left out in turn."""

    def spectrum(self, method: str) -> Spectrum:
        if method not in self._spectra:
            self._spectra[method] = self._decompose(method)
        return self._spectra[method]

    def _decompose(self, method: str) -> Spectrum:
        if method == "svd":
            return Spectrum.of_root(*self.root, self.penalty)
        return Spectrum.of_gram(self.gram, self.linear, self.penalty)

    def curvatures(self) -> Array:
        """Return the eigenvalues that ``lam`` competes with."""
        spectrum = self.spectrum("svd" if self.method == "svd" else "eigen")
        return spectrum.values[spectrum.penalized > 0]

    def factorizations(self, lams: Array) -> Iterator[tuple[Spectrum, Array]]:
        """Yield factorizations, each with the values of ``lam`` that it serves."""
        if self.method in ("cholesky", "qr"):
            for lam in lams:
                yield self._triangular(lam), np.array([lam])
        else:
            yield (
                (self._automatic(lams) if self.method == "auto" else self.spectrum(self.method)),
                lams,
            )

    def _triangular(self, lam: float) -> Spectrum:
        try:
            if self.method == "qr":
                return Spectrum.by_qr(*self.root, lam * self.penalty)
            return Spectrum.by_cholesky(self.gram, self.linear, lam * self.penalty)
        except np.linalg.LinAlgError:
            raise ValueError(
                f"solver={self.method!r} cannot solve this problem at lam={lam:g}, where columns "
                "or rows are linearly dependent. Use solver='auto' or 'svd'."
            ) from None

    def _automatic(self, lams: Array) -> Spectrum:
        """Square the data where that is accurate, and take singular values where it is not."""
        if len(lams) == 1 and not self._spectra:
            ridge = lams[0] * self.penalty
            try:
                spectrum = Spectrum.by_cholesky(self.gram, self.linear, ridge)
                inverse = np.einsum("ij,ij->i", spectrum.vectors, spectrum.vectors)
                if inverse @ (self.gram.diagonal() + ridge) < _WORST_CONDITION:
                    self.used = "cholesky"
                    return spectrum
            except np.linalg.LinAlgError:
                pass
        elif "svd" not in self._spectra:
            spectrum, values = self.spectrum("eigen"), self.curvatures()
            free = spectrum.vectors[:, spectrum.penalized == 0]
            condition = np.einsum("ij,ij->i", free, free) @ self.gram.diagonal()
            smallest = values.min(initial=np.inf) + lams.min()
            if (
                condition < _WORST_CONDITION
                and values.max(initial=0) <= _WORST_CONDITION * smallest
            ):
                self.used = "eigen"
                return spectrum
        self.used = "svd"
        return self.spectrum("svd")

    def hat_trace(self, spectrum: Spectrum, lams: Array) -> Array:
        filters = spectrum.filters(lams)
        cost = self.penalty @ spectrum.vectors**2
        return np.count_nonzero(filters, axis=1) - lams * (filters @ cost)


class _Primal(_System):
    """A is the standardized design, without its constant columns."""

    def __init__(self, problem: Problem, method: str) -> None:
        super().__init__(problem, method)
        moments, scaling = problem.moments, problem.scaling
        self.quadratic = Quadratic.least_squares(moments, scaling, problem.fit_intercept)
        self.alive = np.flatnonzero(scaling.gain)
        self.gram = self.quadratic.hessian.block(self.alive)
        self.linear, self.penalty = self.quadratic.linear[self.alive], self.l2[self.alive]

    @cached_property
    def root(self) -> tuple[Array, Array]:
        problem, p = self.problem, self.problem.features
        R = triangle(problem)
        return (R[:, :p] * problem.scaling.gain)[:, self.alive], R[:, p:]

    def solution(self, spectrum: Spectrum, lams: Array) -> Solution:
        problem = self.problem
        coef = np.zeros((len(lams), problem.features, problem.outputs))
        coef[:, self.alive] = spectrum.solve(lams)
        solution = certified(problem, self.quadratic, np.arange(problem.features), lams, coef)
        solution.df = self.hat_trace(spectrum, lams)
        if self.used in ("qr", "svd"):
            self._certify_from_root(solution, spectrum, coef[:, self.alive])
        return solution

    def _certify_from_root(self, solution: Solution, spectrum: Spectrum, coef: Array) -> None:
        """Replace figures that the Gram matrix has too few digits for. The gap is g'H⁻¹g / 2."""
        (root, target), lams = self.root, solution.lam
        residual = target - root @ coef
        descent = root.T @ residual - lams[:, None, None] * self.penalty[:, None] * coef
        squares = np.square(spectrum.vectors.T @ descent).sum(axis=2)
        gap = (squares * spectrum.filters(lams)).sum(axis=1) / 2
        loss = np.square(residual).sum(axis=(1, 2)) / 2
        solution.objective += loss - solution.loss
        solution.loss, solution.gap = loss, relative(gap, self.quadratic.constant)

    def leave_one_out(self, spectrum: Spectrum, lams: Array) -> Callable[[Block], Array]:
        problem, filters = self.problem, spectrum.filters(lams)
        vectors = np.zeros((problem.features, spectrum.vectors.shape[1]))
        vectors[self.alive] = spectrum.vectors * problem.scaling.gain[self.alive, None]
        shift, level = problem.scaling.center @ vectors, problem.target_center
        weight, intercept = problem.moments.weight, float(problem.fit_intercept)

        def residuals(block: Block) -> Array:
            rotated = block.design.times(vectors)
            rotated -= shift
            residual = block.target - level - spectrum.combine(filters, rotated)
            leverage = (filters @ np.square(rotated, out=rotated).T + intercept) * block.weights
            return residual / np.maximum(1 - leverage / weight, 1e-14)[..., None]

        return residuals


class _Dual(_System):
    """A'A is the matrix of inner products of the rows, with the free functions projected out.

    The free directions are given a curvature of their own above all others, which keeps them apart
    from the directions that the data leave flat. The projected target has no part in them.
    """

    def __init__(self, problem: Problem, method: str) -> None:
        super().__init__(problem, method)
        block, scaling = problem.rows.whole(), problem.scaling
        self.design, self.kept = block.design, np.flatnonzero(problem.weights)
        self.root_weights = np.sqrt(problem.weights[self.kept])[:, None]
        self.target = (block.target[self.kept] - problem.target_center) * self.root_weights
        self.free = np.flatnonzero((self.l2 == 0) & (scaling.gain > 0))
        self.gain = scaling.gain / np.sqrt(np.where(self.l2 > 0, self.l2, np.inf))
        self.free_features = self._features(self.free, scaling.gain)
        intercept = self.root_weights[:, : int(problem.fit_intercept)]
        self.basis = orth(
            np.hstack(
                [intercept, self._features(self.free, 1 / scaling.norm.clip(1e-300) * scaling.gain)]
            )
        )

        inner = self.design.outer(scaling.center, self.gain)
        if len(self.kept) < len(inner):
            inner = inner[np.ix_(self.kept, self.kept)]
        inner *= self.root_weights * self.root_weights.T
        self.gram = self._project(self._project(inner).T)
        self.apart = 2 * float(np.linalg.norm(self.gram)) or 1.0
        self.gram += self.apart * self.basis @ self.basis.T
        self.linear, self.penalty = self._project(self.target), np.ones(len(inner))

    def _features(self, columns: Array | slice, gain: Array) -> Array:
        features = self.design.take(columns).dense()[self.kept]
        return (features - self.problem.scaling.center[columns]) * gain[columns] * self.root_weights

    def _project(self, values: Array) -> Array:
        return values - self.basis @ (self.basis.T @ values)

    @cached_property
    def root(self) -> tuple[Array, Array]:
        n, p = len(self.kept), self.problem.features
        root = Root(np.sqrt(self.apart) * self.basis.T)
        for columns in row_blocks(p, n, least=4 * n):
            checkpoint()
            root += Root(self._project(self._features(columns, self.gain)).T)
        square = np.vstack([root.matrix, np.zeros((n - len(root.matrix), n))])
        return square, np.zeros((n, 0))

    def curvatures(self) -> Array:
        values = super().curvatures()
        return values[values < 0.75 * self.apart]

    def _multipliers(self, spectrum: Spectrum, lams: Array) -> tuple[Array, Array]:
        """Return the dual coefficients, and the residuals that they claim, each (L, n, K)."""
        spectrum.projection = spectrum.vectors.T @ self.linear  # b is not in the range of A here
        filters, flat = spectrum.filters(lams), spectrum.values == 0
        claimed = spectrum.combine(np.where(flat, 1.0, filters * lams[:, None]), spectrum.vectors)
        return spectrum.combine(filters * ~flat, spectrum.vectors), claimed

    def solution(self, spectrum: Spectrum, lams: Array) -> Solution:
        problem, scaling = self.problem, self.problem.scaling
        multipliers, claimed = self._multipliers(spectrum, lams)
        flat = self._project(multipliers.transpose(1, 0, 2).reshape(len(self.kept), -1))
        fitted = self._project(self.gram @ flat)
        spread = np.zeros((self.design.shape[0], flat.shape[1]))
        spread[self.kept] = flat * self.root_weights
        coef = self.design.transpose_times(spread).T
        coef -= np.outer(spread.sum(axis=0), scaling.center)
        coef *= self.gain**2 * scaling.scale
        if len(self.free):
            unscaled = (coef / scaling.scale).T
            explained = (self.design.times(unscaled) - scaling.center @ unscaled)[self.kept]
            left = np.tile(self.target, len(lams)) - explained * self.root_weights
            coef[:, self.free] = np.linalg.lstsq(self.free_features, left)[0].T

        def by_lam(flat: Array) -> Array:
            return flat.reshape(len(lams), problem.outputs, -1).transpose(0, 2, 1)

        residual = self.linear - by_lam(fitted.T)
        loss = (residual**2).sum(axis=(1, 2)) / 2
        objective = loss + lams * by_lam((flat * fitted).T).sum(axis=(1, 2)) / 2
        null = float(np.vdot(self.target, self.target)) / 2
        gap = relative(((residual - claimed) ** 2).sum(axis=(1, 2)) / 2, null)
        df = self.hat_trace(spectrum, lams) - problem.fit_intercept
        df += self.basis.shape[1] * lams / (self.apart + lams)
        columns = np.arange(problem.features)
        coef, intercept = problem.unscaled(columns, by_lam(coef), problem.target_center)
        return Solution(lams, columns, coef, intercept, loss, objective, gap, df)

    def leave_one_out(self, spectrum: Spectrum, lams: Array) -> Callable[[Block], Array]:
        spectrum.projection = spectrum.vectors.T @ self.linear
        filters = spectrum.filters(np.maximum(lams, 1e-30 * self.apart))
        inverse = filters @ (self._project(spectrum.vectors) ** 2).T
        left_out = spectrum.combine(filters, spectrum.vectors) / inverse.clip(1e-300)[..., None]
        left_out /= self.root_weights
        index = self.problem.rows.whole().index
        return lambda block: left_out[:, np.searchsorted(index, block.index)]


class RidgePath(PathSolver):
    """The ridge path with exact leave-one-out. Subclasses fix the factorization."""

    method = "auto"

    def __init__(self, problems: Sequence[Problem], tol: float) -> None:
        super().__init__(problems, tol)
        rows = problems[0].rows
        n, p = rows.shape
        dual = rows.in_memory and p > n
        rows.parts(diagonal=dual)
        self.work = len(problems) * min(n, p) ** 3
        form = _Dual if dual else _Primal
        self.systems = thread_map(lambda problem: form(problem, self.method), problems, self.work)

    @property
    def name(self) -> str:
        return self.systems[0].used

    def grid(self) -> Array:
        values = self.systems[0].curvatures()
        positive = values[values > 0]
        return shrinking_grid(positive.max(initial=0.0), positive.min(initial=np.inf))

    def solve(self, lams: Array) -> list[Solution]:
        def one(system: _System) -> Solution:
            pieces = [system.solution(*piece) for piece in system.factorizations(lams)]
            progress.advance(len(lams))
            return Solution.joined(pieces)

        return thread_map(one, self.systems, self.work)

    def leave_one_out(self, solution: Solution) -> Callable[[Block], Array]:
        system = self.systems[0]
        pieces = [system.leave_one_out(*piece) for piece in system.factorizations(solution.lam)]
        return lambda block: block.y - np.concatenate([piece(block) for piece in pieces])

    def log_determinant(self, lams: Array) -> tuple[Array, int]:
        system = self.systems[0]
        free = int(np.count_nonzero((system.l2 == 0) & (system.problem.scaling.gain > 0)))
        return np.log1p(system.curvatures() / lams[:, None].clip(1e-200)).sum(axis=1), free


class CholeskyRidge(RidgePath):
    method = "cholesky"


class QRRidge(RidgePath):
    method = "qr"


class SVDRidge(RidgePath):
    method = "svd"
