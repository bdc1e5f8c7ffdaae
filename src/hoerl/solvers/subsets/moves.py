"""The compiled moves of a least-squares model: units of columns enter, leave and change places.

A move reads the model's rows of the Gram matrix once, to bring up to date what is left of each
column. The slopes of an outsider on the model are worked out only when they are needed, from a
square root of the inverse: on collinear data, updates of the inverse itself feed on their rounding.
"""

from typing import NamedTuple

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.jit import jit, subroutine
from hoerl.core.parallel import UNTHREADED
from hoerl.solvers.gram_rows import COLLINEAR

ARRIVED, PAUSED = -1, -2
NONE = -1
SIZE, SWAPPED = range(2)
_TWINS = 1e-10  # a relative difference that must not decide between two moves
_WORK = 2e8  # arithmetic between returns to Python


class Model(NamedTuple):
    """The residuals of every column, and last of the response, on the columns in the model."""

    store: Array
    slot: Array
    diagonal: Array
    starts: Array  # unit u is the columns starts[u]:starts[u + 1]
    unit_of: Array
    groups: Array  # the units of several columns
    member: Array
    order: Array  # the members' columns: first the independent ones, then the redundant
    ends: Array  # of those two runs
    root: Array  # times its transpose, the inverse of the independent columns' Gram matrix
    coef: Array
    variance: Array
    covariance: Array  # with the response
    within: Array  # the covariances inside each group, one square after another
    fresh: Array  # room for the covariances with one residual


class Course(NamedTuple):
    """What a walk may move, and what it has found. Sizes count movable units."""

    merit: Array  # the gain of each unit at the start, or -1 for those forced in
    exchangeable: Array  # the columns that are a movable unit on their own
    worthwhile: float  # the least fall in error that is not rounding
    plan: Array  # the size, and the swaps made at it
    best_member: Array
    best_error: Array


@jit
def travel(m: Model, course: Course, size: int, swaps: int, doubt: float) -> int:
    """Add the most useful unit, or drop the least, up to a size, with ``swaps`` at most at each.

    Return ARRIVED, PAUSED, or the first column of a unit that lacks its row, or room. ``doubt`` is
    that of `GramRows`.
    """
    plan, work = course.plan, 0
    while work < _WORK:
        work += (len(m.fresh) + 64 * m.ends[0]) * (m.ends[0] + 8) + 64 * len(m.within)
        _record(m, course)
        leaving, entering, before, trace = NONE, NONE, m.covariance[-1], 0.0
        for i in range(m.ends[0] if doubt else 0):
            trace += _inverse(m.root, i, i, m.ends[0])
        blur = doubt * np.sqrt(trace)  # no column's slopes on the model are longer
        if plan[SWAPPED] < swaps:
            leaving, entering = _best_swap(m, course.exchangeable, course.worthwhile, blur)
        if entering == NONE:
            plan[SWAPPED] = swaps
            if plan[SIZE] == size:
                return ARRIVED
            if plan[SIZE] < size:
                entering = _first_best(gains(m, blur))
            else:
                leaving = _least_useful(m, course.merit, course.worthwhile)
        if entering != NONE:
            first, end = m.starts[entering], m.starts[entering + 1]
            if m.slot[first] < 0 or m.ends[1] + end - first > len(m.root):
                return first
        move(m, leaving, entering)
        if leaving == NONE or entering == NONE:
            plan[SIZE], plan[SWAPPED] = plan[SIZE] + (1 if leaving == NONE else -1), 0
        elif m.covariance[-1] < before - course.worthwhile:
            plan[SWAPPED] += 1
        else:  # the promised fall was rounding
            move(m, entering, leaving)
            plan[SWAPPED] = swaps
    return PAUSED


@subroutine
def _record(m: Model, course: Course) -> None:
    size, error = course.plan[SIZE], max(m.covariance[-1], 0.0)
    if size < len(course.best_error) and error < course.best_error[size] - course.worthwhile:
        course.best_error[size], member, best = error, m.member, course.best_member[size]
        for unit in range(len(member)):
            best[unit] = member[unit]


@jit
def empty(m: Model) -> None:
    """Forget the regression, so that all of the members' columns wait to enter."""
    response, at = m.store[m.slot[-1]], 0
    for j in range(len(response)):
        m.variance[j], m.covariance[j] = m.diagonal[j], response[j]
    for unit in m.groups:
        for a in range(m.starts[unit], m.starts[unit + 1]):
            for b in range(m.starts[unit], m.starts[unit + 1]):
                m.within[at], at = m.store[m.slot[a], b], at + 1
    m.ends[0] = 0


@jit
def move(m: Model, leaving: int, entering: int) -> None:
    """Take one unit out and bring in another, whose rows are held. Either may be NONE."""
    order, ends = m.order, m.ends
    waiting = ends[0] if entering == NONE else ends[1]
    if leaving != NONE:
        m.member[leaving] = False
        for position in range(ends[1] - 1, -1, -1):
            if m.unit_of[order[position]] == leaving:
                if position < ends[0]:
                    _pivot(m, position)
                ends[1] -= 1
                order[max(position, ends[0])] = order[ends[1]]
        # A nearly dependent column takes digits with it, and a false error could pass for a record.
        if _has_drifted(m.store, m.slot, order[: ends[0]], m.coef, m.covariance[-1]):
            empty(m)
        waiting = ends[0]  # redundant columns may step in
    if entering != NONE:
        m.member[entering] = True
        for column in range(m.starts[entering], m.starts[entering + 1]):
            order[ends[1]] = column
            ends[1] += 1
    for position in range(waiting, ends[1]):
        if m.variance[order[position]] > COLLINEAR:
            _pivot(m, position)


@subroutine
def _pivot(m: Model, position: int) -> None:
    """Stop regressing on an independent column, or start on a redundant one that adds something."""
    root, coef, order, fresh, count = m.root, m.coef, m.order, m.fresh, m.ends[0]
    column, weights, leaving = order[position], np.empty(count + 1), position < count
    left = _slopes(m.store, m.slot, order, root, count, position, weights)
    # With steep slopes, what is left of this column is far more than is left of another.
    steepest = 1.0
    for i in range(count):
        steepest = max(steepest, weights[i] * weights[i])
    if leaving:
        scale, size = -1 / weights[position], count
    elif left > COLLINEAR * steepest:
        scale, size, weights[count], coef[count] = 1 / left, count + 1, -1.0, 0.0
        order[position], order[count] = order[count], column
        for i in range(size):
            root[count, i], root[i, count] = 0.0, -weights[i] * np.sqrt(scale)
    else:
        m.variance[column] = 0.0
        return
    _combine(m.store, m.slot, order, size, weights, fresh)
    variance, covariance, pull, at = m.variance, m.covariance, fresh[-1] * scale, 0
    for j in range(len(fresh)):
        variance[j] -= fresh[j] * fresh[j] * scale
        covariance[j] -= fresh[j] * pull
    for unit in m.groups:
        own = fresh[m.starts[unit] : m.starts[unit + 1]]
        for a in range(len(own)):
            row, weight, at = m.within[at:], own[a] * scale, at + len(own)
            for b in range(len(own)):
                row[b] -= weight * own[b]
    for i in range(size):
        coef[i] -= weights[i] * pull
    if leaving:  # the last takes its place
        size -= 1
        _reflect(root, count, position, weights)
        order[position], coef[position] = order[size], coef[size]
    else:
        variance[column] = covariance[column] = 0.0
    m.ends[0] = size


@subroutine
def _reflect(root: Array, count: int, position: int, mirror: Array) -> None:
    """Turn the rows so that one lies along the last axis, and put the last row in its place."""
    last, length = count - 1, np.sqrt(_inverse(root, position, position, count))
    for k in range(count):
        mirror[k], root[position, k] = root[position, k], root[last, k]
    mirror[last] += length if mirror[last] > 0 else -length
    for i in range(last):
        share = 0.0
        for k in range(count):
            share += root[i, k] * mirror[k]
        share /= length * abs(mirror[last])
        for k in range(last):
            root[i, k] -= share * mirror[k]


@subroutine
def _inverse(root: Array, a: int, b: int, count: int) -> float:
    total = 0.0
    for k in range(count):
        total += root[a, k] * root[b, k]
    return total


@subroutine
def _slopes(
    store: Array, slot: Array, order: Array, root: Array, count: int, position: int, out: Array
) -> float:
    """Regress a redundant column on the model and return what is left, or find an inverse row.

    Refinement keeps the rounding of earlier moves from building up.
    """
    column, left = np.uint64(order[position]), 0.0
    rests, turned = np.empty(count), np.empty(count)
    for i in range(count):
        out[i] = 0.0
    for attempt in range(5):
        size, worst, left = 1.0, 0.0, store[slot[column], column]
        for i in range(count):
            row = store[slot[order[i]]]
            target = rest = row[column] if position >= count else 1.0 * (i == position)
            for other in range(count * (attempt > 0)):
                rest -= row[np.uint64(order[other])] * out[other]
            rests[i], turned[i], worst, size = rest, 0.0, max(worst, abs(rest)), size + abs(out[i])
            left -= out[i] * (target + rest)
        if worst <= 1e-15 * size or attempt == 4:
            break
        for i in range(count):
            rest = rests[i]
            for k in range(count * (rest != 0)):
                turned[k] += rest * root[i, k]
        for i in range(count):
            step = 0.0
            for k in range(count):
                step += root[i, k] * turned[k]
            out[i] += step
    return left


@subroutine
def _combine(
    store: Array, slot: Array, order: Array, count: int, weights: Array, out: Array
) -> None:
    """Set ``out`` to minus the model's rows times weights, by fours to spare the stores."""
    for j in range(len(out)):
        out[j] = 0.0
    for i in range(0, count, 4):
        k, q, r = min(i + 1, count - 1), min(i + 2, count - 1), min(i + 3, count - 1)
        a, b, c, d = slot[order[i]], slot[order[k]], slot[order[q]], slot[order[r]]
        s, t, u, v = weights[i], weights[k] * (k > i), weights[q] * (q > k), weights[r] * (r > q)
        for j in range(len(out)):
            out[j] -= s * store[a, j] + t * store[b, j] + u * store[c, j] + v * store[d, j]


@subroutine
def _has_drifted(store: Array, slot: Array, columns: Array, coef: Array, error: float) -> bool:
    """Say whether the model's coefficients give another error than the one that was carried."""
    total = store[slot[-1], -1]
    exact, size = total, 0.0
    for i in range(len(columns)):
        row, fitted = store[slot[columns[i]]], 0.0
        for other in range(len(columns)):
            fitted += row[np.uint64(columns[other])] * coef[other]
        exact, size = exact + coef[i] * (fitted - 2 * row[-1]), size + abs(coef[i])
    return not abs(exact - error) <= 1e-12 * total + 1e-15 * size**2


@jit
def residual(
    row: Array, column: int, columns: Array, root: Array, coef: Array
) -> tuple[float, float]:
    """Return the variance and covariance that the model leaves of a column, from its ``row``."""
    variance, covariance = row[column], row[-1]
    for i in range(len(columns)):
        along = 0.0
        for other in range(len(columns)):
            along += row[columns[other]] * root[other, i]
        variance, covariance = variance - along * along, covariance - row[columns[i]] * coef[i]
    return variance, covariance


@subroutine
def _gain(covariance: float, variance: float, blur: float, spread: float) -> float:
    """Return the most that a column may explain, if its products are only known roughly."""
    most = (abs(covariance) + blur * spread) ** 2 / max(variance - 2 * blur, COLLINEAR)
    return most if variance + 2 * blur > COLLINEAR else 0.0


@jit
def gains(m: Model, blur: float) -> Array:
    """Return the most that adding each unit may lower the error, or -1 for those in the model."""
    starts, member, variance, covariance = m.starts, m.member, m.variance, m.covariance
    falls, alone, at = np.empty(len(member)), m.fresh, 0
    slot, diagonal, spread = m.slot, m.diagonal, np.sqrt(m.diagonal[-1])
    for j in range(len(alone)):
        alone[j] = _gain(covariance[j], variance[j], blur * diagonal[j] * (slot[j] < 0), spread)
    for unit in range(len(member)):
        falls[unit] = -1.0 if member[unit] else alone[np.uint64(starts[unit])]
    for unit in m.groups:
        first, width = starts[unit], starts[unit + 1] - starts[unit]
        if not member[unit]:
            block = np.empty((width, width + 1))
            for a in range(width):
                for b in range(width):
                    block[a, b] = m.within[at + a * width + b]
                block[a, width] = covariance[first + a]
            falls[unit] = _explained(block, width)
        at += width * width
    return falls


@subroutine
def _least_useful(m: Model, merit: Array, rounding: float) -> int:
    """Return the unit whose leaving raises the error least. Ties go by merit, then to the last."""
    count, total, order, unit_of = m.ends[0], m.ends[1], m.order, m.unit_of
    slopes, own = np.empty((total - count, count)), np.empty(total, np.int64)
    for k in range(total - count):
        _slopes(m.store, m.slot, order, m.root, count, count + k, slopes[k])
    least, useless = np.inf, NONE
    for unit in range(len(merit) - 1, -1, -1):
        if not m.member[unit] or merit[unit] < 0:
            continue
        width = 0
        for i in range(count):
            own[width] = i
            width += unit_of[order[i]] == unit
        size = width
        for k in range(total - count):  # other units' redundant columns may step in
            lean = 0.0
            for a in range(width):
                lean = max(lean, abs(slopes[k, own[a]]))
            if lean > 1e-6 and unit_of[order[count + k]] != unit:
                own[size], size = k, size + 1
        block = np.empty((size, size + 1))
        for a in range(size):
            for b in range(a, size + 1):
                if a >= width or b == size:
                    block[a, b] = m.coef[own[a]] if a < width else 0.0
                elif b < width:
                    block[a, b] = _inverse(m.root, own[a], own[b], count)
                else:
                    block[a, b] = slopes[own[b], own[a]]
        rise = _explained(block, width)
        weaker = rise <= least + rounding and merit[unit] < merit[useless] * (1 - _TWINS)
        if useless == NONE or weaker or rise < least - rounding:
            least, useless = min(least, max(rise, 0.0)), unit
    return useless


@subroutine
def _explained(block: Array, positive: int) -> float:
    """Eliminate the upper triangle of [covariances, response], and return what it explains.

    The pivots after the first ``positive`` are negative, and take back what they explain.
    """
    width, total = len(block), 0.0
    for a in range(width):
        if (block[a, a] if a < positive else -block[a, a]) > COLLINEAR:
            total += block[a, width] ** 2 / block[a, a]
            for b in range(a + 1, width):
                weight = block[a, b] / block[a, a]
                for c in range(b, width + 1):
                    block[b, c] -= weight * block[a, c]
    return total


@subroutine
def _first_best(values: Array) -> int:
    """Return the first of the highest values, so that rounding does not choose among twins."""
    best, first = values[0], 0
    for value in values:
        if value > best:
            best = value
    while values[first] < best * (1 - _TWINS if best > 0 else 1 + _TWINS):  # it may be infinite
        first += 1
    return first


@subroutine
def _best_swap(m: Model, exchangeable: Array, best: float, blur: float) -> tuple[int, int]:
    """Return the two units whose exchange lowers the error most, if by more than ``best``."""
    count, order, cheapest = m.ends[0], m.order, np.inf
    root, transposed = np.empty((count, count)), np.empty((count, count))
    for i in range(count):
        for k in range(count):
            root[i, k] = transposed[k, i] = m.root[i, k]
    inverse = np.dot(root, transposed)
    for i in range(count):
        if exchangeable[order[i]]:
            cheapest = min(cheapest, m.coef[i] ** 2 / inverse[i, i])
    leaving = entering = NONE
    if cheapest == np.inf:
        return leaving, entering
    spread = np.sqrt(m.diagonal[-1])
    inside, margins = order[: m.ends[1]], (blur * spread, 2 * blur)
    hopeful = _hopeful(m.variance, m.covariance, exchangeable, inside, cheapest, margins)
    step = max(UNTHREADED // (count * count), 32)  # SciPy's BLAS threads would starve NumPy's
    for first in range(0, len(hopeful), step):
        some = hopeful[first : first + step]
        products, rest = np.empty((count, len(some))), np.empty((4, len(some)))
        for i in range(count):
            row = m.store[m.slot[order[i]]]
            for k in range(len(some)):
                products[i, k] = row[np.uint64(some[k])]
        variance, covariance, blurs, falls = rest[0], rest[1], rest[2], rest[3]
        slopes = np.dot(inverse, products)
        for k in range(len(some)):
            variance[k], covariance[k] = m.variance[some[k]], m.covariance[some[k]]
            blurs[k] = blur * m.diagonal[some[k]] * (m.slot[some[k]] < 0)
        for i in range(count):
            scale, pull, better = 1 / inverse[i, i], m.coef[i] / inverse[i, i], 0
            cost = pull * m.coef[i] if exchangeable[order[i]] else np.inf
            for k in range(len(some)):
                left = variance[k] + slopes[i, k] ** 2 * scale
                falls[k] = _gain(covariance[k] + slopes[i, k] * pull, left, blurs[k], spread) - cost
                better += falls[k] > best
            if better:
                k = _first_best(falls)
                best, leaving, entering = falls[k], m.unit_of[order[i]], m.unit_of[some[k]]
    return leaving, entering


@subroutine
def _hopeful(
    variance: Array, covariance: Array, outside: Array, inside: Array, cost: float, margins: tuple
) -> Array:
    """Return the outsiders that might replace a member whose leaving has this cost, or more.

    One gains from the leaving no more than the model explains of it. So its covariance must exceed
    sqrt(cost) (1 - sqrt(explained)).
    """
    marks, hopeful = np.empty(len(outside), np.bool_), np.empty(len(outside), np.int64)
    root, most, found = np.sqrt(cost) - margins[0], 1 + margins[1], 0
    for j in range(len(marks)):
        short = root - abs(covariance[j])
        marks[j] = outside[j] & ((short <= 0) | (short * short <= cost * (most - variance[j])))
    for column in inside:
        marks[column] = False
    for j in range(len(marks)):
        if marks[j]:
            hopeful[found], found = j, found + 1
    return hopeful[:found]
