"""Kernel ridge regression: (A + lam I) x = b, for the weighted and centred Gram matrix A."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from hoerl.core.arrays import Array, row_blocks
from hoerl.core.waiting import interruptibly
from hoerl.design.rows import Block
from hoerl.solvers.gram.machine import GramSolution, Machine
from hoerl.solvers.gram.tridiagonal import Tridiagonal
from hoerl.solvers.problem import Problem, Solution, relative, shrinking_grid


class RidgeMachine(Machine):
    """Sets up the system and certifies its solutions. A subclass factorizes it."""

    def __init__(self, problem: Problem, weights: Array, tol: float) -> None:
        super().__init__(problem, weights, tol)
        self.kept = np.flatnonzero(weights)
        self.roots = np.sqrt(weights[self.kept])[:, None]
        self.constant = self.roots * problem.fit_intercept  # a unit vector, or nothing
        # Measuring y from one of its values keeps the digits, and makes a constant y exactly 0.
        self.origin = self.block.target[self.kept[0]] * problem.fit_intercept
        self.shifted = self.block.target - self.origin
        self.target = self.project(self.shifted[self.kept] * self.roots)

    def project(self, values: Array) -> Array:
        """Remove what the intercept explains from each column."""
        return values - self.constant * (self.constant.T @ values)

    def matrix(self, gram: Array) -> Array:
        """Return A, as a new array."""
        kept, roots = self.kept, self.roots[:, 0]
        means = (gram @ self.weights)[kept] * self.problem.fit_intercept
        means -= means @ self.weights[kept] / 2
        matrix = np.empty((len(kept), len(kept)))
        for rows in row_blocks(len(kept), len(kept), least=16):
            part = gram[rows] if len(kept) == len(gram) else gram[kept[rows]].take(kept, axis=1)
            matrix[rows] = (part - means - means[rows, None]) * (roots[rows, None] * roots)
        return matrix

    @abstractmethod
    def multipliers(self, gram: Array, lams: Array) -> tuple[Array, Array]:
        """Return x with shape (L, rows, K), and the trace of A (A + lam I)⁻¹."""

    def solve(self, gram: Array, lams: Array) -> GramSolution:
        multipliers, df = self.multipliers(gram, lams)
        multipliers = self.project(multipliers)
        (length, _, outputs), n = multipliers.shape, len(gram)
        coef = np.zeros((length, outputs, n))
        coef[..., self.kept] = (multipliers * self.roots).transpose(0, 2, 1)
        fitted = (coef.reshape(-1, n) @ gram).reshape(coef.shape).transpose(0, 2, 1)
        coef, residual = coef.transpose(0, 2, 1), self.shifted - fitted
        intercept = self.weights @ residual * self.problem.fit_intercept
        residual -= intercept[:, None]
        weighted = residual[:, self.kept] * self.roots
        loss = np.sum(weighted**2, axis=(1, 2)) / 2
        objective = loss + lams * np.sum(coef * fitted, axis=(1, 2)) / 2
        gap = np.sum((weighted - lams[:, None, None] * multipliers) ** 2, axis=(1, 2)) / 2
        gap = relative(gap, float(np.sum(self.target**2)) / 2)
        f, intercept = self.block.y - residual, intercept + self.origin
        return GramSolution(lams, np.arange(n), coef, intercept, loss, objective, gap, df, f)


class TridiagonalMachine(RidgeMachine):
    """One reduction to a tridiagonal matrix gives every ``lam``, with exact leave-one-out."""

    name = "tridiagonal"
    form: Tridiagonal = None  # type: ignore[assignment]

    def _reduced(self, gram: Array) -> Tridiagonal:
        if self.form is None:
            self.form = interruptibly(Tridiagonal, self.matrix(gram))
        return self.form

    def grid(self, gram: Array) -> Array:
        values = self._reduced(gram).values
        return shrinking_grid(
            values[-1], values[min(int(self.problem.fit_intercept), len(values) - 1)]
        )

    def multipliers(self, gram: Array, lams: Array) -> tuple[Array, Array]:
        form = self._reduced(gram)
        shares = form.values / (form.values + np.maximum(lams, form.least_lam)[:, None])
        return form.solve(lams, self.target), shares.sum(axis=1)

    @cached_property
    def basis(self) -> Array:
        """Q, less what the intercept explains of each column."""
        basis = interruptibly(lambda _: self.form.basis(), self.form.mirrors)
        for columns in row_blocks(len(basis), len(basis), least=16):
            basis[:, columns] = self.project(basis[:, columns])
        return basis

    def leave_one_out(self, solution: Solution) -> Callable[[Block], Array]:
        inverse = self.form.forms(solution.lam, self.basis)
        residual = solution.coef / (self.weights * inverse.clip(1e-300))[..., None]
        return lambda block: block.y - residual[:, block.design.positions]

    def log_determinant(self, lams: Array) -> tuple[Array, int]:
        return np.log1p(self.form.values / lams[:, None]).sum(axis=1), 0


class CholeskyMachine(TridiagonalMachine):
    """A single ``lam`` needs only a Cholesky factor, unless rounding leaves none."""

    def multipliers(self, gram: Array, lams: Array) -> tuple[Array, Array]:
        (lam,), matrix = lams, self.matrix(gram)
        matrix.flat[:: len(matrix) + 1] += lam
        factor, failed = lapack.dpotrf(matrix.T, overwrite_a=True)
        if failed:
            return super().multipliers(gram, lams)
        self.name = "cholesky"
        solved = lapack.dpotrs(factor, self.target)[0]
        inverse = lapack.dtrtri(factor, overwrite_c=True)[0]
        return solved[None], len(matrix) - lams * np.einsum("ij,ij->", inverse, inverse)
