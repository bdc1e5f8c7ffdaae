"""New rows for a fitted model, read a batch at a time and as its training columns were."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.text import listed
from hoerl.design.columns import Columns, Table
from hoerl.io import screening
from hoerl.io.columns import Known, as_table
from hoerl.io.source import Source


@dataclass
class Batch:
    """Consecutive rows: features, offsets (n, any) and columns of carried text. NaN is missing."""

    first_row: int
    table: Table
    offsets: Array
    carried: list[Array]


def feature_positions(source: Source, columns: Columns) -> list[int]:
    """Find a model's columns by name; by position if it was fitted on an array without names."""
    found = [source.find(name) for name in columns.names]
    if columns.labels is None and None in found and len(source.names) == columns.count:
        return list(range(columns.count))
    if absent := [name for name, c in zip(columns.names, found, strict=True) if c is None]:
        shown = listed(map(repr, absent))
        raise ValueError(f"{source.label} lacks columns that the model needs: {shown}.")
    return [position for position in found if position is not None]


def read_batches(
    source: Source,
    columns: Columns,
    offsets: Sequence[int],
    carried: Sequence[int],
    fitted_orders: Mapping[str, str],
) -> Iterator[Batch]:
    """Yield every row of a file, in order. Ambiguous dates are read as they were in training."""
    names, order = columns.names, source.dialect.date_order
    known = [
        Known(position, kind, order, fitted_orders.get(names[j], ""), columns.levels.get(j, ()))
        for j, (position, kind) in enumerate(
            zip(feature_positions(source, columns), columns.kinds, strict=True)
        )
    ]
    known += [Known(position, "number") for position in offsets]
    first_row = 0
    for cells in _chunks(source, known, carried):
        read = [one.column(source, its, first_row) for one, its in zip(known, cells, strict=False)]
        for one, column in zip(known, read, strict=True):
            one.order = column.date_order or None  # later batches may not differ
            screening.refuse_respelled_levels(source, one, column, first_row)
        count = len(cells[0])
        shifts = np.array([column.values for column in read[columns.count :]]).reshape(-1, count)
        yield Batch(
            first_row, as_table(names, read[: columns.count], count), shifts.T, cells[len(known) :]
        )
        first_row += count


def _chunks(
    source: Source, known: Sequence[Known], carried: Sequence[int]
) -> Iterator[list[Array]]:
    """Read each column of numbers by the quick SQL, until a cell is not a plain number."""
    full = [*(one.sql(source) for one in known), *map(source.text_sql, carried)]
    quick, done = list(full), 0
    for j, one in enumerate(known):
        if one.kind == "number":
            quick[j] = source.quick_number_sql(one.position)
    for _ in range(2):  # each new start parses the rows above again, so there are few
        for cells in source.chunks(quick, done):
            if masked := {j for j, its in enumerate(cells) if np.ma.is_masked(its)}:
                break
            done += len(cells[0])
            yield cells
        else:
            return
        quick = [full[j] if j in masked else sql for j, sql in enumerate(quick)]
    yield from source.chunks(full, done)
