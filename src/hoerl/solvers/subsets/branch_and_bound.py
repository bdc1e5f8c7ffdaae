"""The exact search: branch and bound from both ends.

A node has some units fixed in the model and others still free. It holds two symmetric matrices
over the response (index 0) and the free columns: ``partial``, their covariances given the fixed
units, and ``swept``, the regression on all of them (the error, the coefficients, and minus the
inverse covariance). Fixing a unit eliminates it from the first and cuts it from the second;
excluding it does the opposite. ``partial`` gives exact errors of small models. ``swept`` bounds
every model below the node: dropping several units costs at least the sum of their own costs, each
divided by its Gershgorin radius, which on weakly correlated columns is close to the truth.
"""

import time

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.jit import jit
from hoerl.core.parallel import checkpoint
from hoerl.solvers.gram_rows import COLLINEAR, independent
from hoerl.solvers.subsets.stepwise import Leaders

_SLICE = 2e7  # arithmetic between two looks at the clock
_STALE = np.inf  # a ``peak`` that asks for ``swept`` to be computed anew


def stack_bytes(columns: int, largest: int) -> int:
    """Return the memory of a search."""
    return 16 * (largest + 1) * (columns + 1) ** 2


def prove(
    partial: Array, units: Array, leaders: Leaders, wanted: Array, deadline: float, budget: float
) -> bool:
    """Improve the ``leaders`` of the ``wanted`` sizes until they are optimal, and bound them.

    Return whether the search ended.

    Parameters
    ----------
    partial : ndarray of shape (f + 1, f + 1)
        Covariances of the response and the free columns, given those forced in.
    units : ndarray of shape (f,)
        The unit of each free column.
    deadline, budget : float
        The search stops at this ``time.monotonic()``, or after this much arithmetic.
    """
    levels, width = len(leaders.error), len(partial)
    spanning = _spanning_sizes(partial, units, levels)
    wanted = wanted.copy()
    wanted[spanning] = True
    partials, swepts = np.empty((2, levels, width, width))
    owners, widths = np.zeros((levels, width), np.int64), np.zeros(levels, np.int64)
    partials[0], owners[0, 1:], widths[0] = partial, units, width
    bounds = np.empty((levels, levels))
    bounds[0] = np.where(wanted, leaders.bound, np.inf)
    stack = partials, swepts, owners, widths, bounds, np.full(levels, _STALE)
    best = leaders.error, leaders.member, np.zeros((levels, leaders.member.shape[1]), np.bool_)
    best[2][0] = leaders.member[0]
    depth = 0
    while depth >= 0:
        checkpoint()
        depth = _search(*stack, *best, depth, 1e-13 * partial[0, 0], min(_SLICE, budget))
        budget -= _SLICE
        if budget <= 0 or time.monotonic() >= deadline:
            break
    lowest = bounds[: depth + 1].min(axis=0, initial=np.inf)
    leaders.bound[wanted] = np.minimum(lowest, leaders.error)[wanted]
    for size in spanning:
        leaders.bound[size + 1] = min(leaders.bound[size : size + 2])
        if leaders.error[size] < leaders.error[size + 1]:
            leaders.error[size + 1] = leaders.error[size]
            leaders.member[size + 1] = leaders.member[size]
            leaders.member[size + 1, leaders.member[size].argmin()] = True
    return depth < 0


def _spanning_sizes(partial: Array, units: Array, levels: int) -> Array:
    """Return the sizes, short of the largest, at which a model with groups may span all columns.

    The search adds no redundant unit, so it cannot see that such a model is the best of every
    larger size too. With single columns alone, it finds no model of those sizes at all.
    """
    widths = np.sort(np.bincount(units))[::-1]
    if not len(units) or widths[0] == 1:
        return np.arange(0)
    rank = len(independent(partial[1:, 1:])[0])
    return np.arange(np.searchsorted(widths.cumsum(), rank) + 1, levels - 1)


@jit
def _search(
    partials: Array,
    swepts: Array,
    owners: Array,
    widths: Array,
    bounds: Array,
    peaks: Array,
    errors: Array,
    members: Array,
    fixed: Array,
    depth: int,
    slack: float,
    budget: float,
) -> int:
    """Search depth first, and return the depth at which the ``budget`` ran out, or -1."""
    work = np.empty((5, max(partials.shape[1], fixed.shape[1])))
    while depth >= 0 and budget > 0:
        partial, swept, owner, bound = partials[depth], swepts[depth], owners[depth], bounds[depth]
        width = widths[depth]
        budget -= width * width + 200
        _finish_small(partial, owner, width, bound, errors, members, fixed[depth], depth, slack)
        if not _is_live(bound, errors, depth, slack):
            depth -= 1
            continue
        if _peak(swept, width) < 1e-3 * peaks[depth] or peaks[depth] == _STALE:
            _sweep(partial, swept, width, work[0])
            peaks[depth] = _peak(swept, width)
            budget -= width**3
        column = _tighten(swept, owner, width, bound, depth, work)
        if not _is_live(bound, errors, depth, slack):
            depth -= 1
            continue
        _branch(partials, swepts, owners, widths, peaks, depth, column)
        for size in range(len(bound)):
            bounds[depth + 1, size] = bound[size]
        for unit in range(fixed.shape[1]):
            fixed[depth + 1, unit] = fixed[depth, unit]
        fixed[depth + 1, owner[width - 1]] = True
        depth += 1
        if bound[depth] < np.inf and partials[depth, 0, 0] < errors[depth] - slack:
            errors[depth] = partials[depth, 0, 0]
            _copy(fixed[depth], members[depth])
        bounds[depth, depth] = np.inf
        if partials[depth, 0, 0] == partial[0, 0] and partial[width - 1, width - 1] <= COLLINEAR:
            depth -= 1  # the unit adds nothing here, so any other would do as well
    return depth


@jit
def _copy(source: Array, target: Array) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@jit
def _is_live(bound: Array, errors: Array, depth: int, slack: float) -> bool:
    """Tell whether a model below the node may beat the leader of its size."""
    live = False
    for size in range(depth + 1, len(bound)):
        live |= bound[size] < errors[size] - slack
    return live


@jit
def _finish_small(
    partial: Array,
    owner: Array,
    width: int,
    bound: Array,
    errors: Array,
    members: Array,
    fixed: Array,
    depth: int,
    slack: float,
) -> None:
    """Try every model with one or two more units, if each unit is a single column."""
    for a in range(2, width):
        if owner[a] == owner[a - 1]:
            return
    for size in range(depth + 1, min(depth + 3, len(bound))):
        if bound[size] >= errors[size] - slack:
            continue
        for a in range(1, width):
            if partial[a, a] <= COLLINEAR:
                continue
            scale = 1 / partial[a, a]
            slope = partial[a, 0] * scale
            error, other = partial[0, 0] - slope * partial[a, 0], a
            if size == depth + 2:
                gain = max(error - errors[size], 0.0)
                for b in range(1, a):
                    left = partial[b, b] - partial[a, b] ** 2 * scale
                    pull = partial[0, b] - partial[a, b] * slope
                    if pull * pull > gain * left and left > COLLINEAR:
                        gain, other = pull * pull / left, b
                error = error - gain if other != a else np.inf
            if error < errors[size] - slack:
                errors[size] = error
                _copy(fixed, members[size])
                members[size, owner[a]] = members[size, owner[other]] = True
        bound[size] = np.inf


@jit
def _peak(swept: Array, width: int) -> float:
    """Return the largest inverse variance. When it falls far, the digits that remain are few."""
    peak = 0.0
    for a in range(1, width):
        peak = max(peak, -swept[a, a])
    return peak


@jit
def _sweep(partial: Array, swept: Array, width: int, row: Array) -> None:
    """Regress on every free column. Those that others make redundant get a row of zeros."""
    for a in range(width):
        for b in range(width):
            swept[a, b] = partial[a, b]
    while True:
        pivot, largest = 0, COLLINEAR
        for a in range(1, width):
            if swept[a, a] > largest:
                pivot, largest = a, swept[a, a]
        if pivot == 0:
            break
        for b in range(width):
            row[b] = swept[pivot, b]
        for a in range(width):
            weight = row[a] / largest
            for b in range(width):
                swept[a, b] -= weight * row[b]
        for a in range(width):
            swept[a, pivot] = swept[pivot, a] = row[a] / largest
        swept[pivot, pivot] = -1 / largest
    for a in range(1, width):
        if swept[a, a] > -0.5:  # a swept column of variance at most 1 is at -1 or below
            for b in range(width):
                swept[a, b] = swept[b, a] = 0.0


@jit
def _tighten(swept: Array, owner: Array, width: int, bound: Array, depth: int, work: Array) -> int:
    """Raise the bound of each size, and return a column of the unit to branch on."""
    scale, alone, shared = work[0], work[1], work[2]
    units, redundant = 0, 0
    for a in range(1, width):
        scale[a] = 1 / np.sqrt(-swept[a, a])
        redundant = a if swept[a, a] == 0 else redundant
    column, highest = redundant, -1.0
    for a in range(1, width):
        if a == 1 or owner[a] != owner[a - 1]:
            alone[units] = shared[units] = 0.0
            units += 1
        if redundant == 0:
            radius = 0.0
            for b in range(1, width):
                radius += abs(swept[a, b]) * scale[b]
            cost = (swept[0, a] * scale[a]) ** 2
            shared[units - 1] += cost / (radius * scale[a])
            alone[units - 1] = max(alone[units - 1], cost, shared[units - 1])
            if alone[units - 1] > highest:
                column, highest = a, alone[units - 1]
    _sort(alone, work[3], units)
    _sort(shared, work[4], units)
    for size in range(depth + units + 1, len(bound)):
        bound[size] = np.inf
    total = single = 0.0
    for dropped in range(units):
        size = depth + units - dropped
        if size < len(bound):
            bound[size] = max(bound[size], swept[0, 0] + max(total, single))
        total, single = total + work[4, dropped], work[3, dropped]
    return column


@jit
def _sort(values: Array, ordered: Array, count: int) -> None:
    """Sort by counting, which has no branches to mispredict on short lists."""
    for a in range(count):
        rank, value = 0, values[a]
        for b in range(count):
            rank += (values[b] < value) | ((values[b] == value) & (b < a))
        ordered[rank] = value


@jit
def _branch(
    partials: Array,
    swepts: Array,
    owners: Array,
    widths: Array,
    peaks: Array,
    depth: int,
    column: int,
) -> None:
    """Fix the unit of ``column`` in a new node one level down, and exclude it from this one."""
    partial, swept, owner, width = partials[depth], swepts[depth], owners[depth], widths[depth]
    rest = _move_last(partial, swept, owner, width, column)
    child = depth + 1
    widths[depth] = widths[child] = rest
    peaks[child], redundant = peaks[depth], False
    for a in range(1, width):
        redundant |= swept[a, a] == 0
    for a in range(rest):
        owners[child, a] = owner[a]
        for b in range(rest):
            swepts[child, a, b] = swept[a, b]
    for last in range(width - 1, rest - 1, -1):
        source = partial if last == width - 1 else partials[child]
        _eliminate(source, partials[child], last, source[last, last] > COLLINEAR)
        if swept[last, last] == 0:
            peaks[child] = _STALE
        elif redundant:
            peaks[depth] = _STALE
        else:
            _eliminate(swept, swept, last, swept[last, last] < 0)


@jit
def _move_last(partial: Array, swept: Array, owner: Array, width: int, column: int) -> int:
    """Move the unit of ``column`` to the end, keeping units together. Return where it starts."""
    unit, grouped = owner[column], False
    for a in range(2, width):
        grouped |= owner[a] == owner[a - 1]
    if not grouped:
        _exchange(partial, swept, owner, width, column, width - 1)
        return width - 1
    rest = 1
    for a in range(1, width):
        if owner[a] != unit:
            if a != rest:
                _exchange(partial, swept, owner, width, a, rest)
            rest += 1
    return rest


@jit
def _exchange(partial: Array, swept: Array, owner: Array, width: int, a: int, b: int) -> None:
    owner[a], owner[b] = owner[b], owner[a]
    for c in range(width):
        partial[a, c], partial[b, c] = partial[b, c], partial[a, c]
        swept[a, c], swept[b, c] = swept[b, c], swept[a, c]
    for c in range(width):
        partial[c, a], partial[c, b] = partial[c, b], partial[c, a]
        swept[c, a], swept[c, b] = swept[c, b], swept[c, a]


@jit
def _eliminate(source: Array, target: Array, last: int, usable: bool) -> None:
    scale = 1 / source[last, last] if usable else 0.0
    for a in range(last):
        weight = source[last, a] * scale
        for b in range(last):
            target[a, b] = source[a, b] - weight * source[last, b]
