"""What a column of a file holds: numbers, dates, categories, or nothing to learn from."""

import itertools
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import numpy as np

from hoerl.core.arrays import Array
from hoerl.design.columns import Columns, Table
from hoerl.io import dates
from hoerl.io.cells import TRUTH, Dialect
from hoerl.io.source import Source

_EPOCH, _DAY = datetime(1970, 1, 1), timedelta(days=1)
_FEW_LEVELS = 12  # up to here, "10 mg" and "20 mg" are doses to compare, not misread numbers
_PROBED_LEVELS = 1000
_WHOLE = re.compile(r"-?\d+\.0+")
_DECORATED = re.compile(
    r"[-−–+(<>~=\"' ]*[$€£¥]? ?[-−]?\d+(?:[.,:'\s]\d+)*[\"')-]*"
    r"(?:\s?[%$€£¥]|°?[^\W\d_]{1,4}[23]?|\s\D\S{0,11})?"
)


@dataclass
class Column:
    """A column as floats: numbers, days since 1970, or positions in ``levels``; NaN if missing.

    ``first_na`` is the first row in which a category was spelled NA.
    """

    values: Array
    kind: str = "number"
    levels: list[str] = field(default_factory=list)
    date_order: str = ""
    first_na: int | None = None


@dataclass
class Known:
    """A column whose kind is settled. Ambiguous dates have ``order``, or else the likely one.

    ``levels`` are those of a fitted model, which are never missing. ``coded`` says that the levels
    look like NA.
    """

    position: int
    kind: str
    order: str | None = None
    likely: str = ""
    levels: Collection[str] = ()
    coded: bool = False

    def sql(self, source: Source) -> str:
        if self.kind == "number":
            return source.number_sql(self.position)
        days = source.days_sql(self.position) if self.kind == "date" else None
        return days or source.text_sql(self.position)

    def column(self, source: Source, cells: Array, first_row: int = 0) -> Column:
        """Convert what ``sql`` gave, refusing any cell of another kind."""
        if self.kind == "category":
            return categories(source, cells, self.levels)
        if self.kind == "date" and source.days_sql(self.position) is None:
            text = categories(source, cells)
            return as_dates(source, self.position, text, self.order, self.likely, first_row)
        numbers = np.asarray(cells, dtype=np.float64)
        refuse_unreadable(source, self.position, numbers, first_row=first_row)
        return Column(numbers, self.kind)


def as_table(names: list[str], columns: Iterable[Column], rows: int) -> Table:
    """Move columns into one matrix, freeing each as it goes."""
    values = np.empty((rows, len(names)), order="F")
    described = Columns(len(names), names)
    for position, column in enumerate(columns):
        values[:, position], column.values = column.values, np.empty(0)
        if column.kind == "category":
            described.levels[position] = column.levels
        elif column.kind == "date":
            described.dates.append(position)
    return Table(values, described)


def read_columns(source: Source, wanted: Sequence[int], as_text: Collection[int]) -> list[Column]:
    """Read columns, each as its cells demand unless it is one of ``as_text``.

    One pass serves a clean file. A column whose later cells belie its first ones is read again.
    """
    first = [source.text_sql(c) if c in as_text else _likely_sql(source, c) for c in wanted]
    cells = dict(zip(wanted, source.fetch(first), strict=True))
    if again := [column for column in wanted if np.ma.is_masked(cells[column])]:
        cells.update(zip(again, source.fetch([source.number_sql(c) for c in again]), strict=True))
    columns = []
    for position in wanted:
        values = np.asarray(cells.pop(position))
        if values.dtype != object and not np.isinf(values).any():
            columns.append(Column(values, "date" if source.days_sql(position) else "number"))
            continue
        if values.dtype != object:
            (values,) = source.fetch([source.text_sql(position)])
        text = categories(source, values)
        columns.append(text if position in as_text else _judged(source, position, text))
    return columns


def _likely_sql(source: Source, column: int) -> str:
    if days := source.days_sql(column):
        return days
    sample = source.sample(column)
    others = [cell for cell in sample if not source.dialect.is_number(cell)]
    if not others:
        return source.quick_number_sql(column)
    present = itertools.filterfalse(source.dialect.is_missing, others)
    words = sum(cell.strip().lower() not in TRUTH for cell in present)
    return source.text_sql(column) if 2 * words > len(sample) else source.number_sql(column)


def categories(source: Source, cells: Array, known: Collection[str] = ()) -> Column:
    """Return text cells as categories, without the spaces around them."""
    texts = cells.tolist()
    seen = {cell: index for index, cell in enumerate(dict.fromkeys(texts))}
    first = np.fromiter(map(seen.__getitem__, texts), np.intp, len(texts))
    absent = {cell for cell in seen if source.dialect.is_missing(cell, among_text=True)}
    absent -= {cell for cell in absent if cell.strip() in known}
    names = [None if cell in absent else _level(cell) for cell in seen]
    na = [seen[cell] for cell in absent if cell.strip() == "NA"]
    first_na = int(np.argmax(first == min(na))) if na else None
    levels = sorted({name for name in names if name is not None})
    code: dict[str | None, int] = {level: position for position, level in enumerate(levels)}
    values = np.array([code.get(name, np.nan) for name in names], dtype=np.float64)
    return Column(values[first], "category", levels, first_na=first_na)


def _level(cell: str) -> str:
    text = unicodedata.normalize("NFC", cell.strip())
    return text.partition(".")[0] if _WHOLE.fullmatch(text) else text


def _judged(source: Source, position: int, text: Column) -> Column:
    """Return text as categories or dates, and refuse numbers with faults."""
    present = text.values[~np.isnan(text.values)].astype(np.intp)
    kind = kind_of(text.levels, np.bincount(present, minlength=len(text.levels)), source.dialect)
    if kind == "date":
        return as_dates(source, position, text, source.dialect.date_order)
    if kind == "number":
        refuse_unreadable(source, position, source.fetch([source.number_sql(position)])[0], True)
    return text


def kind_of(levels: Sequence[str], counts: Array, dialect: Dialect) -> str:
    """Return what most cells are, from the sorted texts in a column and how often each occurs."""
    probed = np.argsort(-counts, kind="stable")[:_PROBED_LEVELS]
    if len(levels) > _PROBED_LEVELS:
        probed = np.union1d(probed[:100], np.arange(0, len(counts), len(counts) // _PROBED_LEVELS))

    def share(test: Callable[[str], object]) -> float:
        passed = [bool(test(levels[level])) for level in probed]
        return counts[probed][passed].sum() / max(counts[probed].sum(), 1)

    if share(lambda level: dates.parse_date(level, "dmy") or dates.parse_date(level, "mdy")) > 0.5:
        return "date"
    numeric = share(lambda level: dialect.is_number(level) or dialect.remedy(level)) >= 0.5
    decorated = len(levels) > _FEW_LEVELS and share(_DECORATED.fullmatch) > 0.8
    return "number" if numeric or decorated else "category"


def refuse_unreadable(
    source: Source, position: int, numbers: Array, may_be_text: bool = False, first_row: int = 0
) -> None:
    """Name the first cell that is neither a number nor missing."""
    bad = np.flatnonzero(np.isinf(numbers))
    if not len(bad):
        return
    row = first_row + int(bad[0])
    more = f" (at least {len(bad):,} such cells)" if len(bad) > 1 else ""
    if options := source.dialect.remedy(source.cell(row, position)):
        remedy = f"If it is one, give {options}."
    elif may_be_text:
        remedy = "Correct it, or name the column in --drop or --categorical."
    else:
        remedy = "Correct it."
    raise source.mistake(row, position, f"is not a finite number{more}. {remedy}")


def as_dates(
    source: Source,
    position: int,
    text: Column,
    order: str | None,
    likely: str = "",
    first_row: int = 0,
) -> Column:
    """Read text as dates. If it is ambiguous, the order is the ``likely`` one, or an error."""

    def row_of(levels: list[int]) -> int:
        return first_row + int(np.argmax(np.isin(text.values, levels)))

    readings = dates.readings(text.levels, order)
    chosen = likely if likely in readings else next(iter(readings))
    moments = readings[chosen]
    if unread := [level for level, moment in enumerate(moments) if moment is None]:
        like = f"in the order {chosen}" if chosen else "like the rest of its column"
        raise source.mistake(row_of(unread), position, f"is not a date {like}. Correct it.")
    if len(readings) > 1 and likely not in readings:
        pairs = enumerate(zip(*readings.values(), strict=True))
        raise source.mistake(
            row_of([level for level, (one, other) in pairs if one != other]),
            position,
            "could have the day or the month first. Give `--date-order dmy` or `--date-order mdy`.",
        )
    days = [(moment - _EPOCH) / _DAY for moment in moments if moment is not None]
    return Column(looked_up(text, days), "date", date_order=chosen)


def looked_up(text: Column, per_level: Sequence[float]) -> Array:
    """Return the number of each row's level, and NaN for a row without one."""
    codes = np.nan_to_num(text.values, nan=len(per_level)).astype(np.intp)
    return np.array([*per_level, np.nan])[codes]


def subset(column: Column, rows: Array) -> Column:
    """Return some rows of a column, with only the levels that they have."""
    column.values = column.values[rows]
    if column.levels:
        used = np.unique(column.values[~np.isnan(column.values)]).astype(np.intp)
        column.values = looked_up(column, np.searchsorted(used, range(len(column.levels))).tolist())
        column.levels = [column.levels[code] for code in used]
    return column
