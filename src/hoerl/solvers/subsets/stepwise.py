"""Forward, backward and swap searches."""

from dataclasses import dataclass

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.parallel import checkpoint
from hoerl.solvers.subsets.moves import SIZE, Course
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
        self.tableau, self.largest, movable = tableau, largest, ~tableau.member
        self.free, self.groups = int(movable.sum()), tableau.groups[movable[tableau.groups]]
        self.worthwhile = _ROUNDING * float(tableau.gram.diagonal[-1])
        member = np.zeros((largest + 1, len(movable)), dtype=bool)
        self.leaders = Leaders(member, np.full(largest + 1, np.inf), np.zeros(largest + 1))
        alone, plan = tableau.alone[:-1] & movable[tableau.unit_of], np.zeros(2, np.int64)
        merit = tableau.gains()
        self.course = Course(merit, alone, self.worthwhile, plan, member, self.leaders.error)
        self.floor = 0.0  # the error with every unit, once that is known
        member[0], self.leaders.error[0] = tableau.member, tableau.error

    @property
    def size(self) -> int:
        return int(self.course.plan[SIZE])

    def forward(self) -> Leaders:
        """Add the most useful unit, one at a time."""
        self._travel(self.largest)
        return self._finished(greedy=True)

    def backward(self) -> Leaders:
        """Start from every unit and drop the least useful, one at a time."""
        self._become(np.ones_like(self.tableau.member))
        self._travel(self.free)
        self._travel(0)
        return self._finished(greedy=False)

    def swap(self) -> Leaders:
        """Go up through the sizes and back, exchanging units at each until none helps."""
        top = min(self.largest + _OVERSHOOT, self.free)
        every = [*range(1, top + 1), *range(top - 1, 1, -1)]
        for size in every if len(self.groups) else (top, min(top, 2)):
            self._settle(size)
        member, error = self.leaders.member, self.leaders.error
        for size in range(1, self.largest):
            if error[size + 1] > error[size] + self.worthwhile:  # the way back overtook it
                self._become(member[size])
                self._settle(size + 1)
        return self._finished(greedy=True)

    def _settle(self, size: int) -> None:
        swaps = 10 * (max(size, self.size) + 1)
        for _ in range(swaps):
            self._travel(size, swaps)
            if not self._exchange_groups():
                break

    def _become(self, member: Array) -> None:
        now = self.tableau.member
        for unit in (*np.flatnonzero(now > member), *np.flatnonzero(now < member)):
            self._toggle(unit)

    def _finished(self, greedy: bool) -> Leaders:
        leaders = self.leaders
        proven = leaders.error <= self.worthwhile
        certain = (0, self.free, 1 if greedy else self.free - 1)
        proven[[size for size in certain if 0 <= size <= self.largest]] = True
        leaders.bound[:] = self.floor
        leaders.bound[proven] = leaders.error[proven]
        return leaders

    def _travel(self, size: int, swaps: int = 0) -> None:
        self.tableau.travel(self.course, size, swaps)
        if size == self.free:
            self.floor = self.tableau.error

    def _toggle(self, unit: int) -> None:
        checkpoint()
        inside = self.tableau.member[unit]
        (self.tableau.drop if inside else self.tableau.add)(unit)
        self.course.plan[SIZE] += -1 if inside else 1

    def _exchange_groups(self) -> bool:
        """Offer a place to groups outside, and each group's place to the best outsider.

        Say whether that helped.
        """
        tableau, size, before = self.tableau, self.size, self.tableau.error
        if not len(self.groups):
            return False
        inside = tableau.member[self.groups]
        outside = self.groups[~inside]
        for unit in outside[np.argsort(-tableau.gains()[outside])[:8]]:
            self._toggle(unit)
            self._travel(size)
        for unit in self.groups[inside]:
            if tableau.member[unit]:
                self._toggle(unit)
                self._travel(size)
        return tableau.error < before - self.worthwhile
