"""The simplex method on the rows near their kinks.

Far from its kink a row's loss is linear, so it enters through a gradient alone. A round pivots on
the nearest rows while the fit stays within their reach, then looks at all rows again. It stands
only if the rows that crossed unseen cost less than it gained.
"""

from dataclasses import replace

import numpy as np

from hoerl.core.arrays import Array, row_blocks
from hoerl.core.parallel import checkpoint
from hoerl.penalties.separable import Separable
from hoerl.solvers.kinked import pivots
from hoerl.solvers.kinked.kinks import Kinks
from hoerl.solvers.kinked.pivots import HELD, PINNED, Basis, NearRows, Terms
from hoerl.solvers.kinked.task import Answer, Method, Task

_ROUNDS = 5000
_FALSE_ENDS = 100  # so many rounds that end on a surprise mean that rounding is in control
_NEAR_NUMBERS = 2**21  # at most about this many numbers of X are held dense
_PILOT_SHARE, _SMALLER_SHARE, _COPIED_NUMBERS = 8, 16, 2**21  # the second where the copy is large


class Simplex(Method):
    """Minimize a kinked loss plus a separable penalty exactly, on a changing set of columns.

    Within, columns have about unit size and the targets are nudged so that no ties remain.
    Answers are for the task as given.
    """

    name = "simplex"

    def __init__(self, task: Task, coef: Array, dual: Array) -> None:
        features, kinks, penalty = task.features, task.kinks, task.penalty
        assert isinstance(penalty, Separable)
        # Powers of two change no digits, so a coefficient that ends on a bound is exactly on it.
        self.task, self.unit = task, 2.0 ** np.round(np.log2(np.append(task.spread, 1.0)))
        self.features = replace(features, gain=features.gain / self.unit[:-1])
        self.terms = Terms(
            np.append(penalty.l1, 0.0) / self.unit,
            np.append(penalty.l2, 0.0) / self.unit**2,
            np.append(penalty.lower, -np.inf) * self.unit,
            np.append(penalty.upper, np.inf) * self.unit,
        )
        self.nudge = min(1e-9, max(1e-3 * task.tol, 1e-12)) * task.scale
        noise = np.random.default_rng(0).uniform(-self.nudge, self.nudge, len(kinks.target))
        self.kinks = kinks._replace(target=kinks.target + noise)
        self.used = np.flatnonzero(kinks.used)
        self.growth = 1.0  # of the number of near rows, over the least
        self._look_at(np.flatnonzero(coef[:-1]))
        self._restart((coef * self.unit)[self.slots])

    def minimize(self, lam: float, columns: Array) -> Answer:
        self._focus(columns)
        strays, ends, trust = 0, 0, 1.0
        for _ in range(_ROUNDS):
            checkpoint()
            status, stands = self._round(lam, trust)
            ends += status in (pivots.OPTIMAL, pivots.DRIFTED)
            if (status == pivots.OPTIMAL and stands is None) or ends > _FALSE_ENDS:
                break
            trust = min(1.0, 2 * trust) if stands is not False else trust / 4
            if status == pivots.DRIFTED:
                self._restart(self.basis.coef)
            elif status == pivots.STRAYED or stands is False:
                strays, self.growth = strays + 1, min(4 * self.growth, len(self.used))
                if strays == 2 and self._is_tall:
                    self._restart(self._pilot(lam))
                    self.growth = 4.0
            else:
                self.growth = max(1.0, self.growth / 2)
        self.growth = max(1.0, self.growth / 2) if not strays else self.growth
        return self._answer()

    @property
    def _is_tall(self) -> bool:
        n, p = len(self.used), len(self.slots)
        return n > 100 * p and n * p > 2**19

    def _pilot(self, lam: float) -> Array:
        """Return the solution on a sample of the rows, which is a cheap start."""
        task, kinks = self.task, self.task.kinks
        n, fitting = len(self.used), _COPIED_NUMBERS // task.features.design.shape[1]
        count = min(n // _PILOT_SHARE, max(n // _SMALLER_SHARE, fitting))
        rows = np.sort(np.random.default_rng(0).choice(self.used, count, replace=False))
        target, low, high = kinks.take(rows)
        factor = (kinks.high - kinks.low).sum() / (high - low).sum()
        sample = Kinks(target, factor * low, factor * high)
        task = replace(task, features=task.features.rows(rows), kinks=sample)
        coef = self._spread_out(self.basis.coef)
        coef = Simplex(task, coef, np.zeros(count)).minimize(lam, self.slots[:-1])[0]
        return (coef * self.unit)[self.slots]

    def _spread_out(self, coef: Array) -> Array:
        """Return the coefficients of all columns in the task's units, given those of the slots."""
        whole = np.zeros(len(self.unit))
        whole[self.slots] = coef
        return whole / self.unit

    def _look_at(self, columns: Array) -> None:
        self.slots = np.append(columns, len(self.unit) - 1)
        self.view = self.features.take(columns)
        self.view_terms = Terms(*(array[self.slots] for array in self.terms))
        self.all_rows: Array | None = None
        self.closeness: Array | None = None

    def _restart(self, coef: Array) -> None:
        """Hold every coefficient where it is."""
        p = len(coef)
        coef = np.clip(coef, self.view_terms.lower, self.view_terms.upper)
        self.residual = self.kinks.target - self.view.times(coef)
        self.side = np.where(self.residual > 0, np.int8(1), np.int8(-1))
        self.basis = Basis(
            coef, np.zeros(p), np.zeros(p), np.eye(p), np.full(p, HELD), np.arange(p)
        )
        self.slopes = np.zeros(p)

    def _focus(self, columns: Array) -> None:
        """Drop columns that are held at zero and add others, keeping the basis."""
        old, (coef, sign, _, edges, kind, member) = self.slots, self.basis
        wanted = np.zeros(len(self.unit), dtype=bool)
        wanted[columns] = True
        wanted[old[sign != 0]] = wanted[old[coef != 0]] = wanted[-1] = True
        if np.array_equal(np.flatnonzero(wanted), old):
            return
        self._look_at(np.flatnonzero(wanted[:-1]))
        p, stays, place = len(self.slots), wanted[old], np.cumsum(wanted)[old] - 1
        held = kind == HELD
        kept = ~held | stays[np.where(held, member, 0)]
        member = np.where(held, place[np.where(held, member, 0)], member)[kept]
        kind, count = kind[kept], np.count_nonzero(kept)
        wanted[old] = False
        added = np.flatnonzero(wanted[self.slots])

        basis = Basis(
            coef=np.zeros(p),
            sign=np.zeros(p),
            gradient=np.zeros(p),
            edges=np.zeros((p, p)),
            kind=np.append(kind, np.full(len(added), HELD)),
            member=np.append(member, added),
        )
        basis.coef[place[stays]], basis.sign[place[stays]] = coef[stays], sign[stays]
        basis.edges[:count, place[stays]] = edges[kept][:, stays]
        pinned = np.flatnonzero(kind == PINNED)
        entries = self.view.dense(member[pinned])[:, added]
        basis.edges[count:] = -entries.T @ basis.edges[pinned]
        basis.edges[np.arange(count, p), added] = 1.0
        self.basis, self.slopes = basis, np.zeros(p)
        if np.any((self.view_terms.lower[added] > 0) | (self.view_terms.upper[added] < 0)):
            self._restart(basis.coef)

    def _near(self) -> tuple[Array, Array, float]:
        """Return the rows nearest their kinks, their features, and how far f may safely move."""
        n, p = len(self.used), len(self.slots)
        least = 3 * p + 100 + n // (p + 10)
        count = int(min(least * self.growth, max(_NEAR_NUMBERS // p, 50 * p)))
        if 2 * count >= n or n * p < 2**16:
            if self.all_rows is None:
                self.all_rows = self.view.dense(self.used)
            return self.used, self.all_rows, np.inf
        self.all_rows = None
        if self.closeness is None:
            # f moves most in long rows. A few random projections estimate their lengths.
            probes = np.random.default_rng(0).standard_normal((p, 6))
            squares = np.empty(len(self.side), dtype=np.float32)
            for block in row_blocks(len(squares), p, least=2**15):
                images = self.view.rows(block).times(probes)
                squares[block] = np.einsum("ij,ij->i", images, images)
            squares = squares[self.used]
            self.closeness = 1 / np.sqrt(0.5 + 0.5 * squares / (squares.mean() or 1.0))
        distance = self.residual[self.used]
        distance *= self.side[self.used] * self.closeness
        radius = max(float(np.partition(distance, count)[count]), 0.0)
        rows = self.used[distance <= radius]
        return rows, self.view.dense(rows), radius

    def _duals(self) -> Array:
        """Return the duals of the rows that are not pinned, and 0 for those that are."""
        dual = (self.side > 0) * self.kinks.high
        dual += (self.side < 0) * self.kinks.low
        return dual

    def _round(self, lam: float, trust: float) -> tuple[int, bool | None]:
        """Return why the pivots ended, and whether they stand: None if no row crossed unseen."""
        rows, X, radius = self._near()
        basis = Basis(*map(np.copy, self.basis)) if radius < np.inf else self.basis
        np.copysign(basis.sign, basis.coef, out=basis.sign, where=basis.coef != 0)
        basis.gradient[:] = -self.view.transpose_times(self._duals())
        pinned = basis.kind == PINNED
        basis.member[pinned] = np.searchsorted(rows, basis.member[pinned])
        _, low, high = self.kinks
        near = NearRows(X, self.residual[rows], self.side[rows] * 1.0, low[rows], high[rows])
        m, p = X.shape
        steps = min(6 * p + 50, 20 + 2**31 // (p * (m + 4 * p)))
        status, fall = pivots.descend(
            basis, near, self.view_terms, lam, trust * radius / 2, steps, self.slopes
        )
        pinned = basis.kind == PINNED
        basis.member[pinned] = rows[basis.member[pinned]]

        residual, side = self.view.times(-basis.coef), self.side.copy()
        residual += self.kinks.target
        side[rows] = near.side
        crossed = np.flatnonzero(side * residual < 0)
        surprise = (high[crossed] - low[crossed]) @ np.abs(residual[crossed])
        negligible = surprise <= 1e-5 * self.nudge
        if not negligible and surprise > fall and radius < np.inf:
            return status, False
        if not negligible:
            side[crossed] *= -1
        self.basis, self.residual, self.side = basis, residual, side
        return status, None if negligible else True

    def _answer(self) -> Answer:
        """Put the pinned rows on their true targets."""
        basis, (_, low, high) = self.basis, self.kinks
        pinned = basis.kind == PINNED
        rows = basis.member[pinned]
        dual, misfit = self._duals(), np.zeros(len(pinned))
        dual[rows] = np.clip(self.slopes[pinned], low[rows], high[rows])
        misfit[pinned] = self.residual[rows] + (
            self.task.kinks.target[rows] - self.kinks.target[rows]
        )
        coef = basis.coef + misfit @ basis.edges
        coef[np.abs(coef) < 1e-5 * np.abs(coef - basis.coef)] = 0.0  # all of it was the nudge
        coef = np.clip(coef, self.view_terms.lower, self.view_terms.upper)
        return self._spread_out(coef), self.task.kinks.target - self.view.times(coef), dual
