"""New rows for a fitted model, read a batch at a time and as its training columns were."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hoerl.core.arrays import Array
from hoerl.design.columns import Columns, Table
from hoerl.io.columns import as_dates, categories, refuse_unreadable
from hoerl.io.source import Source


@dataclass
class Batch:
    """Consecutive rows: features, offsets (n, any) and carried text (n, any). NaN is missing."""

    first_row: int
    table: Table
    offsets: Array
    carried: Array


def feature_positions(source: Source, columns: Columns) -> list[int]:
    """Find a model's columns by name; by position if it was fitted on an array without names."""
    found = [source.find(name) for name in columns.names]
    if columns.labels is None and None in found and len(source.names) == columns.count:
        return list(range(columns.count))
    if absent := [name for name, c in zip(columns.names, found, strict=True) if c is None]:
        shown = ", ".join(map(repr, absent[:5])) + ", ..." * (len(absent) > 5)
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
    positions = [*feature_positions(source, columns), *offsets]
    textual = {*columns.levels, *columns.dates}
    expressions = [
        source.text_sql(position) if index in textual else source.number_sql(position)
        for index, position in enumerate(positions)
    ]
    numeric = [index for index in range(len(positions)) if index not in textual]
    orders = dict.fromkeys(columns.dates, source.dialect.date_order)
    first_row = 0
    for cells in source.chunks([*expressions, *map(source.text_sql, carried)]):
        values = np.empty((len(cells), len(positions)))
        values[:, numeric] = cells[:, numeric]
        levels = {}
        for index in textual:
            column = categories(cells[:, index])
            if index in orders:
                likely = fitted_orders.get(columns.names[index], "")
                column = as_dates(
                    source, positions[index], column, orders[index], likely, first_row
                )
                orders[index] = column.date_order or None  # later batches may not differ
            else:
                levels[index] = column.levels
            values[:, index] = column.values
        for index in np.flatnonzero(np.isinf(values).any(axis=0)):
            refuse_unreadable(source, positions[index], values[:, index], first_row=first_row)
        found = Columns(columns.count, columns.labels, levels, columns.dates)
        table = Table(values[:, : columns.count], found)
        yield Batch(first_row, table, values[:, columns.count :], cells[:, len(positions) :])
        first_row += len(cells)
