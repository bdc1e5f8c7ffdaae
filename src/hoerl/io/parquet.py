"""Parquet files with the same columns, as one table."""

import functools
from collections.abc import Iterator, Sequence
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.parallel import thread_count
from hoerl.io.cells import Dialect
from hoerl.io.source import SAMPLE_ROWS, Source, connect, path_sql, unreadable

MAGIC = b"PAR1"
PART_BYTES = 2**27
_QUERY_CELLS = 2**21  # so few that DuckDB reuses its memory from one query to the next
_GROUPING_MB = 128  # for each thread
_ROW_OVERHEAD = 20  # numbers that a fit keeps for each row, such as its weight and fold
_NUMBER_TYPES = ("INT", "INTEGER", "FLOAT", "DOUBLE", "DECIMAL")


class Stretch(NamedTuple):
    """Consecutive rows of one file. ``order`` gives the table's column for each of the file's."""

    path: Path
    label: str
    order: Sequence[int]
    start: int
    stop: int

    @property
    def rows(self) -> int:
        return self.stop - self.start

    def within(self, start: int, count: int) -> "Stretch":
        first = self.start + start
        return self._replace(start=first, stop=min(first + count, self.stop))


def _kind(sql_type: str) -> str:
    name = sql_type.partition("(")[0]
    if name.endswith(("]", "STRUCT", "MAP")):
        return "text"
    if name.startswith(("DATE", "TIMESTAMP")):
        return "dates"
    return "numbers" if name.endswith(_NUMBER_TYPES) else {"BOOLEAN": "truths"}.get(name, "text")


class ParquetSource(Source):
    """Columns of numbers and dates are known by their type; all others are judged by their text."""

    def __init__(self, paths: Sequence[Path], label: str, dialect: Dialect, scratch: Path) -> None:
        super().__init__(label, dialect, scratch)
        if (dialect.separator, dialect.skip, dialect.encoding) != (None, None, "utf-8"):
            raise ValueError(f"{label} is Parquet: leave out --separator, --skip and --encoding.")
        self.stretches: list[Stretch] = []
        for path in paths:
            self._add(path, label if len(paths) == 1 else str(path))
        if not self.stretches:
            raise ValueError(f"{label} has no rows.")

    def _add(self, path: Path, label: str) -> None:
        ((rows,),) = self._run(f"SELECT count(*) FROM {_scan(path)}", label).fetchall()
        if not rows:  # its types may be arbitrary
            return
        described = self._run(f"DESCRIBE FROM {_scan(path)}", label).fetchall()
        kinds = {name: _kind(sql_type) for name, sql_type, *_ in described}
        if not self.stretches:
            self.name_columns(list(kinds))
            self._schema, self._kinds = kinds, list(kinds.values())
        for name in (kinds | self._schema) if kinds != self._schema else ():
            here, there = (one.get(name, "absent") for one in (kinds, self._schema))
            if here != there:
                raise ValueError(
                    f"Column {name!r} is {here} in {label}, but {there} in "
                    f"{self.stretches[0].label}. The files must have the same columns."
                )
        places = {name: column for column, name in enumerate(self._schema)}
        self.stretches.append(Stretch(path.absolute(), label, [places[n] for n in kinds], 0, rows))

    def _run(self, query: str, label: str) -> duckdb.DuckDBPyConnection:
        try:
            return self.connection.execute(query)
        except duckdb.Error as error:
            raise unreadable(label, error) from None

    @property
    def rows(self) -> int:
        return sum(stretch.rows for stretch in self.stretches)

    def only(self, stretches: Sequence[Stretch]) -> "ParquetSource":
        """Return the table of some rows."""
        part = object.__new__(type(self))
        vars(part).update(vars(self), stretches=list(stretches))
        vars(part).pop("_samples", None)
        return part

    def __getstate__(self) -> dict[str, Any]:
        """Leave the connection behind: another process opens its own."""
        return {name: value for name, value in vars(self).items() if name != "connection"}

    @property
    def relation(self) -> str:
        """SQL for all the rows of the files."""
        paths = ", ".join(path_sql(stretch.path) for stretch in self.stretches)
        aliases = ", ".join(f"c{column}" for column in range(len(self.names)))
        options = "hive_partitioning = false, union_by_name = true"
        return f"read_parquet([{paths}], {options}) AS files({aliases})"

    def summed_up(self, query: str) -> list[Array]:
        """Return the columns of a small result. Sorting and grouping for it spill to disk."""
        with connect(self.scratch) as connection:
            connection.execute(f"SET memory_limit = '{_GROUPING_MB * (2 + thread_count())}MB'")
            try:
                return list(connection.sql(query).fetchnumpy().values())
            except duckdb.Error as error:
                raise unreadable(self.label, error) from None

    def cut(self, columns: int) -> list[Stretch]:
        """Return all the rows, in stretches whose size is bounded if so many columns are read.

        They end where row groups do if they can, since part of a group costs nearly the whole.
        """
        most = max(PART_BYTES // (8 * (columns + _ROW_OVERHEAD)), 1)
        pieces = []
        for whole in self.stretches:
            for run in self._runs(whole, most):
                size = ceil(run.rows / ceil(run.rows / most))
                pieces += [run.within(start, size) for start in range(0, run.rows, size)]
        return pieces

    def _runs(self, file: Stretch, most: int) -> Iterator[Stretch]:
        """Yield the longest runs of row groups that have at most ``most`` rows, or one group."""
        query = (
            f"SELECT row_group_num_rows FROM parquet_metadata({path_sql(file.path)}) "
            "WHERE column_id = 0 AND row_group_num_rows > 0 ORDER BY row_group_id"
        )
        start = stop = 0
        for (rows,) in self._run(query, file.label).fetchall():
            if start < stop and stop + rows - start > most:
                yield file.within(start, stop - start)
                start = stop
            stop += rows
        yield file.within(start, stop - start)

    def _read(self, expressions: Sequence[str], stretch: Stretch) -> list[Array]:
        return list(self.each(expressions, stretch))

    def each(self, expressions: Sequence[str], stretch: Stretch) -> Iterator[Array]:
        """Yield the array of each expression over a stretch, reading a few at a time."""
        aliases = ", ".join(f"c{column}" for column in stretch.order)
        relation = (
            f"{_scan(stretch.path)} AS file({aliases}) "
            f"WHERE file_row_number BETWEEN {stretch.start} AND {stretch.stop - 1}"
        )
        width = max(_QUERY_CELLS // stretch.rows, len(stretch.order) // 16, 1)
        try:
            for first in range(0, len(expressions), width):
                yield from self.arrays(expressions[first : first + width], relation)
        except duckdb.Error as error:
            raise unreadable(stretch.label, error) from None

    def fetch(self, expressions: Sequence[str]) -> list[Array]:
        pieces = [self._read(expressions, stretch) for stretch in self.stretches]
        if len(pieces) == 1:
            return pieces[0]
        return [np.concatenate([piece.pop(0) for piece in pieces]) for _ in expressions]

    def chunks(self, expressions: Sequence[str], start: int = 0) -> Iterator[list[Array]]:
        # Predictions become Python objects, which take more room than the features.
        for stretch in self.cut(2 * len(expressions) + 100):
            if start < stretch.rows:
                yield self._read(expressions, stretch.within(start, stretch.rows))
            start = max(start - stretch.rows, 0)

    def at(self, row: int, count: int = 1) -> Stretch:
        """Return ``count`` rows from one on, or fewer if its file ends."""
        ends = np.cumsum([stretch.rows for stretch in self.stretches])
        index = int(np.searchsorted(ends, row, side="right"))
        stretch = self.stretches[index]
        return stretch.within(int(row - ends[index]) + stretch.rows, count)

    def cell(self, row: int, column: int) -> str:
        return self._read([self.text_sql(column)], self.at(row))[0][0].strip()

    def place(self, row: int) -> str:
        found = self.at(row)
        return f"row {found.start + 1}" + f" of {found.label}" * (found.label != self.label)

    @functools.cached_property
    def _samples(self) -> dict[int, list[str]]:
        columns = [c for c, kind in enumerate(self._kinds) if kind in ("text", "truths")]
        first = self.stretches[0].within(0, SAMPLE_ROWS)
        texts = self._read([self.text_sql(column) for column in columns], first) if columns else []
        return {column: list(cells) for column, cells in zip(columns, texts, strict=True)}

    def sample(self, column: int) -> list[str]:
        return self._samples.get(column, [])

    def number_sql(self, column: int) -> str:
        if self._kinds[column] in ("numbers", "truths"):
            return f"coalesce(c{column}::DOUBLE, 'nan'::DOUBLE)"
        return self.dialect.number_sql(self.text_sql(column))

    def quick_number_sql(self, column: int) -> str:
        return self.number_sql(column)

    def days_sql(self, column: int) -> str | None:
        is_typed = self._kinds[column] == "dates"
        return f"coalesce(epoch(c{column}) / 86400, 'nan'::DOUBLE)" if is_typed else None


def _scan(path: Path) -> str:
    return f"read_parquet({path_sql(path)}, hive_partitioning = false)"
