"""Data frames of any library, as a matrix of numbers with what each column was."""

from typing import Any

import numpy as np

from hoerl.core.arrays import Array

_MICROSECONDS_A_DAY = 86_400e6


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
    values = np.empty(frame.shape, order="F")
    levels, dates = {}, []
    for position, series in enumerate(frame.iter_columns()):
        kind = series.dtype
        if kind.is_numeric() or kind == nw.Boolean:
            values[:, position] = series.cast(nw.Float64).to_numpy()
        elif kind in (nw.Date, nw.Datetime, nw.Duration):
            ticks = (
                series.dt.total_microseconds() if kind == nw.Duration else series.dt.timestamp("us")
            )
            values[:, position] = ticks.cast(nw.Float64).to_numpy() / _MICROSECONDS_A_DAY
            dates.append(position)
        elif kind == nw.Object and _holds_numbers(series):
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

    present = series.drop_nulls()
    distinct = present.unique().to_list()
    names = [level_name(value) for value in distinct]
    levels = sorted(set(names))
    code = {level: position for position, level in enumerate(levels)}
    codes = np.full(len(series), np.nan)
    if distinct:
        coded = present.replace_strict(distinct, [code[n] for n in names], return_dtype=nw.Int64)
        codes[~series.is_null().to_numpy()] = coded.to_numpy()
    return codes, levels
