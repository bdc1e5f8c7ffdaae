"""The Dantzig selector's exact path, by the parametric dual simplex method.

With G the Gram matrix and c the products with the response, the problem is to minimize ‖b‖₁
subject to |c - G b| <= lam. At a vertex, as many constraints are tight as coefficients are in use,
and the block of G that joins them is the basis. Only those rows of G are ever computed. The
coefficients are linear in ``lam`` until one reaches zero or another constraint becomes tight; one
pivot of the dual solution then gives the next basis.
"""

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.jit import jit
from hoerl.core.parallel import checkpoint
from hoerl.solvers.gram_rows import GramRows

_PIVOT = 1e-11  # rates of change below this are rounding
_SLACK = 1e-11  # how far a dual bound may be passed for the sake of a larger pivot
_SLICE = 5e7  # arithmetic between two returns to Python
_ARRIVED, _PAUSED, _STUCK = -1, -2, -3  # any other status is a row of G that is needed


class Simplex:
    """Follow the solution of one problem down through ``lam``."""

    def __init__(self, gram: GramRows) -> None:
        self.gram = gram
        self.cross = gram.response()[:-1]
        self.top = float(np.abs(self.cross).max())
        self._restart()

    def _restart(self) -> None:
        self.lam, self.count = self.top, 0
        self.inverse = np.empty((0, 0))
        self.index: Array = np.empty((2, 0), np.int64)
        self.signs: Array = np.empty((2, 0))
        self.values: Array = np.empty((2, 0))
        self.products = np.array([self.cross, np.zeros(len(self.cross))])

    def solve(self, lam: float) -> tuple[Array, Array, float]:
        """Return the columns in use at ``lam``, their coefficients and the relative gap."""
        if lam >= self.top:
            return np.empty(0, np.int64), np.empty(0), 0.0
        if lam > self.lam:
            self._restart()
        gram, status, pivots_left = self.gram, _PAUSED, 1000 * (self.gram.p + 10)
        while status not in (_ARRIVED, _STUCK) and pivots_left > 0:
            checkpoint()
            self._reserve()
            if status >= 0:
                gram.bring(status, self._closeness)
            status, self.count, self.lam, pivots = _descend(*self._state, self.lam, lam, self.top)
            pivots_left -= pivots + 1
        gap, drift = _certify(*self._state, lam, self.top)
        if drift > 1e-10:
            self._refactor()
            gap, _ = _certify(*self._state, lam, self.top)
        return self.index[0, : self.count].copy(), self.values[0, : self.count].copy(), gap

    def _closeness(self) -> Array:
        return np.maximum(abs(self.products[0]) / self.lam, abs(self.products[1]))

    @property
    def _state(self) -> tuple[Array, Array, Array, Array, Array, Array, Array, Array, int]:
        basis = self.inverse, self.index, self.signs, self.values, self.products, self.count
        return self.gram.store, self.gram.slot, self.cross, *basis

    def _reserve(self) -> None:
        if self.count == len(self.inverse):
            count, size = self.count, 2 * self.count + 32
            inverse, self.inverse = self.inverse, np.empty((size, size))
            self.inverse[:count, :count] = inverse
            self.index, self.signs, self.values = (
                np.hstack([old, np.zeros((2, size - count), old.dtype)])
                for old in (self.index, self.signs, self.values)
            )

    def _refactor(self) -> None:
        used, tight = self.index[:, : self.count]
        self.inverse[: self.count, : self.count] = np.linalg.pinv(self.gram.block(tight, used), 0)


# In the loops, row 0 of ``index``, ``signs`` and ``values`` describes the coefficients in use, and
# row 1 the tight constraints with their multipliers u. ``products`` holds c - G b and G u.
# ``inverse`` has a row for each coefficient and a column for each tight constraint.


@jit
def _combine(
    store: Array, slot: Array, rows: Array, weights: Array, count: int, out: Array
) -> None:
    """Set ``out`` to a weighted sum of rows of G, four at a time to spare the stores."""
    for j in range(len(out)):
        out[j] = 0.0
    for i in range(0, count - 3, 4):
        a, b, c, d = slot[rows[i]], slot[rows[i + 1]], slot[rows[i + 2]], slot[rows[i + 3]]
        wa, wb, wc, wd = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
        for j in range(len(out)):
            out[j] += wa * store[a, j] + wb * store[b, j] + wc * store[c, j] + wd * store[d, j]
    for i in range(count - count % 4, count):
        a, wa = slot[rows[i]], weights[i]
        for j in range(len(out)):
            out[j] += wa * store[a, j]


@jit
def _times(inverse: Array, vector: Array, count: int, out: Array) -> None:
    for i in range(count):
        total = 0.0
        for q in range(count):
            total += inverse[i, q] * vector[q]
        out[i] = total


@jit
def _transpose_times(inverse: Array, vector: Array, count: int, out: Array) -> None:
    for q in range(count):
        out[q] = 0.0
    for i in range(count):
        weight = vector[i]
        for q in range(count):
            out[q] += weight * inverse[i, q]


@jit
def _descend(
    store: Array,
    slot: Array,
    cross: Array,
    inverse: Array,
    index: Array,
    signs: Array,
    values: Array,
    products: Array,
    count: int,
    lam: float,
    target: float,
    top: float,
) -> tuple[int, int, float, int]:
    """Pivot towards ``target``. Return the status, the basis size, ``lam`` and the pivots."""
    rate, move, spare = np.empty(len(cross)), np.empty(len(inverse)), np.empty(len(inverse))
    work, pivots = 0.0, 0
    while work < _SLICE and count < len(inverse):
        work += (count + 8) * (2 * len(cross) + 4 * count)
        _times(inverse, signs[1], count, move)
        _combine(store, slot, index[0], move, count, rate)
        step, leaving, tightened = _primal_step(
            index, signs, values, products, count, move, rate, lam
        )
        arrived = step >= lam - max(target, 1e-13 * top)
        step = lam - target if arrived else step
        for i in range(count):
            values[0, i] += step * move[i]
        for j in range(len(cross)):
            products[0, j] -= step * rate[j]
        if arrived:
            return _ARRIVED, count, target, pivots
        lam -= step
        size = count
        if tightened >= 0:
            if slot[tightened] < 0:
                return tightened, count, lam, pivots
            # The constraint joins the basis with its own slack as a variable, which then leaves.
            for i in range(count):
                spare[i], inverse[i, count] = -store[slot[tightened], index[0, i]], 0.0
            _transpose_times(inverse, spare, count, inverse[count])
            inverse[count, count], leaving, size = 1.0, count, count + 1
            index[1, count], values[1, count] = tightened, 0.0
            signs[1, count] = 1.0 if products[0, tightened] > 0 else -1.0
        direction = signs[1, count] if tightened >= 0 else -signs[0, leaving]
        for q in range(size):
            move[q] = direction * inverse[leaving, q]
        _combine(store, slot, index[1], move, size, rate)
        for i in range(count):
            rate[index[0, i]] = direction if i == leaving else 0.0
        step, released, entering = _dual_step(signs, values, products, size, move, rate)
        if step == np.inf:
            return _STUCK, count, lam, pivots
        if entering >= 0 and slot[entering] < 0:
            return entering, count, lam, pivots
        for q in range(size):
            values[1, q] += step * move[q]
            spare[q] = store[slot[entering], index[1, q]] if entering >= 0 else q == released
        for j in range(len(cross)):
            products[1, j] += step * rate[j]
        _replace(inverse, spare, size, leaving, move)
        count, pivots = size, pivots + 1
        if entering >= 0:
            index[0, leaving], values[0, leaving] = entering, 0.0
            signs[0, leaving] = 1.0 if rate[entering] > 0 else -1.0
        else:
            count -= 1
            _remove(inverse, index, signs, values, count, leaving, released)
    return _PAUSED, count, lam, pivots


@jit
def _primal_step(
    index: Array,
    signs: Array,
    values: Array,
    products: Array,
    count: int,
    move: Array,
    rate: Array,
    lam: float,
) -> tuple[float, int, int]:
    """Return how far ``lam`` can fall, and the coefficient or else the constraint that stops it."""
    step, leaving, tightened, size, noise = np.inf, -1, -1, 1.0, 0.0
    for i in range(count):
        size += abs(move[i])
        tight, side = index[1, i], signs[1, i]
        noise = max(noise, abs(rate[tight] - side))
        # Rounding must not let a tight constraint reach its other side before lam is 0.
        rate[tight], products[0, tight] = side, side * lam
    least = max(1e-14 * size, 10 * noise, _PIVOT)
    for i in range(count):
        speed, room = -signs[0, i] * move[i], max(signs[0, i] * values[0, i], 0.0)
        if speed > least and room < step * speed:
            step, leaving = room / speed, i
    for j in range(len(rate)):
        for side in (1.0, -1.0):
            speed, room = 1 - side * rate[j], max(lam - side * products[0, j], 0.0)
            if room < step * speed and speed > least:
                step, tightened = room / speed, j
    return step, leaving, tightened


@jit
def _dual_step(
    signs: Array, values: Array, products: Array, size: int, move: Array, rate: Array
) -> tuple[float, int, int]:
    """Return how far u can move, and the constraint released or else the coefficient entering.

    This is Harris's ratio test: among the bounds that are nearly the first, take the steepest.
    """
    reach, length = np.inf, 0.0
    for q in range(size):
        length += abs(move[q])
    least = 1e-14 * length
    for q in range(size):
        speed = -signs[1, q] * move[q]
        if speed > least:
            reach = min(reach, (max(signs[1, q] * values[1, q], 0.0) + _SLACK) / speed)
    for j in range(len(rate)):
        speed = abs(rate[j])
        room = max(1 - (products[1, j] if rate[j] > 0 else -products[1, j]), 0.0) + _SLACK
        if room < reach * speed and speed > least:
            reach = room / speed
    step, released, entering, steepest = np.inf, -1, -1, least
    for q in range(size):
        speed, room = -signs[1, q] * move[q], max(signs[1, q] * values[1, q], 0.0)
        if speed > steepest and room <= reach * speed:
            step, released, steepest = room / speed, q, speed
    for j in range(len(rate)):
        speed = abs(rate[j])
        room = max(1 - (products[1, j] if rate[j] > 0 else -products[1, j]), 0.0)
        if room <= reach * speed and speed > steepest * (1 + 1e-9):
            step, entering, steepest = room / speed, j, speed
    return step, released, entering


@jit
def _replace(inverse: Array, column: Array, size: int, position: int, work: Array) -> None:
    """Update the inverse for a new ``column`` of the basis."""
    _times(inverse, column, size, work)
    pivot = inverse[position]
    for q in range(size):
        pivot[q] /= work[position]
    for i in range(size):
        if i != position:
            weight = work[i]
            for q in range(size):
                inverse[i, q] -= weight * pivot[q]


@jit
def _remove(
    inverse: Array, index: Array, signs: Array, values: Array, last: int, used: int, tight: int
) -> None:
    """Fill the places of one variable and one constraint with the last ones."""
    for q in range(last + 1):
        inverse[used, q] = inverse[last, q]
    for i in range(last):
        inverse[i, tight] = inverse[i, last]
    for side, place in ((0, used), (1, tight)):
        index[side, place], signs[side, place] = index[side, last], signs[side, last]
        values[side, place] = values[side, last]


@jit
def _certify(
    store: Array,
    slot: Array,
    cross: Array,
    inverse: Array,
    index: Array,
    signs: Array,
    values: Array,
    products: Array,
    count: int,
    lam: float,
    top: float,
) -> tuple[float, float]:
    """Refine both solutions and recompute their products. Return the gap and the drift removed.

    The gap is the larger of the duality gap over ‖b‖₁ and the excess over ``lam``, in parts of the
    largest product with the response.
    """
    error, change, drift = np.empty(count), np.empty(count), 0.0
    for side in range(2):
        for q in range(count):
            row, goal = slot[index[1 - side, q]], signs[1 - side, q]
            error[q] = cross[index[1, q]] - lam * goal if side == 0 else goal
            for i in range(count):
                error[q] -= store[row, index[side, i]] * values[side, i]
            drift = max(drift, abs(error[q]) / (top if side == 0 else 1.0))
        if side == 0:
            _times(inverse, error, count, change)
        else:
            _transpose_times(inverse, error, count, change)
        for i in range(count):
            values[side, i] += change[i]
        _combine(store, slot, index[side], values[side], count, products[side])
    highest, scale, primal, dual = lam, 1.0, 0.0, 0.0
    for j in range(len(cross)):
        products[0, j] = cross[j] - products[0, j]
        highest, scale = max(highest, abs(products[0, j])), max(scale, abs(products[1, j]))
    for i in range(count):
        primal += abs(values[0, i])
        dual += cross[index[1, i]] * values[1, i] - lam * abs(values[1, i])
    return max((highest - lam) / top, abs(primal - dual / scale) / (primal + 1e-6 * top)), drift
