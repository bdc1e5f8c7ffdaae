"""A path of group-penalized quadratics, each fit guessed from the two before it."""

from itertools import pairwise

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.parallel import thread_map
from hoerl.penalties.grouped import Grouped
from hoerl.solvers.groups.blocks import Blocks
from hoerl.solvers.groups.descent import Descent
from hoerl.solvers.hessians import Hessian
from hoerl.solvers.quadratic import Earlier, Minimizer, Quadratic

_CHUNK = 16  # fits between exact certificates, over which rounding adds up
_FARTHEST = 10  # steps that a straight line is trusted for
_WORTH_SPLITTING = 2e5  # multiplications in a sweep


class GroupMinimizer(Minimizer):
    """Minimizes a quadratic plus the group lasso, or finds a stationary point of a folded one."""

    regularizer: Grouped

    def __init__(self, hessian: Hessian, regularizer: Grouped) -> None:
        super().__init__(hessian, regularizer)
        self.blocks = Blocks(hessian, regularizer)

    def solve(self, quadratic: Quadratic, lams: Array, start: Array, tolerance: float) -> Array:
        return self.resume(quadratic, lams, start, tolerance, None)[0]

    def resume(
        self, quadratic: Quadratic, lams: Array, start: Array, tolerance: float, earlier: Earlier
    ) -> tuple[Array, Array, Array]:
        tolerance, convex = max(tolerance, 1e-15 * quadratic.constant), self.regularizer.convex

        def follow(stretch: Array) -> tuple[Array, Array, Array]:
            seeds = _seeds(stretch[0], start, earlier if convex else None)
            return self._follow(quadratic, stretch, tolerance, *seeds)

        # Two stretches, whatever the number of threads, so that results never differ.
        if not (convex and len(lams) > 5 and start.size * self.blocks.width > _WORTH_SPLITTING):
            return follow(lams)
        stretches = thread_map(follow, np.split(lams, [len(lams) // 2 + 1]))
        coef, values, gaps = map(np.concatenate, zip(*stretches, strict=True))
        return coef, values, gaps

    def _follow(
        self, quadratic: Quadratic, lams: Array, tolerance: float, seeded: Array, seeds: Array
    ) -> tuple[Array, Array, Array]:
        """Return the (L, m, K) minimizers, q and the gaps, going on from fits at ``seeded``."""
        descent, ahead = Descent(quadratic, self.regularizer, self.blocks), len(seeds)
        path, scores = np.empty((len(lams), *seeds.shape[1:])), np.empty((2, len(lams)))
        every, known = np.empty((ahead + len(lams), 2, seeds[0].size)), np.append(seeded, lams)
        every[:ahead], fits = descent.fits(seeds, quadratic.descent(seeds)), every[ahead:]

        def certify(some: slice) -> None:
            path[some] = descent.restored(fits[some, 0])
            scores[:, some] = descent.certify(quadratic, lams[some], path[some], fits[some])

        # The first two moves are long, and many later guesses would inherit their rounding.
        for first, stop in pairwise([0, *range(2, len(lams) - 8, _CHUNK), len(lams)]):
            for i in range(first, stop):
                # A convex path goes on in a straight line, and so does its descent.
                a, b = (0, ahead - 1) if i < 2 else (ahead + i - 2, ahead + i - 1)
                fits[i], step = every[ahead + i - 1], known[ahead + i - 1] - lams[i]
                if self.regularizer.convex and abs(step) < _FARTHEST * (known[a] - known[b]):
                    fits[i] += step / (known[a] - known[b]) * (every[b] - every[a])
                descent.improve(quadratic, lams[i], fits[i], tolerance)
            certify(slice(first, stop))  # the sweeps only estimate the gap
            for i in range(first, stop):
                for strictness in (0.5, 0.1, 1e-2, 1e-4):
                    if scores[1, i] <= tolerance:
                        break
                    share = strictness * tolerance / scores[1, i]
                    descent.improve(quadratic, lams[i], fits[i], tolerance, share)
                    certify(slice(i, i + 1))
        return path, scores[0], scores[1]


def _seeds(lam: float, start: Array, earlier: Earlier) -> tuple[Array, Array]:
    """Return the values and the fits from which to go on to ``lam``: two near ones, or a start."""
    if earlier is not None:
        above = max(int(np.count_nonzero(earlier[0] >= lam)), 2)
        lams, coef = (part[above - 2 : above] for part in earlier)
        if len(lams) == 2 and abs(lams[1] - lam) < _FARTHEST * (lams[0] - lams[1]):
            return lams, coef
    return np.array([lam]), start[None]
