"""An active set for many quadratics plus a separable penalty, each with a start near its minimum.

A Hessian H may be *swept* on some variables R (Goodnight's operator), which gives
S = [[-A, B], [B', C]] with A the inverse of H on R, and C the Schur complement of the others.
S takes the changes in R's gradients and in the others' values, the *given*, to minus the changes in
R's values and to the changes in the others' gradients, the *implied*. If R is the active set, that
is the whole step. Otherwise only the variables on which the two differ need a system solved.

The rows of ``terms`` are l1, l2, and the lower and upper bounds. Swept variables have no l2.
S comes as ``single`` and ``double``, of which one is empty, so both precisions compile only once.
"""

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.jit import inlined, jit

JITTER = 1e-11  # of the diagonal: dependent columns then take a long step, as far as a kink

# The rows of one point's state, and of the scratch space.
ORIGIN, GRADIENT, GIVEN, IMPLIED, COEF, EXPECTED = range(6)
_SIDE, _MOVE, _CHANGE, _DIRECTION = range(4)

_ROUNDING = 1e-14
_NEARLY = 1 + 1e-14
_MOST_EXCHANGED = 24
_BOLD_TURNS = 8
_HEALTHY = 1e-4  # of the diagonal: a pivot that others may follow in any order


@jit
def on_blends(
    origins: Array,
    hessians: Array,
    ends: Array,
    shares: Array,
    damping: Array,
    terms: Array,
    owner: Array,
    lams: Array,
) -> Array:
    """Step from (2, P, s) points and gradients, each on a blend of two small ``hessians``.

    Each has its owner's ``terms``, whose fifth row is what ``damping`` adds to the diagonal.
    Return the minimizers, and the gradients that are expected there.
    """
    size = origins.shape[2]
    result, state, work = np.empty_like(origins), np.empty((6, size)), np.empty((4, size + 4))
    gram, factor = np.empty((size, size)), np.empty((size, size))
    single = np.empty((0, 0), np.float32)
    order, swept = np.empty(2 * size + 4, np.uint64), np.zeros(size, np.bool_)
    entries, flat = gram.reshape(-1), hessians.reshape(len(hessians), -1)
    for a in range(len(lams)):
        left, right, t, own = flat[ends[a, 0]], flat[ends[a, 1]], shares[a], terms[owner[a]]
        for j in range(size * size):
            entries[j] = left[j] + t * (right[j] - left[j])
        for j in range(size):
            gram[j, j] = abs(gram[j, j]) * (1 + JITTER) + damping[a] * own[4, j]
            state[ORIGIN, j] = state[COEF, j] = origins[0, a, j]
            state[GRADIENT, j], state[GIVEN, j], state[IMPLIED, j] = origins[1, a, j], 0.0, 0.0
        _settle(single, gram, swept, own, lams[a], state, size, work, order, factor)
        for j in range(size):
            result[0, a, j], result[1, a, j] = state[COEF, j], state[EXPECTED, j]
    return result


@jit
def on_swept(
    single: Array,
    double: Array,
    swept: Array,
    terms: Array,
    lams: Array,
    states: Array,
    follows: Array,
    most: int,
    factor: Array,
) -> int:
    """Settle (L, 6, s) ``states`` in turn; one that ``follows`` starts from the one before.

    Return how many were done before one differed from ``swept`` in more than ``most`` variables.
    """
    size = len(swept)
    work, order = np.empty((4, size + 4)), np.empty(2 * size + 4, np.uint64)
    for a in range(len(lams)):
        if a and follows[a]:
            for j in range(size):
                states[a, COEF, j] = states[a - 1, COEF, j]
        if not _settle(single, double, swept, terms, lams[a], states[a], most, work, order, factor):
            return a
    return len(lams)


@jit
def cut(matrix: Array, some: Array, rows: Array) -> None:
    """Move whole ``rows`` of a symmetric matrix out of its lower triangle, leaving zeros."""
    for k in range(len(some)):
        row = matrix[some[k]]
        for j in range(some[k] + 1):
            rows[k, j] = row[j]
    for i in range(len(matrix)):
        for k in range(len(some)):
            if some[k] < i:
                rows[k, i], matrix[i, some[k]] = matrix[i, some[k]], 0.0
    for k in range(len(some)):
        row = matrix[some[k]]
        for j in range(some[k] + 1):
            row[j] = 0.0


@inlined
def _settle(
    single: Array,
    double: Array,
    swept: Array,
    terms: Array,
    lam: float,
    state: Array,
    most: int,
    work: Array,
    order: Array,
    factor: Array,
) -> bool:
    """Move COEF to the minimum. ``order`` lists the variables that differ from ``swept``.

    The first turns go all the way to the minimum on a face, and exchange every variable that is
    then out of place. Later ones stop at the first wall, so the objective falls and they must end.
    """
    size, count, factored, fresh = len(swept), 0, 0, True
    origin, gradient, given, implied = state[ORIGIN], state[GRADIENT], state[GIVEN], state[IMPLIED]
    coef, side, move, change = state[COEF], work[_SIDE], work[_MOVE], work[_CHANGE]
    direction, l1, lower, upper = work[_DIRECTION], terms[0], terms[2], terms[3]
    for j in range(size):
        coef[j] = b = min(max(coef[j], lower[j]), upper[j])
        inside = (lower[j] < b) & (b < upper[j]) & ((b != 0) | (lam * l1[j] == 0))
        side[j] = inside * (1.0 if b > 0 else -1.0)
    for turn in range(10 + 4 * size):
        if fresh:  # those that have left come first, so that each later pivot is a true one
            count = factored = 0
            for kind in range(2):
                for j in range(size):
                    if (swept[j] == (kind == 0)) & (swept[j] == (side[j] == 0)):
                        order[count] = j
                        count += 1
            if count > most and not turn:
                return False

        for j in range(size):
            aim = -lam * l1[j] * side[j] - gradient[j] if swept[j] else coef[j] - origin[j]
            change[j] = aim - given[j] if swept[j] == (side[j] != 0) else 0.0
        for j in range(size):
            if change[j] != 0:
                amount = change[j]
                given[j] += amount
                for i in range(len(single)):
                    implied[i] += amount * single[j, i]
                for i in range(len(double)):
                    implied[i] += amount * double[j, i]
        for k in range(count):
            v = order[k]
            slope = lam * (l1[v] * side[v] + terms[1, v] * (origin[v] + given[v]))
            move[k] = (origin[v] - coef[v] if swept[v] else -gradient[v] - slope) - implied[v]
            if k >= factored:
                for i in range(k + 1):
                    factor[k, i] = single[v, order[i]] if len(single) else double[v, order[i]]
                factor[k, k] += lam * terms[1, v]
        _solve(swept, order, factored, count, factor, move)
        _combine(single, double, order, count, work)

        healthy, length = True, 1.0
        for k in range(count):
            v = order[k]
            whole = single[v, v] if len(single) else double[v, v]
            healthy &= factor[k, k] * _HEALTHY * whole <= 1
        for j in range(size):
            moved = -implied[j] - change[j] if swept[j] else given[j] + direction[j]
            move[j] = abs(side[j]) * (moved + (origin[j] - coef[j]))
        crossing = 0
        for j in range(size):
            room = abs(_wall(move[j], side[j], lam * l1[j], lower[j], upper[j]) - coef[j])
            crossing += room < abs(move[j])
            if room < length * abs(move[j]):
                length = room / abs(move[j])
        if healthy and turn < _BOLD_TURNS and crossing <= _MOST_EXCHANGED:
            length = 1.0
        total, left = count, 0
        for j in range(size):
            given[j] += length * direction[j]
            implied[j] += length * change[j]
            wall = _wall(move[j], side[j], lam * l1[j], lower[j], upper[j])
            stops = (move[j] != 0) & (abs(wall - coef[j]) <= length * _NEARLY * abs(move[j]))
            coef[j], change[j] = wall if stops else coef[j] + length * move[j], stops
        entering = _urges(swept, terms, lam, state, work) if length == 1 else 0
        for j in range(size):
            if change[j]:
                side[j], order[total], left = 0.0, j, left + 1
                total += swept[j]
        if not left and (not entering or count > most):
            return not entering
        if entering:
            total = _admit(swept, order, total, work)
        fresh, factored, count = not healthy, count, 0
        for k in range(total):
            if swept[order[k]] == (side[order[k]] == 0):
                order[count] = order[k]
                count += 1
            else:
                factored = min(factored, k)
    _urges(swept, terms, lam, state, work)
    return True


@inlined
def _admit(swept: Array, order: Array, total: int, work: Array) -> int:
    """Let in the variables that are pulled hardest; return the new length of ``order``."""
    stop = total
    for j in range(len(swept)):
        order[stop] = j
        stop += work[_MOVE, j] > 0
    for first in range(total, min(stop, total + _MOST_EXCHANGED)):
        best = first
        for k in range(first, stop):
            best = k if work[_MOVE, order[k]] > work[_MOVE, order[best]] else best
        v, order[best] = order[best], order[first]
        work[_SIDE, v], order[total] = work[_DIRECTION, v], v
        total += not swept[v]
    return total


@inlined
def _combine(single: Array, double: Array, order: Array, count: int, work: Array) -> None:
    """Spread the solved _MOVE over _DIRECTION, and find the _CHANGE that it implies."""
    for j in range(len(single) + len(double)):
        work[_CHANGE, j] = work[_DIRECTION, j] = 0.0
    for k in range(count):
        work[_DIRECTION, order[k]] = work[_MOVE, k]
    for k in range(count, count + 3):
        order[k], work[_MOVE, k] = 0, 0.0
    for k in range(0, count, 4):
        a, b, c, d = order[k], order[k + 1], order[k + 2], order[k + 3]
        s, t, u, v = work[_MOVE, k], work[_MOVE, k + 1], work[_MOVE, k + 2], work[_MOVE, k + 3]
        for i in range(len(single)):
            total = s * single[a, i] + t * single[b, i] + u * single[c, i] + v * single[d, i]
            work[_CHANGE, i] += total
        for i in range(len(double)):
            total = s * double[a, i] + t * double[b, i] + u * double[c, i] + v * double[d, i]
            work[_CHANGE, i] += total


@inlined
def _urges(swept: Array, terms: Array, lam: float, state: Array, work: Array) -> int:
    """Fill in EXPECTED, and how hard and which way each idle variable is pulled; count those."""
    count = 0
    for j in range(len(swept)):
        slope = state[GRADIENT, j] + (state[GIVEN, j] if swept[j] else state[IMPLIED, j])
        b, threshold = state[COEF, j], lam * terms[0, j]
        pull = -slope - lam * terms[1, j] * b
        side = np.copysign(1.0, pull if b == 0 else b)
        pull -= side * threshold
        free = (b < terms[3, j]) & (pull > 0) | (b > terms[2, j]) & (pull < 0)
        free &= (work[_SIDE, j] == 0) & ((b != 0) | (pull * side > 0))
        free &= abs(pull) > _ROUNDING * (threshold + abs(state[GRADIENT, j]))
        state[EXPECTED, j], work[_MOVE, j], work[_DIRECTION, j] = slope, free * abs(pull), side
        count += free
    return count


@inlined
def _wall(direction: float, side: float, threshold: float, lower: float, upper: float) -> float:
    """Return the kink or bound that a coefficient meets first."""
    wall = upper if direction > 0 else lower
    return 0.0 if (threshold > 0) & (direction * side < 0) & (wall * side < 0) else wall


@inlined
def _solve(swept: Array, order: Array, done: int, count: int, factor: Array, vector: Array) -> None:
    """Turn rows past ``done`` into L D L', with 1 / D on the diagonal, and solve in place."""
    for i in range(done, count):
        pivot = whole = factor[i, i]
        for k in range(i):
            entry = factor[i, k]
            for j in range(k):
                entry -= factor[i, j] * factor[k, j]
            factor[i, k] = entry
        for k in range(i):
            scaled = factor[i, k] * factor[k, k]
            pivot -= scaled * factor[i, k]
            factor[i, k] = scaled
        sign = -1.0 if swept[order[i]] else 1.0
        factor[i, i] = sign / max(sign * pivot, JITTER * abs(whole), 1e-300)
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
