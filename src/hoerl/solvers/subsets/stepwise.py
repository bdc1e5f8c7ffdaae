"""Forward, backward and swap searches."""

from dataclasses import dataclass

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.parallel import checkpoint
from hoerl.solvers.subsets.tableau import Tableau

_OVERSHOOT = 3  # sizes beyond the largest, from which the way back often finds better models
_ROUNDING = 1e-12


@dataclass
class Leaders:
    """The best model found of each size. Sizes count the units beyond those forced in.

    Attributes
    ----------
    member : ndarray of shape (sizes, units)
    error : ndarray of shape (sizes,)
        The mean squared residual.
    bound : ndarray of shape (sizes,)
        No model of that size has a lower error.
    """

    member: Array
    error: Array
    bound: Array


class Walk:
    """Moves of a model through the sizes up to ``largest``, from the units forced in."""

    def __init__(self, tableau: Tableau, largest: int) -> None:
        self.tableau, self.largest, self.size = tableau, largest, 0
        self.movable = ~tableau.member
        self.exchangeable = tableau.alone[:-1] & self.movable[tableau.unit_of]
        self.free = int(self.movable.sum())
        self.worthwhile = _ROUNDING * tableau.gram.diagonal[-1]
        member = np.zeros((largest + 1, len(self.movable)), dtype=bool)
        self.leaders = Leaders(member, np.full(largest + 1, np.inf), np.zeros(largest + 1))
        self.floor = 0.0  # the error with every unit, once that is known
        self._record()

    def forward(self) -> Leaders:
        """Add the most useful unit, one at a time."""
        while self.size < self.largest:
            self._grow()
            self._record()
        return self._finished(greedy=True)

    def backward(self) -> Leaders:
        """Start from every unit and drop the least useful, one at a time."""
        for unit in np.flatnonzero(self.movable).tolist():
            checkpoint()
            self.tableau.add(unit)
        self.size = self.free
        self._record()
        while self.size > 0:
            self._shrink()
            self._record()
        return self._finished(greedy=False)

    def swap(self) -> Leaders:
        """Go up through the sizes and back, exchanging units at each until none helps."""
        while self.size < min(self.largest + _OVERSHOOT, self.free):
            self._grow()
            self._exchange()
        while self.size > 2:
            self._shrink()
            self._exchange()
        return self._finished(greedy=True)

    def _finished(self, greedy: bool) -> Leaders:
        leaders = self.leaders
        proven = leaders.error <= self.worthwhile
        certain = (0, self.free, 1 if greedy else self.free - 1)
        proven[[size for size in certain if 0 <= size <= self.largest]] = True
        leaders.bound[:] = self.floor
        leaders.bound[proven] = leaders.error[proven]
        return leaders

    def _record(self) -> None:
        error, size = self.tableau.error, self.size
        if size == self.free:
            self.floor = error
        if size <= self.largest and error < self.leaders.error[size] - self.worthwhile:
            self.leaders.error[size], self.leaders.member[size] = error, self.tableau.member

    def _grow(self, among: Array | None = None) -> None:
        checkpoint()
        gains = self.tableau.gains()
        unit = _first_best(gains) if among is None else among[_first_best(gains[among])]
        self.tableau.add(unit)
        self.size += 1

    def _shrink(self, among: Array | None = None) -> None:
        checkpoint()
        units = np.flatnonzero(self.tableau.member & self.movable) if among is None else among
        self.tableau.drop(units[::-1][_first_best(-self.tableau.costs(units)[::-1])])
        self.size -= 1

    def _exchange(self) -> None:
        tableau = self.tableau
        self._record()
        for _ in range(10 * self.size + 10):
            before = tableau.error
            self._exchange_columns()
            if tableau.error > before - self.worthwhile and len(tableau.groups):
                self._exchange_groups()
            self._record()
            if tableau.error > before - self.worthwhile:
                break

    def _exchange_columns(self) -> None:
        checkpoint()
        tableau = self.tableau
        exchangeable = self.exchangeable.copy()
        for column in tableau.redundant:
            exchangeable[column] = False
        fall, leaving, entering = tableau.best_exchange(exchangeable)
        if fall > self.worthwhile:
            tableau.drop(tableau.unit_of[leaving])
            tableau.add(tableau.unit_of[entering])

    def _exchange_groups(self) -> None:
        """Offer each group's place to the best outsider, and a place to each group outside."""
        tableau = self.tableau
        groups = tableau.groups[self.movable[tableau.groups]]
        inside = tableau.member[groups]
        outside = groups[~inside]
        for unit in outside[np.argsort(-tableau.gains()[outside])[:8]]:
            self._grow(np.array([unit]))
            self._shrink()
        for unit in groups[inside]:
            if tableau.member[unit]:
                self._shrink(np.array([unit]))
                self._grow()


def _first_best(values: Array) -> int:
    """Return the first of the highest values, so that rounding does not choose among twins."""
    best = values.max()
    return int((values >= best - 1e-10 * abs(best)).argmax())
