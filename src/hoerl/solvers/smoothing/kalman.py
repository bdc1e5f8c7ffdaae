"""The information filter and smoother of an integrated Wiener process.

Its state is f and the first m - 1 derivatives. Unlike the banded systems for a smoothing spline,
it never divides by the distance between knots, so nearly tied ones cost no accuracy. ``order`` is
a tuple of length m, which makes m known to the compiler.
"""

import math

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.jit import jit


@jit
def _multiply(order: tuple, a: Array, b: Array, out: Array) -> None:
    for i in range(len(order)):
        for j in range(len(order)):
            total = 0.0
            for k in range(len(order)):
                total += a[i, k] * b[k, j]
            out[i, j] = total


@jit
def _invert(order: tuple, a: Array) -> float:
    """Invert in place by Gauss-Jordan elimination, and return the determinant."""
    determinant = 1.0
    for k in range(len(order)):
        determinant *= a[k, k]
        reciprocal, a[k, k] = 1 / a[k, k], 1.0
        for j in range(len(order)):
            a[k, j] *= reciprocal
        for i in range(len(order)):
            if i != k:
                multiple, a[i, k] = a[i, k], 0.0
                for j in range(len(order)):
                    a[i, j] -= multiple * a[k, j]
    return determinant


@jit
def forward(
    order: tuple, steps: Array, weights: Array, linear: Array, lam: float
) -> tuple[Array, Array, Array, Array, float]:
    """Eliminate the states from left to right.

    Given the next state s, each one is normal with mean ``gains[i] @ s + means[i]`` and covariance
    ``spreads[i]``. Also returns the sums of squares explained and the log determinant.
    """
    m, n, responses = len(order), len(weights), linear.shape[1]
    gains, spreads = np.zeros((n, m, m)), np.empty((n, m, m))
    means, explained = np.empty((n, m, responses)), np.zeros(responses)
    information, shift, moved = np.zeros((m, m)), np.zeros((m, responses)), np.zeros(m)
    back, noise, work = np.zeros((m, m)), np.empty((m, m)), np.empty((m, m))
    gain, spread, taylor = np.zeros((m, m)), np.empty((m, m)), np.ones(m)
    determinant, product = 0.0, 1.0
    for i in range(n):
        information[0, 0] += weights[i]
        if i < n - 1:
            for a in range(1, m):
                taylor[a] = -taylor[a - 1] * steps[i] / a
            for a in range(m):
                for b in range(m):
                    back[a, b] = taylor[b - a] if b >= a else 0.0
                    share = steps[i] / (lam * (2 * m - 1 - a - b))
                    noise[a, b] = taylor[m - 1 - a] * taylor[m - 1 - b] * share
            _multiply(order, noise, information, work)
            for a in range(m):
                work[a, a] += 1.0
            product *= _invert(order, work)
            _multiply(order, work, back, gain)
            _multiply(order, work, noise, spread)
            _multiply(order, information, gain, work)
            for a in range(m):
                for b in range(a + 1):
                    total = 0.0
                    for k in range(m):
                        total += back[k, a] * work[k, b]
                    information[a, b] = information[b, a] = total
        else:
            for a in range(m):
                for b in range(m):
                    gain[a, b], spread[a, b] = 0.0, information[a, b]
            product *= _invert(order, spread)
        if product > 1e100 or i == n - 1:
            determinant, product = determinant + math.log(abs(product)), 1.0
        for r in range(responses):
            shift[0, r] += linear[i, r]
            for a in range(m):
                mean = moved[a] = 0.0
                for b in range(m):
                    mean += spread[a, b] * shift[b, r]
                    moved[a] += gain[b, a] * shift[b, r]
                means[i, a, r] = mean
                explained[r] += mean * shift[a, r]
            for a in range(m):
                shift[a, r] = moved[a]
        for a in range(m):
            for b in range(m):
                gains[i, a, b], spreads[i, a, b] = gain[a, b], spread[a, b]
    return gains, spreads, means, explained, determinant


@jit
def backward(order: tuple, gains: Array, spreads: Array, means: Array) -> None:
    """Turn the results of ``forward`` into posterior moments, in place.

    ``gains[i]`` becomes the covariance of state i with state i + 1.
    """
    m = len(order)
    cross = np.empty((m, m))
    for i in range(len(gains) - 2, -1, -1):
        for a in range(m):
            for b in range(m):
                for r in range(means.shape[2]):
                    means[i, a, r] += gains[i, a, b] * means[i + 1, b, r]
                total = 0.0
                for k in range(m):
                    total += gains[i, a, k] * spreads[i + 1, k, b]
                cross[a, b] = total
        for a in range(m):
            for b in range(m):
                for k in range(m):
                    spreads[i, a, b] += cross[a, k] * gains[i, b, k]
        for a in range(m):
            for b in range(m):
                gains[i, a, b] = cross[a, b]
