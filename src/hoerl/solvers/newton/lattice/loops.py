"""Loops over many points that each have a small Hessian. Points are flat, with shape (P, s)."""

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.jit import jit

_JITTER = 1e-11  # of the diagonal: dependent columns then take a long step, as far as a kink
_ROUNDING = 1e-14


@jit
def unpack(packed: Array, place: Array, shift: Array, gain: Array, slots: Array, to: Array) -> None:
    """Store Hessians in the features (x + shift) * gain, from their distinct entries in x."""
    size, count = len(place), len(place) - shift.shape[1]
    for a in range(len(slots)):
        matrix = to[slots[a]]
        for i in range(size):
            for j in range(i + 1):
                entry = packed[a, place[i, j]]
                if i >= count:
                    entry += shift[a, i - count] * packed[a, place[i % count, j]]
                if j >= count:
                    entry = entry * gain[a, i - count] + shift[a, j - count] * matrix[i, j % count]
                    entry *= gain[a, j - count]
                elif i >= count:
                    entry *= gain[a, i - count]
                matrix[i, j] = matrix[j, i] = entry


@jit
def interpolate(anchors: Array, hessians: Array, ends: Array, shares: Array) -> Array:
    """Return (2, P, s) points between two anchors each, and their gradients by Hermite's cubic."""
    size = anchors.shape[2]
    result, span = np.empty((2, len(ends), size)), np.empty(size)
    first, second = np.empty(size), np.empty(size)
    for a in range(len(ends)):
        left, right, t = ends[a, 0], ends[a, 1], shares[a]
        if a == 0 or left != ends[a - 1, 0] or right != ends[a - 1, 1]:
            for j in range(size):
                span[j] = anchors[0, right, j] - anchors[0, left, j]
            for i in range(size):
                u = v = anchors[1, left, i] - anchors[1, right, i]
                for j in range(size):
                    u += hessians[left, i, j] * span[j]
                    v += hessians[right, i, j] * span[j]
                first[i], second[i] = u, v
        for j in range(size):
            bend = t * (1 - t) * ((1 - t) * first[j] - t * second[j])
            result[0, a, j] = anchors[0, left, j] + t * span[j]
            result[1, a, j] = (1 - t) * anchors[1, left, j] + t * anchors[1, right, j] + bend
    return result


@jit
def step(
    origins: Array,
    hessians: Array,
    ends: Array,
    shares: Array,
    damping: Array,
    terms: Array,
    owner: Array,
    lams: Array,
) -> tuple[Array, Array]:
    """Minimize each point's quadratic model plus its penalty, by an active set.

    A model has the (2, P, s) point and gradient ``origins``, and a blend of two ``hessians``.
    Its owner's ``terms`` are l1, l2, the bounds, and what ``damping`` adds to the diagonal.
    Return the minimizers with the gradients that are expected there, and each move's d'Hd.
    """
    size = origins.shape[2]
    result, curved = np.empty_like(origins), np.zeros(len(lams))
    gram, factor = np.empty((size, size)), np.empty((size, size))
    order, side, move = np.empty(size, np.uint64), np.empty(size), np.empty(size)
    entries, flat = gram.reshape(-1), hessians.reshape(len(hessians), -1)
    for a in range(len(lams)):
        own = terms[owner[a]]
        l1, l2, lower, upper = own[0], own[1], own[2], own[3]
        left, right, t, lam = flat[ends[a, 0]], flat[ends[a, 1]], shares[a], lams[a]
        for j in range(size * size):
            entries[j] = left[j] + t * (right[j] - left[j])
        coef, slope, count, factored = result[0, a], result[1, a], 0, 0
        for j in range(size):
            coef[j], slope[j] = origins[0, a, j], origins[1, a, j]
            gram[j, j] = abs(gram[j, j]) * (1 + _JITTER) + damping[a] * own[4, j]
            side[j] = 0.0
            if lower[j] < coef[j] < upper[j] and (coef[j] != 0 or lam * l1[j] == 0):
                order[count], side[j] = j, 1.0 if coef[j] > 0 else -1.0
                count += 1
        for _ in range(10 + 4 * size):
            for k in range(count):
                j = order[k]
                move[k] = -slope[j] - lam * (l1[j] * side[j] + l2[j] * coef[j])
            for k in range(factored, count):
                factor[k, k] = gram[order[k], order[k]] + lam * l2[order[k]]
            _solve(gram, order, factored, count, factor, move)

            length, blocked = 1.0, count
            for k in range(count):
                j = order[k]
                wall = _wall(move[k], side[j], lam * l1[j], lower[j], upper[j])
                if abs(wall - coef[j]) < length * abs(move[k]):
                    length, blocked = (wall - coef[j]) / move[k], k
            for k in range(count):
                j, change = order[k], length * move[k]
                wall = _wall(move[k], side[j], lam * l1[j], lower[j], upper[j])
                if k == blocked or (move[k] != 0 and (coef[j] + change - wall) * move[k] >= 0):
                    coef[j], side[j] = wall, 0.0
                else:
                    coef[j] += change
                for i in range(size):
                    slope[i] += change * gram[j, i]
            total, count, factored = count, 0, count
            for k in range(total):
                if side[order[k]] == 0:
                    factored = min(factored, k)
                else:
                    order[count] = order[k]
                    count += 1
            if blocked < total:
                continue

            total = count
            for i in range(size):
                if side[i] == 0:
                    b, threshold = coef[i], lam * l1[i]
                    pull = -slope[i] - lam * l2[i] * b
                    floor = _ROUNDING * (threshold + abs(origins[1, a, i]))
                    if b < upper[i] and pull - (threshold if b >= 0 else -threshold) > floor:
                        side[i] = 1.0 if b >= 0 else -1.0
                    elif b > lower[i] and -pull - (threshold if b <= 0 else -threshold) > floor:
                        side[i] = 1.0 if b > 0 else -1.0
                    if side[i] != 0:
                        order[count] = i
                        count += 1
            if count == total:
                break
        for j in range(size):
            curved[a] += (coef[j] - origins[0, a, j]) * (slope[j] - origins[1, a, j])
    return result, curved


@jit
def _wall(direction: float, side: float, threshold: float, lower: float, upper: float) -> float:
    """Return the kink or bound that a coefficient meets first."""
    wall = upper if direction > 0 else lower
    return 0.0 if threshold > 0 and direction * side < 0 and wall * side < 0 else wall


@jit
def _solve(gram: Array, order: Array, done: int, count: int, factor: Array, vector: Array) -> None:
    """Extend L D L' past ``done`` rows, and solve in place. The diagonal comes to hold 1 / D."""
    for i in range(done, count):
        for k in range(i):
            factor[i, k] = gram[order[i], order[k]]
        pivot = least = factor[i, i]
        for k in range(i):
            entry = factor[i, k]
            for j in range(k):
                entry -= factor[i, j] * factor[k, j]
            factor[i, k] = entry
        for k in range(i):
            scaled = factor[i, k] * factor[k, k]
            pivot -= scaled * factor[i, k]
            factor[i, k] = scaled
        factor[i, i] = 1 / max(pivot, _JITTER * least, 1e-300)
    for i in range(count):
        entry = vector[i]
        for k in range(i):
            entry -= factor[i, k] * vector[k]
        vector[i] = entry
    for i in range(count):
        vector[i] *= factor[i, i]
    for i in range(count - 1, 0, -1):
        entry = vector[i]
        for k in range(i):
            vector[k] -= entry * factor[i, k]
