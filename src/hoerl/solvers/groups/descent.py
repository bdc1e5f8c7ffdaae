"""Block descent at one ``lam``, for as long as it is cheaper than Newton's method."""

from typing import Any

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.parallel import checkpoint
from hoerl.penalties.grouped import Grouped
from hoerl.solvers.groups.blocks import Blocks, aligned
from hoerl.solvers.groups.newton import polish
from hoerl.solvers.groups.sweeps import DEPTH, descend
from hoerl.solvers.quadratic import Quadratic

_NEWTON_OVERHEAD = 4e6  # in multiplications of a sweep, as all work is counted here
_WORK_PER_CALL = 1e9  # Python regains control this often, for Ctrl-C
_LARGEST_NEWTON = 5000  # features
_ROUNDS = 100
_MOST_IDLE = 8  # rounds without gain, after which the tolerance is taken to lie below rounding
_ROUNDING = 1e-14


class Descent:
    """One thread's room to sweep, for quadratics of about the size of a given one.

    A *fit* is the coefficients and their descent, turned, ordered and flattened for the sweeps.
    """

    def __init__(self, quadratic: Quadratic, penalty: Grouped, blocks: Blocks) -> None:
        self.penalty, self.blocks, self.stalled = penalty, blocks, False
        (order, starts), (m, outputs) = penalty.members, quadratic.linear.shape
        unit, curvature = (np.repeat(a[order], outputs) for a in (blocks.unit, blocks.curvature))
        steepest = np.maximum.reduceat(curvature, starts[:-1] * outputs)
        groups = (
            order.astype(np.uint64),
            starts.astype(np.uint64),
            unit,
            float(np.sqrt(quadratic.constant)) or 1.0,
            curvature,
            steepest,
            steepest == np.minimum.reduceat(curvature, starts[:-1] * outputs),
            np.sqrt(penalty.totals(quadratic.reach**2)),
        )
        terms = (*penalty.profile(1.0), penalty.l1[order], penalty.l2[order])
        kind = blocks.data[0].dtype
        scratch = (
            np.zeros((3, (m + 3) * outputs)),
            aligned((outputs, blocks.width), kind),
            np.empty(len(penalty.strength)),
            np.empty((DEPTH, m * outputs)),
            np.empty((DEPTH, m * outputs), kind),
            np.empty((DEPTH, outputs * blocks.width), kind),
            np.empty((2 * DEPTH + 1, DEPTH)),
        )
        self.arrays = blocks.data, blocks.rows, groups, terms, scratch

    def improve(
        self, quadratic: Quadratic, lam: float, fit: Array, tolerance: float, share: float = 1.0
    ) -> None:
        """Go on until the gap is within ``tolerance``, or its estimate within a share of that."""
        spent, idle, lowest, least = 0.0, 0, np.inf, np.inf
        for _ in range(_ROUNDS):
            checkpoint()
            limits = float(share * tolerance), min(self._patience(fit), _WORK_PER_CALL)
            settled, work = descend(*self.arrays, float(lam), fit, *limits)
            spent += work
            if settled:
                self.stalled = False
                return
            coef = self.restored(fit[:1])
            if spent >= self._patience(fit):
                coef = polish(quadratic, self.penalty, lam, coef[0])[None]
                spent, self.stalled = 0.0, True
            (value,), (gap,) = self.certify(quadratic, lams := np.array([lam]), coef, fit[None])
            value += self.penalty.value(coef, lams)[0]
            gained = gap < 0.9 * least or value < lowest - _ROUNDING * quadratic.constant
            idle, lowest, least = 0 if gained else idle + 1, min(lowest, value), min(least, gap)
            if gap <= tolerance or idle == _MOST_IDLE:
                return

    def _patience(self, fit: Array) -> float:
        """Return the work of Newton's method, or less if the last ``lam`` took that."""
        outputs = fit.shape[1] // len(self.blocks.unit)
        used = int(np.count_nonzero(fit[0])) // outputs
        newton = _NEWTON_OVERHEAD + used**2 * (used + 600) * min(outputs, 3) / 3
        return np.inf if used > _LARGEST_NEWTON else newton / 8 if self.stalled else newton

    def certify(
        self, quadratic: Quadratic, lams: Array, coef: Array, fits: Array
    ) -> tuple[Array, Array]:
        """Return q and the gaps of (L, m, K) coefficients, and make ``fits`` exactly theirs."""
        descent = quadratic.descent(coef)
        fits[:] = self.fits(coef, descent)
        return quadratic.certify(self.penalty, coef, lams, descent)

    def fits(self, coef: Array, descent: Array) -> Array:
        """Return the fits of (L, m, K) coefficients and descents."""
        both = _turned(self.blocks.turn, np.stack([coef, descent], axis=1))
        return both.take(self.penalty.members[0], axis=2).reshape(len(coef), 2, -1)

    def restored(self, vectors: Array) -> Array:
        """Return one half of some fits with shape (L, m, K), in the features' own terms."""
        places = self.blocks.places
        return _turned(
            self.blocks.back, vectors.reshape(len(vectors), len(places), -1).take(places, axis=1)
        )


def _turned(turn: Any, stack: Array) -> Array:
    if turn is None:
        return stack
    moved = stack.swapaxes(0, -2)
    return (turn @ moved.reshape(len(moved), -1)).reshape(moved.shape).swapaxes(0, -2)
