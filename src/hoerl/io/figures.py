"""What screening asks about all the rows of a column, whether they are held or left in files."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hoerl.core.arrays import Array
from hoerl.io.cells import SPACES, quoted
from hoerl.io.columns import Column, Known, categories
from hoerl.io.parquet import ParquetSource


class Variety(NamedTuple):
    """How many cells are present, and how many values they have.

    Of numbers, ``fractions`` of these values are not whole, and ``steps`` are 1 above the last.
    """

    present: int
    distinct: int
    fractions: int = 0
    steps: int = 0


class Figures(ABC):
    """``columns`` holds some or all of the rows, by position. It ends with the table's last."""

    def __init__(self, columns: Mapping[int, Column]) -> None:
        self.columns = columns

    @abstractmethod
    def variety(self, position: int) -> Variety:
        """Return how much a column of numbers or categories varies."""

    @abstractmethod
    def total(self, position: int) -> float:
        """Return the sum of a column of numbers."""

    @abstractmethod
    def occurrences(self, position: int, level: str) -> int:
        """Return the number of rows that have a level."""


class HeldFigures(Figures):
    """The columns hold all the rows."""

    def variety(self, position: int) -> Variety:
        column = self.columns[position]
        present = column.values[~np.isnan(column.values)]
        if column.kind == "category":
            return Variety(len(present), len(column.levels))
        values = np.unique(present)
        fractions, steps = np.sum(values % 1 != 0), np.sum(np.diff(values) == 1)
        return Variety(len(present), len(values), int(fractions), int(steps))

    def total(self, position: int) -> float:
        return float(np.nansum(self.columns[position].values))

    def occurrences(self, position: int, level: str) -> int:
        column = self.columns[position]
        return int(np.sum(column.values == column.levels.index(level)))


class FileFigures(Figures):
    """Each figure is a query on one column of the files."""

    def __init__(self, source: ParquetSource, columns: Mapping[int, Column]) -> None:
        super().__init__(columns)
        self.source = source
        for position, column in columns.items():
            if np.isnan(column.values).all() and self._ask("count(*) FROM cells", position)[0]:
                raise ValueError(
                    f"{source.names[position]!r} is missing in nearly every row of "
                    f"{source.label}. Name it in --drop."
                )

    def variety(self, position: int) -> Variety:
        if self.columns[position].kind == "category":
            return Variety(*self._ask("count(*), count(DISTINCT hash(cell)) FROM cells", position))
        query = (
            "sum(rows)::BIGINT, count(*), count(*) FILTER (cell % 1 <> 0), "
            "count(*) FILTER (step = 1) FROM (SELECT cell, count(*) AS rows, "
            "cell - lag(cell) OVER (ORDER BY cell) AS step FROM cells GROUP BY cell)"
        )
        return Variety(*self._ask(query, position))

    def total(self, position: int) -> float:
        return self._ask("sum(cell) FROM cells", position)[0]

    def occurrences(self, position: int, level: str) -> int:
        return self._ask(f"count(*) FROM cells WHERE cell = {quoted(level)}", position)[0]

    def _ask(self, query: str, position: int) -> list:
        answer = _about_cells(self.source, Known(position, self.columns[position].kind), query)
        return [figure.item() for figure in answer]


def level_counts(source: ParquetSource, position: int, most: int) -> Counter[str]:
    """Return how often each level occurs in the files. There may be ``most`` of them."""
    query = f"cell, count(*) FROM cells GROUP BY cell LIMIT {most + 1}"
    cells, counts = _about_cells(source, Known(position, "category"), query)
    if len(cells) > most:
        raise ValueError(
            f"{source.names[position]!r} has over {most:,} levels, which is the limit when files "
            "are streamed. Name it in --drop."
        )
    text, found = categories(source, cells), Counter[str]()
    for code, count in zip(text.values.tolist(), counts.tolist(), strict=True):
        if not np.isnan(code):
            found[text.levels[int(code)]] += count
    return found


def _about_cells(source: ParquetSource, known: Known, query: str) -> list[Array]:
    """Select from ``cells``, which has a row for each ``cell`` of a column that is present."""
    cell, is_missing = known.sql(source), "isnan(cell)"
    if known.kind == "category":
        cell = f"trim({cell}, {SPACES})"
        is_missing = source.dialect.missing_sql("cell", among_text=True)
    cells = f"SELECT {cell} AS cell FROM {source.relation} WHERE NOT {is_missing}"
    return source.summed_up(f"WITH cells AS ({cells}) SELECT {query}")
