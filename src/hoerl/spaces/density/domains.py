"""The user's ``domain``, as a pair of bounds for each column."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.errors import RowError
from hoerl.design.columns import Columns
from hoerl.design.rows import Block, Rows

_OPEN = (-np.inf, np.inf)
_DAY = np.timedelta64(1, "D")


def read_domain(domain: Any, columns: Columns, used: list[int]) -> dict[int, Array]:
    """Return the bounds of the ``used`` columns, infinite where none is given."""
    given: dict[int, Any] = {}
    if isinstance(domain, Mapping):
        given = {columns.position(column): pair for column, pair in domain.items()}
        for column in given.keys() - set(used):
            raise ValueError(f"domain bounds {columns.names[column]!r}, which the kernel lacks.")
    elif domain is not None:
        if isinstance(domain, str) or not np.iterable(domain):
            raise ValueError(f"domain must be a [low, high] pair for each column, not {domain!r}.")
        pairs = list(domain)
        nested = any(np.iterable(pair) and not isinstance(pair, str) for pair in pairs)
        if len(pairs) == 2 and not nested and pairs != [None, None]:
            pairs = [pairs]
        if len(pairs) not in (len(used), columns.count):
            raise ValueError(
                f"domain has {len(pairs)} [low, high] pair(s), but the density has {len(used)} "
                "column(s). Give a pair, or None, for each."
            )
        given = dict(
            zip(used if len(pairs) == len(used) else range(len(pairs)), pairs, strict=True)
        )
    return {column: _bounds(given.get(column), columns.names[column]) for column in used}


def _bounds(pair: Any, name: str) -> Array:
    try:
        ends = zip(_OPEN if pair is None else pair, _OPEN, strict=True)
        bounds = np.array([open_end if end is None else _number(end) for end, open_end in ends])
    except (TypeError, ValueError):
        bounds = np.zeros(2)
    if isinstance(pair, str) or not bounds[0] < bounds[1]:
        raise ValueError(
            f"The domain of {name!r} must be [low, high] with low < high, not {pair!r}. "
            "None leaves an end open."
        )
    return bounds


def as_numbers(given: Any) -> Array:
    """Read values of a column. A table holds dates as days since 1970, and durations as days."""
    values = np.asarray(given)
    if values.dtype.kind in "OU":
        return np.vectorize(_number, [np.float64])(values)
    if values.dtype.kind == "M":
        values = values - np.datetime64(0, "D")
    return np.asarray(values / _DAY if values.dtype.kind == "m" else values, np.float64)


def _number(value: Any) -> float:
    if isinstance(value, str):
        with suppress(ValueError):
            return float(value)
        try:
            value = datetime.fromisoformat(value)
        except ValueError:
            raise ValueError(f"{str(value)!r} is neither a number nor an ISO date.") from None
    if isinstance(value, datetime):
        return value.replace(tzinfo=value.tzinfo or UTC).timestamp() / 86_400
    if isinstance(value, date | np.datetime64):
        return float(as_numbers(np.datetime64(value)))
    return float(value / _DAY if isinstance(value, timedelta | np.timedelta64) else value)


def refuse_outside(rows: Rows, column: int, name: str, bounds: Array) -> ValueError:
    """Return the error that names the first row outside a column's bounds."""

    def first(block: Block) -> _Strays:
        x = block.design.column(column)
        outside = np.flatnonzero((x < bounds[0]) | (x > bounds[1]))
        return _Strays(len(outside), [(int(block.index[i]), x[i]) for i in outside[:1]])

    strays = rows.sum(first)
    row, value = min(strays.firsts)
    return RowError(
        f"Column {name!r} has {value:.12g}",
        row,
        f", outside the domain [{bounds[0]:.12g}, {bounds[1]:.12g}] "
        f"({strays.count} such values in all). "
        "Widen the domain, or drop those rows.",
    )


class _Strays:
    def __init__(self, count: int, firsts: list[tuple[int, float]]) -> None:
        self.count, self.firsts = count, firsts

    def __add__(self, other: "_Strays") -> "_Strays":
        return _Strays(self.count + other.count, self.firsts + other.firsts)
