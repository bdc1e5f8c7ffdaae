"""Kernels whose values the user gives, as a matrix or as a function, and the check of those."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy import linalg

from hoerl.core.arrays import EPS, Array
from hoerl.core.parallel import checkpoint
from hoerl.kernels.base import atom
from hoerl.kernels.general import General

# Faults below these shares of the largest value, and eigenvalue, are taken for rounding.
_ASYMMETRY = 1e-4
_INDEFINITENESS = 1e-4


@atom
class Precomputed(General, name="precomputed"):
    """X is the Gram matrix: n x n in ``fit``, and new rows against training rows afterwards."""

    reads = "gram"

    def __post_init__(self) -> None:
        super().__post_init__()
        _refuse_columns(self)

    def gram(self, a: Array, b: Array) -> Array:
        """Look values up. A point is a row of X followed by its position among training rows."""
        return a.take(b[:, -1].astype(np.intp), axis=1)

    def diagonal(self, a: Array) -> Array:
        return a[np.arange(len(a)), a[:, -1].astype(np.intp)]


@dataclass(eq=False, repr=False, init=False)
class Similarity(General, name="similarity"):
    """k(x, x') = function(x, x'), on any objects: strings, sets, graphs.

    X is then a sequence of those objects. The rows of a matrix or data frame are passed as arrays.

    Parameters
    ----------
    function : callable
        Takes two objects and returns a number. It must be symmetric and positive semidefinite.
    """

    reads = "objects"

    _: KW_ONLY
    function: Callable[[Any, Any], float]

    def __init__(self, function: Callable[[Any, Any], float], **options: Any) -> None:
        self.function = function
        super().__init__(**options)

    def __post_init__(self) -> None:
        super().__post_init__()
        _refuse_columns(self)
        if not callable(self.function):
            raise ValueError(
                f"Similarity takes a Python function of two objects, not {self.function!r}."
            )

    def gram(self, a: Array, b: Array) -> Array:
        values, others = np.empty((len(a), len(b))), b[:, 0].tolist()
        for row, first in enumerate(a[:, 0]):
            checkpoint()
            values[row] = [self.function(first, second) for second in others]
            if not np.isfinite(values[row]).all():
                raise ValueError(
                    f"The similarity function returned NaN, infinity or None for {first!r:.80}. "
                    "It must return a finite number for every pair."
                )
        return values

    def diagonal(self, a: Array) -> Array:
        return np.array([self.gram(row, row).item() for row in a[:, None]])


def _refuse_columns(kernel: General) -> None:
    if kernel.columns or np.ndim(kernel.landmarks) == 2:
        raise ValueError(
            f"The {kernel.name} kernel sees whole rows: it takes no columns, and its landmarks "
            "are row positions."
        )


def repaired(gram: Array) -> Array:
    """Return a Gram matrix made symmetric and positive semidefinite, if only rounding was amiss."""
    size, skew = float(np.abs(gram).max()), np.abs(gram - gram.T)
    if skew.max() > _ASYMMETRY * size:
        i, j = np.unravel_index(skew.argmax(), skew.shape)
        raise ValueError(
            f"The Gram matrix is not symmetric: it has {gram[i, j]:g} at ({i}, {j}) and "
            f"{gram[j, i]:g} at ({j}, {i}). A kernel needs k(a, b) = k(b, a)."
        )
    symmetric = np.add(gram, gram.T, out=skew)
    symmetric /= 2
    trial = symmetric.copy()
    trial.flat[:: len(gram) + 1] += 10 * len(gram) * EPS * size
    if linalg.lapack.dpotrf(trial.T, overwrite_a=True, clean=False)[1] == 0:
        return symmetric
    values = linalg.eigvalsh(symmetric, check_finite=False)
    if values[0] < -_INDEFINITENESS * values[-1]:
        raise ValueError(
            f"The Gram matrix is not positive semidefinite: its eigenvalues run from "
            f"{values[0]:.3g} to {values[-1]:.3g}. If it holds distances d, try exp(-d**2)."
        )
    symmetric.flat[:: len(gram) + 1] -= min(values[0], 0.0)
    return symmetric
