"""The compiled loops of the solver on a Gram matrix.

Both methods minimize ``a'Ga / 2 - t'a`` for a in a box, keeping ``F'a`` as it is, and keep
``residual = t - Ga`` up to date.
"""

from typing import Any

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.jit import jit


@jit
def gather(gram: Array, index: Array, factor: float, block: Array) -> None:
    """Fill the first corner of ``block`` with ``factor`` times that of ``gram`` at ``index``."""
    places = index.view(np.uint64)  # which spares each read the test for a negative index
    m, whole = len(index), len(index) // 4 * 4
    # Reading is bound by the latency of memory: so read one triangle, and four rows at a time.
    for a in range(0, whole, 4):
        i, j, k, l = places[a], places[a + 1], places[a + 2], places[a + 3]  # noqa: E741
        for b in range(a + 4):
            column = places[b]
            block[a, b] = block[b, a] = factor * gram[i, column]
            block[a + 1, b] = block[b, a + 1] = factor * gram[j, column]
            block[a + 2, b] = block[b, a + 2] = factor * gram[k, column]
            block[a + 3, b] = block[b, a + 3] = factor * gram[l, column]
    for a in range(whole, m):
        for b in range(a + 1):
            block[a, b] = block[b, a] = factor * gram[places[a], places[b]]


@jit
def add_rows(total: Array, gram: Array, index: Array, factors: Array) -> None:
    """Add ``factors @ gram[index]`` to ``total``, four rows at a time."""
    whole = len(factors) // 4 * 4
    for a in range(0, whole, 4):
        p, q, r, s = gram[index[a]], gram[index[a + 1]], gram[index[a + 2]], gram[index[a + 3]]
        u, v, w, x = factors[a], factors[a + 1], factors[a + 2], factors[a + 3]
        for j in range(len(total)):
            total[j] += u * p[j] + v * q[j] + w * r[j] + x * s[j]
    for a in range(whole, len(factors)):
        factor, i = factors[a], index[a]
        for j in range(len(total)):
            total[j] += factor * gram[i, j]


@jit
def _ranked(value: float, place: int) -> Any:
    """Return an integer that orders floats to 10 digits and ends in 16 bits of their place.

    The greatest of these vectorizes, where that of floats with their places does not.
    """
    bits = np.float64(value).view(np.int64)
    return ((bits if bits >= 0 else bits ^ 0x7FFFFFFFFFFFFFFF) & -0x10000) | place


@jit
def exchange_pairs(
    gram: Array, residual: Array, a: Array, low: Array, high: Array, threshold: float, steps: int
) -> int:
    """Move two variables at a time, keeping the sum; return how many moves were made.

    This is sequential minimal optimization: the worst variable takes the partner that gains most.
    ``gram`` is in single precision, since reading its rows is most of the cost.
    """
    m = len(a)
    diagonal, capped, floored = np.empty(m), np.empty(m, np.float32), np.empty(m, np.float32)
    for k in range(m):
        diagonal[k] = gram[k, k] * (1 + 2e-7) + 1e-30
        capped[k] = 0.0 if a[k] < high[k] else np.inf
        floored[k] = 0.0 if a[k] > low[k] else np.inf
    i, j, move = 0, 0, 0.0
    for step in range(steps + 1):
        best = -0x7FFFFFFFFFFFFFFF
        for k in range(m):
            residual[k] -= move * (gram[i, k] - gram[j, k])
            best = max(best, _ranked(residual[k] - capped[k], k))
        i, best = best & 0xFFFF, 0
        top = residual[i] - capped[i]
        for k in range(m):
            excess = top - residual[k] - floored[k]
            excess = excess if excess > threshold else 0.0
            gain = excess * excess / abs(diagonal[i] + diagonal[k] - 2 * gram[i, k])
            best = max(best, _ranked(gain, k))
        j = best & 0xFFFF
        bottom = residual[j] + floored[j]
        if step == steps or not top - bottom > threshold:
            return step
        rise, drop = high[i] - a[i], a[j] - low[j]
        move = min((top - bottom) / abs(diagonal[i] + diagonal[j] - 2 * gram[i, j]), rise, drop)
        a[i] = high[i] if move == rise else a[i] + move
        a[j] = low[j] if move == drop else a[j] - move
        capped[i], floored[i] = (0.0 if a[i] < high[i] else np.inf), 0.0
        capped[j], floored[j] = 0.0, (0.0 if a[j] > low[j] else np.inf)
    return steps


@jit
def _forward(factor: Array, size: int, x: Array) -> None:
    """Solve R'x = x in place, for the upper triangle R of ``factor``."""
    for i in range(size):
        x[i] /= factor[i, i]
        value, row, rest = x[i], factor[i, i + 1 : size], x[i + 1 : size]
        for j in range(len(row)):
            rest[j] -= value * row[j]


@jit
def _backward(factor: Array, size: int, x: Array) -> None:
    """Solve R x = x in place."""
    for i in range(size - 1, -1, -1):
        total, row, rest = 0.0, factor[i, i + 1 : size], x[i + 1 : size]
        for j in range(len(row)):
            total += row[j] * rest[j]
        x[i] = (x[i] - total) / factor[i, i]


@jit
def _dot(a: Array, b: Array, size: int) -> float:
    total = 0.0
    for j in range(size):
        total += a[j] * b[j]
    return total


@jit
def _append(gram: Array, factor: Array, face: Array, size: int, jitter: float) -> None:
    """Extend the factor by the variable ``face[size]``."""
    column = np.empty(size)
    for s in range(size):
        column[s] = gram[face[size], face[s]]
    _forward(factor, size, column)
    for s in range(size):
        factor[s, size] = column[s]
    rest = gram[face[size], face[size]] - _dot(column, column, size)
    factor[size, size] = np.sqrt(abs(rest + jitter) + jitter)


@jit
def _remove(factor: Array, face: Array, size: int, place: int) -> None:
    """Take a variable out of the factor, restoring the triangle by rotations."""
    for i in range(size):
        tail = factor[i, max(place, i - 1) : size]
        for j in range(len(tail) - 1):
            tail[j] = tail[j + 1]
    for i in range(place, size - 1):
        face[i] = face[i + 1]
        upper, lower = factor[i, i : size - 1], factor[i + 1, i : size - 1]
        norm = np.sqrt(upper[0] ** 2 + lower[0] ** 2)
        cos, sin = upper[0] / norm, lower[0] / norm
        for j in range(len(upper)):
            upper[j], lower[j] = cos * upper[j] + sin * lower[j], cos * lower[j] - sin * upper[j]


@jit
def _newton(
    factor: Array, face: Array, size: int, free: Array, excess: Array, direction: Array
) -> None:
    """Set the Newton direction on the face, and take its best free functions out of ``excess``."""
    q, m = free.shape
    images, mixed = np.empty((q + 1, size)), np.empty((q + 1, m))
    for c in range(q + 1):  # Gram-Schmidt in the metric of the inverse, ending with the excess
        source = free[c] if c < q else excess
        for k in range(m):
            mixed[c, k] = source[k]
        for s in range(size):
            images[c, s] = source[face[s]]
        _forward(factor, size, images[c])
        for again in range(2 * c):
            b = again % c
            share = _dot(images[c], images[b], size) / _dot(images[b], images[b], size)
            for s in range(size):
                images[c, s] -= share * images[b, s]
            for k in range(m):
                mixed[c, k] -= share * mixed[b, k]
    for k in range(m):
        excess[k] = mixed[q, k]
    for s in range(size):
        direction[s] = images[q, s] if size > q else 0.0
    _backward(factor, size, direction)


@jit
def _worst(excess: Array, a: Array, low: Array, high: Array, threshold: float) -> int:
    """Return the variable that most wants to move and can, or -1."""
    worst = -1
    for k in range(len(a)):
        if abs(excess[k]) > threshold and (a[k] < high[k] if excess[k] > 0 else a[k] > low[k]):
            worst, threshold = k, abs(excess[k])
    return worst


@jit
def walk_faces(
    gram: Array,
    excess: Array,
    a: Array,
    low: Array,
    high: Array,
    free: Array,
    factor: Array,
    face: Array,
    size: int,
    jitter: float,
    threshold: float,
    steps: int,
) -> int:
    """Minimize exactly on one face of the box after another; return the size of the last.

    ``face[:size]`` lists the variables that may move, and ``factor`` has the Cholesky factor of
    their Gram matrix plus ``jitter``, so that a singular direction simply runs to a bound. The
    rows of ``free`` are independent on the face. ``excess`` is the residual less free functions.
    """
    m = len(a)
    direction, change = np.empty(m), np.empty(m)
    for _ in range(steps):
        _newton(factor, face, size, free, excess, direction)
        unsettled = 0.0
        for s in range(size):
            unsettled = max(unsettled, abs(excess[face[s]]))
        if unsettled <= threshold or size == len(free):
            face[size] = _worst(excess, a, low, high, max(threshold, unsettled))
            if face[size] < 0 or size == len(factor):
                break
            _append(gram, factor, face, size, jitter)
            size += 1
            _newton(factor, face, size, free, excess, direction)
        change.fill(0.0)
        add_rows(change, gram, face, direction[:size])
        slope = bend = largest = 0.0
        for s in range(size):
            slope += direction[s] * excess[face[s]]
            bend += direction[s] * change[face[s]]
            largest = max(largest, abs(direction[s]))
        if not slope > 0:
            break
        step, blocker = (slope / bend if bend > 0 else np.inf), -1
        for s in range(size):
            room = (high[face[s]] if direction[s] > 0 else low[face[s]]) - a[face[s]]
            if abs(direction[s]) > 1e-12 * largest and room / direction[s] < step:
                step, blocker = room / direction[s], s
        for s in range(size):
            k = face[s]
            a[k] = min(max(a[k] + step * direction[s], low[k]), high[k])
        for k in range(m):
            excess[k] -= step * change[k]
        if blocker >= 0:
            k = face[blocker]
            a[k] = high[k] if direction[blocker] > 0 else low[k]
            _remove(factor, face, size, blocker)
            size -= 1
    return size
