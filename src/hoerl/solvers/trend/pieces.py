"""Loops over the polynomial pieces of a trend filter.

Piece j covers the points ``starts[j]:starts[j + 1]`` and is written in Newton's basis on its first
points. It inherits every coefficient but the highest from the piece before, and the jump of the
highest is what is penalized. Everything is local to a piece, which avoids the difference matrix,
whose condition grows like n^(order + 1).

A sum of squares in the coefficients c is kept as a factor F, in Gentleman's form without square
roots: sum_a F[a, a] (c[a] + sum_{b<a} F[a, b] c[b] - F[a, -1])².
"""

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.jit import jit


@jit
def _absorb(factors: Array, j: int, row: Array, weight: float) -> None:
    """Add weight * (row[:-1] @ c - row[-1])² to a factor."""
    terms = len(row) - 1
    for a in range(terms - 1, -1, -1):
        lead = row[a]
        total = factors[j, a, a] + weight * lead * lead
        if total > 0:
            inverse = 1 / total
            keep, gain = factors[j, a, a] * inverse, weight * lead * inverse
            weight *= keep
            factors[j, a, a] = total
            for b in range(a):
                value = row[b]
                row[b] = value - lead * factors[j, a, b]
                factors[j, a, b] = keep * factors[j, a, b] + gain * value
            value = row[terms]
            row[terms] = value - lead * factors[j, a, terms]
            factors[j, a, terms] = keep * factors[j, a, terms] + gain * value


@jit
def summarize(
    x: Array, y: Array, w: Array, starts: Array, known_starts: Array, known: Array
) -> Array:
    """Return the factor of each piece's own points, reusing those that are ``known``."""
    terms = known.shape[1]
    factors = np.zeros((len(starts) - 1, terms, terms + 1))
    row, old = np.empty(terms + 1), 0
    for j in range(len(factors)):
        start, stop = starts[j], starts[j + 1]
        while old < len(known) and known_starts[old] < start:
            old += 1
        done = start
        if old < len(known) and known_starts[old] == start and known_starts[old + 1] <= stop:
            done = known_starts[old + 1]
            for a in range(terms):
                for b in range(terms + 1):
                    factors[j, a, b] = known[old, a, b]
        for i in range(done, stop):
            row[0], row[terms] = 1.0, y[i]
            for a in range(1, terms):
                row[a] = row[a - 1] * (x[i] - x[start + a - 1])
            _absorb(factors, j, row, w[i])
    return factors


@jit
def _shift(x: Array, start: int, stop: int, shift: Array) -> None:
    """Fill the upper triangle that takes Newton coefficients at ``start`` to those at ``stop``."""
    for b in range(1, len(shift)):
        node = x[start + b - 1]
        shift[0, b] = shift[0, b - 1] * (x[stop] - node)
        for a in range(1, b):
            shift[a, b] = shift[a, b - 1] * (x[stop + a] - node) + shift[a - 1, b - 1]


@jit
def _fit(
    x: Array, starts: Array, signs: Array, own: Array, lam: float, coef: Array, costate: Array
) -> Array:
    """Return the best jumps when each costs ``lam * signs``, and a sign of 0 forbids one.

    This is a Riccati recursion: the cost of the points from each piece onward is summarized from
    the right, then the coefficients are read from the left. ``costate`` gets the gradient of that
    cost, from which the dual solution is rebuilt without sums over the whole range.
    """
    pieces, terms = coef.shape
    top = terms - 1
    ahead, linear = own.copy(), np.zeros((pieces, terms))
    shift, row = np.zeros((terms, terms)), np.empty(terms + 1)
    for a in range(terms):
        shift[a, a] = 1.0
    for j in range(pieces - 1, 0, -1):
        _shift(x, starts[j - 1], starts[j], shift)
        free = signs[j] != 0
        pull = linear[j, top] + lam * signs[j] if free else 0.0
        for a in range(top if free else terms):
            for b in range(terms):
                total = shift[a, b]
                for c in range(a):
                    total += ahead[j, a, c] * shift[c, b]
                row[b] = total
                linear[j - 1, b] += (linear[j, a] - pull * ahead[j, top, a]) * shift[a, b]
            row[terms] = ahead[j, a, terms]
            _absorb(ahead, j - 1, row, ahead[j, a, a])
        linear[j - 1, top] -= lam * signs[j]
    for a in range(terms):
        row[a] = linear[0, a]
    for a in range(top, -1, -1):
        for b in range(a):
            row[b] -= row[a] * ahead[0, a, b]
    jumps = np.zeros(pieces)
    for j in range(pieces):
        if j > 0:
            _shift(x, starts[j - 1], starts[j], shift)
            row[top] = linear[j, top] + lam * signs[j]
        for a in range(terms):
            best = ahead[j, a, terms]
            for b in range(a):
                best -= ahead[j, a, b] * coef[j, b]
            if j == 0 or (a == top and signs[j] != 0):
                coef[j, a], gradient = best - row[a] / ahead[j, a, a], -row[a]
            else:
                coef[j, a] = 0.0
                for b in range(a, terms):
                    coef[j, a] += shift[a, b] * coef[j - 1, b]
                gradient = ahead[j, a, a] * (coef[j, a] - best)
            costate[j, a] = linear[j, a] + gradient
            for b in range(a):
                costate[j, b] += gradient * ahead[j, a, b]
        if j > 0:
            jumps[j] = coef[j, top] - coef[j - 1, top]
    return jumps


@jit
def descend(
    x: Array, starts: Array, signs: Array, sizes: Array, own: Array, lam: float, window: int
) -> tuple[Array, Array, Array]:
    """Move from jumps of the given ``sizes`` to the best fit that keeps the ``signs``.

    A knot whose jump reaches zero on the way has its sign cleared. Knots more than ``window``
    apart are treated as independent, so that many go in one round; with a window over all of them
    this is the classical active-set step, which cannot raise the objective.
    """
    pieces, terms = len(own), own.shape[1]
    coef, costate = np.empty((pieces, terms)), np.empty((pieces, terms))
    crossing, step = np.empty(pieces), np.empty(pieces)
    while True:
        jumps = _fit(x, starts, signs, own, lam, coef, costate)
        blocked = False
        for j in range(pieces):
            crossing[j], step[j] = 2.0, 1.0
        for j in range(1, pieces):
            if signs[j] * jumps[j] < 0:
                blocked = True
                crossing[j] = sizes[j] / (sizes[j] + abs(jumps[j]))
                for near in range(max(j - window, 1), min(j + window + 1, pieces)):
                    step[near] = min(step[near], crossing[j])
        if not blocked:
            return coef, costate, jumps
        for j in range(1, pieces):
            sizes[j] = max(sizes[j] + step[j] * (signs[j] * jumps[j] - sizes[j]), 0.0)
            if crossing[j] <= step[j]:
                signs[j] = 0.0


@jit
def dual(
    x: Array, y: Array, w: Array, starts: Array, coef: Array, costate: Array, pull: Array
) -> float:
    """Fill ``pull`` with the loss's descent along a jump at each point, and return the loss.

    The recursion is written out for cubics; lower orders have zeros in the upper coefficients.
    """
    pieces, terms = coef.shape
    loss, p0, p1, p2, p3 = 0.0, 0.0, 0.0, 0.0, 0.0
    for j in range(pieces - 1, -1, -1):
        start = starts[j]
        c0, c1, c2, c3 = _padded(coef, j)
        x0, x1, x2 = x[start], x[start + 1], x[start + 2]
        for i in range(starts[j + 1] - 1, start - 1, -1):
            at = x[i]
            residual = (y[i] - c0) - (at - x0) * (c1 + (at - x1) * (c2 + (at - x2) * c3))
            loss += w[i] * residual * residual
            p3 += (x[i + 3] - at) * p2
            p2 += (x[i + 2] - at) * p1
            p1 += (x[i + 1] - at) * p0
            p0 -= w[i] * residual
            pull[i] = -(p0 if terms == 1 else p1 if terms == 2 else p2 if terms == 3 else p3)
        p0, p1, p2, p3 = _padded(costate, j)
    pull[0] = 0.0
    return loss / 2


@jit
def _padded(rows: Array, j: int) -> tuple[float, float, float, float]:
    terms = rows.shape[1]
    return (
        rows[j, 0],
        rows[j, 1] if terms > 1 else 0.0,
        rows[j, 2] if terms > 2 else 0.0,
        rows[j, 3] if terms > 3 else 0.0,
    )


@jit
def grown(
    starts: Array, signs: Array, jumps: Array, pull: Array, limit: float
) -> tuple[Array, Array, Array]:
    """Return the starts, signs and sizes of the live knots, and of new ones.

    Each run of points whose pull is over the ``limit`` offers its strongest.
    """
    n, count = len(pull), 0
    new_starts, new_signs, sizes = np.empty(n + 1, np.int64), np.empty(n), np.empty(n)
    for j in range(len(signs)):
        if j == 0 or signs[j] != 0:
            new_starts[count], new_signs[count], sizes[count] = starts[j], signs[j], abs(jumps[j])
            count, peak, side = count + 1, limit, 0.0
        for i in range(starts[j] + (signs[j] != 0), starts[j + 1]):
            if pull[i] * side <= limit:
                peak, side = limit, 0.0
            if abs(pull[i]) > peak:
                if side == 0:
                    count += 1
                peak, side = abs(pull[i]), 1.0 if pull[i] > 0 else -1.0
                new_starts[count - 1], new_signs[count - 1], sizes[count - 1] = i, side, 0.0
    new_starts[count] = n
    return new_starts[: count + 1], new_signs[:count], sizes[:count]
