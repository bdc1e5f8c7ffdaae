"""What the columns of an input mean, and its conversion to one table of numbers."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from hoerl.core.arrays import Array
from hoerl.core.errors import RowError, position_of
from hoerl.core.parallel import thread_map
from hoerl.core.records import Record
from hoerl.core.text import listed
from hoerl.design import frames

UNSEEN = -1  # the code of a level that training did not have
MISSING_LEVEL = "(missing)"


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
    fills : ndarray or None
        If missing values are imputed, what a table holds in their place in each column.
    """

    count: int
    labels: list[str] | None = None
    levels: dict[int, list[str]] = field(default_factory=dict)
    dates: list[int] = field(default_factory=list)
    fills: Array | None = None

    @property
    def names(self) -> list[str]:
        return self.labels or [f"x{position}" for position in range(self.count)]

    @property
    def kinds(self) -> list[str]:
        """What each column holds: "number", "date" or "category"."""
        others = dict.fromkeys(self.dates, "date") | dict.fromkeys(self.levels, "category")
        return [others.get(position, "number") for position in range(self.count)]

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
        _check_finite(values, self, may_lack=self.fills is not None)
        if self.levels:
            values = np.array(values.toarray() if sparse.issparse(values) else values, np.float64)
        for position in self.levels:
            present = ~np.isnan(values[:, position])
            values[present, position] = self._recode(position, values[present, position], found)
        if self.fills is not None:
            values = filled(values, self.fills)
        return Table(values, self)

    def _recode(self, position: int, column: Array, found: "Columns") -> Array:
        if position in found.levels:
            used, codes = np.unique(column.astype(np.intp), return_inverse=True)
            seen = [found.levels[position][code] for code in used]
        else:
            numbers, codes = np.unique(column, return_inverse=True)
            seen = [frames.level_name(number) for number in numbers]
        known = {level: code for code, level in enumerate(self.levels[position])}
        if unseen := [level for level in seen if level not in known]:
            shown = listed(map(repr, unseen))
            warnings.warn(
                f"Column {self.names[position]!r} has levels not seen in fit ({shown}); "
                "they get the average effect.",
                stacklevel=2,
            )
        return np.array([known.get(level, UNSEEN) for level in seen])[codes]


@dataclass
class Table:
    """Rows of input as numbers: a dense array, which is never written to, or a CSC array.

    Where training values were imputed, ``observed`` has them as they came, with NaN.
    """

    values: Any
    columns: Columns
    observed: Any = None

    @classmethod
    def of(cls, X: Any, may_lack: bool = False) -> "Table":
        """Read training rows, learning what their columns are. ``may_lack`` lets NaN through."""
        values, columns = _read(X)
        _check_finite(values, columns, may_lack)
        return cls(values, columns)

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    def rows(self, index: Array | slice) -> "Table":
        observed = None if self.observed is None else self.observed[index]
        return Table(self.values[index], self.columns, observed)

    def imputed(self, weights: Array) -> "Table":
        """Fill missing numbers with weighted means, and give missing categories a level."""
        values = self.values if self.observed is None else self.observed
        gaps = _gaps(values)
        lacking = np.flatnonzero(np.ones(len(weights)) @ gaps)
        seen = weights.sum() - weights @ gaps
        totals = weights @ filled(values, np.zeros(self.columns.count))
        fills = np.divide(
            totals, seen, out=np.zeros_like(totals), where=seen > 1e-9 * weights.sum()
        )
        levels = dict(self.columns.levels)
        for position, names in levels.items():
            if position in lacking and MISSING_LEVEL not in names:
                levels[position] = names = [*names, MISSING_LEVEL]
            fills[position] = names.index(MISSING_LEVEL) if MISSING_LEVEL in names else UNSEEN
        columns = replace(self.columns, levels=levels, fills=fills)
        depends_on_rows = not levels.keys() >= set(lacking)
        return Table(filled(values, fills), columns, values if depends_on_rows else None)

    def column(self, position: int) -> Array:
        """Return one column as a float64 vector."""
        if isinstance(self.values, np.ndarray):
            return np.array(self.values[:, position], dtype=np.float64)
        return np.asarray(self.values[:, [position]].toarray(), dtype=np.float64).ravel()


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


def _gaps(values: Any) -> Any:
    if sparse.issparse(values):
        return sparse.csc_array(
            (np.isnan(values.data), values.indices, values.indptr), values.shape
        )
    return np.isnan(values)


def filled(values: Any, fills: Array) -> Any:
    """Return values with each NaN replaced by the fill of its column."""
    if sparse.issparse(values):
        by_entry = np.repeat(fills, np.diff(values.indptr))
        entries = np.where(np.isnan(values.data), by_entry, values.data)
        return sparse.csc_array((entries, values.indices, values.indptr), values.shape)
    gaps = np.isnan(values)
    return np.where(gaps, fills, values) if gaps.any() else values


def _check_finite(values: Any, columns: Columns, may_lack: bool) -> None:
    with np.errstate(all="ignore"):
        if not sparse.issparse(values) and values.flags.forc:
            # BLAS's own threads would go on spinning afterwards, in the way of the fit's.
            parts = np.array_split(values.ravel(order="K"), 1 + values.size // 2**20)
            if np.isfinite(thread_map(lambda part: part.dot(part), parts, 8 * values.size)).all():
                return
        totals = values.sum(axis=0)
    for position in np.flatnonzero(~np.isfinite(totals)).tolist():
        column = Table(values, columns).column(position)
        column = np.where(np.isnan(column), 0, column) if may_lack else column
        check_finite(column, f"Column {columns.names[position]!r}")


def check_finite(values: Array, name: str) -> None:
    """Refuse NaN and infinity, naming the first row that has one."""
    bad = ~np.isfinite(values)
    if bad.any():
        first = tuple(np.argwhere(bad)[0])
        kind = "NaN (a missing value)" if np.isnan(values[first]) else "infinity"
        count = f"(at least {np.count_nonzero(bad)} in all)"  # these rows may be one partition
        remedy = "Drop those rows or fill the values in."
        raise RowError(f"{name} contains {kind}", first[0], f" {count}. {remedy}")
