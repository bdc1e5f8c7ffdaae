"""The search for what a kernel leaves open: bandwidths, the weights of terms, and the rank."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from hoerl.core.arrays import Array
from hoerl.design.points import BoundKernel
from hoerl.kernels.base import Kernel, Term, sum_of
from hoerl.kernels.general import Radial
from hoerl.spaces.kernel.attempts import Attempt

_GAIN = 1e-3  # of the score: a smaller improvement does not pay for another step
_SETBACK = 0.03  # how much worse a bandwidth may score without ending the scan of narrower ones
_WIDEST, _NARROWEST = 5, -10  # octaves from the usual distance between rows
_WEIGHT_OCTAVES = 3  # how far a term's weight moves while a bandwidth moves by one
_SWEEPS = 3

RANK_GAIN = 0.01  # what a doubling of the rank must gain


class Shapes:
    """The kernels that can be made from one: a vector of steps gives each.

    A step of 1 doubles a bandwidth that was left out, or multiplies a term's weight by 8.
    """

    def __init__(self, asked: BoundKernel, points: Array, weighs_terms: bool) -> None:
        self.typical = asked.with_typical_bandwidths(points)
        self.points = points
        self.open = [isinstance(a, Radial) and a.bandwidth is None for a in asked.kernel.atoms()]
        terms = len(asked.kernel.expand())
        self.bandwidths = sum(self.open)
        self.count = self.bandwidths + (terms - 1) * weighs_terms

    def kernel(self, steps: Array) -> BoundKernel:
        """Return the kernel at some steps: those of the bandwidths, then of terms but the first."""
        octaves, is_open = iter(steps[: self.bandwidths]), iter(self.open)

        def moved(atom: Any) -> Any:
            if not next(is_open):
                return atom
            return replace(atom, bandwidth=float(atom.bandwidth * 2 ** next(octaves)))

        kernel: Kernel = self.typical.kernel.map_atoms(moved)
        if self.count > self.bandwidths:
            factors = 2 ** (_WEIGHT_OCTAVES * np.r_[0.0, steps[self.bandwidths :]])
            terms = zip(kernel.expand(), factors, strict=True)
            kernel = sum_of(Term(float(term.scale * factor), term.atoms) for term, factor in terms)
        return replace(self.typical, kernel=kernel)

    def isolates(self, steps: Array) -> bool:
        """Return whether most rows have no neighbour left, so that narrowing further is useless."""
        kernel, points = self.kernel(steps), self.points
        some = points[:: len(points) // 64 + 1]
        own = np.sqrt(np.outer(kernel.diagonal(some), kernel.diagonal(points)))
        close = (kernel.gram(some, points) > 0.05 * own).sum(axis=1)
        return bool(np.median(close) <= 1)


class Walk:
    """A pattern search over shapes, which keeps only its best attempt."""

    def __init__(
        self, shapes: Shapes, attempt: Callable[[BoundKernel], Attempt], steps: Array | None = None
    ) -> None:
        self.shapes, self.attempt = shapes, attempt
        self.steps = np.zeros(shapes.count) if steps is None else steps
        self.best = attempt(shapes.kernel(self.steps))
        self.costs = {tuple(self.steps): self.best.cost}

    def _gain(self, steps: Array) -> float:
        """Try some steps, move there if they are better, and return what they gain."""
        before = self.best
        if tuple(steps) not in self.costs:
            tried = self.attempt(self.shapes.kernel(steps))
            self.costs[tuple(steps)] = tried.cost
            if tried.gain_over(before) > 0:
                self.best, self.steps = tried, steps
        return replace(before, cost=self.costs[tuple(steps)]).gain_over(before)

    def _follow(self, move: Array) -> bool:
        """Repeat a move while it gains, and return whether it did."""
        moved = False
        while (steps := self.steps + move).min() >= _NARROWEST and steps.max() <= _WIDEST:
            if not self._gain(steps) > _GAIN:
                break
            moved = True
        return moved

    def scan(self) -> "Walk":
        """Move all bandwidths together, by octaves.

        Fine detail shows only once the bandwidth is as fine, so narrowing goes on over a plateau.
        """
        together = 1.0 * (np.arange(self.shapes.count) < self.shapes.bandwidths)
        if together.any():
            for octave in range(-1, _NARROWEST - 1, -1):
                steps = octave * together
                if self._gain(steps) < -_SETBACK or self.shapes.isolates(steps):
                    break
            self._follow(together)
        return self

    def refine(self, *strides: float) -> "Walk":
        """Move one coordinate at a time, by each of the ``strides`` in turn."""
        for stride in strides:
            for _ in range(_SWEEPS):
                moves = stride * np.eye(self.shapes.count)
                if not sum(self._follow(-move) or self._follow(move) for move in moves):
                    break
        return self


def grow_rank(attempt: Callable[[int], Attempt], rank: int, most: int) -> tuple[Attempt, int]:
    """Double the rank until that stops paying; return the best attempt, and the rank it asked for.

    Gains shrink about geometrically, so a doubling that is not expected to pay is not tried.
    """
    best, expected, last = attempt(rank), np.inf, 0.0
    while rank < most and expected >= RANK_GAIN and best.left_out > 0:
        tried = attempt(min(2 * rank, most))
        gain = tried.gain_over(best)
        if gain > 0:
            best, rank = tried, min(2 * rank, most)
        expected, last = gain * (min(gain / last, 1.0) if last else 1.0), gain
    return best, rank
