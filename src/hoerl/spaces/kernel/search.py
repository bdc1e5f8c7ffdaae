"""The search for what a kernel leaves open: bandwidths, the weights of terms, and the rank."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np

from hoerl.core.arrays import Array
from hoerl.design.points import BoundKernel
from hoerl.design.rows import Block
from hoerl.kernels.base import Kernel, Term, sum_of
from hoerl.kernels.general import Radial
from hoerl.spaces.kernel.attempts import Attempt

_SETBACK = 0.03  # how much worse a bandwidth may score without ending the scan of narrower ones
_WIDEST, _NARROWEST = 5, -10  # octaves from the usual distance between rows
# Few landmarks favour wide bandwidths by chance, and those make every later fit ill conditioned.
_WIDEST_WHILE_GROWING = 1
_WEIGHT_OCTAVES = 3  # how far a term's weight moves while a bandwidth moves by one
_SWEEPS = 3
# Scores stall between whole degrees of a smooth kernel's polynomials, so the first steps are long.
_RANKS = (128, 256, 512, 1024, 1536, 2048, 3072, 4096)
_CHEAP_RANK = 512  # beyond it, a rank must gain in proportion to its size

# The share of the score that a step must gain, so as not to chase noise. Widening past the usual
# distance must gain more: such fits swing far out at outlying rows, which few held-out rows show.
_STEP_GAIN, _WIDENING_GAIN = 0.003, 0.01
_LAM_STEP, _MOST_SHIFTS = 3.0, 6  # of a short grid


class Shapes:
    """The kernels that can be made from one: a vector of steps gives each.

    A step of 1 doubles a bandwidth that was left out, or multiplies a term's weight by 8.
    """

    def __init__(self, asked: BoundKernel, block: Block, weighs_terms: bool) -> None:
        self.points = np.empty((0, 0)) if asked.coding is None else asked.points(block.design)
        self.typical = asked.with_typical_bandwidths(self.points, block.weights)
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
        self,
        shapes: Shapes,
        attempt: Callable[[BoundKernel], Attempt],
        steps: Array | None = None,
        widest: float = _WIDEST,
    ) -> None:
        self.shapes, self.attempt = shapes, attempt
        self.steps = np.zeros(shapes.count) if steps is None else steps
        self.best = attempt(shapes.kernel(self.steps))
        self.tried = {tuple(self.steps)}
        self.together = 1.0 * (np.arange(shapes.count) < shapes.bandwidths)
        self.highest = np.where(self.together, widest, _WIDEST)

    def _try(self, steps: Array) -> float:
        """Return what some steps gain, and move there if that is enough. Known ones gain 0."""
        if tuple(steps) in self.tried or steps.min() < _NARROWEST or (steps > self.highest).any():
            return 0.0
        self.tried.add(tuple(steps))
        attempt = self.attempt(self.shapes.kernel(steps))
        gain = attempt.gain_over(self.best)
        widens = (steps * self.together > self.steps.clip(0)).any()
        if gain > (_WIDENING_GAIN if widens else _STEP_GAIN):
            self.best, self.steps = attempt, steps
        return gain

    def follow(self, move: Array) -> bool:
        """Repeat a move while it gains, and return whether it did."""
        start, before = self.steps, None
        while move.any() and self.steps is not before:
            before = self.steps
            self._try(before + move)
        return self.steps is not start

    def slide(self, may_widen: bool) -> bool:
        """Narrow all bandwidths while that gains, and return whether it did.

        If it loses much instead, wider ones are likely to gain.
        """
        start, move = self.steps, self.together / 2
        gain = self._try(start - move)
        narrowed = self.steps is not start
        if narrowed or (may_widen and gain < -_SETBACK):
            self.follow(-move if narrowed else move)
        return narrowed

    def explore(self) -> "Walk":
        """Move all bandwidths together by octaves, then each coordinate by itself."""
        if self.together.any():
            # Fine detail shows only once the bandwidth is as fine, so go on over a plateau.
            for octave in range(-1, _NARROWEST - 1, -1):
                steps = octave * self.together
                if self._try(steps) < -_SETBACK or self.shapes.isolates(steps):
                    break
            self.follow(self.together)
        for stride in (1, 0.5):
            for _ in range(_SWEEPS):
                moves = stride * np.eye(self.shapes.count)
                if not sum(self.follow(-move) or self.follow(move) for move in moves):
                    break
        return self


def tune_near(
    guide: Attempt, attempt: Callable[[Array], Attempt], rows: int, margin: int, rule: str
) -> Attempt:
    """Tune on a short grid around the ``lam`` of a like fit, moved while its edge is clearly best.

    The best ``lam`` falls at most as 1 / rows. The grid reaches ``margin`` steps past that range.
    """
    path = guide.tuned.path
    least = cast(float, path.lam_min)
    top = cast(float, path.lam_1se) if rule == "1se" else least
    span = round(np.log(top / least * rows / guide.rows) / np.log(_LAM_STEP))
    lams = top * _LAM_STEP ** -np.arange(-margin, span + margin + 1.0)
    best = attempt(lams)
    for _ in range(_MOST_SHIFTS):
        path = best.tuned.path
        at, score = int(np.argmax(path.lam == path.lam_min)), cast(Array, path.score)
        if (
            0 < at < len(lams) - 1
            or np.ptp(score[-2:] if at else score[:2]) < _STEP_GAIN * best.size
        ):
            break
        lams = lams * _LAM_STEP ** ((len(lams) - 1) * (-1 if at else 1))
        shifted = attempt(lams)
        if shifted.gain_over(best) <= _STEP_GAIN:
            break
        best = shifted
    return best


def grow_rank(
    shapes: Shapes,
    attempt: Callable[[BoundKernel, int, Attempt | None], Attempt],
    most: int,
    least_gain: float,
) -> tuple[Attempt, int]:
    """Raise the rank until that stops paying; return the best attempt, and the rank it asked for.

    More landmarks allow more detail, so narrower bandwidths are tried on the way. Wider ones are
    tried again at one rank, since the first ranks hardly tell them apart. Gains shrink about
    geometrically, so a rank that is not expected to pay is not tried. Each ``attempt`` is given
    the best one of the rank before.
    """

    def walk_at(rank: int, before: Walk | None = None) -> Walk:
        guide, steps = (before.best, before.steps) if before else (None, None)
        return Walk(shapes, lambda k: attempt(k, rank, guide), steps, _WIDEST_WHILE_GROWING)

    rank, *higher = sorted({min(rank, most) for rank in _RANKS[shapes.count > 1 :]})
    walk, last, expected, narrowed = walk_at(rank).explore(), 0.0, np.inf, True
    for next_rank in higher:
        needed, octaves = least_gain * max(1, next_rank / _CHEAP_RANK), np.log2(next_rank / rank)
        if not walk.best.left_out or expected * octaves <= needed:
            break
        larger = walk_at(next_rank, walk)
        if narrowed or next_rank <= _CHEAP_RANK:
            narrowed = larger.slide(may_widen=next_rank == _CHEAP_RANK)
        gain = larger.best.gain_over(walk.best)
        if gain <= needed and larger.best.left_out:
            break
        rate = gain / octaves
        walk, rank, last, expected = larger, next_rank, rate, min(rate, rate**2 / (last or 1e-9))
    return walk.best, rank
