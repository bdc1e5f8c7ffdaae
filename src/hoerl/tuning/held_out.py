"""What tuning learns besides a score: predictions for unseen rows, and how stable selection is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hoerl.core.arrays import Array
from hoerl.design.rows import Block, Rows
from hoerl.solvers.problem import Problem, Solution

MOST_ROWS = 4000  # with these, the coverage of a 95% interval is right to 0.35%
_LEAST_ROWS, _MOST_NUMBERS = 400, 2**21


@dataclass
class HeldOut:
    """Some training rows, each with the f of a fit that had not seen it.

    Attributes
    ----------
    y : ndarray of shape (m, columns of y)
    f : ndarray of shape (m, K), or (L, m, K) along a grid
        With the offset.
    weights : ndarray of shape (m,)
    """

    y: Array
    f: Array
    weights: Array

    @classmethod
    def of(cls, block: Block, f: Array) -> "HeldOut":
        return cls(block.y, f, block.weights)


def some_rows(rows: Rows) -> Block:
    """Return at most ``MOST_ROWS`` rows, drawn at random."""
    block = _at_hand(rows)
    return block if len(block) <= MOST_ROWS else block.rows(_drawn(len(block), MOST_ROWS))


def _at_hand(rows: Rows) -> Block:
    return rows.whole() if rows.in_memory else rows.probe(MOST_ROWS)


def _drawn(count: int, most: int) -> Array:
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


class Unseen:
    """What is known of fits on rows that they did not see. Unless rows are held out, nothing."""

    def predictions(self, lam: float) -> HeldOut | None:
        """Return the held-out rows with their predictions at ``lam``."""
        return None

    def selection(self, lam: float, features: int) -> Array | None:
        """Return the share of the folds that used each feature at ``lam``."""
        return None


class LeftOutFits(Unseen):
    """Keeps the means to predict each row without itself."""

    def __init__(self) -> None:
        self._stretches: list[tuple[Array, Callable[[Block], Array]]] = []

    def add(self, problem: Problem, solution: Solution, predict: Callable[[Block], Array]) -> None:
        self._rows = problem.rows
        self._stretches.append((solution.lam, predict))

    def predictions(self, lam: float) -> HeldOut:
        lams, predict = next(stretch for stretch in self._stretches if lam in stretch[0])
        block = some_rows(self._rows)
        return HeldOut.of(block, predict(block)[np.argmax(lams == lam)].copy())


@dataclass
class _FoldFit:
    lam: Array
    held_out: HeldOut
    columns: Array
    in_use: Array


class FoldFits(Unseen):
    """Keeps a little of each fold's fits, since the best ``lam`` is known only after the last."""

    def __init__(self) -> None:
        self._fits: list[_FoldFit] = []
        self.variant = 0  # which of several fits at one lam was chosen

    def add(self, problems: Sequence[Problem], solutions: Sequence[Solution]) -> None:
        """Take the fits of folds that share their rows."""
        block = _at_hand(problems[0].rows)
        numbers = len(solutions[0].lam) * problems[0].outputs
        most = min(MOST_ROWS, max(_LEAST_ROWS, _MOST_NUMBERS // numbers))
        held = np.flatnonzero(block.fold >= 0)
        held = held[_drawn(len(held), most)]
        for problem, solution in zip(problems, solutions, strict=True):
            rows = block.rows(held[block.fold[held] == problem.held_out])
            f = solution.predict(rows) if len(rows) else np.empty((len(solution.lam), 0, 0))
            in_use = np.asarray(solution.coef.any(axis=2))
            self._fits.append(_FoldFit(solution.lam, HeldOut.of(rows, f), solution.columns, in_use))

    def _at(self, lam: float) -> list[tuple[_FoldFit, int]]:
        which = slice(self.variant, self.variant + 1)
        return [(fit, k) for fit in self._fits for k in np.flatnonzero(fit.lam == lam)[which]]

    def predictions(self, lam: float) -> HeldOut:
        found = ((fit.held_out, k) for fit, k in self._at(lam))
        parts = [(rows.y, rows.f[k], rows.weights) for rows, k in found if len(rows.y)]
        return HeldOut(*map(np.concatenate, zip(*parts, strict=True)))

    def selection(self, lam: float, features: int) -> Array:
        found, counts = self._at(lam), np.zeros(features)
        for fit, k in found:
            counts[fit.columns] += fit.in_use[k]
        return counts / len(found)
