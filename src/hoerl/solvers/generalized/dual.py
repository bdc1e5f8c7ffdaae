"""Any D of moderate size: an active set on the dual, which is least squares in a box.

The *fused* rows F of D are independent, and D_F b = 0 throughout. As in the method of Goldfarb and
Idnani, a basis J with J' H J = I and J' D_F' = [R; 0] is kept up to date by rotations. Nothing is
squared, so D may be ill conditioned, and a row that depends on the fused ones just keeps its
multiplier.
"""

import numpy as np
from scipy import linalg

from hoerl.core.arrays import EPS, Array
from hoerl.core.jit import jit
from hoerl.core.parallel import checkpoint
from hoerl.penalties.generalized import ROUNDING, Contrasts, Dual
from hoerl.solvers.generalized.damping import SETTLED, damped_factor, metric_of
from hoerl.solvers.hessians import Hessian
from hoerl.solvers.quadratic import Quadratic

_DEPENDENT = 1e-13  # what is left of a row, over its length, when the fused ones span it
_SLICE = 3e8  # arithmetic between two returns to Python
_MOST_ROUNDS, _PATIENCE = 300, 3
_GOAL = 1e-11


class DualActiveSet:
    """Minimizes quadratics with one Hessian, carrying the factorization from one to the next."""

    def __init__(self, hessian: Hessian, contrasts: Contrasts) -> None:
        self.gram, self.contrasts = hessian.block(np.arange(hessian.size)), contrasts
        self.metric = metric_of(hessian)
        self.size = np.sqrt(self.metric)
        self.count = -1

    def _factorize(self, inside: Array) -> None:
        """Fuse an independent set of the rows whose multipliers are ``inside`` the box."""
        p, factor = len(self.gram), damped_factor(self.gram, self.metric)
        rows = self.contrasts.matrix[inside].toarray().T
        rows = linalg.solve_triangular(factor, rows, lower=True, check_finite=False)
        lengths = np.linalg.norm(rows, axis=0)
        rotation, triangle, order = linalg.qr(rows / lengths, pivoting=True, check_finite=False)
        self.count = count = int((np.abs(triangle.diagonal()) > 100 * _DEPENDENT).sum())
        basis = linalg.solve_triangular(factor.T, rotation, check_finite=False)
        self.basis, self.triangle = np.ascontiguousarray(basis.T), np.zeros((p, p))
        self.triangle[:count, :count] = (triangle[:count, :count] * lengths[order[:count]]).T
        self.fused = np.zeros(p, dtype=np.int64)
        self.fused[:count] = inside[order[:count]]

    def solve(
        self, quadratic: Quadratic, lam: float, coef: Array, multipliers: Array
    ) -> tuple[Array, Dual]:
        """Return the minimizer and its dual point, starting from a guess at both."""
        coef, multipliers, linear = coef.copy(), multipliers.copy(), quadratic.linear[:, 0]
        if self.count < 0:
            self._factorize(np.flatnonzero(np.abs(multipliers) < lam)[: 4 * len(coef)])
        contrasts = self.contrasts
        state = *contrasts.rows, self.basis, self.triangle, self.fused, coef, multipliers
        root, reach, idle = np.sqrt(2 * quadratic.constant), quadratic.reach, 0
        unmatched = contrasts.unmatched(linear - self.gram @ coef, multipliers)
        for _ in range(_MOST_ROUNDS):
            before, scale = coef.copy(), root + self.size @ np.abs(coef)
            pull = self.basis @ unmatched
            _restore(*state, pull, self.count)
            for _ in range(10 + int(50 * len(multipliers) * len(coef) ** 2 / _SLICE)):
                checkpoint()
                self.count, done = _pivot(*state, pull, self.count, lam, EPS * root / self.size)
                if done:
                    break
            _restore(*state, pull, self.count)
            coef[(np.abs(coef) * self.size <= 16 * EPS * scale) | (self.count == len(coef))] = 0.0
            unmatched = contrasts.unmatched(linear - self.gram @ coef, multipliers)
            idle += np.linalg.norm(self.size * (coef - before)) <= SETTLED * scale
            gap = contrasts.gap(coef, unmatched, multipliers, lam, reach)
            if gap <= _GOAL * quadratic.constant or idle > _PATIENCE:
                break
        return coef, Dual(multipliers, len(coef) - self.count)


# In the loops, ``basis`` is J' and ``triangle`` is R'. ``pull`` is J' times the descent that the
# multipliers do not yet match.


@jit
def _restore(
    indptr: Array,
    indices: Array,
    data: Array,
    basis: Array,
    triangle: Array,
    fused: Array,
    coef: Array,
    multipliers: Array,
    pull: Array,
    count: int,
) -> None:
    """Return to D_F b = 0 by the shortest move."""
    move = np.empty(count)
    for k in range(count):
        total = _product(indptr, indices, data, fused[k], coef)
        for i in range(k):
            total += triangle[k, i] * move[i]
        move[k] = -total / triangle[k, k]
    for k in range(count):
        _shift(basis, coef, pull, k, move[k])


@jit
def _pivot(
    indptr: Array,
    indices: Array,
    data: Array,
    basis: Array,
    triangle: Array,
    fused: Array,
    coef: Array,
    multipliers: Array,
    pull: Array,
    count: int,
    lam: float,
    noise: Array,
) -> tuple[int, bool]:
    """Fuse and release rows. Return how many are fused, and whether the step is complete."""
    p, work = len(coef), 0.0
    change, barred = np.empty(p), np.zeros(len(multipliers), np.bool_)
    for k in range(count, p):
        _shift(basis, coef, pull, k, pull[k])
    newest = -1
    while work < _SLICE:
        work += 2 * p * p + len(data) + 1000
        released = _advance(triangle, fused, multipliers, pull, count, lam, change)
        if released >= 0:
            barred[fused[released]] = fused[released] == newest and change[released] == 0
            _release(basis, triangle, fused, pull, count, released)
            count -= 1
            _shift(basis, coef, pull, count, pull[count])
            continue
        while True:
            newest = _most_violated(indptr, indices, data, coef, multipliers, lam, noise, barred)
            if newest < 0 or count == p:
                return count, True
            column = triangle[count]
            for k in range(p):
                column[k] = _product(indptr, indices, data, newest, basis[k])
            if _concentrate(basis, column, count, change):
                break
            barred[newest] = True
        difference = _product(indptr, indices, data, newest, coef)
        _shift(basis, coef, pull, count, -difference / triangle[count, count])
        fused[count] = newest
        count += 1
    return count, False


@jit
def _product(indptr: Array, indices: Array, data: Array, row: int, vector: Array) -> float:
    total = 0.0
    for entry in range(indptr[row], indptr[row + 1]):
        total += data[entry] * vector[indices[entry]]
    return total


@jit
def _shift(basis: Array, coef: Array, pull: Array, k: int, amount: float) -> None:
    pull[k] -= amount
    for j in range(len(coef)):
        coef[j] += amount * basis[k, j]


@jit
def _advance(
    triangle: Array,
    fused: Array,
    multipliers: Array,
    pull: Array,
    count: int,
    lam: float,
    change: Array,
) -> int:
    """Move the fused rows' multipliers to their best values, or to the first that hits the box."""
    for k in range(count):
        change[k] = pull[k]
    step, blocked, wall = 1.0, -1, 0.0
    for k in range(count - 1, -1, -1):
        change[k] = speed = change[k] / triangle[k, k]
        for i in range(k):
            change[i] -= speed * triangle[k, i]
        ahead = lam if speed > 0 else -lam
        room = abs(ahead - multipliers[fused[k]])
        if room < step * abs(speed):
            step, blocked, wall = room / abs(speed), k, ahead
    for k in range(count):
        change[k] *= step
        pull[k] *= 1 - step
        multipliers[fused[k]] = min(max(multipliers[fused[k]] + change[k], -lam), lam)
    if blocked >= 0:
        multipliers[fused[blocked]] = wall
    return blocked


@jit
def _most_violated(
    indptr: Array,
    indices: Array,
    data: Array,
    coef: Array,
    multipliers: Array,
    lam: float,
    noise: Array,
    barred: Array,
) -> int:
    """Return the row whose difference is furthest from what its multiplier allows, or -1."""
    worst, highest = -1, 0.0
    for row in range(len(multipliers)):
        total = rounding = length = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            j, value = indices[entry], data[entry]
            total += value * coef[j]
            rounding += abs(value) * (ROUNDING * abs(coef[j]) + noise[j])
            length += value * value
        has_room = multipliers[row] < lam if total > 0 else multipliers[row] > -lam
        if has_room and abs(total) > rounding and total**2 > highest * length and not barred[row]:
            worst, highest = row, total**2 / length
    return worst


@jit
def _concentrate(basis: Array, column: Array, count: int, work: Array) -> bool:
    """Reflect the free directions so that only the first meets a new row, if any does."""
    p, spanned, left = len(column), 0.0, 0.0
    for k in range(count):
        spanned += column[k] ** 2
    for k in range(count, p):
        left += column[k] ** 2
    if left <= _DEPENDENT**2 * spanned:
        return False
    pivot = -np.sqrt(left) if column[count] > 0 else np.sqrt(left)
    column[count] -= pivot
    for j in range(p):
        work[j] = 0.0
    for k in range(count, p):
        weight = column[k] / (pivot * column[count])
        for j in range(p):
            work[j] += weight * basis[k, j]
    for k in range(count, p):
        weight = column[k]
        for j in range(p):
            basis[k, j] += weight * work[j]
    column[count] = pivot
    return True


@jit
def _release(
    basis: Array, triangle: Array, fused: Array, pull: Array, count: int, position: int
) -> None:
    """Take a row out of the fused ones, and make R triangular again."""
    for k in range(position, count - 1):
        fused[k] = fused[k + 1]
        for i in range(k + 2):
            triangle[k, i] = triangle[k + 1, i]
    for k in range(position, count - 1):
        length = np.hypot(triangle[k, k], triangle[k, k + 1])
        cosine, sine = triangle[k, k] / length, triangle[k, k + 1] / length
        for later in range(k, count - 1):
            a, b = triangle[later, k], triangle[later, k + 1]
            triangle[later, k] = cosine * a + sine * b
            triangle[later, k + 1] = cosine * b - sine * a
        a, b = pull[k], pull[k + 1]
        pull[k], pull[k + 1] = cosine * a + sine * b, cosine * b - sine * a
        one, other = basis[k], basis[k + 1]
        for j in range(len(pull)):
            a, b = one[j], other[j]
            one[j], other[j] = cosine * a + sine * b, cosine * b - sine * a
