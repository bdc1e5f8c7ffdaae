"""Rows of a Gram matrix that are exact among themselves, and rough for the other columns.

A search needs a row for each column that enters, and cannot know which until it has the last one.
These come from a coarse copy of X. The search gives each column whose row is not held the benefit
of the doubt, and fetches it before it decides, so it makes the moves that exact rows would give.
"""

from collections.abc import Callable

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.jit import jit
from hoerl.design.coarse import Coarse
from hoerl.solvers.gram_rows import GramRows
from hoerl.solvers.problem import Problem

_SURE = 4  # standard errors. The bounds that use this are themselves several times too wide


class RoughRows(GramRows):
    """The matrix of ``exact``, whose features are those of ``problem`` times ``gain``.

    Attributes
    ----------
    rough : int
        How many rows are rough. They are the last that were fetched.
    values : ndarray of shape (at least as many, n)
        Their columns, standardized.
    """

    def __init__(self, exact: GramRows, problem: Problem, gain: Array, coarse: Coarse) -> None:
        super().__init__(exact.diagonal, exact.compute, exact.spare)
        self.design, self.weights = problem.rows.whole().design, problem.weights
        self.center, self.gain = problem.scaling.center, gain
        self.coarse: Coarse | None = coarse
        self.ratio = gain / np.where(coarse.gain > 0, coarse.gain, np.inf)
        self.margin = _SURE * float(self.ratio.max())
        self.rough, self.values = 0, np.empty((0, len(self.weights)))

    def bring(self, row: int, promise: Callable[[], Array]) -> None:
        if self.coarse is None:
            return super().bring(row, promise)
        if self.rough == len(self.values):
            self.values = np.pad(self.values, ((0, self.rough + 32), (0, 0)))
        raw = self.design.take(slice(row, row + 1)).dense()[:, 0]
        self.values[self.rough] = column = (raw - self.center[row]) * self.gain[row]
        self.rough, weighted = self.rough + 1, column * self.weights
        self._reserve(np.array([row]))
        products, error = self.coarse.transpose_times(weighted)
        self.doubt = max(self.doubt, self.margin * error)
        known = self.values[: self.rough], weighted
        _enter(self.store, self.listed[: self.held], products, self.ratio, *known)

    def sharpen(self) -> None:
        if self.rough:
            last = slice(self.held - self.rough, self.held)
            self.compute(self.listed[last], self.store[last])
        self.coarse, self.rough, self.doubt = None, 0, 0.0

    def _append(self, rows: Array) -> None:
        if self.rough:
            self.sharpen()
        super()._append(rows)


@jit
def _enter(
    store: Array, listed: Array, products: Array, ratio: Array, values: Array, weighted: Array
) -> None:
    """Fill the last of the ``listed`` rows, and make its products with all of them exact."""
    row, out, sharp = listed[-1], store[len(listed) - 1], len(listed) - len(values)
    for j in range(len(products)):
        out[j] = products[j] * ratio[j]
    for k in range(len(listed)):
        if k >= sharp:
            total = 0.0
            for i in range(len(weighted)):
                total += values[k - sharp, i] * weighted[i]
            store[k, row] = total
        out[listed[k]] = store[k, row]
