"""Factorizations of a ridge system that give its solution, and its inverse, at values of lam.

The system is (A'A + lam diag(penalty)) x = A'b. It is given by the Gram matrix A'A, which is fast,
or by a root such as A itself or its triangular factor, which keeps twice the digits.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from hoerl.core.arrays import EPS, Array
from hoerl.core.waiting import interruptibly


@dataclass
class Spectrum:
    """The inverse of the system as V diag(1 / (values + lam * penalized)) V'.

    Attributes
    ----------
    vectors : ndarray of shape (p, r)
        V. Unpenalized directions that the data do not determine are left out.
    values, penalized : ndarray of shape (r,)
    projection : ndarray of shape (r, K)
        V' A'b.
    """

    vectors: Array
    values: Array
    penalized: Array
    projection: Array

    def filters(self, lams: Array) -> Array:
        """Return the diagonal for each ``lam``, (L, r). Null directions get 0 at ``lam`` = 0."""
        total = self.values + lams[:, None] * self.penalized
        return 1 / np.where(total > 0, total, np.inf)

    def solve(self, lams: Array) -> Array:
        """Return the solutions, (L, p, K)."""
        return self.combine(self.filters(lams), self.vectors)

    def combine(self, filters: Array, vectors: Array) -> Array:
        """Return ``vectors`` times the filtered projection, (L, rows of vectors, K)."""
        scaled = filters[:, None, :] * self.projection.T
        length, outputs, rank = scaled.shape
        flat = scaled.reshape(length * outputs, rank) @ vectors.T
        return flat.reshape(length, outputs, len(vectors)).transpose(0, 2, 1)

    @classmethod
    def of_gram(cls, gram: Array, linear: Array, penalty: Array) -> "Spectrum":
        """Diagonalize A'A, given with A'b."""
        free, unit = penalty == 0, _units(penalty, gram.diagonal())
        gram = gram * unit * unit[:, None]
        values, basis = np.linalg.eigh(gram[np.ix_(free, free)])
        kept = _above_rounding(values, 8 * EPS)
        basis = basis[:, kept] / np.sqrt(values[kept])
        overlap = basis.T @ gram[np.ix_(free, ~free)]
        rest = gram[np.ix_(~free, ~free)] - overlap.T @ overlap if free.any() else gram
        values, vectors = interruptibly(np.linalg.eigh, rest)
        values *= _above_rounding(values, 2 * EPS, gram.diagonal()[~free].max(initial=0))
        spectrum = cls._assembled(free, unit, basis, overlap, values, vectors)
        spectrum.projection = spectrum.vectors.T @ linear
        return spectrum

    @classmethod
    def of_root(cls, root: Array, target: Array, penalty: Array) -> "Spectrum":
        """Take the singular values of A, given with b."""
        free, unit = penalty == 0, _units(penalty, np.einsum("ij,ij->j", root, root))
        root = root * unit
        left, singular, right = np.linalg.svd(root[:, free], full_matrices=False)
        kept = _above_rounding(singular, 64 * EPS)
        left, basis = left[:, kept], right[kept].T / singular[kept]
        overlap = left.T @ root[:, ~free]
        rest = root[:, ~free] - left @ overlap
        rest, singular, right = interruptibly(np.linalg.svd, rest, full_matrices=False)
        singular *= _above_rounding(singular, 16 * EPS, np.abs(overlap).max(initial=0))
        spectrum = cls._assembled(free, unit, basis, overlap, singular**2, right.T)
        spectrum.projection = np.vstack([left.T @ target, singular[:, None] * (rest.T @ target)])
        return spectrum

    @classmethod
    def _assembled(
        cls, free: Array, unit: Array, basis: Array, overlap: Array, values: Array, vectors: Array
    ) -> "Spectrum":
        """Join the free directions with the penalized ones, made orthogonal to them."""
        rank = basis.shape[1]
        joined = np.zeros((len(free), rank + len(values)))
        joined[free, :rank] = basis
        joined[free, rank:] = -basis @ (overlap @ vectors)
        joined[~free, rank:] = vectors
        joined *= unit[:, None]
        penalized = np.repeat([0.0, 1.0], [rank, len(values)])
        return cls(joined, np.concatenate([np.ones(rank), values]), penalized, np.empty(0))

    @classmethod
    def by_cholesky(cls, gram: Array, linear: Array, ridge: Array) -> "Spectrum":
        """Factorize A'A + diag(ridge), for one ``lam``."""
        inverse = _inverse(np.linalg.cholesky(gram + np.diag(ridge), upper=True), np.sqrt(EPS))
        return cls._triangular(inverse, inverse.T @ linear)

    @classmethod
    def by_qr(cls, root: Array, target: Array, ridge: Array) -> "Spectrum":
        """Factorize A stacked on diag(sqrt(ridge)), for one ``lam``."""
        p = len(ridge)
        padding = np.zeros((p, target.shape[1]))
        R = Root.of(np.block([[root, target], [np.diag(np.sqrt(ridge)), padding]])).matrix
        return cls._triangular(_inverse(R[:p, :p], 64 * EPS), R[:p, p:])

    @classmethod
    def _triangular(cls, inverse: Array, projection: Array) -> "Spectrum":
        return cls(inverse, np.ones(len(inverse)), np.zeros(len(inverse)), projection)


def _units(penalty: Array, squares: Array) -> Array:
    """Return scales that give penalized columns a penalty of 1, and free ones a norm of 1."""
    sizes = np.where(penalty > 0, penalty, squares)
    return 1 / np.sqrt(np.where(sizes > 0, sizes, 1.0))


def _above_rounding(values: Array, precision: float, least_top: float = 0.0) -> Array:
    return values > precision * np.sqrt(len(values) + 1) * values.max(initial=least_top)


def _inverse(R: Array, precision: float) -> Array:
    if (np.abs(R.diagonal()) <= 4 * precision * np.linalg.norm(R, axis=0)).any():
        raise np.linalg.LinAlgError("singular system")
    return solve_triangular(R, np.eye(len(R)), check_finite=False) if len(R) else R


@dataclass
class Root:
    """A triangular R with R'R = A'A. Adding two stacks their rows, so A can come in blocks."""

    matrix: Array

    @classmethod
    def of(cls, rows: Array) -> "Root":
        return cls(np.asarray(np.linalg.qr(rows, mode="r")))

    def __add__(self, other: "Root") -> "Root":
        return Root.of(np.vstack([self.matrix, other.matrix]))
