"""The problems of all folds side by side, so that one array operation serves every point."""

from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from hoerl.core.arrays import Array
from hoerl.design.rows import Rows
from hoerl.losses.smooth import SmoothLoss
from hoerl.penalties.separable import Separable
from hoerl.solvers.newton import ledger, passes
from hoerl.solvers.newton.lattice import loops
from hoerl.solvers.newton.lattice.sums import Sums, places
from hoerl.solvers.newton.objective import Evaluation, Objective


class Stack:
    """Arrays with a row for each problem. Points are flat; ``owner`` says whose each one is.

    Attributes
    ----------
    terms : ndarray of shape (F, 5, s)
        Each entry's l1, l2 and bounds, and its mean square, by which it is damped.
    blank : ndarray of shape (F, columns)
        What the ledger says of a point before its first trial.
    """

    def __init__(self, objectives: Sequence[Objective], tol: float) -> None:
        self.objectives, self.tol, first = objectives, tol, objectives[0]
        self.outputs = outputs = first.problem.outputs
        self.shape = 1 + len(first.columns), outputs
        self.folds = passes.fold_labels([objective.problem for objective in objectives])
        self.center = first.scaling.center
        self.shift = self.center - np.array([one.scaling.center for one in objectives])
        self.gain = np.array([one.scaling.gain for one in objectives])
        self.units = np.array([one.units[:, 0] for one in objectives]).repeat(outputs, axis=1)
        self.blank = np.array([ledger.blank(one, tol) for one in objectives])
        self.curvature = np.array([one.curvature for one in objectives])

        room = np.inf if first.has_intercept else 0.0
        self.terms = np.empty((len(objectives), 5, self.shape[0] * outputs))
        self.terms[..., :outputs] = np.array([0, 0, -room, room, 1])[:, None]
        for terms, one in zip(self.terms, objectives, strict=True):
            terms[:4, outputs:] = cast(Separable, one.regularizer).arrays
            terms[4, outputs:] = one.scaling.norm.repeat(outputs) ** 2
        nulls = np.array([one.null_point().ravel() for one in objectives])
        self.nulls = nulls.clip(self.terms[:, 2], self.terms[:, 3])

    def evaluate(
        self, rows: Rows, owner: Array, points: Array, curved: Array
    ) -> tuple[Evaluation, Array]:
        """Return the loss at some points, and packed Hessians at those that are marked."""
        gain, shift = self.gain[owner, None], self.shift[owner, None]
        coef = points.reshape(-1, *self.shape).swapaxes(1, 2).copy()
        coef[..., 1:] *= gain
        coef[..., 0] += np.vecdot(coef[..., 1:], shift)
        loss = cast(SmoothLoss, self.objectives[0].loss)
        sums = Sums(loss, self.center, self.folds, coef, owner, curved)
        weight, value, dispersion, gradient, packed = rows.sum_in_pieces(sums, sums.width)
        gradient /= weight[:, None, None]
        gradient[..., 1:] += shift * gradient[..., :1]
        gradient[..., 1:] *= gain
        gradient[..., 0] *= self.objectives[0].has_intercept
        gradient = gradient.swapaxes(1, 2).reshape(points.shape)
        if len(packed):
            packed = packed.reshape(int(curved.sum()), -1)
            packed /= weight[curved, None]
        return Evaluation(points, gradient, value / weight, dispersion / weight), packed

    def unpack(self, packed: Array, owner: Array, slots: Array, hessians: Array) -> None:
        """Store packed Hessians in some slots, each on its own problem's features."""
        shift, gain = (part[owner].repeat(self.outputs, 1) for part in (self.shift, self.gain))
        loops.unpack(packed, places(*self.shape), shift, gain, slots, hessians)

    def penalty(self, owner: Array, points: Array, lams: Array) -> Array:
        size, terms = np.abs(points), self.terms
        return lams * np.vecdot(size, terms[owner, 0] + 0.5 * terms[owner, 1] * size)

    def gap(self, owner: Array, at: Evaluation, lams: Array, penalty: Array) -> Array:
        shape = (-1, *self.shape)
        at = at._replace(points=at.points.reshape(shape), gradient=at.gradient.reshape(shape))
        gaps = [one.gap(at.at(own), lams[own], penalty[own]) for one, own in self._split(owner)]
        return np.concatenate(gaps)

    def _split(self, owner: Array) -> Iterator[tuple[Objective, slice]]:
        edges = np.searchsorted(owner, np.arange(len(self.objectives) + 1)).tolist()
        for objective, start, stop in zip(self.objectives, edges, edges[1:], strict=False):
            if start < stop:
                yield objective, slice(start, stop)
