"""Passes over a large array, in which BLAS or NumPy would copy each value before using it."""

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.jit import jit


@jit
def add_combinations(matrix: Array, shares: Array, start: int, stop: int, total: Array) -> None:
    """Add some columns of ``shares @ matrix``. Zeros pad each row of shares to eights."""
    last = len(matrix) - 1
    for i in range(0, len(matrix), 8):
        a, b, c = matrix[i], matrix[min(i + 1, last)], matrix[min(i + 2, last)]
        d, e, f = matrix[min(i + 3, last)], matrix[min(i + 4, last)], matrix[min(i + 5, last)]
        g, h = matrix[min(i + 6, last)], matrix[min(i + 7, last)]
        if len(shares) % 2:
            s = shares[-1, i:]
            first, out = (s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7]), total[-1]
            for j in range(np.uint64(start), np.uint64(stop)):
                x, u = (a[j], b[j], c[j], d[j], e[j], f[j], g[j], h[j]), 0.0
                for r in range(8):
                    u += first[r] * x[r]
                out[j] += u
        for k in range(0, len(shares) - 1, 2):
            s, t = shares[k, i:], shares[k + 1, i:]
            first = s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7]
            second = t[0], t[1], t[2], t[3], t[4], t[5], t[6], t[7]
            for j in range(np.uint64(start), np.uint64(stop)):
                x, u, v = (a[j], b[j], c[j], d[j], e[j], f[j], g[j], h[j]), 0.0, 0.0
                for r in range(8):
                    u += first[r] * x[r]
                    v += second[r] * x[r]
                total[k, j] += u
                total[k + 1, j] += v


@jit
def multiply_rows(matrix: Array, vectors: Array, product: Array) -> None:
    """Set ``product`` to ``matrix @ vectors.T``, four rows at a time."""
    last = len(matrix) - 1
    for i in range(0, len(matrix), 4):
        k, q, r = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a, b, c, d = matrix[i], matrix[k], matrix[q], matrix[r]
        for column in range(len(vectors)):
            s = t = u = v = 0.0
            for j in range(len(a)):
                x = vectors[column, j]
                s, t, u, v = s + a[j] * x, t + b[j] * x, u + c[j] * x, v + d[j] * x
            product[r, column], product[q, column] = v, u
            product[k, column], product[i, column] = t, s


@jit
def shift_rows(matrix: Array, rows: Array, origin: Array, roots: Array, out: Array) -> None:
    """Fill the first columns of ``out`` with (matrix[rows] - origin) * roots, row by row."""
    for a in range(len(rows)):
        source, target, root = matrix[rows[a]], out[a], roots[a]
        for j in range(len(source)):
            target[j] = (source[j] - origin[j]) * root


@jit
def shift_columns(
    columns: Array, rows: Array, adjacent: bool, origin: Array, roots: Array, out: Array
) -> None:
    """The same between transposed arrays."""
    for j in range(len(columns)):
        source, target, center = columns[j], out[j], origin[j]
        run = source[rows[0] :]
        for a in range(len(rows)):
            target[a] = ((run[a] if adjacent else source[rows[a]]) - center) * roots[a]


@jit
def add_rows(matrix: Array, rows: Array, origin: Array, weights: Array, totals: Array) -> None:
    """Add the weighted sums of matrix[rows] - origin, and of its squares, to the two ``totals``."""
    sums, squares, last = totals[0], totals[1], len(rows) - 1
    for i in range(0, len(rows), 4):  # by fours, to spare the stores
        k, q, r = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a, b, c, d = matrix[rows[i]], matrix[rows[k]], matrix[rows[q]], matrix[rows[r]]
        s, t, u, v = weights[i], weights[k] * (k > i), weights[q] * (q > k), weights[r] * (r > q)
        for j in range(len(a)):
            w, x, y, z = a[j] - origin[j], b[j] - origin[j], c[j] - origin[j], d[j] - origin[j]
            sums[j] += s * w + t * x + u * y + v * z
            squares[j] += s * w * w + t * x * x + u * y * y + v * z * z


@jit
def add_columns(
    columns: Array, rows: Array, adjacent: bool, origin: Array, weights: Array, totals: Array
) -> None:
    """The same from the transposed matrix."""
    for j in range(len(columns)):
        source, center, total, squares = columns[j], origin[j], 0.0, 0.0
        run = source[rows[0] :]
        for a in range(len(rows)):
            value = (run[a] if adjacent else source[rows[a]]) - center
            total += weights[a] * value
            squares += weights[a] * value * value
        totals[0, j] += total
        totals[1, j] += squares
