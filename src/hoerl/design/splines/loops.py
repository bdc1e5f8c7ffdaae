"""Loops over rows that each touch a few runs of consecutive basis functions.

Row i has ``values[i, r * length + j]`` at index ``start[i] + runs[r] + j``. Indices are unsigned
so that no check for negative ones is compiled in. Runs of 4, the cubic spline, are unrolled.
"""

import numpy as np
from numba import uint64 as u

from hoerl.core.arrays import Array
from hoerl.core.jit import jit


@jit
def evaluate(x: Array, edges: Array, origins: Array, rates: Array, table: Array) -> tuple:
    """Return the first B-spline at each x, and the values from there on.

    ``edges`` opens each piece of ``table`` and is padded with infinity to a power of 2.
    """
    n, width = len(x), table.shape[1]
    piece, values = np.zeros(n, np.int64), np.empty((n, width))
    half = len(edges) // 2
    while half:  # all the binary searches advance together, with no branch to mispredict
        for i in range(n):
            piece[i] += half * (edges[u(piece[i] + half)] <= x[i])
        half //= 2
    for i in range(n):
        p = u(piece[i])
        t = (x[i] - origins[p]) * rates[p]
        if width == 4:
            for j in range(4):
                total = table[p, j, 2] + t * table[p, j, 3]
                values[i, j] = table[p, j, 0] + t * (table[p, j, 1] + t * total)
        else:
            for j in range(width):
                total = 0.0
                for d in range(width):
                    total = total * t + table[p, j, u(width - 1 - d)]
                values[i, j] = total
        piece[i] = min(max(piece[i] - 1, 0), len(table) - 3)
    return piece, values


@jit
def add_products(
    out: Array,
    row: int,
    column: int,
    weights: Array,
    a_start: Array,
    a_runs: Array,
    a: Array,
    b_start: Array,
    b_runs: Array,
    b: Array,
    same: bool,
) -> None:
    """Add A' diag(weights) B to ``out`` at (row, column); if ``same``, its upper triangle only."""
    flat, stride = out.reshape(-1), out.shape[1]
    a_length, b_length = a.shape[1] // len(a_runs), b.shape[1] // len(b_runs)
    for ra in range(len(a_runs)):
        for rb in range(ra if same else 0, len(b_runs)):
            corner = (row + a_runs[ra]) * stride + column + b_runs[rb]
            ja, jb = u(ra * a_length), u(rb * b_length)
            if b_length == 4:
                for i in range(len(weights)):
                    w, at = weights[i], u(corner + a_start[i] * stride + b_start[i])
                    b0, b1 = w * b[i, jb], w * b[i, jb + u(1)]
                    b2, b3 = w * b[i, jb + u(2)], w * b[i, jb + u(3)]
                    for j in range(a_length):
                        value = a[i, ja + u(j)]
                        flat[at] += value * b0
                        flat[at + u(1)] += value * b1
                        flat[at + u(2)] += value * b2
                        flat[at + u(3)] += value * b3
                        at += u(stride)
                continue
            for i in range(len(weights)):
                at = u(corner + a_start[i] * stride + b_start[i])
                for j in range(a_length):
                    value = weights[i] * a[i, ja + u(j)]
                    for k in range(b_length):
                        flat[at + u(k)] += value * b[i, jb + u(k)]
                    at += u(stride)


@jit
def add_sums(out: Array, first: int, start: Array, runs: Array, a: Array, values: Array) -> None:
    """Add A' values to ``out[first:]``."""
    length = a.shape[1] // len(runs)
    for r in range(len(runs)):
        ja = u(r * length)
        for i in range(len(a)):
            at, value = u(first + start[i] + runs[r]), values[i]
            if length == 4:
                for j in range(4):
                    out[at + u(j)] += value * a[i, ja + u(j)]
            else:
                for j in range(length):
                    out[at + u(j)] += value * a[i, ja + u(j)]


@jit
def add_times(out: Array, first: int, start: Array, runs: Array, a: Array, coef: Array) -> None:
    """Add A @ coef[:, first:].T to ``out``."""
    length = a.shape[1] // len(runs)
    for k in range(len(coef)):
        c = coef[k]
        for r in range(len(runs)):
            ja = u(r * length)
            for i in range(len(a)):
                at, total = u(first + start[i] + runs[r]), 0.0
                if length == 4:
                    for j in range(4):
                        total += a[i, ja + u(j)] * c[at + u(j)]
                else:
                    for j in range(length):
                        total += a[i, ja + u(j)] * c[at + u(j)]
                out[i, k] += total


@jit
def quadratic_forms(index: Array, values: Array, matrix: Array) -> Array:
    """Return x' matrix x for each row x, given by its non-zeros. The matrix is symmetric."""
    forms = np.zeros(len(index))
    for i in range(len(index)):
        for a in range(index.shape[1]):
            row = matrix[u(index[i, a])]
            total = 0.5 * values[i, a] * row[u(index[i, a])]
            for b in range(a):
                total += values[i, b] * row[u(index[i, b])]
            forms[i] += 2 * values[i, a] * total
    return forms
