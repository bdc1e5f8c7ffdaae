"""Products with the generalized lasso's D, kept apart so that naming a penalty loads no Numba."""

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.jit import jit


@jit
def differences(indptr: Array, indices: Array, data: Array, coef: Array, rounding: float) -> Array:
    """Return D @ coef, with 0 for a row that is within ``rounding`` of its terms' sizes."""
    found = np.empty(len(indptr) - 1)
    for row in range(len(found)):
        total = size = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            term = data[entry] * coef[indices[entry]]
            total, size = total + term, size + abs(term)
        found[row] = 0.0 if abs(total) <= rounding * size else total
    return found


@jit
def subtract_rows(indptr: Array, indices: Array, data: Array, shares: Array, out: Array) -> Array:
    """Take D' shares from ``out``, and return it."""
    for row in range(len(shares)):
        for entry in range(indptr[row], indptr[row + 1]):
            out[indices[entry]] -= shares[row] * data[entry]
    return out
