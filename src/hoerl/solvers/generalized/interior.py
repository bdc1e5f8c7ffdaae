"""Any large sparse problem: Mehrotra's interior-point method, on sparse factors.

D b is split into its positive and negative parts, whose products with the room that the multipliers
have below ``lam`` and above ``-lam`` are driven to zero together.
"""

from collections.abc import Callable

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from hoerl.core.arrays import Array
from hoerl.core.parallel import checkpoint
from hoerl.penalties.generalized import Contrasts, Dual
from hoerl.solvers.generalized.damping import DAMPING, metric_of
from hoerl.solvers.hessians import ColumnHessian
from hoerl.solvers.quadratic import Quadratic

_MOST_STEPS, _PATIENCE = 200, 8
_GOAL = 1e-11
_PROBES = 64
_SIGNS = np.array([[1.0], [-1.0]])


class InteriorPoint:
    """Takes H as a sparse matrix plus ``sign`` times the square of a thin dense one."""

    def __init__(self, hessian: ColumnHessian, contrasts: Contrasts) -> None:
        self.hessian, self.contrasts, metric = hessian, contrasts, metric_of(hessian)
        features, matrix = hessian.features, contrasts.matrix
        square = sparse.diags_array(DAMPING * metric)
        if sparse.issparse(features):
            square, thin, self.sign = square + features @ features.T, hessian.shift[:, None], -1.0
        else:
            thin, self.sign = features, 1.0
        # Pivots are chosen by size, so give the features and the rows of D a size of 1.
        gain = 1 / np.sqrt(metric)
        self.gain = np.r_[gain, 1 / np.sqrt(matrix.power(2) @ gain**2)]
        scaling = sparse.diags_array(self.gain)
        self.system = scaling @ sparse.block_array([[square, matrix.T], [matrix, None]]) @ scaling
        self.thin = np.zeros((len(self.gain), thin.shape[1]), order="F")
        self.thin[: len(gain)] = thin * gain[:, None]
        # Dependent rows need damping too. Rows in echelon form are spared it: their condition can
        # be so poor that any damping would stall the method.
        self.in_echelon = len(np.unique(matrix.indices[matrix.indptr[:-1]])) == matrix.shape[0]

    def _inverse(self, softness: Array) -> Callable[[Array], Array]:
        """Return what solves [[H, D'], [D, -diag(softness)]] x = r."""
        p, floor = self.hessian.size, 0.0 if self.in_echelon else 1e-13
        diagonal = np.r_[np.zeros(p), softness * self.gain[p:] ** 2 + floor]
        system = sparse.csc_array(self.system - sparse.diags_array(diagonal))
        factor, thin = splu(system), self.thin
        solved = factor.solve(thin)
        small = linalg.lu_factor(self.sign * np.eye(thin.shape[1]) + thin.T @ solved)

        def roughly(right: Array) -> Array:
            x = factor.solve(right)
            return x - solved @ linalg.lu_solve(small, x @ thin, check_finite=False)

        def solve(right: Array) -> Array:
            x = roughly(right := right * self.gain)
            return (x + roughly(right - system @ x - thin @ (x @ thin) * self.sign)) * self.gain

        return solve

    def solve(
        self, quadratic: Quadratic, lam: float, coef: Array, multipliers: Array
    ) -> tuple[Array, Dual]:
        """Return the minimizer and its dual point. A guess at the second is of no use here."""
        contrasts, reach, (m, p) = self.contrasts, quadratic.reach, self.contrasts.matrix.shape
        bound, null = max(lam, 1e-100), quadratic.constant or 1.0
        parts = np.maximum(_SIGNS * (contrasts.matrix @ coef), 0)
        parts += parts.mean() + null / (bound * m)
        rooms, multipliers = np.full((2, m), bound), np.zeros(m)
        best, idle = (np.inf, coef, multipliers, np.zeros(m, dtype=bool)), 0
        for _ in range(_MOST_STEPS):
            checkpoint()
            descent = quadratic.descent(coef[None, :, None]).ravel()
            feasible, products = multipliers.clip(-lam, lam), float(np.vdot(parts, rooms))
            gap = contrasts.gap(coef, contrasts.unmatched(descent, feasible), feasible, lam, reach)
            idle = 0 if gap < 0.9 * best[0] or products > 1e-2 * gap else idle + 1
            if gap < best[0]:
                fused = (parts / parts.max() < rooms / bound).all(axis=0)
                best = gap, coef, feasible, fused
            if gap <= _GOAL * null or idle > _PATIENCE or not np.isfinite(gap):
                break
            force = contrasts.unmatched(descent, multipliers)
            split = parts[0] - parts[1] - contrasts.matrix @ coef
            move, change, step = self._direction(force, split, parts, rooms)
            coef, multipliers = coef + step * move[:p], multipliers + step * move[p:]
            parts, rooms = parts + step * change, rooms - step * _SIGNS * move[p:]
        return best[1], Dual(best[2], self._nullity(best[3]))

    def _nullity(self, fused: Array) -> float:
        """Return the dimension that fused rows leave: from random probes if they may depend."""
        rows = self.contrasts.matrix[np.flatnonzero(fused)]
        m, p = rows.shape
        if self.in_echelon or not m:
            return p - m
        gram = rows.T @ sparse.diags_array(1 / rows.power(2).sum(axis=1)) @ rows
        factor = splu(sparse.csc_array(sparse.eye_array(p) + 1e10 * gram))
        probes = np.random.default_rng(0).choice([-1.0, 1.0], (p, _PROBES))
        return round(float(np.square(factor.solve(probes)).sum()) / _PROBES)

    def _direction(
        self, force: Array, split: Array, parts: Array, rooms: Array
    ) -> tuple[Array, Array, float]:
        """Return the move of the coefficients and multipliers, that of the parts, and a step."""
        solve = self._inverse((parts / rooms).sum(axis=0))

        def towards(products: Array | float) -> tuple[Array, Array, Array, float]:
            wish = products / rooms - parts
            move = solve(np.r_[force, split + wish[0] - wish[1]])
            lost = _SIGNS * move[len(force) :]
            change = wish + parts * lost / rooms
            return move, change, lost, 1 / max(1.0, (lost / rooms).max(), (-change / parts).max())

        _, change, lost, step = towards(0.0)
        now, then = (parts * rooms).mean(), ((parts + step * change) * (rooms - step * lost)).mean()
        move, change, _, step = towards(now * max((then / now) ** 3, 1e-4) + step * change * lost)
        return move, change, 0.995 * step
