"""The curvature of a quadratic, as a Gram matrix or as the columns whose products it holds."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from hoerl.core.arrays import Array
from hoerl.core.jit import jit
from hoerl.core.parallel import UNTHREADED, blas_threads, even_pieces, thread_map
from hoerl.design.base import Design
from hoerl.design.dense import times_few
from hoerl.design.sparse import DENSE_ENOUGH, SparseDesign
from hoerl.solvers.problem import Scaling

_BAND = 1024  # rows of a Gram matrix that one thread multiplies


class Hessian(ABC):
    """A positive semi-definite matrix H, of side ``size``."""

    @property
    def size(self) -> int:
        return len(self.diagonal)

    @property
    @abstractmethod
    def diagonal(self) -> Array:
        """Return the diagonal of H."""

    @abstractmethod
    def times(self, coef: Array) -> Array:
        """Return H @ coef for coef of shape (size, K)."""

    @abstractmethod
    def block(self, index: Array) -> Array:
        """Return the square block of some features as a dense array."""

    @cached_property
    def rough(self) -> tuple[Array, Array]:
        """A matrix A in single precision, and A' in C order.

        H scaled to a unit diagonal is A if the two are the same array, and otherwise A A'.
        """
        unit = unit_gains(self.diagonal)
        gram = _single(self.block(np.arange(self.size)), unit, unit)
        return gram, gram


@dataclass
class GramHessian(Hessian):
    """H itself, in C order."""

    matrix: Array

    @property
    def diagonal(self) -> Array:
        return self.matrix.diagonal().copy()

    def times(self, coef: Array) -> Array:
        if coef.shape[1] == 1 or len(coef) * coef.size < UNTHREADED:
            return self.matrix @ coef
        product, work = np.empty(coef.shape), self.matrix.size * coef.shape[1]

        def fill(rows: slice) -> None:
            product[rows] = times_few(self.matrix[rows], coef)

        with blas_threads(1):  # its threads would go on spinning, in the way of what follows
            thread_map(fill, even_pieces(0, len(coef), _BAND), work)
        return product

    def block(self, index: Array) -> Array:
        return self.matrix if len(index) == self.size else self.matrix[np.ix_(index, index)]


@dataclass
class ColumnHessian(Hessian):
    """H = S S' - shift shift', where S has a row per feature: a C-ordered or a CSR array.

    The shift centres sparse features without filling them in.
    """

    features: Any
    shift: Array

    @classmethod
    def of(cls, design: Design, weights: Array, scaling: Scaling) -> "ColumnHessian":
        """Return Z' diag(weights) Z for Z = (X - center) * gain, center being 0 or the mean."""
        if not weights.all():
            kept = np.flatnonzero(weights)
            design, weights = design.rows(kept), weights[kept]
        root = np.sqrt(weights)
        if isinstance(design, SparseDesign):
            S = design.by_column.T
            values = S.data * root[S.indices] * np.repeat(scaling.gain, np.diff(S.indptr))
            shift = scaling.center * scaling.gain * np.sqrt(weights.sum())
            return cls(sparse.csr_array((values, S.indices, S.indptr), shape=S.shape), shift)
        features = np.subtract(design.dense().T, scaling.center[:, None], order="C")
        features *= scaling.gain[:, None]
        features *= root
        return cls(features, np.zeros(len(features)))

    @cached_property
    def diagonal(self) -> Array:
        S = self.features
        squares = S.power(2).sum(axis=1) if sparse.issparse(S) else np.einsum("ij,ij->i", S, S)
        return np.maximum(squares - self.shift**2, 0.0)

    def times(self, coef: Array) -> Array:
        # In this order BLAS copies the few vectors, and not the features.
        curved = (coef.T @ self.features @ self.features.T).T
        return curved - np.outer(self.shift, self.shift @ coef) if self.shift.any() else curved

    @cached_property
    def rough(self) -> tuple[Array, Array]:
        rows = _single(self.features, unit_gains(self.diagonal), np.ones(self.features.shape[1]))
        return rows, np.ascontiguousarray(rows.T)

    def block(self, index: Array | slice) -> Array:
        chosen, shift = self.features[index], self.shift[index]
        if sparse.issparse(chosen) and chosen.nnz > DENSE_ENOUGH * np.prod(chosen.shape):
            chosen = chosen.toarray()
        gram = chosen @ chosen.T
        gram = gram.toarray(order="C") if sparse.issparse(gram) else gram
        return gram - np.outer(shift, shift) if shift.any() else gram


def unit_gains(diagonal: Array) -> Array:
    """Return the factors that scale a Hessian to a unit diagonal, or 0 where it has none."""
    return 1 / np.sqrt(np.where(diagonal > 0, diagonal, np.inf))


@jit
def _single(matrix: Array, by_row: Array, by_column: Array) -> Array:
    scaled = np.empty(matrix.shape, np.float32)
    for i in range(len(by_row)):
        for j in range(len(by_column)):
            scaled[i, j] = matrix[i, j] * by_row[i] * by_column[j]
    return scaled


def prefers_gram(design: Design) -> bool:
    """Say whether the Gram matrix of all these features is cheaper to work with than they are."""
    n, m = design.shape
    if isinstance(design, SparseDesign):
        return m <= 400 or m * m <= 4 * design.matrix.nnz
    return m <= max(1500, 2 * n)
