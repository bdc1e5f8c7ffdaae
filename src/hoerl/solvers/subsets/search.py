"""The search for the best subsets of one problem, by any method."""

import math
from dataclasses import dataclass

import numpy as np

from hoerl.core.arrays import Array
from hoerl.solvers.gram_rows import COLLINEAR, GramRows, independent
from hoerl.solvers.subsets.branch_and_bound import prove, stack_bytes
from hoerl.solvers.subsets.stepwise import Leaders, Walk
from hoerl.solvers.subsets.tableau import Tableau

_MAX_STACK_BYTES = 2**31
_AUTO_COLUMNS = 100  # beyond this, ``auto`` attempts a proof only for very small models
_AUTO_MODELS = 1e8
_QUICK_COLUMNS, _QUICK_BUDGET = 64, 6e6
_FEW_UNITS = 10  # however many columns they have, swaps would take longer than the proof


@dataclass
class Search:
    """What to search for.

    Attributes
    ----------
    method : str
    starts : ndarray of shape (units + 1,)
        Unit u is the columns ``starts[u]:starts[u + 1]``.
    forced : ndarray
        The units in every model.
    sizes : ndarray
        The wanted numbers of other units, in increasing order.
    budget : float
        The arithmetic that the exact search may take.
    """

    method: str
    starts: Array
    forced: Array
    sizes: Array
    budget: float = np.inf

    def __post_init__(self) -> None:
        columns, largest = int(self.starts[-1]), int(self.sizes[-1])
        needed = stack_bytes(columns, largest)
        if self.method == "exhaustive" and needed > _MAX_STACK_BYTES:
            raise ValueError(
                f"An exhaustive search for up to {largest} of {columns:,} columns needs "
                f"{needed / 2**30:,.1f} GB and could not end. Use method='swap' or a smaller size."
            )
        if self.method == "auto":
            models = math.comb(self.free, min(largest, self.free // 2))
            few = columns <= 1000 and models <= _AUTO_MODELS
            provable = columns <= _AUTO_COLUMNS or (few and needed <= _MAX_STACK_BYTES)
            self.method = "exhaustive" if provable else "swap"

    @property
    def free(self) -> int:
        """The number of units to choose among."""
        return len(self.starts) - 1 - len(self.forced)

    @property
    def rows_needed(self) -> int:
        """About how many rows of the Gram matrix the search will ask for."""
        if self.method in ("exhaustive", "backward"):
            return int(self.starts[-1])
        widths = np.diff(self.starts)
        return int(widths[widths > 1].sum() + len(self.forced) + 2 * self.sizes[-1])

    def run(self, gram: GramRows, deadline: float) -> Leaders:
        """Return the best models found by the ``time.monotonic()`` of ``deadline``."""
        if self.method == "swap":
            return self._walk(gram).swap()
        if self.method == "forward":
            return self._walk(gram).forward()
        gram.fetch(np.arange(gram.p))
        walk = self._walk(gram)
        if self.method == "backward":
            return walk.backward()
        root, leaders = _root(walk.tableau), walk.leaders
        wanted = np.zeros(len(leaders.error), dtype=bool)
        wanted[self.sizes] = True
        # Most searches end sooner than swaps would. The others need their better start, and so
        # do sizes that only redundant units can fill.
        few = self.free <= _FEW_UNITS
        budget = self.budget if few else _QUICK_BUDGET
        hopeful = few or gram.p <= _QUICK_COLUMNS
        quick = hopeful and prove(*root, leaders, wanted, deadline, budget)
        if not (quick and np.isfinite(leaders.error[wanted]).all()):
            leaders = self._walk(gram).swap()
            prove(*root, leaders, wanted, deadline, self.budget)
        return leaders

    def _walk(self, gram: GramRows) -> Walk:
        tableau = Tableau(gram, self.starts)
        for unit in self.forced:
            tableau.add(unit)
        return Walk(tableau, int(self.sizes[-1]))


def _root(tableau: Tableau) -> tuple[Array, Array]:
    """Return the covariances of the response and the columns that matter, and those ones' units.

    Columns that the forced units or their own unit make redundant are left out, and so are copies.
    """
    gram, starts = tableau.gram, tableau.starts
    everything = np.arange(gram.p + 1)
    partial = gram.block(everything, everything)
    if len(forced := tableau.columns):
        partial -= partial[:, forced] @ np.linalg.solve(gram.block(forced, forced), partial[forced])
    variance = partial.diagonal()
    useful = variance > COLLINEAR
    useful[:-1] &= ~tableau.member[tableau.unit_of]
    for unit in tableau.groups:
        own = slice(starts[unit], starts[unit + 1])
        useful[own] &= np.isin(np.arange(own.stop - own.start), independent(partial[own, own])[0])
    alone = np.flatnonzero(useful & tableau.alone)
    left = variance[alone] - partial[np.ix_(alone, alone)] ** 2 / variance[alone, None]
    useful[alone[np.triu(left <= 1e-3 * COLLINEAR, 1).any(axis=0)]] = False
    columns = np.flatnonzero(useful[:-1])
    order = np.r_[gram.p, columns]
    return partial[np.ix_(order, order)], tableau.unit_of[columns]
