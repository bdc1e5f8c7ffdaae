"""Block descent for as long as it is cheaper than Newton's method."""

from itertools import pairwise
from typing import Any

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.parallel import checkpoint, thread_map
from hoerl.penalties.grouped import Grouped
from hoerl.solvers.groups.blocks import Blocks, aligned
from hoerl.solvers.groups.newton import polish
from hoerl.solvers.groups.sweeps import DEPTH, descend
from hoerl.solvers.hessians import Hessian
from hoerl.solvers.quadratic import Minimizer, Quadratic

_NEWTON_OVERHEAD = 4e6  # in multiplications of a sweep, as all work is counted here
_WORK_PER_CALL = 1e9  # Python regains control this often, for Ctrl-C
_LARGEST_NEWTON = 5000  # features
_ROUNDS = 100
_CHUNK = 16  # fits between exact certificates, over which rounding adds up
_WORTH_SPLITTING = 2e5  # multiplications in a sweep


class GroupMinimizer(Minimizer):
    """Minimizes a quadratic plus the group lasso, or finds a stationary point of a folded one."""

    regularizer: Grouped

    def __init__(self, hessian: Hessian, regularizer: Grouped) -> None:
        super().__init__(hessian, regularizer)
        self.blocks = Blocks(hessian, regularizer)

    def solve(self, quadratic: Quadratic, lams: Array, start: Array, tolerance: float) -> Array:
        tolerance = max(tolerance, 1e-15 * quadratic.constant)

        def follow(stretch: Array) -> Array:
            descent = _Descent(quadratic, self.regularizer, self.blocks, tolerance)
            return descent.follow(stretch, start)

        # Two stretches, whatever the number of threads, so that results never differ.
        large = start.size * self.blocks.width > _WORTH_SPLITTING
        split = large and len(lams) > 5 and self.regularizer.convex
        stretches = np.split(lams, [len(lams) // 2 + 1]) if split else [lams]
        return np.concatenate(thread_map(follow, stretches))


class _Descent:
    """Follows a stretch of path.

    A *fit* is the coefficients and their descent, turned, ordered and flattened for the sweeps.
    """

    def __init__(
        self, quadratic: Quadratic, penalty: Grouped, blocks: Blocks, tolerance: float
    ) -> None:
        self.quadratic, self.penalty, self.blocks = quadratic, penalty, blocks
        self.tolerance, self.stalled = tolerance, False
        self.order, starts = penalty.members
        self.places = np.argsort(self.order)
        order, (m, outputs) = self.order, quadratic.linear.shape
        unit, curvature = (np.repeat(a[order], outputs) for a in (blocks.unit, blocks.curvature))
        groups = (
            order.astype(np.uint64),
            starts.astype(np.uint64),
            unit,
            float(np.sqrt(quadratic.constant)) or 1.0,
            curvature,
            np.sqrt(penalty.totals(quadratic.reach**2)),
        )
        terms = (*penalty.profile(1.0), penalty.l1[order], penalty.l2[order])
        kind = blocks.data[0].dtype
        scratch = (
            np.zeros((2, (m + 3) * outputs)),
            aligned((outputs, blocks.width), kind),
            np.empty(len(penalty.strength)),
            *np.empty((2, DEPTH + 1, m * outputs)),
            np.empty((DEPTH, outputs * blocks.width), kind),
            np.empty((2 * DEPTH + 1, DEPTH)),
        )
        self.arrays = blocks.data, blocks.rows, groups, terms, scratch

    def follow(self, lams: Array, start: Array) -> Array:
        """Return the (L, m, K) minimizers."""
        path, fits = np.empty((len(lams), *start.shape)), np.empty((len(lams), 2, start.size))
        fits[0] = self._fits(start[None], self.quadratic.descent(start[None]))[0]
        # The first two moves are long, and all later guesses would inherit their rounding.
        for first, stop in pairwise([0, *range(2, len(lams), _CHUNK), len(lams)]):
            chunk = slice(first, stop)
            for i in range(first, stop):
                if i:
                    fits[i] = fits[i - 1]
                # A convex path goes on in a straight line, and so does its descent.
                last, step = lams[i - 2] - lams[i - 1] if i > 1 else 0.0, lams[i - 1] - lams[i]
                if self.penalty.convex and 0 < step < 2 * last:
                    fits[i] += step / last * (fits[i] - fits[i - 2])
                self._minimize(lams[i], fits[i], 1.0)
            # The sweeps only estimate the certificate.
            path[chunk] = self._coefficients(fits[chunk])
            gaps = self._certify(lams[chunk], path[chunk], fits[chunk])
            for i, gap in enumerate(gaps.tolist(), first):
                one = slice(i, i + 1)
                for strictness in (0.5, 0.1, 1e-2, 1e-4):
                    if gap <= self.tolerance:
                        break
                    self._minimize(lams[i], fits[i], strictness * self.tolerance / gap)
                    path[one] = self._coefficients(fits[one])
                    gap = self._certify(lams[one], path[one], fits[one])[0]
        return path

    def _minimize(self, lam: float, fit: Array, strictness: float) -> None:
        spent, outputs = 0.0, self.quadratic.linear.shape[1]
        for _ in range(_ROUNDS):
            checkpoint()
            used = np.count_nonzero(fit[0]) // outputs
            newton = _NEWTON_OVERHEAD + used**2 * (used + 600) * min(outputs, 3) / 3
            # After one stall, the next lam is likely to stall too.
            patience = newton / 8 if self.stalled else newton
            limits = float(strictness * self.tolerance), min(patience, _WORK_PER_CALL)
            settled, work = descend(*self.arrays, float(lam), fit, *limits)
            spent += work
            if settled:
                self.stalled = False
                return
            coef = self._coefficients(fit[None])
            if spent >= patience and used <= _LARGEST_NEWTON:
                coef = polish(self.quadratic, self.penalty, lam, coef[0])[None]
                spent, self.stalled = 0.0, True
            if self._certify(np.array([lam]), coef, fit[None])[0] <= self.tolerance:
                return

    def _certify(self, lams: Array, coef: Array, fits: Array) -> Array:
        """Return the gaps of (L, m, K) coefficients, and make ``fits`` exactly theirs."""
        descent = self.quadratic.descent(coef)
        fits[:] = self._fits(coef, descent)
        return self.quadratic.certify(self.penalty, coef, lams, descent)[1]

    def _fits(self, coef: Array, descent: Array) -> Array:
        both = _turned(self.blocks.turn, np.concatenate([coef, descent]))
        return both.take(self.order, axis=1).reshape(2, len(coef), -1).transpose(1, 0, 2)

    def _coefficients(self, fits: Array) -> Array:
        coef = fits[:, 0].reshape(len(fits), len(self.order), -1).take(self.places, axis=1)
        return _turned(self.blocks.back, coef)


def _turned(turn: Any, stack: Array) -> Array:
    if turn is None:
        return stack
    flat = turn @ stack.transpose(1, 0, 2).reshape(stack.shape[1], -1)
    return flat.reshape(len(flat), len(stack), -1).transpose(1, 0, 2)
