"""What the columns of an input mean, and its conversion to one table of numbers."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from hoerl.core.arrays import Array
from hoerl.core.errors import position_of
from hoerl.core.records import Record
from hoerl.design import frames

UNSEEN = -1  # the code of a level that training did not have


@dataclass
class Columns(Record, tag="columns"):
    """The columns of the training input.

    Attributes
    ----------
    count : int
    labels : list of str or None
        The names that a data frame gave.
    levels : dict
        The levels of each categorical column, by position. A table holds their index.
    dates : list of int
        The positions of dates and durations. A table holds days (since 1970).
    """

    count: int
    labels: list[str] | None = None
    levels: dict[int, list[str]] = field(default_factory=dict)
    dates: list[int] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return self.labels or [f"x{position}" for position in range(self.count)]

    def position(self, column: str | int) -> int:
        """Return the position of a column given by name or position."""
        if isinstance(column, str):
            return position_of(column, self.names)
        if not -self.count <= column < self.count:
            raise ValueError(f"There is no column {column}: X has {self.count} columns.")
        return int(column) % self.count

    def encode(self, X: Any) -> "Table":
        """Convert new rows as the training rows were."""
        values, found = _read(X)
        if found.count != self.count:
            raise ValueError(f"X has {found.count} columns, but the model has {self.count}.")
        for position in found.levels.keys() - self.levels.keys():
            raise ValueError(f"Column {self.names[position]!r} holds text, but was numeric in fit.")
        _check_finite(values, self)
        if self.levels:
            values = np.array(values.toarray() if sparse.issparse(values) else values, np.float64)
        for position in self.levels:
            values[:, position] = self._recode(position, values[:, position], found)
        return Table(values, self)

    def _recode(self, position: int, column: Array, found: "Columns") -> Array:
        if position in found.levels:
            seen, codes = found.levels[position], column.astype(np.intp)
        else:
            numbers, codes = np.unique(column, return_inverse=True)
            seen = [frames.level_name(number) for number in numbers]
        known = {level: code for code, level in enumerate(self.levels[position])}
        if unseen := [level for level in seen if level not in known]:
            shown = ", ".join(map(repr, unseen[:5])) + (", ..." if len(unseen) > 5 else "")
            warnings.warn(
                f"Column {self.names[position]!r} has levels not seen in fit ({shown}); "
                "they get the average effect.",
                stacklevel=2,
            )
        return np.array([known.get(level, UNSEEN) for level in seen])[codes]


@dataclass
class Table:
    """Rows of input as numbers: a dense array, which is never written to, or a CSC array."""

    values: Any
    columns: Columns

    @classmethod
    def of(cls, X: Any) -> "Table":
        """Read training rows, learning what their columns are."""
        values, columns = _read(X)
        _check_finite(values, columns)
        return cls(values, columns)

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    def rows(self, index: Array | slice) -> "Table":
        return Table(self.values[index], self.columns)

    def column(self, position: int) -> Array:
        """Return one column as a float64 vector."""
        column = self.values[:, [position]]
        column = column.toarray() if sparse.issparse(column) else column
        return np.asarray(column, dtype=np.float64).ravel()


def _read(X: Any) -> tuple[Any, Columns]:
    if isinstance(X, Table):
        return X.values, X.columns
    if frames.is_frame(X):
        values, labels, levels, dates = frames.read(X)
        values = _matrix(values)
        return values, Columns(values.shape[1], labels, levels, dates)
    values = _matrix(X)
    return values, Columns(values.shape[1])


def _matrix(X: Any) -> Any:
    if np.ma.is_masked(X):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    usable = isinstance(X, np.ndarray) or sparse.issparse(X)
    if not (usable and X.ndim == 2 and X.dtype.kind in "fiub" and 0 not in X.shape):
        from sklearn.utils import check_array  # slow to import, and only odd input needs it

        X = check_array(X, accept_sparse=True, dtype=np.float64, ensure_all_finite=False)
    if sparse.issparse(X):
        matrix = sparse.csc_array(X, dtype=np.float64)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return matrix
    # Small types stay small: designs widen one block at a time.
    return np.asarray(X, dtype=np.float32 if np.can_cast(X.dtype, np.float32) else np.float64)


def _check_finite(values: Any, columns: Columns) -> None:
    with np.errstate(all="ignore"):
        totals = np.ones(values.shape[0], values.dtype) @ values  # one pass, and no temporary
    for position in np.flatnonzero(~np.isfinite(totals)):
        check_finite(Table(values, columns).column(position), f"Column {columns.names[position]!r}")


def check_finite(values: Array, name: str) -> None:
    """Refuse NaN and infinity, naming the first row that has one."""
    bad = ~np.isfinite(values)
    if bad.any():
        first = tuple(np.argwhere(bad)[0])
        kind = "NaN (a missing value)" if np.isnan(values[first]) else "infinity"
        raise ValueError(
            f"{name} contains {kind} in row {first[0]}, counting from 0 "
            f"({np.count_nonzero(bad)} such values in all). Drop those rows or fill the values in."
        )
