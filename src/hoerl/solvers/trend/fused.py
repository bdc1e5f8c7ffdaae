"""The fused lasso on a chain, by Johnson's dynamic program, in linear time."""

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.jit import jit


@jit
def fused_levels(y: Array, w: Array, lam: float) -> Array:
    """Minimize sum w (y - f)² / 2 + lam sum |f[i+1] - f[i]|.

    The best cost of the points so far, as a function of the last level, has a piecewise linear
    derivative. Its kinks sit in a double-ended queue, each with the change of slope and intercept
    there. Moving on to the next point clips the derivative to [-lam, lam].
    """
    n = len(y)
    place, slopes, intercepts = np.empty(2 * n), np.empty(2 * n), np.empty(2 * n)
    floor, ceiling = np.empty(n), np.empty(n)
    first, last = n, n - 1
    for i in range(n):
        clipped = lam if i > 0 else 0.0
        target = -lam if i < n - 1 else 0.0
        slope, intercept = w[i], -w[i] * y[i] - clipped
        while first <= last and slope * place[first] + intercept < target:
            slope += slopes[first]
            intercept += intercepts[first]
            first += 1
        floor[i] = (target - intercept) / slope
        first -= 1
        place[first], slopes[first], intercepts[first] = floor[i], slope, intercept + lam
        slope, intercept = w[i], -w[i] * y[i] + clipped
        while last > first and slope * place[last] + intercept > lam:
            slope -= slopes[last]
            intercept -= intercepts[last]
            last -= 1
        ceiling[i] = (lam - intercept) / slope
        if i < n - 1:
            last += 1
            place[last], slopes[last], intercepts[last] = ceiling[i], -slope, lam - intercept
    for i in range(n - 2, -1, -1):
        floor[i] = min(max(floor[i + 1], floor[i]), ceiling[i])
    return floor
