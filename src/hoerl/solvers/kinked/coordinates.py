"""Ridge on many sparse columns, by coordinate ascent on the dual.

A step moves one row's dual variable and costs that row's non-zeros. The intercept is the multiplier
of the constraint that the duals sum to 0. Convergence is linear, and quick where columns outnumber
the rows at their kinks; elsewhere the method gives up early, having found a good start.
"""

from typing import NamedTuple

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.jit import jit
from hoerl.core.parallel import checkpoint
from hoerl.design.sparse import SparseDesign
from hoerl.penalties.separable import Separable
from hoerl.solvers.kinked.kinks import Kinks
from hoerl.solvers.kinked.task import Answer, Method, Task

_SWEEPS = 10  # the work between two certificates, in passes over all rows
_ROUNDS, _WINDOW = 300, 6
_INTERCEPT_SHARE = 0.02  # the intercept's part in a row's curvature


class _Rows(NamedTuple):
    """Compressed rows x, with what centres them in the inner product ``sum(weight x x')``."""

    starts: Array
    columns: Array
    values: Array
    weight: Array
    overlap: Array  # of each row with the centre
    square: Array  # of each row less the centre, plus ``stiffness``
    center_square: float
    stiffness: float


class Coordinates(Method):
    """Minimize a kinked loss plus ``lam * sum(l2 b²) / 2``, for ``lam`` and all ``l2`` positive."""

    name = "coordinates"

    def __init__(self, task: Task, coef: Array, dual: Array) -> None:
        Z = task.features
        assert isinstance(task.penalty, Separable)
        assert isinstance(Z.design, SparseDesign)
        self.task, self.l2, self.dual, self.intercept = task, task.penalty.l2, dual, coef[-1]
        X, weight = Z.design.by_row, Z.gain**2 / self.l2
        overlap, center_square = X @ (weight * Z.center), float(weight @ Z.center**2)
        square = np.maximum(X.power(2) @ weight - 2 * overlap + center_square, 0)
        stiffness = Z.level * _INTERCEPT_SHARE * float(np.median(square) or square.mean())
        compressed = X.indptr.astype(np.intp), X.indices, X.data
        square += stiffness + 1e-300
        self.rows = _Rows(*compressed, weight, overlap, square, center_square, stiffness)

    def minimize(self, lam: float, columns: Array) -> Answer:
        task, Z, dual = self.task, self.task.features, self.dual.copy()
        wanted, gaps = task.tol * task.null / 2, [np.inf] * _WINDOW
        order, rng = np.flatnonzero(task.kinks.used), np.random.default_rng(0)
        for left in range(_ROUNDS, 0, -1):
            checkpoint()
            sums = self.rows.weight * Z.design.transpose_times(dual[:, None])[:, 0]
            self.intercept = _sweep(
                self.rows, task.kinks, lam, dual, sums, self.intercept, rng.permutation(order)
            )
            descent = Z.transpose_times(dual)
            coef = np.append(descent[:-1] / (lam * self.l2), self.intercept)
            answer = coef, task.kinks.target - Z.times(coef), dual
            gaps.append(min(task.gap(lam, answer, descent), gaps[-1]))
            in_the_end = gaps[-1] * (gaps[-1] / gaps[-1 - _WINDOW]) ** (left / _WINDOW)
            if gaps[-1] <= wanted or in_the_end > wanted:
                break
        self.dual = dual
        return answer


@jit
def _sweep(
    rows: _Rows, kinks: Kinks, lam: float, dual: Array, sums: Array, intercept: float, order: Array
) -> float:
    """Improve ``dual`` in place, setting aside rows that rest on a bound; return the intercept.

    ``sums`` is ``weight * X'dual``.
    """
    starts, columns, values, weight, overlap, square, center_square, stiffness = rows
    total = shared = 0.0
    for i in order:
        total, shared = total + dual[i], shared + dual[i] * overlap[i]
    count, visits, margin, seed = len(order), 0, np.inf, order[0]
    while visits < _SWEEPS * len(order) and count > 0:
        visits, kept, worst = visits + count, 0, 0.0
        for place in range(count):
            seed = (seed * 1103515245 + 12345) & 0x7FFFFFFFFFFF
            other = place + (seed >> 16) % (count - place)
            i, order[other] = order[other], order[place]
            f = total * (center_square + stiffness - overlap[i]) - shared
            for entry in range(starts[i], starts[i + 1]):
                f += values[entry] * sums[columns[entry]]
            residual = kinks.target[i] - intercept - f / lam
            moved = min(max(dual[i] + lam * residual / square[i], kinks.low[i]), kinks.high[i])
            change, dual[i] = moved - dual[i], moved
            if change != 0 or abs(residual) <= margin:
                order[kept], kept = i, kept + 1
            if change != 0:
                total, shared = total + change, shared + change * overlap[i]
                worst = max(worst, abs(residual))
                for entry in range(starts[i], starts[i + 1]):
                    sums[columns[entry]] += change * values[entry] * weight[columns[entry]]
        count, margin = kept, worst
        intercept += stiffness * total / lam
    return intercept
