"""A least-squares model that units of columns enter and leave, with the price of every move."""

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.parallel import checkpoint
from hoerl.solvers.gram_rows import GramRows
from hoerl.solvers.subsets import moves

_PATIENCE = 4  # rows
_MOST_DOUBT = 0.01  # the moves allow for the errors of a row, but not for their squares


class Tableau:
    """The regression of every column, and of the response, on the columns in the model.

    Parameters
    ----------
    gram : GramRows
        Of columns with a mean square of 1, or 0.
    starts : ndarray of shape (units + 1,)
        Unit u is the columns ``starts[u]:starts[u + 1]``.

    Attributes
    ----------
    member : ndarray of shape (units,)
        Marks the units in the model.
    columns : ndarray
        Their columns, less those that others make redundant.
    """

    def __init__(self, gram: GramRows, starts: Array) -> None:
        self.gram, self.starts, self.widths = gram, starts, np.diff(starts)
        self.unit_of = np.repeat(np.arange(len(self.widths)), self.widths)
        self.groups = np.flatnonzero(self.widths > 1)
        self.member = np.zeros(len(self.widths), dtype=bool)
        self.alone = np.append(self.widths[self.unit_of] == 1, False)
        gram.fetch(np.flatnonzero(~self.alone))
        self.model = moves.Model(
            *(gram.store, gram.slot, gram.diagonal, starts, self.unit_of, self.groups, self.member),
            order=np.empty(gram.p, dtype=np.int64),
            ends=np.zeros(2, dtype=np.int64),
            root=np.empty((0, 0)),
            coef=np.empty(gram.p),
            variance=np.empty(gram.p + 1),
            covariance=np.empty(gram.p + 1),
            within=np.empty(np.square(self.widths[self.groups]).sum()),
            fresh=np.empty(gram.p + 1),
        )
        moves.empty(self.model)
        self.fetched, self.in_vain, self.last_error = 0, 0, np.nan

    @property
    def columns(self) -> Array:
        return self.model.order[: self.model.ends[0]]

    @property
    def error(self) -> float:
        """The mean squared residual."""
        return max(float(self.model.covariance[-1]), 0.0)

    def add(self, unit: int) -> None:
        """Bring a unit in."""
        self._prepare(self.starts[unit])
        moves.move(self.model, moves.NONE, unit)

    def drop(self, unit: int) -> None:
        """Take a unit out."""
        moves.move(self.model, unit, moves.NONE)

    def gains(self) -> Array:
        """Return the fall in error from adding each unit, or -1 for those in the model."""
        return moves.gains(self.model, 0.0)

    def travel(self, course: moves.Course, size: int, swaps: int) -> None:
        """Add or drop the best unit up to a size, with at most ``swaps`` of columns at each."""
        course.plan[moves.SWAPPED] = 0
        while True:
            status = moves.travel(self.model, course, size, swaps, self.gram.doubt)
            if status == moves.ARRIVED:
                return
            checkpoint()
            if status != moves.PAUSED:
                self._prepare(status)

    def _prepare(self, column: int) -> None:
        """Fetch the row of a unit's first column, and make room for the unit."""
        gram, model = self.gram, self.model
        if gram.slot[column] < 0:  # the columns that would help most may be wanted next
            gram.bring(column, lambda: self.gains()[self.unit_of])
            if model.store is not gram.store:
                self.model = model._replace(store=gram.store)
            if gram.doubt:
                self._clarify(column)
        if (needed := model.ends[1] + self.widths[self.unit_of[column]]) > len(model.root):
            extra = min(max(needed, 64), gram.p - len(model.root))
            self.model = self.model._replace(root=np.pad(model.root, (0, extra)))

    def _clarify(self, column: int) -> None:
        """Price a column by its own row. Make all rows exact if doubt is great or wastes rows."""
        gram, model, error = self.gram, self.model, self.error
        row, columns = gram.store[gram.slot[column]], self.columns
        residual = moves.residual(row, column, columns, model.root, model.coef)
        model.variance[column], model.covariance[column] = residual
        self.fetched, self.in_vain = self.fetched + 1, self.in_vain + (error == self.last_error)
        self.last_error = error
        if self.in_vain > _PATIENCE + self.fetched // 2 or gram.doubt > _MOST_DOUBT:
            gram.sharpen()
            moves.empty(model)
            moves.move(model, moves.NONE, moves.NONE)
