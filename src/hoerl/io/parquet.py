"""Parquet files."""

import functools
from pathlib import Path

import duckdb

from hoerl.io.cells import Dialect
from hoerl.io.source import SAMPLE_ROWS, Source, path_sql

MAGIC = b"PAR1"
_NUMBER_TYPES = ("INT", "INTEGER", "FLOAT", "DOUBLE", "DECIMAL", "BOOLEAN")


class ParquetSource(Source):
    """Columns of a numeric type are numbers; all others are judged by their text."""

    def __init__(self, path: Path, label: str, dialect: Dialect, scratch: Path) -> None:
        super().__init__(label, dialect, scratch)
        if (dialect.separator, dialect.skip, dialect.encoding) != (None, None, "utf-8"):
            raise ValueError(f"{label} is Parquet: leave out --separator, --skip and --encoding.")
        self._scan = f"read_parquet({path_sql(path)}, hive_partitioning = false)"
        try:
            described = self.connection.execute(f"DESCRIBE FROM {self._scan}").fetchall()
        except duckdb.Error as error:
            self.recover(error)
        self.name_columns([name for name, *_ in described])
        self._types = [kind.partition("(")[0] for _, kind, *_ in described]

    @property
    def relation(self) -> str:
        aliases = ", ".join(f"c{column}" for column in range(len(self.names)))
        return f"{self._scan} AS file({aliases})"

    def _is_numeric(self, column: int) -> bool:
        return self._types[column].endswith(_NUMBER_TYPES)

    @functools.cached_property
    def _samples(self) -> dict[int, list[str]]:
        columns = [
            column
            for column, kind in enumerate(self._types)
            if kind == "BOOLEAN" or not self._is_numeric(column)
        ]
        if not columns:
            return {}
        texts = self.fetch([self.text_sql(column) for column in columns], f"LIMIT {SAMPLE_ROWS}")
        return {column: list(cells) for column, cells in zip(columns, texts, strict=True)}

    def sample(self, column: int) -> list[str]:
        return self._samples.get(column, [])

    def place(self, row: int) -> str:
        return f"row {row + 1}"

    def number_sql(self, column: int) -> str:
        if self._is_numeric(column):
            return f"coalesce(c{column}::DOUBLE, 'nan'::DOUBLE)"
        return self.dialect.number_sql(self.text_sql(column))

    def quick_number_sql(self, column: int) -> str:
        return self.number_sql(column)
