"""Kernels that are given by their values k(x, x'), on any number of columns."""

import math
from abc import ABC, abstractmethod
from numbers import Integral, Real
from typing import Any

import numpy as np

from hoerl.core.arrays import Array
from hoerl.kernels.base import Atom, atom, check_positive
from hoerl.kernels.distances import distances_l1, exp_in_place, half_squared_distances


@atom
class General(Atom, ABC):
    """A kernel defined by its Gram matrix. A new one needs ``gram`` and nothing else.

    It sees its own columns only: standardized if the model standardizes, and with an indicator
    for each level of a categorical column.

    Parameters
    ----------
    *columns : str or int
        Names or positions. None means all.
    rank : int, "auto" or "exact", default "auto"
        The number of landmarks that span the fit. "auto" is the exact fit while that is quick,
        and else a rank that grows until held-out error stops improving.
    landmarks : array-like, optional
        The landmarks themselves: a matrix with the columns of X, or a list of row positions.
    """

    rank: int | str = "auto"
    landmarks: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        counted = isinstance(self.rank, Integral) and not isinstance(self.rank, bool)
        if not (int(self.rank) > 0 if counted else self.rank in ("auto", "exact")):
            raise ValueError(f"rank must be a count, 'auto' or 'exact', not {self.rank!r}.")
        if self.landmarks is not None:
            if self.rank != "auto":
                raise ValueError("The landmarks set the rank: give rank= or landmarks=, not both.")
            self.landmarks = _landmark_array(self.landmarks)

    @abstractmethod
    def gram(self, a: Array, b: Array) -> Array:
        """Return a new array of k(a_i, b_j), for a block of rows ``a`` and the rows ``b``."""

    def diagonal(self, a: Array) -> Array:
        """Return k(a_i, a_i)."""
        pieces = np.array_split(a, len(a) // 32 + 1)
        return np.concatenate([self.gram(piece, piece).diagonal() for piece in pieces])


@atom
class Linear(General, name="linear"):
    """k(x, x') = x·x'. Alone it gives the linear model; in a product, a varying coefficient."""

    def gram(self, a: Array, b: Array) -> Array:
        return a @ b.T

    def diagonal(self, a: Array) -> Array:
        return np.einsum("ij,ij->i", a, a)


@atom
class Polynomial(General, name="polynomial"):
    """k(x, x') = (constant + x·x')^degree.

    Parameters
    ----------
    degree : int, default 2
        The highest power.
    constant : float, default 1
        Larger values favour the lower powers; 0 leaves only the highest.
    """

    degree: int = 2
    constant: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.degree, Integral) or not 1 <= self.degree <= 20:
            raise ValueError(f"degree must be a whole number from 1 to 20, not {self.degree!r}.")
        if not isinstance(self.constant, Real) or not 0 <= self.constant < math.inf:
            raise ValueError(f"constant must be a number, at least 0, not {self.constant!r}.")

    def gram(self, a: Array, b: Array) -> Array:
        base = a @ b.T + self.constant
        power = base.copy()
        for _ in range(self.degree - 1):  # many times faster than pow
            power *= base
        return power

    def diagonal(self, a: Array) -> Array:
        return (np.einsum("ij,ij->i", a, a) + self.constant) ** self.degree


@atom
class Radial(General):
    """A function of the distance between two rows, counted in bandwidths, that is 1 at 0."""

    bandwidth: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.bandwidth is not None:
            check_positive("bandwidth", self.bandwidth)

    @property
    def unit(self) -> float:
        """The bandwidth, which must be known by the time that values are asked for."""
        if self.bandwidth is None:
            raise ValueError(f"{self} has no bandwidth yet: give one, or fit a model to tune it.")
        return self.bandwidth

    def typical_distance(self, variances: Array) -> float:
        """Return the usual distance between rows, where the search for a bandwidth starts."""
        return math.sqrt(2 * variances.sum())

    def diagonal(self, a: Array) -> Array:
        return np.ones(len(a))


@atom
class Gaussian(Radial, name="gaussian"):
    """k(x, x') = exp(-‖x - x'‖² / (2 bandwidth²)).

    Parameters
    ----------
    bandwidth : float, optional
        Tuned if left out.
    """

    def gram(self, a: Array, b: Array) -> Array:
        return exp_in_place(half_squared_distances(a, b, self.unit), -1.0)


@atom
class Laplacian(Radial, name="laplacian"):
    """k(x, x') = exp(-‖x - x'‖₁ / bandwidth). ``Matern(nu=0.5)`` is the Euclidean version.

    Parameters
    ----------
    bandwidth : float, optional
        Tuned if left out.
    """

    def gram(self, a: Array, b: Array) -> Array:
        return exp_in_place(distances_l1(a, b), -1 / self.unit)

    def typical_distance(self, variances: Array) -> float:
        return float(np.sqrt(2 * variances).sum())


@atom
class Matern(Radial, name="matern"):
    """k(x, x') = 2^(1-nu) r^nu K_nu(r) / Γ(nu), with r = sqrt(2 nu) ‖x - x'‖ / bandwidth.

    Parameters
    ----------
    bandwidth : float, optional
        Tuned if left out.
    nu : float, default 1.5
        Smoothness, up to 30. The values 0.5, 1.5 and 2.5 are far quicker than the others.
    """

    nu: float = 1.5

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive("nu", self.nu)
        if self.nu > 30:
            raise ValueError(f"nu is at most 30, not {self.nu}; the gaussian kernel is its limit.")

    def gram(self, a: Array, b: Array) -> Array:
        r = half_squared_distances(a, b, self.unit / math.sqrt(4 * self.nu), cusp=True)
        np.sqrt(r, out=r)
        if self.nu in (0.5, 1.5, 2.5):
            factor = 1.0 if self.nu == 0.5 else 1 + r if self.nu == 1.5 else 1 + r * (1 + r / 3)
            return np.multiply(exp_in_place(r, -1.0), factor, out=r)
        from scipy.special import kv

        r = np.clip(r, 10 ** (-200 / max(self.nu, 1)), 1e3)  # neither factor may overflow
        return 2 ** (1 - self.nu) / math.gamma(self.nu) * r**self.nu * kv(self.nu, r)


def _landmark_array(given: Any) -> Array:
    array = np.asarray(given)
    kinds = {1: "iu", 2: "iufb"}.get(array.ndim, "")
    if not (array.size and array.dtype.kind in kinds and np.isfinite(array).all()):
        raise ValueError(
            "landmarks must be a matrix of finite numbers with the columns of X, or a list of "
            "row positions (use those if X has text columns)."
        )
    return array
