"""A loss to second order, and its minimum under quadratic penalties.

Everything here is a sum over rows, not a mean, and is doubled, as a deviance is.
"""

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.linalg import lapack

from hoerl.core.arrays import Array
from hoerl.core.parallel import checkpoint
from hoerl.design.splines.terms import FREE

_ROUNDING = 1e-13  # the share of a sum of squares that subtraction leaves uncertain
_ALIASED = 1e-11


@dataclass(kw_only=True)
class System(ABC):
    """misfit(b) = constant - 2 linear'b + b'Gb, for each column of ``linear``.

    Attributes
    ----------
    rows : int
    scale : float or None
        The dispersion by which the misfit is divided to give a likelihood; None for least squares,
        whose dispersion is estimated along with the smoothing.
    tilt : ndarray or None
        The gradient in b of log det(G + penalty), for a loss whose curvature varies.
    """

    linear: Array
    constant: Array
    rows: int
    scale: float | None = None
    tilt: Array | None = None

    @property
    @abstractmethod
    def free(self) -> int:
        """Return the number of unpenalized directions."""

    @abstractmethod
    def solve(self, lams: Array) -> "Posterior":
        """Minimize the misfit plus each part's squared norm times its ``lam``."""

    @abstractmethod
    def span(self) -> Array:
        """Return a small, a middling and a large ``lam`` for each part, with shape (3, parts).

        The small one hardly penalizes anything, and the large one leaves about a degree of freedom.
        """


@dataclass
class Posterior(ABC):
    """The minimizer of a system, which is also the mean of a normal posterior.

    Attributes
    ----------
    coef, pull : ndarray of shape (q, R)
        b, and S b for the penalty matrix S at ``lam`` = 1.
    explained : ndarray of shape (R,)
        How far the minimum lies below the misfit at 0.
    log_determinant : float
        log det(G + penalty) less that of the penalty on its range, up to a constant.
    """

    system: Any
    lams: Array
    coef: Array
    pull: Array
    explained: Array
    log_determinant: float

    @property
    @abstractmethod
    def df(self) -> float:
        """Return the trace of the hat matrix."""

    @property
    @abstractmethod
    def penalty(self) -> Array:
        """Return the value of the penalty for each response."""

    @property
    @abstractmethod
    def excess(self) -> float:
        """Return how far rounding has left the objective at ``coef`` from the minimum."""

    @abstractmethod
    def divide(self, right: Array) -> Array:
        """Return the solution for another ``linear`` term."""

    def again(self, linear: Array) -> tuple[Array, Array]:
        """Return ``coef`` and ``pull`` for another ``linear`` term."""
        coef = self.divide(linear)
        return coef, coef

    @property
    def minimum(self) -> Array:
        return self._floored(self.system.constant - self.explained)

    @property
    def misfit(self) -> Array:
        return self._floored(self.minimum - self.penalty)

    @property
    def scale(self) -> Array:
        """The dispersion of each response."""
        if self.system.scale is not None:
            return np.array([self.system.scale])
        return self.misfit / max(self.system.rows - self.df, 1e-6)

    def _floored(self, squares: Array) -> Array:
        return np.maximum(squares, _ROUNDING * np.abs(self.system.constant) + 1e-290)


@dataclass(kw_only=True)
class DenseSystem(System):
    """A system in coordinates where each penalty is the squared length of one ``part`` of b.

    With an ``origin``, the misfit is written in b - origin, which keeps more digits near it.
    """

    gram: Array
    part: Array
    parts: int
    origin: Array | None = None

    @property
    def free(self) -> int:
        return int(np.count_nonzero(self.part == FREE))

    @cached_property
    def members(self) -> Array:
        """Which coordinates (rows) are in which part (columns), as 0 and 1."""
        return np.equal.outer(self.part, np.arange(self.parts)).astype(np.float64)

    def span(self) -> Array:
        curvatures = self.gram.diagonal()
        groups = [curvatures[(self.part == part) & (curvatures > 0)] for part in range(self.parts)]
        spans = [(g.min(), np.median(g), g.sum()) if len(g) else (1.0, 1.0, 1.0) for g in groups]
        return np.array(spans).reshape(-1, 3).T * [[1e-9], [1.0], [1.0]]

    def solve(self, lams: Array) -> "DensePosterior":
        checkpoint()
        ridge, diagonal = self.members @ lams, self.gram.diagonal()
        unseen = (diagonal <= 0) & (ridge == 0)
        for jitter in 10.0 ** np.arange(-14, 1, 2):  # the first only offsets rounding in the sums
            with suppress(np.linalg.LinAlgError):
                return self.factored((1 + jitter) * diagonal + ridge + unseen, lams, ridge)
        raise FloatingPointError("The curvature of the loss overflowed. Rescale y or the offset.")

    def factored(self, diagonal: Array, lams: Array, ridge: Array) -> "DensePosterior":
        """Solve with another diagonal in place of that of G."""
        matrix = self.gram.copy()
        np.fill_diagonal(matrix, diagonal)
        factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError
        return DensePosterior.of(self, lams, ridge, factor.diagonal(), factor)


@dataclass
class DensePosterior(Posterior):
    """``factor`` is the lower Cholesky factor of G + diag(``ridge``)."""

    ridge: Array
    factor: Array

    @classmethod
    def of(
        cls, system: DenseSystem, lams: Array, ridge: Array, pivots: Array, *factors: Array
    ) -> Self:
        """Solve a system, given its factors and the diagonal of its Cholesky factor."""
        determinant = 2 * np.log(pivots).sum() - np.log(ridge[ridge > 0]).sum()
        unsolved = np.zeros(0)
        self = cls(system, lams, unsolved, unsolved, unsolved, determinant, ridge, *factors)
        origin = 0 * system.linear if system.origin is None else system.origin
        descent = system.linear - ridge[:, None] * origin
        step = self.divide(descent)
        self.coef = self.pull = origin + step
        self.explained = np.einsum("qr,qr->r", descent, step) - ridge @ origin**2
        return self

    def divide(self, right: Array) -> Array:
        return lapack.dpotrs(self.factor, right, lower=True)[0]

    @cached_property
    def inverse(self) -> Array:
        lower = lapack.dpotri(self.factor, lower=True)[0]
        whole = lower + lower.T
        np.fill_diagonal(whole, lower.diagonal())
        return whole

    @property
    def variances(self) -> Array:
        """The diagonal of the inverse."""
        return self.inverse.diagonal()

    def overlaps(self) -> Array:
        """Return the sum of ridge_i ridge_j inverse_ij² over each pair of parts."""
        root, members = np.sqrt(self.ridge), self.system.members
        squares = self.inverse * root
        squares *= root[:, None]
        return members.T @ np.square(squares, out=squares) @ members

    @cached_property
    def freedom(self) -> Array:
        """The degrees of freedom of each coordinate."""
        return np.clip(1 - self.ridge * self.variances, 0.0, 1.0)

    @property
    def df(self) -> float:
        return float(self.freedom.sum())

    @property
    def penalty(self) -> Array:
        return self.ridge @ self.coef**2

    @property
    def excess(self) -> float:
        descent = (
            self.system.linear - self.system.gram @ self.coef - self.ridge[:, None] * self.coef
        )
        return float(np.vdot(descent, self.divide(descent)))


def identifiable(gram: Array, free: Array) -> Array:
    """Mark all coordinates but the ``free`` ones that repeat earlier free ones."""
    kept, index = np.ones(len(gram), dtype=bool), np.flatnonzero(free)
    rest = gram[np.ix_(index, index)]
    for position, coordinate in enumerate(index):
        column = rest[position:, position]
        kept[coordinate] = column[0] > _ALIASED * gram[coordinate, coordinate]
        if kept[coordinate]:
            rest[position:, position:] -= np.outer(column, column / column[0])
    return kept
