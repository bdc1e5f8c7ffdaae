"""Proximal steps, which make a singular Hessian factorable without changing the problem.

A step is charged a little for its own length. Repeating it from where it ended removes that charge,
so no ridge is left in the result.
"""

import numpy as np
from scipy.linalg import lapack

from hoerl.core.arrays import EPS, Array
from hoerl.solvers.hessians import Hessian

DAMPING = 1e-10
SETTLED = 4 * EPS / DAMPING  # a step this short, for the problem's scale, is charged mere rounding


def metric_of(hessian: Hessian) -> Array:
    """Return the curvature of each feature, with a typical one for those that have none."""
    diagonal = hessian.diagonal
    alive = diagonal > 0
    return np.where(alive, diagonal, diagonal[alive].mean() if alive.any() else 1.0)


def damped_factor(matrix: Array, metric: Array) -> Array:
    """Return the lower Cholesky factor, in C order, of a Hessian with its damping."""
    for damping in DAMPING * 100.0 ** np.arange(7):  # more only if rounding made it indefinite
        system = matrix.copy()
        system.flat[:: len(metric) + 1] += damping * metric
        factor, failed = lapack.dpotrf(system.T, overwrite_a=True)
        if not failed:
            break
    return factor.T
