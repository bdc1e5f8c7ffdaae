"""The two ways of laying out a penalized function: dense coordinates, or a chain of knots."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hoerl.core.arrays import Array
from hoerl.design.splines.terms import FREE
from hoerl.losses.smooth import Hessian
from hoerl.solvers.smoothing.chain import ChainSystem
from hoerl.solvers.smoothing.levels import LevelSystem
from hoerl.solvers.smoothing.systems import DenseSystem, System, identifiable


class Form(ABC):
    """Turns sums over rows into a system, and its solution into coefficients of shape (size, K)."""

    size: int
    parts: int

    @abstractmethod
    def function(self, design: Any, coef: Array) -> Array:
        """Return f at the rows of a design."""

    @abstractmethod
    def transpose_times(self, design: Any, values: Array) -> Array:
        """Return X'values."""

    @abstractmethod
    def sums(self, design: Any, hessian: Hessian, values: Array, separable: bool) -> tuple:
        """Return the curvature X'HX, and X'values."""

    @abstractmethod
    def bent(self, curvature: Array, coef: Array) -> Array:
        """Return the product of a curvature with coefficients."""

    @abstractmethod
    def system(self, curvature: Array, linear: Array, coupled: bool, **known: Any) -> System:
        """Return a system from sums. ``coupled`` columns of f become one long vector."""

    @abstractmethod
    def packed(self, linear: Array) -> Array:
        """Return sums with shape (size, K) as the linear term of a coupled system."""

    def unpacked(self, solved: Array) -> Array:
        """Return a system's solution as coefficients."""
        return solved

    @abstractmethod
    def split(self, coef: Array) -> tuple[Array, Array]:
        """Return the constant, and the coefficients of the design's features."""

    @abstractmethod
    def spread(self, lams: Array) -> Array:
        """Return each coefficient's ``lam``, given each part's."""

    @abstractmethod
    def variances(self, posterior: Any) -> Callable[[Any], Array]:
        """Return a function giving x' inverse x for the rows x of a design, for a single f."""


@dataclass
class DenseForm(Form):
    """An intercept, then the features of a spline design, which belong to ``part``.

    Free coordinates that repeat others, such as a line that two terms share, are held at 0. The
    curvature between two rows of ``levels``, which lists the features of each level, must be 0.
    """

    part: Array
    parts: int
    intercept: bool
    levels: Array | None = None
    kept: Any = None  # settled by the first system

    def __post_init__(self) -> None:
        self.size = 1 + len(self.part)

    def function(self, design: Any, coef: Array) -> Array:
        f = design.times(coef[1:]) if coef[1:].any() else np.zeros((design.shape[0], coef.shape[1]))
        return np.add(f, coef[0], out=f)

    def transpose_times(self, design: Any, values: Array) -> Array:
        return np.vstack([np.einsum("nk->k", values), design.transpose_times(values)])

    def sums(self, design: Any, hessian: Hessian, values: Array, separable: bool) -> tuple:
        weights, outputs = hessian.diagonal, hessian.diagonal.shape[1]
        gram: Array = np.zeros((outputs, self.size, outputs, self.size))
        # Where rows stand alone, each has one factor, which ties its own columns of f together.
        ties = separable and list(hessian.factors(lambda r: 0 * weights[r] + 1, np.arange(outputs)))
        if ties:
            tie = np.concatenate(ties)
            weights = weights - tie**2
            for k, j in itertools.combinations(range(outputs), 2):
                between = design.products(-tie[:, k] * tie[:, j], values[:, :0])[0]
                gram[k, :, j] = gram[j, :, k] = between
        for k in range(outputs):
            gram[k, :, k], linear = design.products(
                weights[:, k], values[:, : None if k == outputs - 1 else 0]
            )
        gram = gram.reshape(outputs * self.size, -1)

        def matrix(rows: Any) -> Array:
            return np.insert(design.rows(rows).dense(), 0, 1.0, axis=1)

        for factor in () if separable else hessian.factors(matrix, np.zeros(self.size, np.intp)):
            gram -= factor.T @ factor
        return gram, linear

    def bent(self, curvature: Array, coef: Array) -> Array:
        return (curvature @ coef.T.ravel()).reshape(-1, self.size).T

    def system(self, curvature: Array, linear: Array, coupled: bool, **known: Any) -> DenseSystem:
        part = np.tile(np.concatenate([[FREE], self.part]), len(curvature) // self.size)
        if self.kept is None:
            allowed = (np.arange(len(part)) % self.size > 0) | self.intercept
            self.kept = identifiable(curvature, allowed & (part == FREE)) & allowed
        kept = self.kept
        gram = curvature if kept.all() else curvature[np.ix_(kept, kept)]
        linear = self.packed(linear) if coupled else linear[kept]
        known |= {"gram": gram, "linear": linear, "part": part[kept], "parts": self.parts}
        if self.levels is None:
            return DenseSystem(**known)
        own = np.hstack([1 + first + self.levels for first in range(0, len(part), self.size)])
        return LevelSystem(own=np.cumsum(kept)[own] - 1, **known)

    def packed(self, linear: Array) -> Array:
        return linear.T.reshape(-1, 1)[self.kept]

    def unpacked(self, solved: Array) -> Array:
        coef = np.zeros((len(self.kept), solved.shape[1]))
        coef[self.kept] = solved
        return coef.T.reshape(-1, self.size).T

    def split(self, coef: Array) -> tuple[Array, Array]:
        return coef[0], coef[1:]

    def spread(self, lams: Array) -> Array:
        return np.concatenate([[0.0], np.append(lams, 0.0)[self.part]])

    def covariances(self, posterior: Any, contrasts: bool = False) -> Array:
        """Return the inverse's block for each coupled column of f, with shape (K, size, size).

        ``contrasts`` are the columns less their mean.
        """
        copies = len(self.kept) // self.size
        whole: Array = np.zeros((len(self.kept), len(self.kept)))
        whole[np.ix_(self.kept, self.kept)] = posterior.inverse
        whole = whole.reshape(copies, self.size, copies, self.size)
        for axis in (0, 2) if contrasts else ():
            whole -= whole.mean(axis=axis, keepdims=True)
        return np.einsum("kikj->kij", whole)

    def variances(self, posterior: Any) -> Callable[[Any], Array]:
        inverse = self.covariances(posterior)[0]
        return lambda design: design.quadratic_forms(inverse)


@dataclass
class ChainForm(Form):
    """The value and ``order`` - 1 derivatives at each knot. The design picks each row's value."""

    knots: Array
    order: int
    parts: int = 1

    def __post_init__(self) -> None:
        self.size = len(self.knots) * self.order

    def function(self, design: Any, coef: Array) -> Array:
        return design.times(coef)

    def transpose_times(self, design: Any, values: Array) -> Array:
        return design.transpose_times(values)

    def sums(self, design: Any, hessian: Hessian, values: Array, separable: bool) -> tuple:
        return design.transpose_times(hessian.diagonal)[:, 0], design.transpose_times(values)

    def bent(self, curvature: Array, coef: Array) -> Array:
        return curvature[:, None] * coef

    def system(self, curvature: Array, linear: Array, coupled: bool, **known: Any) -> ChainSystem:
        weights, linear = curvature[:: self.order].copy(), self.packed(linear)
        return ChainSystem(
            knots=self.knots, order=self.order, weights=weights, linear=linear, **known
        )

    def packed(self, linear: Array) -> Array:
        return linear[:: self.order].copy()

    def split(self, coef: Array) -> tuple[Array, Array]:
        return np.zeros(coef.shape[1]), coef

    def spread(self, lams: Array) -> Array:
        return np.full(self.size, lams[0])

    def variances(self, posterior: Any) -> Callable[[Any], Array]:
        diagonal = np.einsum("iaa->ia", posterior.spread).reshape(-1, 1)
        return lambda design: design.times(diagonal)[:, 0]
