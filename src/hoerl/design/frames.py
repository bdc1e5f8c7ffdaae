"""Data frames of any library, as a matrix of numbers with what each column was."""

import itertools
from typing import Any

import numpy as np

from hoerl.core.arrays import Array

_MICROSECONDS_A_DAY = 86_400e6
_CELLS_AT_ONCE = 2**20
_FEW_ROWS = 1000


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns")


def level_name(value: Any) -> str:
    """Name a level so that 1, 1.0 and "1" are the same one."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def read(X: Any) -> tuple[Array, list[str], dict[int, list[str]], list[int]]:
    """Return the values, the names, the levels by position, and the positions of dates."""
    types = set(getattr(X, "dtypes", [None]))
    if all(isinstance(kind, np.dtype) and kind.kind in "fiub" for kind in types):
        # Column by column would be slow on a wide frame, and would copy it.
        values = X.to_numpy(dtype=np.result_type(np.float32, *types))
        return values, [str(name) for name in X.columns], {}, []

    import narwhals as nw

    frame = nw.from_native(X, eager_only=True)
    values, schema = np.empty(frame.shape, order="F"), frame.schema
    kinds, levels, dates = list(map(type, schema.dtypes())), {}, []
    plain = (nw.Float64, nw.Int64)
    width = max(_CELLS_AT_ONCE // max(len(frame), 1), 1)
    for wanted in plain:  # together, since a call on a frame costs more than a few rows do
        alike = [position for position, its in enumerate(kinds) if its is wanted]
        for first in range(0, len(alike), width):
            some = alike[first : first + width]
            values[:, some] = (frame if len(some) == len(kinds) else frame[:, some]).to_numpy()
    for position, (name, kind) in enumerate(schema.items()):
        if type(kind) in plain:
            continue
        series = frame.get_column(name)
        if kind.is_numeric() or kind == nw.Boolean:
            values[:, position] = series.cast(nw.Float64).to_numpy()
        elif kind in (nw.Date, nw.Datetime, nw.Duration):
            ticks = (
                series.dt.total_microseconds() if kind == nw.Duration else series.dt.timestamp("us")
            )
            values[:, position] = ticks.cast(nw.Float64).to_numpy() / _MICROSECONDS_A_DAY
            dates.append(position)
        elif kind in (nw.Object, nw.Unknown) and _holds_numbers(series):  # as sparse columns do
            values[:, position] = np.where(series.is_null().to_numpy(), np.nan, series.to_numpy())
        elif kind.is_nested():
            raise ValueError(f"Column {series.name!r} holds {kind}; give each value a column.")
        else:
            values[:, position], levels[position] = _codes(series)
    return values, [str(name) for name in frame.columns], levels, dates


def _holds_numbers(series: Any) -> bool:
    return all(hasattr(value, "__float__") for value in series.drop_nulls().to_list())


def _codes(series: Any) -> tuple[Array, list[str]]:
    import narwhals as nw

    absent, codes = series.is_null().to_numpy(), np.full(len(series), np.nan)
    if len(series) <= _FEW_ROWS:
        cells = itertools.compress(series.to_list(), ~absent)
        found, codes[~absent] = np.unique(list(map(level_name, cells)), return_inverse=True)
        return codes, found.tolist()
    present = series.drop_nulls()
    distinct = present.unique().to_list()
    names = [level_name(value) for value in distinct]
    levels = sorted(set(names))
    code = {level: position for position, level in enumerate(levels)}
    if distinct:
        coded = present.replace_strict(distinct, [code[n] for n in names], return_dtype=nw.Int64)
        codes[~absent] = coded.to_numpy()
    return codes, levels
