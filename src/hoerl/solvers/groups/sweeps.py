"""Block coordinate descent with Anderson acceleration.

The state has a row for each response: the m coefficients b, then their image, from which each
gradient is one product. That is H b for a Gram matrix, and S'b followed by shift'b for columns.
The image is linear in b, so extrapolating the whole state needs no pass over the data.
"""

from typing import Any

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.jit import jit

DEPTH = 10  # the steps that an extrapolation combines


@jit
def descend(
    data: Any,
    rows: Any,
    groups: Any,
    terms: Any,
    linear: Array,
    coef: Array,
    tolerance: float,
    allowance: float,
) -> tuple[bool, float]:
    """Improve ``coef`` (K, m) in place; return whether it settled, and the work that it took.

    ``data`` is (values, narrow, starts, shift, width, gram), where ``narrow`` may stand in for the
    values in single precision, and ``rows`` indexes sparse values.
    ``groups`` is (order, starts, curvature, bases, offsets, reach), and ``terms`` is
    (threshold, knee, end, l1, l2).
    """
    outputs, m = coef.shape
    state = np.zeros((outputs, m + data[4] + 1))
    work = _assign(data, rows, np.arange(m), np.int64(0), m, coef, state)
    flat, trial = state.reshape(-1), np.empty_like(state)
    history = np.empty((DEPTH + 1, state.size)), np.empty((DEPTH + 1, coef.size))
    products, scratch = np.empty((DEPTH + 1, DEPTH + 1)), np.empty((3, outputs, m))
    penalty = _objective(data, groups, terms, linear, state)[1]
    stored, everything, checked, settled = 0, True, np.inf, False
    while work < allowance:
        slot = stored % (DEPTH + 1)
        change = history[1][slot]
        error, left, cost = _sweep(
            data, rows, groups, terms, linear, state, scratch, change, everything, penalty
        )
        work += cost + 8 * DEPTH * coef.size + 200
        settled = everything and error <= tolerance
        if settled:
            break
        checked = error if everything else checked
        everything = data[5] or error <= 2 * tolerance or error <= checked / 30
        if left:  # earlier steps would bring back what has just left
            stored = 0
            continue
        for i in range(state.size):
            history[0][slot, i] = flat[i]
        stored += 1
        value, penalty = _objective(data, groups, terms, linear, state)
        if not _extrapolate(history, products, slot, min(stored, DEPTH + 1), trial.reshape(-1)):
            continue
        if _objective(data, groups, terms, linear, trial)[0] <= value + 1e-15 * abs(value):
            for k in range(outputs):
                for i in range(state.shape[1]):
                    state[k, i] = trial[k, i]
    for k in range(outputs):
        for j in range(m):
            coef[k, j] = state[k, j]
    return settled, work


@jit
def _extrapolate(history: Any, products: Array, slot: int, count: int, trial: Array) -> bool:
    """Set ``trial`` to the mean of past states whose mean change is shortest."""
    states, changes = history
    for a in range(count):
        products[a, slot] = products[slot, a] = _dot(changes[a], changes[slot])
    system, shares = np.empty((count, count)), np.empty(count)
    for a in range(count):
        for b in range(count):
            system[a, b] = products[a, b]
        system[a, a], shares[a] = system[a, a] * (1 + 1e-10), 1.0
    for a in range(count):
        if count < 2 or not system[a, a] > 0:
            return False
        for b in range(count):
            ratio = system[b, a] / system[a, a] if b != a else 0.0
            shares[b] -= ratio * shares[a]
            for c in range(a, count):
                system[b, c] -= ratio * system[a, c]
    total = 0.0
    for a in range(count):
        shares[a] /= system[a, a]
        total += shares[a]
    for i in range(len(trial)):
        trial[i] = 0.0
    for a in range(count):
        share, past = shares[a] / total, states[a]
        for i in range(len(trial)):
            trial[i] += share * past[i]
    return True


@jit
def _objective(
    data: Any, groups: Any, terms: Any, linear: Array, state: Array
) -> tuple[float, float]:
    """Return the objective less its constant, and the penalty alone."""
    order, starts = groups[0], groups[1]
    threshold, knee, end, l1, l2 = terms
    (outputs, m), value, penalty = linear.shape, 0.0, 0.0
    for k in range(outputs):
        b, image = state[k, :m], state[k, m:-1]
        curved = _dot(b, image) if data[5] else _dot(image, image) - state[k, -1] ** 2
        value += curved / 2 - _dot(b, linear[k])
    for g in range(len(threshold)):
        total = 0.0
        for a in range(starts[g], starts[g + 1]):
            j, square = order[a], 0.0
            for k in range(outputs):
                square += state[k, j] * state[k, j]
            total += square
            penalty += l2[j] * square / 2 + (l1[j] * np.sqrt(square) if l1[j] > 0 else 0.0)
        if total > 0:
            norm = np.sqrt(total) if total < end[g] * end[g] else end[g]
            faded = (norm - knee[g]) ** 2 / (end[g] - knee[g]) if norm > knee[g] else 0.0
            penalty += threshold[g] * (norm - faded / 2)
    return value + penalty, penalty


@jit
def _sweep(
    data: Any,
    rows: Any,
    groups: Any,
    terms: Any,
    linear: Array,
    state: Array,
    scratch: Array,
    change: Array,
    everything: bool,
    penalty: float,
) -> tuple[float, bool, float]:
    """Minimize over each group in turn, or only over those in use.

    Return an estimate of the certificate, whether any feature left, and the work.
    """
    order, starts, curvature, bases, offsets, reach = groups
    threshold, knee, end, l1, l2 = terms
    (outputs, m), error, left, work = linear.shape, 0.0, False, 0.0
    pull, aim, fresh, spare = scratch[0], scratch[1], scratch[2], scratch[0, 0]
    for i in range(len(change)):
        change[i] = 0.0
    for g in range(len(threshold)):
        first, size, squares, urge = starts[g], starts[g + 1] - starts[g], 0.0, 0.0
        for a in range(size):
            for k in range(outputs):
                squares += state[k, order[first + a]] ** 2
        if squares == 0 and not everything:
            continue
        _curve(data, rows, order, first, size, state, pull)
        for a in range(size):
            for k in range(outputs):
                pull[k, a] = linear[k, order[first + a]] - pull[k, a]
                urge += pull[k, a] ** 2
        if squares == 0 and urge <= threshold[g] ** 2:
            continue

        at = offsets[g]
        for k in range(outputs):
            for a in range(size):
                along, b = pull[k, a], state[k, order[first + a]]
                if at >= 0:
                    along = b = 0.0
                    for c in range(size):
                        along += bases[at + a * size + c] * pull[k, c]
                        b += bases[at + a * size + c] * state[k, order[first + c]]
                aim[k, a], fresh[k, a] = along + curvature[first + a] * b, b
        term = threshold[g], knee[g], end[g], l2[order[first]]
        moved = _minimize(
            order, curvature, l1, first, size, term, np.sqrt(squares), aim, fresh, spare
        )

        for a in range(size):
            j = order[first + a]
            for k in range(outputs):
                b = aim[k, a]
                if at >= 0:
                    b = 0.0
                    for c in range(size):
                        b += bases[at + c * size + a] * aim[k, c]
                fresh[k, a], change[k * m + j] = b, b - state[k, j]
                left = left or (b == 0 and state[k, j] != 0)
        work += _assign(data, rows, order, first, size, fresh, state)
        # A gap grows with the whole penalty; a distance from stationarity is each group's own.
        price = reach[g] + np.sqrt(squares)
        if end[g] == np.inf and threshold[g] * reach[g] > 1e-7 * penalty > 0:
            price = penalty / (threshold[g] + l1[order[first]]) + 1e-6 * reach[g]
        error = moved * price if moved * price > error else error
    return error, left, work


@jit
def _minimize(
    order: Array,
    curvature: Array,
    l1: Array,
    first: int,
    size: int,
    term: Any,
    norm: float,
    aim: Array,
    old: Array,
    squares: Array,
) -> float:
    """Replace ``aim`` by the minimizer of b'Db/2 - aim'b + penalty; return ‖D (b - old)‖."""
    (threshold, knee, end, ridge), total, steepest = term, 0.0, 0.0
    for a in range(size):
        square, d = 0.0, curvature[first + a] + ridge
        for k in range(len(aim)):
            square += aim[k, a] * aim[k, a]
        cut = l1[order[first + a]]
        if cut > 0:
            kept = 1 - cut / np.sqrt(square) if square > cut * cut else 0.0
            square *= kept * kept
            for k in range(len(aim)):
                aim[k, a] *= kept
        squares[a] = square if d > 0 else 0.0
        total, steepest = total + squares[a], d if d > steepest else steepest
    length = np.sqrt(total)

    # A concave term is replaced by its tangent: at the answer if that is known, else at the start.
    if 0 < end < np.inf:
        concavity = threshold / (end - knee)
        if size == 1 and steepest > concavity:
            norm = (length - concavity * end) / (steepest - concavity)
        threshold = threshold if norm <= knee else concavity * (end - norm) if norm < end else 0.0

    # b = aim / (d + threshold / radius) for its own norm, the radius. Newton rises to it.
    radius = (length - threshold) / steepest if length > threshold else 0.0
    for _ in range(60 if size > 1 and radius > 0 and threshold > 0 else 0):
        level, rate = 0.0, 0.0
        for a in range(size):
            d = curvature[first + a] + ridge
            inverse = 1 / (d * radius + threshold)
            level += squares[a] * inverse * inverse
            rate += squares[a] * inverse * inverse * inverse * d
        step = level * (np.sqrt(level) - 1) / rate
        radius += step
        if step <= 1e-6 * radius:
            break
    moved = 0.0
    for a in range(size):
        d = curvature[first + a] + ridge
        share = radius / (d * radius + threshold) if radius > 0 and squares[a] > 0 else 0.0
        for k in range(len(aim)):
            aim[k, a] *= share
            moved += (d * (aim[k, a] - old[k, a])) ** 2
    return np.sqrt(moved)


@jit
def _dot(first: Array, second: Array) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@jit
def _curve(
    data: Any, rows: Any, order: Array, first: int, size: int, state: Array, out: Array
) -> None:
    """Set ``out`` to H b for the features of one group."""
    values, narrow, starts, shift, width, gram = data
    m, n = np.uint64(len(shift)), np.uint64(width)  # unsigned indices let the loops vectorize
    for a in range(size):
        j = np.uint64(order[first + a])
        for k in range(len(state)):
            total = -shift[j] * state[k, m + n]
            if gram:
                total = state[k, m + j]
            elif rows is not None:
                for i in range(starts[j], starts[j + np.uint64(1)]):
                    total += values[i] * state[k, m + rows[i]]
            elif len(narrow):
                for i in range(n):
                    total += narrow[j * n + i] * state[k, m + i]
            else:
                for i in range(n):
                    total += values[j * n + i] * state[k, m + i]
            out[k, a] = total


@jit
def _assign(
    data: Any, rows: Any, order: Array, first: Any, size: int, new: Array, state: Array
) -> float:
    """Give the features of one group new coefficients, and update the image; return the work."""
    values, narrow, starts, shift, width, _ = data
    m, n, work = np.uint64(len(shift)), np.uint64(width), 0.0
    for a in range(size):
        j = np.uint64(order[first + a])
        for k in range(len(state)):
            amount, state[k, j] = new[k, a] - state[k, j], new[k, a]
            if amount == 0:
                continue
            state[k, m + n] += amount * shift[j]
            if rows is not None:
                for i in range(starts[j], starts[j + np.uint64(1)]):
                    state[k, m + rows[i]] += amount * values[i]
            elif len(narrow):
                for i in range(n):
                    state[k, m + i] += amount * narrow[j * n + i]
            else:
                for i in range(n):
                    state[k, m + i] += amount * values[j * n + i]
            work += 100.0 + (width if rows is None else 4.0 * len(values) / m)
    return work
