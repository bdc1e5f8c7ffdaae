"""A path of group-penalized quadratics, each fit guessed from the two before it."""

from contextlib import nullcontext
from itertools import pairwise

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.parallel import blas_threads, thread_map
from hoerl.penalties.grouped import Grouped
from hoerl.solvers.groups.blocks import Blocks
from hoerl.solvers.groups.descent import Descent
from hoerl.solvers.hessians import Hessian
from hoerl.solvers.quadratic import Earlier, Minimizer, Quadratic

_BATCH = 21  # fits between exact certificates, over which rounding adds up
_FARTHEST = 10  # steps that a straight line is trusted for
_WORTH_SPLITTING = 1e5  # multiplications in a sweep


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
        path, scores = np.empty((len(lams), *start.shape)), np.empty((2, len(lams)))
        descents: dict[int, Descent] = {}

        def follow(lane: int, stretch: slice) -> None:
            if lane not in descents:
                descents[lane] = Descent(quadratic, self.regularizer, self.blocks)
            seeds = _seeds(lams[stretch.start], start, earlier if convex else None)
            found = _follow(descents[lane], quadratic, lams[stretch], tolerance, *seeds)
            path[stretch], scores[:, stretch] = found

        for batch in np.array_split(np.arange(len(lams)), -(-len(lams) // _BATCH)):
            first, stop = int(batch[0]), int(batch[-1]) + 1
            # Two stretches, whatever the number of threads, so that results never differ.
            work = (np.count_nonzero(start) + start.size / 8) * self.blocks.width
            splits = self.alone and convex and work > _WORTH_SPLITTING and len(batch) > 5
            edges = [first, (first + stop + 3) // 2, stop] if splits else [first, stop]
            stretches = enumerate(slice(*ends) for ends in pairwise(edges))
            # Once woken, the threads of BLAS would spin in the way of later stretches.
            with blas_threads(1) if len(batch) > 1 else nullcontext():
                thread_map(lambda stretch: follow(*stretch), stretches)
            start, earlier = path[stop - 1], (lams[:stop], path[:stop])
        return path, scores[0], scores[1]


def _follow(
    descent: Descent,
    quadratic: Quadratic,
    lams: Array,
    tolerance: float,
    seeded: Array,
    seeds: Array,
) -> tuple[Array, Array]:
    """Return the (L, m, K) minimizers, and q over the gaps, going on from fits at ``seeded``."""
    path, scores = np.empty((len(lams), *seeds.shape[1:])), np.empty((2, len(lams)))
    ahead, known = len(seeds), np.append(seeded, lams).tolist()
    every = np.empty((len(known), 2, seeds[0].size))
    every[:ahead], fits = descent.fits(seeds, quadratic.descent(seeds)), every[ahead:]

    def certify(some: slice) -> None:
        path[some] = descent.restored(fits[some, 0])
        scores[:, some] = descent.certify(quadratic, lams[some], path[some], fits[some])

    for i, lam in enumerate(known[ahead:]):
        # A convex path goes on in a straight line, and so does its descent.
        a, b = (0, ahead - 1) if i < 2 else (ahead + i - 2, ahead + i - 1)
        fits[i], step = every[ahead + i - 1], known[ahead + i - 1] - lam
        if descent.penalty.convex and abs(step) < _FARTHEST * (known[a] - known[b]):
            fits[i] += step / (known[a] - known[b]) * (every[b] - every[a])
        descent.improve(quadratic, lam, fits[i], tolerance)
        if i == 1 == ahead and len(lams) > 4:
            certify(slice(2))  # these moves were long, and all guesses would inherit their rounding
    certify(slice(None))  # the sweeps only estimate the gap
    for i, lam in enumerate(known[ahead:]):
        for strictness in (0.5, 0.1, 1e-2, 1e-4):
            if scores[1, i] <= tolerance:
                break
            descent.improve(
                quadratic, lam, fits[i], tolerance, strictness * tolerance / scores[1, i]
            )
            certify(slice(i, i + 1))
    return path, scores


def _seeds(lam: float, start: Array, earlier: Earlier) -> tuple[Array, Array]:
    """Return the values and the fits from which to go on to ``lam``: two near ones, or a start."""
    if earlier is not None:
        above = max(int(np.count_nonzero(earlier[0] >= lam)), 2)
        lams, coef = (part[above - 2 : above] for part in earlier)
        if len(lams) == 2 and abs(lams[1] - lam) < _FARTHEST * (lams[0] - lams[1]):
            return lams, coef
    return np.array([lam]), start[None]
