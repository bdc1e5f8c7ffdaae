"""The compiled loop of the simplex method, for a kinked loss with a separable penalty.

The objective is piecewise linear or quadratic in p coefficients. The basis has p slots, each with
an *edge*: a direction that disturbs that slot and no other. A slot pins a row at its kink, holds
a coefficient still, or is curved: free to move, and conjugate to all other edges under the ridge
part of the penalty. Without a ridge part no slot is curved, and this is the long-step simplex
method with steepest edges. Every change of basis is a few updates of rank one.
"""

from typing import NamedTuple

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.jit import jit

PINNED, HELD, CURVED, LOOSE = range(4)  # a loose slot is one whose step was cut short
OPTIMAL, STRAYED, TIRED, DRIFTED = range(4)

_FLAT = 1e-13  # a slope along a unit direction that is rounding error
_PARALLEL = 1e-11  # a row that moves this little along a unit direction cannot be pinned
_DRIFT = 1e-8  # a pinned row that moves this much shows that the edges have lost their digits
_NO_BLOCKER = -1


class Basis(NamedTuple):
    """The point and its slots. ``gradient`` is that of the loss of all rows not pinned."""

    coef: Array
    sign: Array  # of each coefficient that is not held; else 0
    gradient: Array
    edges: Array  # one row a slot
    kind: Array
    member: Array  # the slot's row or column


class NearRows(NamedTuple):
    """The rows whose kinks the method can see. ``side`` is the sign of u, and 0 if pinned."""

    X: Array
    residual: Array
    side: Array
    low: Array
    high: Array


class Terms(NamedTuple):
    """The penalty ``lam * sum(l1 |b| + l2 b² / 2)``, for b between ``lower`` and ``upper``."""

    l1: Array
    l2: Array
    lower: Array
    upper: Array


class _Breaks(NamedTuple):
    """Kinks along a line. ``who`` counts through rows, coefficients at 0, then at a bound."""

    when: Array
    jump: Array
    who: Array


@jit
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@jit
def _add(target: Array, factor: float, source: Array) -> None:
    for j in range(len(target)):
        target[j] += factor * source[j]


@jit
def _assign(target: Array, factor: float, source: Array) -> None:
    for j in range(len(target)):
        target[j] = factor * source[j]


@jit
def _gradient(basis: Basis, terms: Terms, lam: float) -> Array:
    total = np.empty(len(basis.coef))
    for j in range(len(total)):
        pull = terms.l2[j] * basis.coef[j] + terms.l1[j] * basis.sign[j]
        total[j] = basis.gradient[j] + lam * pull
    return total


@jit
def _refine(basis: Basis, rows: NearRows, total: Array, slopes: Array) -> None:
    """Correct the duals once, since an explicit inverse loses digits on collinear columns."""
    for k in range(len(slopes)):
        if basis.kind[k] == PINNED:
            _add(total, -slopes[k], rows.X[basis.member[k]])
    for k in range(len(slopes)):
        slopes[k] += _dot(basis.edges[k], total)


@jit
def _price(edges: Array, total: Array, slopes: Array, lengths: Array) -> None:
    """Find the slope along each edge, which for a pinned row is its dual variable."""
    p = len(slopes)
    for k in range(p):
        slope = square = 0.0
        for j in range(p):
            slope += edges[k, j] * total[j]
            square += edges[k, j] * edges[k, j]
        slopes[k], lengths[k] = slope, np.sqrt(square)


@jit
def _steepest(
    basis: Basis, rows: NearRows, terms: Terms, lam: float, slopes: Array, lengths: Array
) -> tuple[int, float]:
    """Return the slot to release, and by how much its slope exceeds what its kink absorbs."""
    best, excess, rate = _NO_BLOCKER, 0.0, _FLAT
    for k in range(len(slopes)):
        low = high = 0.0
        i = basis.member[k]
        if basis.kind[k] == PINNED:
            low, high = rows.low[i], rows.high[i]
        elif basis.kind[k] == HELD:
            b, l1 = basis.coef[i], lam * terms.l1[i]
            low = -np.inf if b >= terms.upper[i] else -l1 if b >= 0 else l1
            high = np.inf if b <= terms.lower[i] else l1 if b <= 0 else -l1
        elif basis.kind[k] == CURVED:
            continue
        over = slopes[k] - min(max(slopes[k], low), high)
        if abs(over) > rate * lengths[k]:
            best, excess, rate = k, over, abs(over) / lengths[k]
    return best, excess


@jit
def _newton(basis: Basis, slopes: Array, direction: Array) -> float:
    """Set the Newton direction within the curved slots, and return the slope along it."""
    direction.fill(0.0)
    slope = 0.0
    for k in range(len(slopes)):
        if basis.kind[k] == CURVED:
            _add(direction, -slopes[k], basis.edges[k])
            slope -= slopes[k] ** 2
    return slope


@jit
def _turn(basis: Basis, rows: NearRows, i: int, side: float) -> None:
    """Put a row on one side of its kink, or on it."""
    before = rows.high[i] if rows.side[i] > 0 else rows.low[i] if rows.side[i] < 0 else 0.0
    after = rows.high[i] if side > 0 else rows.low[i] if side < 0 else 0.0
    _add(basis.gradient, before - after, rows.X[i])
    rows.side[i] = side


@jit
def _rates(rows: NearRows, direction: Array, rates: Array) -> tuple[float, float]:
    """Set how fast f rises in each row; return its root mean square, and the most where pinned."""
    X = rows.X
    square = leak = 0.0
    for i in range(len(rates)):
        rate = 0.0
        for j in range(len(direction)):
            rate += X[i, j] * direction[j]
        if rows.side[i] == 0:
            leak, rate = max(leak, abs(rate)), 0.0
        rates[i] = rate
        square += rate * rate
    return np.sqrt(square / len(rates)), leak


@jit
def _collect(
    basis: Basis,
    rows: NearRows,
    terms: Terms,
    lam: float,
    direction: Array,
    rates: Array,
    horizon: float,
    breaks: _Breaks,
) -> tuple[int, float]:
    """List the kinks up to a step of ``horizon``; return their number and total jump in slope."""
    m, p = len(rates), len(direction)
    least = _PARALLEL * np.sqrt(_dot(direction, direction))
    count, total = 0, 0.0
    for i in range(m):
        closing = rows.side[i] * rates[i]
        breaks.who[count] = i
        count += (closing > least) & (rows.side[i] * rows.residual[i] <= horizon * closing)
    for c in range(count):
        i = breaks.who[c]
        breaks.when[c] = max(rows.residual[i] / rates[i], 0.0)
        breaks.jump[c] = (rows.high[i] - rows.low[i]) * abs(rates[i])
        total += breaks.jump[c]
    for c in range(2 * p):
        j, at_zero = c % p, c < p
        rate = direction[j]
        if abs(rate) <= least or (at_zero and lam * terms.l1[j] * basis.sign[j] * rate >= 0):
            continue
        wall = terms.upper[j] if rate > 0 else terms.lower[j]
        when = max(((0.0 if at_zero else wall) - basis.coef[j]) / rate, 0.0)
        if when <= horizon and when < np.inf and not (at_zero and wall == 0):
            jump = 2 * lam * terms.l1[j] * abs(rate) if at_zero else np.inf
            breaks.when[count], breaks.jump[count], breaks.who[count] = when, jump, m + c
            count, total = count + 1, total + jump
    return count, total


@jit
def _swap(breaks: _Breaks, a: int, b: int) -> None:
    breaks.when[a], breaks.when[b] = breaks.when[b], breaks.when[a]
    breaks.jump[a], breaks.jump[b] = breaks.jump[b], breaks.jump[a]
    breaks.who[a], breaks.who[b] = breaks.who[b], breaks.who[a]


@jit
def _minimize(breaks: _Breaks, count: int, slope: float, bend: float) -> tuple[float, int, int]:
    """Find the minimum on a line by quickselect, moving the kinks that it passes to the front.

    Returns the step, how many kinks it passes, and the one that it ends on.
    """
    when, who = breaks.when, breaks.who
    passed, end = 0, count
    while passed < end:
        last = end - 1
        _swap(breaks, (passed + end) // 2, last)
        split, rise = passed, 0.0
        for c in range(passed, last):
            if when[c] < when[last] or (when[c] == when[last] and who[c] < who[last]):
                rise += breaks.jump[c]
                _swap(breaks, c, split)
                split += 1
        _swap(breaks, split, last)
        arriving = slope + rise + bend * when[split]
        if arriving >= 0:
            end = split
        elif arriving + breaks.jump[split] >= 0:
            return when[split], split, who[split]
        else:
            passed, slope = split + 1, slope + rise + breaks.jump[split]
    if bend == 0 and passed < count:  # rounding hid the end of the descent
        return when[passed], passed, who[passed]
    return (-slope / bend if bend > 0 else np.inf), passed, _NO_BLOCKER


@jit
def _exchange(edges: Array, k: int, normal: Array) -> None:
    """Make edge k the only one that moves along ``normal``, at rate 1."""
    p = len(normal)
    _assign(edges[k], 1 / _dot(edges[k], normal), edges[k])
    pivot = edges[k].copy()
    for other in range(p):
        rate = 0.0
        for j in range(p):
            rate += edges[other, j] * normal[j]
        if other != k and rate != 0:
            for j in range(p):
                edges[other, j] -= rate * pivot[j]


@jit
def _bend(direction: Array, l2: Array) -> float:
    """Return the ridge curvature along a direction, or 0 where that is rounding error."""
    bend = noise = 0.0
    for j in range(len(l2)):
        bend += l2[j] * direction[j] ** 2
        noise += l2[j]
    return bend if bend > 1e-26 * noise * _dot(direction, direction) else 0.0


@jit
def _curve(basis: Basis, k: int, l2: Array) -> None:
    """Make slot k curved: of unit curvature, and conjugate to all other edges."""
    edge = basis.edges[k]
    _assign(edge, 1 / np.sqrt(_dot(edge * l2, edge)), edge)
    _exchange(basis.edges, k, edge * l2)
    basis.kind[k] = CURVED


@jit
def _reflect(basis: Basis, normal: Array) -> int:
    """Turn the curved edges so that only one moves along ``normal``; return it, if there is one."""
    p = len(normal)
    mirror, image = np.zeros(p), np.zeros(p)
    chosen, largest = _NO_BLOCKER, 0.0
    for k in range(p):
        if basis.kind[k] == CURVED:
            mirror[k] = _dot(basis.edges[k], normal)
            if abs(mirror[k]) > largest:
                chosen, largest = k, abs(mirror[k])
    if chosen != _NO_BLOCKER:
        mirror[chosen] += np.sqrt(_dot(mirror, mirror)) * mirror[chosen] / largest
        factor = -2 / _dot(mirror, mirror)
        for k in range(p):
            if mirror[k] != 0:
                _add(image, mirror[k], basis.edges[k])
        for k in range(p):
            if mirror[k] != 0:
                _add(basis.edges[k], factor * mirror[k], image)
    return chosen


@jit
def _block(basis: Basis, released: int, normal: Array, l2: Array) -> int:
    """Give a new constraint the released slot, or else a curved one, and return that slot."""
    curved = _reflect(basis, normal)
    if released == _NO_BLOCKER or curved == _NO_BLOCKER:
        _exchange(basis.edges, max(released, curved), normal)
        return max(released, curved)
    # Mix the two edges so that the curved one keeps the constraint; stable at zero curvature.
    edge, free = basis.edges[released], basis.edges[curved]
    along, across, bend = _dot(edge, normal), _dot(free, normal), _bend(edge, l2)
    for j in range(len(normal)):
        edge[j], free[j] = (
            along * edge[j] + bend * across * free[j],
            along * free[j] - across * edge[j],
        )
    _exchange(basis.edges, released, normal)
    _curve(basis, curved, l2)
    return released


@jit
def _settle(basis: Basis, rows: NearRows, terms: Terms, released: int, blocker: int) -> None:
    """Pin the row, or hold the coefficient, that ended a step."""
    m, p = rows.X.shape
    j = (blocker - m) % p
    normal = np.zeros(p)
    if blocker < m:
        _assign(normal, 1.0, rows.X[blocker])
    else:
        normal[j] = 1.0
    k = _block(basis, released, normal, terms.l2)
    if blocker < m:
        basis.kind[k], basis.member[k], rows.residual[blocker] = PINNED, blocker, 0.0
        _turn(basis, rows, blocker, 0.0)
        return
    basis.kind[k], basis.member[k], basis.sign[j] = HELD, j, 0.0
    nearer_upper = terms.upper[j] - basis.coef[j] < basis.coef[j] - terms.lower[j]
    basis.coef[j] = 0.0 if blocker < m + p else terms.upper[j] if nearer_upper else terms.lower[j]
    for other in range(p):
        basis.edges[other, j] = 1.0 if other == k else 0.0


@jit
def _release(basis: Basis, rows: NearRows, k: int, way: float, direction: Array) -> None:
    """Set the direction that leaves slot k, upwards if ``way`` is 1 and downwards if -1."""
    _assign(direction, way, basis.edges[k])
    i = basis.member[k]
    if basis.kind[k] == PINNED:
        _turn(basis, rows, i, -way)
    elif basis.kind[k] == HELD:
        basis.sign[i] = way if basis.coef[i] == 0 else 1.0 if basis.coef[i] > 0 else -1.0
    basis.kind[k] = LOOSE


@jit
def _advance(
    basis: Basis, rows: NearRows, direction: Array, rates: Array, step: float, passed: Array
) -> None:
    """Take a step that crosses the kinks ``passed``."""
    _add(basis.coef, step, direction)
    _add(rows.residual, -step, rates)
    for who in passed:
        if who < len(rates):
            _turn(basis, rows, who, -rows.side[who])
        else:
            basis.sign[who - len(rates)] *= -1


@jit
def _distance(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += (a[i] - b[i]) ** 2
    return np.sqrt(total / len(a))


@jit
def descend(
    basis: Basis, rows: NearRows, terms: Terms, lam: float, radius: float, steps: int, slopes: Array
) -> tuple[int, float]:
    """Take up to ``steps`` steps, while f stays within ``radius`` of its start on these rows.

    Returns why it stopped and how far the objective fell. ``slopes`` receives each edge's slope.
    """
    m, p = rows.X.shape
    lengths, direction, rates = np.empty(p), np.empty(p), np.empty(m)
    breaks = _Breaks(np.empty(m + 2 * p), np.empty(m + 2 * p), np.empty(m + 2 * p, np.int64))
    start, stationary, fall, stride = rows.residual.copy(), False, 0.0, np.inf
    for _ in range(steps):
        total = _gradient(basis, terms, lam)
        _price(basis.edges, total, slopes, lengths)
        released, slope = _NO_BLOCKER, _newton(basis, slopes, direction)
        if stationary or -slope <= _FLAT * np.sqrt(_dot(direction, direction)):
            released, excess = _steepest(basis, rows, terms, lam, slopes, lengths)
            if released == _NO_BLOCKER:
                _refine(basis, rows, total, slopes)
                return OPTIMAL, fall
            _release(basis, rows, released, -1.0 if excess > 0 else 1.0, direction)
            slope = -abs(excess)
        length = np.sqrt(_dot(direction, direction))
        speed, leak = _rates(rows, direction, rates)
        if leak > _DRIFT * length:
            return DRIFTED, fall
        speed, bend = max(speed, 1e-4 * length), lam * _bend(direction, terms.l2)
        farthest = min(radius / speed, -slope / bend if bend > 0 else np.inf)

        # Most steps are like the last few, so look no further than that at first.
        horizon = min(stride / speed, farthest)
        for attempt in range(4):
            count, rise = _collect(basis, rows, terms, lam, direction, rates, horizon, breaks)
            if slope + rise >= 0 or horizon == farthest:
                break
            horizon = min(8 * horizon, farthest) if attempt < 2 else farthest
        # A line that levels out after its last kink must end there, whatever the rounding.
        eased = slope * (1 - 1e-14) + 0.5 * _FLAT * length
        step, passed, blocker = _minimize(breaks, count, eased, bend)
        cut_short = step > radius / speed
        step = min(step, radius / speed)
        if step == np.inf:
            return DRIFTED, fall

        fall -= step * (slope + bend * step / 2)
        for c in range(passed):
            fall -= breaks.jump[c] * (step - breaks.when[c])
        stride = 3 * step * speed + (0.5 * stride if stride < np.inf else 0.0)
        _advance(basis, rows, direction, rates, step, breaks.who[:passed])
        stationary = passed == 0 and blocker == _NO_BLOCKER
        if blocker != _NO_BLOCKER:
            _settle(basis, rows, terms, released, blocker)
        elif released != _NO_BLOCKER and not cut_short:
            _curve(basis, released, terms.l2)
        if cut_short or (radius < np.inf and _distance(rows.residual, start) > radius):
            return STRAYED, fall
    return TIRED, fall
