"""A table in a file, which DuckDB reads column by column or a chunk of rows at a time."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import duckdb
import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.errors import unknown
from hoerl.core.parallel import thread_count
from hoerl.io.cells import Dialect, quoted

SAMPLE_ROWS = 100
MAX_COLUMNS = 100_000
CHUNK_CELLS = 500_000


def connect(scratch: Path) -> duckdb.DuckDBPyConnection:
    """Open a database that loads no extension, and so can reach nothing but local files."""
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": str(scratch),
            "threads": thread_count(),
        }
    )
    connection.execute("SET enable_progress_bar = false")
    # Its search for repeated expressions is quadratic in the number of columns.
    connection.execute("SET disabled_optimizers = 'common_subexpressions'")
    return connection


def path_sql(path: Path) -> str:
    """Return SQL for exactly this local file: neither a pattern nor a URL."""
    return quoted(re.sub(r"[*?\[]", r"[\g<0>]", str(path.absolute())))


def first_line(error: Exception) -> str:
    """Return the part of DuckDB's message that concerns a user."""
    return re.sub(r"^[\w ]+ Error: ", "", str(error).splitlines()[0])


def _loosely(name: str) -> str:
    return re.sub(r"[\s_]+", "", name).casefold()


class Source(ABC):
    """A table whose columns are ``c0``, ``c1``, ... in SQL, so that no query holds their names."""

    def __init__(self, label: str, dialect: Dialect, scratch: Path) -> None:
        self.label = label
        self.dialect = dialect
        self.scratch = scratch
        self.connection = connect(scratch)
        self.names: list[str] = []
        self.unnamed: set[int] = set()
        self.notes: list[str] = []

    @property
    @abstractmethod
    def relation(self) -> str:
        """The SQL that follows FROM."""

    @abstractmethod
    def sample(self, column: int) -> list[str]:
        """Return the first cells of a column; none if the file says that it holds numbers."""

    @abstractmethod
    def place(self, row: int) -> str:
        """Return where a row is, as its user would count."""

    def recover(self, error: duckdb.Error) -> None:
        """Make the file readable after a failed query, or say why it is not."""
        raise ValueError(f"Cannot read {self.label}: {first_line(error)}") from None

    def text_sql(self, column: int) -> str:
        """Return SQL for a column as text."""
        return f"coalesce(c{column}::VARCHAR, '')"

    def number_sql(self, column: int) -> str:
        """Return SQL for a column as numbers: NaN where missing, infinite where unreadable."""
        return self.dialect.number_sql(f"c{column}")

    def quick_number_sql(self, column: int) -> str:
        """Return shorter SQL than ``number_sql``, which may give NULL for all but plain numbers."""
        plain = self.dialect.is_plain
        return f"try_cast(c{column} AS DOUBLE)" if plain else self.number_sql(column)

    def name_columns(self, header: Sequence[str]) -> None:
        """Take the names from a header."""
        if len(header) > MAX_COLUMNS:
            raise ValueError(
                f"{self.label} has {len(header):,} columns; {MAX_COLUMNS:,} is the limit."
            )
        names = [" ".join(unicodedata.normalize("NFC", cell).split()) for cell in header]
        self.unnamed = {column for column, name in enumerate(names) if not name}
        self.names = [name or f"column {column + 1}" for column, name in enumerate(names)]
        for name, count in Counter(self.names).items():
            if count > 1:
                raise ValueError(f"{self.label} has {count} columns named {name!r}. Rename them.")
        self._exact = {name: column for column, name in enumerate(self.names)}
        self._loose: dict[str, list[int]] = {}
        for name, column in self._exact.items():
            self._loose.setdefault(_loosely(name), []).append(column)

    def find(self, name: str) -> int | None:
        """Return the column of this name, or the only one that differs in case and spacing."""
        if name in self._exact:
            return self._exact[name]
        similar = self._loose.get(_loosely(unicodedata.normalize("NFC", name)), [])
        return similar[0] if len(similar) == 1 else None

    def position(self, name: str) -> int:
        """Return the column that ``find`` gives, which must exist."""
        column = self.find(name)
        if column is None:
            raise unknown("column", name, self.names)
        return column

    def _select(self, expressions: Sequence[str]) -> str:
        named = (f"{expression} AS v{index}" for index, expression in enumerate(expressions))
        return f"SELECT {', '.join(named)} FROM {self.relation}"

    def fetch(self, expressions: Sequence[str], rows: str = "") -> list[Array]:
        """Return an array for each expression, masked where it is NULL."""
        while True:
            try:
                with self.connection.cursor() as cursor:
                    cursor.execute(f"{self._select(expressions)} {rows}")
                    return list(cursor.fetchnumpy().values())
            except duckdb.Error as error:
                self.recover(error)

    def chunks(self, expressions: Sequence[str]) -> Iterator[Array]:
        """Yield the rows in order, as tables of objects of a bounded size."""
        size, done = max(100, CHUNK_CELLS // len(expressions)), 0
        while True:
            try:
                with self.connection.cursor() as cursor:
                    cursor.execute(self._select(expressions) + (f" OFFSET {done}" if done else ""))
                    while rows := cursor.fetchmany(size):
                        done += len(rows)
                        yield np.array(rows, dtype=object)
                return
            except duckdb.Error as error:
                self.recover(error)

    def cell(self, row: int, column: int) -> str:
        """Return the text of one cell."""
        return self.fetch([self.text_sql(column)], f"LIMIT 1 OFFSET {row}")[0][0].strip()

    def mistake(self, row: int, column: int, problem: str) -> ValueError:
        """Return an error that names a cell's line, column and value."""
        value = self.cell(row, column)
        shown = value if len(value) <= 60 else value[:57] + "..."
        where = f"{self.label}, {self.place(row)}, column {self.names[column]!r}"
        return ValueError(f"{where}: {shown!r} {problem}")
