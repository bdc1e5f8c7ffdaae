"""Kinked losses in a kernel space, solved on the Gram matrix.

With f = G a + F c and the penalty ``lam * a'Ga / 2``, the dual is a quadratic in a box under the
constraint F'a = 0. Rounds on a working set of rows move pairs of variables, which is cheap and
finds most of the support vectors. Once that has cost as much as factorizing would, an active-set
method finishes exactly, however badly G is conditioned.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from hoerl.core.arrays import EPS, Array
from hoerl.core.parallel import checkpoint, thread_map
from hoerl.core.routines import factorized
from hoerl.losses.kinked import KinkedLoss
from hoerl.solvers.kinked import dual_loops as loops
from hoerl.solvers.kinked.kinks import Kinks

_ROUNDS = 2000
_EASY = 3e-3  # a lam that needs no warm start, in units of the Gram's diagonal over the null loss
_RUNGS, _ROUGH = 12, 0.05  # the most steps on the way to a lam, and their tolerance
_GAIN = 0.1  # a round of pair moves ends once it has cut the worst violation to this share
_PAIRS_PER_ROW = 16  # the most moves in a round
_REACH = 1.0  # rows further from their kinks than so many worst violations sit a round out
_PAIRS_PER_CUBE = 0.04  # pair moves times working rows that cost what finishing m rows does, / m³


@dataclass
class DualPath:
    """Fits ``f = gram @ coef + free @ free_coef + offset`` at L values of ``lam``."""

    coef: Array  # (L, n, K)
    free_coef: Array  # (L, q, K)
    fitted: Array  # (L, n, K), rows of zero weight included
    gap: Array
    objective: Array
    df: Array  # rows fitted exactly, which is unbiased for the degrees of freedom


class DualSolver:
    """Minimize the mean loss plus ``lam * ‖f‖² / 2`` for each ``lam``, warm from the last.

    ``gram`` is positive semidefinite and is never written to. Rows of zero weight are held out.
    The columns of ``free`` are unpenalized functions, such as a constant.
    """

    def __init__(
        self,
        gram: Array,
        loss: KinkedLoss,
        y: Array,
        weights: Array,
        offset: Array | None,
        free: Array,
        tol: float,
    ) -> None:
        gram = np.ascontiguousarray(gram, dtype=np.float64)
        self.y = y
        self.columns = [
            DualFit(gram, Kinks.of(loss, y, weights, offset, k), free, tol)
            for k in range(loss.outputs(y))
        ]

    def solve(self, lams: Array) -> DualPath:
        """Return the fits at positive values of ``lam``; decreasing order is quickest."""

        def follow(column: DualFit) -> list[Array]:
            return list(map(np.array, zip(*map(column.solve, map(float, lams)), strict=True)))

        paths = thread_map(follow, self.columns, 100.0 * len(lams) * len(self.y) ** 2)
        coef, free_coef, residual, gap, objective, df = (
            np.stack(part, axis=-1) for part in zip(*paths, strict=True)
        )
        null = sum(column.null for column in self.columns) or 1.0
        totals = gap.sum(axis=1) / null, objective.sum(axis=1), df.sum(axis=1)
        return DualPath(coef, free_coef, self.y - residual, *totals)


class DualFit:
    """The state of one column of f, which is carried from one ``lam`` to the next."""

    def __init__(self, gram: Array, kinks: Kinks, free: Array, tol: float) -> None:
        self.gram, self.tol, self.width = gram, tol, free.shape[1]
        self.used = kinks.used
        self.kept = _independent(free[self.used])
        self.free = np.array(free[:, self.kept], dtype=np.float64)
        self.constant = len(self.kept) == 1 and bool(np.all(self.free == self.free[0]))
        self.kinks, self.origin = kinks.centred() if self.constant else (kinks, 0.0)
        intercept_only = kinks.centred()[0] if len(self.kept) else kinks
        self.null = kinks.loss(intercept_only.target)
        self.size = float(gram.diagonal().max()) or 1.0
        self.lam = _EASY * self.size / (self.null or 1.0)
        self.box = self._box(self.lam)
        self.coef, self.residual = np.zeros(len(gram)), self.kinks.target.copy()
        self.face = np.flatnonzero(self.used)[_independent(self.free[self.used].T)]

    def solve(self, lam: float) -> tuple[Array, Array, Array, float, float, float]:
        """Return the coefficients, free coefficients, residuals, gap, objective and df."""
        # After a long jump nearly every variable leaves its bound, so go by rough short steps.
        for rungs in range(min(int(np.log10(self.lam / lam) - 0.3), _RUNGS), 0, -1):
            self._minimize(lam * 10.0**rungs, _ROUGH)
        self._minimize(lam, 0.2 * self.tol)
        return self._result(lam)

    def _minimize(self, lam: float, tol: float) -> None:
        """Move until no row is on the wrong side of its kink by ``tol`` times the null loss."""
        self._rescale(lam)
        work = 0.0
        for _ in range(_ROUNDS):
            checkpoint()
            free_coef = self._free_coef()
            excess = self.residual - self.free @ free_coef
            rising = np.where(self.coef < self.box.high, excess, -np.inf)
            falling = np.where(self.coef > self.box.low, -excess, -np.inf)
            inside = np.flatnonzero(np.minimum(rising, falling) > -np.inf)
            noise = EPS * (self.size * np.abs(self.coef).sum() + self.null)
            threshold = max(tol * self.null, noise, 1e-300)
            worst = max(rising.max(), falling.max())
            if worst <= threshold:
                break
            rows = self._working_rows(inside, rising, falling, worst)
            before = self.coef[rows]
            pairs = self.constant or not len(self.kept)
            if pairs and work <= _PAIRS_PER_CUBE * len(inside) ** 3:
                work += len(rows) * self._exchange_pairs(rows, max(threshold, _GAIN * worst))
            else:
                self._walk_faces(rows, inside, excess[rows], max(threshold / 100, noise))
            self.coef[rows] = self.box.take(rows).snapped(self.coef[rows])
            change = before - self.coef[rows]
            loops.add_rows(self.residual, self.gram, rows[change != 0], change[change != 0])

    def _box(self, lam: float) -> Kinks:
        """Return the bounds of the coefficients."""
        return self.kinks._replace(low=self.kinks.low / lam, high=self.kinks.high / lam)

    def _rescale(self, lam: float) -> None:
        """Keep the dual variables ``lam * coef``, so that those on a bound stay there.

        Where few are on one the fit nearly interpolates, and the coefficients are what lasts.
        """
        target, box, ratio = self.kinks.target, self._box(lam), self.lam / lam
        floored, capped = self.coef <= self.box.low, self.coef >= self.box.high
        self.lam, self.box = lam, box
        held = np.count_nonzero(self.coef[floored | capped])
        if ratio > 1 and 10 * held <= np.count_nonzero(self.coef):
            return
        self.coef = np.where(capped, box.high, np.where(floored, box.low, ratio * self.coef))
        self.residual = target - ratio * (target - self.residual)
        if not 1e-3 < ratio < 1e3:  # rescaling would magnify the rounding of the residuals
            self.residual = target - self.gram @ self.coef

    def _free_coef(self) -> Array:
        if self.constant:
            return self.box.middle_shift(self.residual, self.coef) / self.free[0]
        if not len(self.kept):
            return np.zeros(0)
        return np.linalg.lstsq(self.free[self.face], self.residual[self.face])[0]

    def _working_rows(self, inside: Array, rising: Array, falling: Array, worst: float) -> Array:
        """Choose the rows inside the box, and those that most want to leave a bound each way."""
        chosen = np.zeros(len(rising), dtype=bool)
        chosen[inside] = chosen[self.face] = True
        count = 150 + len(inside) // 4
        for urge in (rising, falling):
            urge[inside] = -np.inf
            near = np.flatnonzero(urge > -_REACH * worst)
            if len(near) > count:
                near = near[np.argpartition(urge[near], -count)[-count:]]
            chosen[near] = True
        return np.flatnonzero(chosen & self.used)

    def _exchange_pairs(self, rows: Array, threshold: float) -> int:
        state = [part[rows] for part in (self.residual, self.coef, self.box.low, self.box.high)]
        if not self.constant:  # an unbounded partner with no effect lets each row move alone
            spare = (0.0, 0.0, -np.inf, np.inf)
            state = [np.append(part, extra) for part, extra in zip(state, spare, strict=True)]
        residual, coef, low, high = state
        block, factor = np.empty((len(coef), len(coef)), np.float32), 1 / self.size
        loops.gather(self.gram, rows, factor, block)
        block[len(rows) :] = block[:, len(rows) :] = 0.0
        residual, threshold = factor * residual, factor * threshold / 2
        steps = min(_PAIRS_PER_ROW * len(rows), 2**28 // len(rows))
        steps = loops.exchange_pairs(block, residual, coef, low, high, threshold, steps)
        self.coef[rows] = coef[: len(rows)]
        return steps + 1

    def _walk_faces(self, rows: Array, inside: Array, excess: Array, threshold: float) -> None:
        if self.constant or not len(self.kept):
            self.face = inside if len(inside) else self.face
        size, block, coef = len(self.face), np.empty((len(rows), len(rows))), self.coef[rows]
        loops.gather(self.gram, rows, 1.0, block)
        face = np.zeros(len(rows) + 1, dtype=np.int64)
        face[:size] = np.searchsorted(rows, self.face)
        room = min(len(rows), size + size // 2 + 200)
        factor, jitter = _factorize(block, face[:size], room, self.size)
        low, high, free = self.box.low[rows], self.box.high[rows], self.free[rows].T.copy()
        steps = min(4 * len(rows) + 20, 20 + 2**30 // (room * len(rows)))
        size = loops.walk_faces(
            block, excess, coef, low, high, free, factor, face, size, jitter, threshold, steps
        )
        self.coef[rows], self.face = coef, rows[face[:size]]

    def _result(self, lam: float) -> tuple[Array, Array, Array, float, float, float]:
        kept_coef, free_coef = self._free_coef(), np.zeros(self.width)
        residual, dual = self.residual - self.free @ kept_coef, lam * self.coef
        gap = self.kinks.slack(residual, dual) + abs(float(kept_coef @ (dual @ self.free)))
        penalty = float(dual @ (self.kinks.target - self.residual)) / 2
        free_coef[self.kept] = kept_coef + (self.origin / self.free[0] if self.constant else 0)
        df = float(np.count_nonzero((self.coef > self.box.low) & (self.coef < self.box.high)))
        return self.coef.copy(), free_coef, residual, gap, self.kinks.loss(residual) + penalty, df


def _independent(matrix: Array) -> Array:
    """Return the positions of a largest set of independent columns."""
    norms = np.linalg.norm(matrix, axis=0)
    if min(matrix.shape) <= 1:
        return np.flatnonzero(norms)[:1]
    unit = matrix / np.where(norms > 0, norms, 1)
    triangle, order = linalg.qr(unit, mode="r", pivoting=True)
    return np.sort(order[: np.count_nonzero(np.abs(triangle.diagonal()) > 1e-10)])


def _factorize(gram: Array, face: Array, room: int, size: float) -> tuple[Array, float]:
    """Return the face's upper Cholesky factor, with room to grow, and the jitter that it needed."""
    factor, m, jitter = np.empty((room, room)), len(face), 1e-13 * size
    while True:
        loops.gather(gram, face, 1.0, factor)
        factor[np.diag_indices(m)] += jitter
        if factorized(factor, m):
            return factor, jitter
        jitter *= 100
