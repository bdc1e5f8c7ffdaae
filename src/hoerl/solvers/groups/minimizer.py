"""Block descent for as long as it is cheaper than Newton's method."""

from typing import Any

import numpy as np
from scipy import sparse

from hoerl.core.arrays import Array
from hoerl.core.parallel import checkpoint
from hoerl.penalties.grouped import Grouped, row_products
from hoerl.solvers.groups.blocks import blocks_of
from hoerl.solvers.groups.newton import polish
from hoerl.solvers.groups.sweeps import descend
from hoerl.solvers.hessians import GramHessian, Hessian
from hoerl.solvers.quadratic import Minimizer, Quadratic

_NEWTON_OVERHEAD = 4e6  # in multiplications of a sweep, as all work is counted here
_WORK_PER_CALL = 1e9  # Python regains control this often, for Ctrl-C
_LARGEST_NEWTON = 5000  # features
_ROUNDS = 100
_CACHED = 250_000  # numbers


class GroupMinimizer(Minimizer):
    """Minimizes a quadratic plus the group lasso, or finds a stationary point of a folded one."""

    regularizer: Grouped

    def __init__(self, hessian: Hessian, regularizer: Grouped) -> None:
        super().__init__(hessian, regularizer)
        self.blocks, self.exact = blocks_of(hessian, regularizer), _storage(hessian)
        (values, _, *rest), rows = self.exact
        # Sweeps are bound by memory, and single precision seldom shows in the certificate.
        narrow = len(values) > _CACHED and rows is None and not isinstance(hessian, GramHessian)
        self.quick = ((values, values.astype(np.float32), *rest), rows) if narrow else self.exact

    def solve(self, quadratic: Quadratic, lams: Array, start: Array, tolerance: float) -> Array:
        penalty, tolerance = self.regularizer, max(tolerance, 1e-15 * quadratic.constant)
        self.quadratic, self.linear = quadratic, np.array(quadratic.linear.T, order="C")
        reach = np.sqrt(penalty.totals(quadratic.reach**2))
        self.groups = (*penalty.members, *self.blocks, reach)
        path = np.empty((len(lams), *start.shape))
        stalled = False
        for i, lam in enumerate(lams):
            guess = self._predict(lams[: i + 1], path[:i]) if i else start
            path[i], stalled = self._minimize(self.quick, lam, guess, tolerance, 1.0, stalled)
        # The sweeps only estimate the certificate.
        gaps = quadratic.certify(penalty, path, lams)[1]
        for i in np.flatnonzero(gaps > tolerance).tolist():
            for strictness in (0.3 * tolerance / gaps[i], 1e-2, 1e-4, 1e-6):
                path[i] = self._minimize(self.exact, lams[i], path[i], tolerance, strictness)[0]
                if self._is_certified(lams[i], path[i], tolerance):
                    break
        return path

    def _predict(self, lams: Array, path: Array) -> Array:
        """Continue a convex path in a straight line, stopping what would pass through zero."""
        last = path[-1]
        if len(path) < 2 or not self.regularizer.convex:
            return last
        if not 0 < lams[-2] - lams[-1] < 2 * (lams[-3] - lams[-2]):
            return last
        guess = last + (lams[-1] - lams[-2]) / (lams[-2] - lams[-3]) * (last - path[-2])
        group, agreement = self.regularizer.group, row_products(guess, last)
        kept = (np.bincount(group, agreement) > 0)[group] & (agreement != 0)
        return guess * kept[:, None]

    def _minimize(
        self,
        storage: tuple,
        lam: float,
        start: Array,
        tolerance: float,
        strictness: float,
        stalled: bool = False,
    ) -> tuple[Array, bool]:
        """Return the fit, and whether it took Newton's method."""
        penalty, coef = self.regularizer, np.array(start.T, order="C")
        terms = (*penalty.profile(lam), lam * penalty.l1, lam * penalty.l2)
        data, rows = storage
        problem = (data, rows, self.groups, terms, self.linear)
        spent = 0.0
        for _ in range(_ROUNDS):
            checkpoint()
            used = np.count_nonzero(coef) // len(coef)
            newton = _NEWTON_OVERHEAD + used**2 * (used + 600) * min(len(coef), 3) / 3
            # After one stall, the next lam is likely to stall too.
            patience = newton / 8 if stalled else newton
            allowance = min(patience, _WORK_PER_CALL)
            settled, work = descend(*problem, coef, strictness * tolerance, allowance)
            spent += work
            if settled:
                break
            if spent >= patience and used <= _LARGEST_NEWTON:
                coef[:] = polish(self.quadratic, penalty, lam, coef.T).T
                spent, stalled = 0.0, True
            if self._is_certified(lam, coef.T, tolerance):
                return coef.T, stalled
        return coef.T, False

    def _is_certified(self, lam: float, coef: Array, tolerance: float) -> bool:
        gap = self.quadratic.certify(self.regularizer, coef[None], np.array([lam]))[1]
        return bool(gap[0] <= tolerance)


def _storage(hessian: Any) -> tuple[tuple, Array | None]:
    """Return the arrays through which sweeps read a Hessian."""
    no_starts, none = np.empty(0, dtype=np.uint64), np.empty(0, dtype=np.float32)
    if isinstance(hessian, GramHessian):
        return (
            hessian.matrix.ravel(),
            none,
            no_starts,
            np.zeros(hessian.size),
            hessian.size,
            True,
        ), None
    S, rest = hessian.features, (hessian.shift, hessian.features.shape[1], False)
    if sparse.issparse(S):
        return (S.data, none, S.indptr.astype(np.uint64), *rest), S.indices.astype(np.uint32)
    return (S.ravel(), none, no_starts, *rest), None
