"""A table in a file, which DuckDB reads column by column or a chunk of rows at a time."""

import functools
import re
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import duckdb

from hoerl.core.arrays import Array
from hoerl.core.errors import unknown
from hoerl.core.parallel import thread_count
from hoerl.core.text import loosely
from hoerl.io.cells import Dialect, quoted

SAMPLE_ROWS = 100
MAX_COLUMNS = 100_000


def connect(scratch: Path) -> duckdb.DuckDBPyConnection:
    """Open a database that loads no extension, and so can reach nothing but local files."""
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": str(scratch),
            "enable_external_file_cache": False,  # it would keep a copy of all that is read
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


def pass_on_interrupt(error: Exception) -> None:
    """Raise the Ctrl-C that DuckDB has turned into an error, if this is one."""
    if re.search("^Query interrupted|^INTERRUPT Error|KeyboardInterrupt: ", str(error)):
        raise KeyboardInterrupt from None


def unreadable(label: str, error: Exception) -> ValueError:
    """Return an error with the part of DuckDB's message that concerns a user."""
    pass_on_interrupt(error)
    reason = re.sub(r"^[\w ]+ Error: ", "", str(error).splitlines()[0])
    return ValueError(f"Cannot read {label}: {reason}")


def select(expressions: Sequence[str], relation: str) -> str:
    """Return the query for some expressions."""
    named = (f"{expression} AS v{index}" for index, expression in enumerate(expressions))
    return f"SELECT {', '.join(named)} FROM {relation}"


class Source(ABC):
    """A table whose columns are ``c0``, ``c1``, ... in SQL, so that no query holds their names."""

    def __init__(self, label: str, dialect: Dialect, scratch: Path) -> None:
        self.label = label
        self.dialect = dialect
        self.scratch = scratch
        self.names: list[str] = []
        self.unnamed: set[int] = set()
        self.notes: list[str] = []

    @functools.cached_property
    def connection(self) -> duckdb.DuckDBPyConnection:
        return connect(self.scratch)

    @abstractmethod
    def fetch(self, expressions: Sequence[str]) -> list[Array]:
        """Return an array of all rows for each expression, masked where it is NULL."""

    @abstractmethod
    def chunks(self, expressions: Sequence[str], start: int = 0) -> Iterator[list[Array]]:
        """Yield such arrays for a bounded number of rows at a time, in order."""

    @abstractmethod
    def cell(self, row: int, column: int) -> str:
        """Return the text of one cell."""

    @abstractmethod
    def sample(self, column: int) -> list[str]:
        """Return the first cells of a column; none if the file says that it holds numbers."""

    @abstractmethod
    def place(self, row: int) -> str:
        """Return where a row is, as its user would count."""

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

    def days_sql(self, column: int) -> str | None:
        """Return SQL for a column as days since 1970, if the file says that it holds dates."""
        return None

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
            self._loose.setdefault(loosely(name), []).append(column)

    def find(self, name: str) -> int | None:
        """Return the column of this name, or the only one that differs in case and spacing."""
        if name in self._exact:
            return self._exact[name]
        similar = self._loose.get(loosely(unicodedata.normalize("NFC", name)), [])
        return similar[0] if len(similar) == 1 else None

    def position(self, name: str) -> int:
        """Return the column that ``find`` gives, which must exist."""
        column = self.find(name)
        if column is None:
            raise unknown("column", name, self.names)
        return column

    def arrays(self, expressions: Sequence[str], relation: str) -> list[Array]:
        """Run a query, and return its columns."""
        with self.connection.cursor() as cursor:
            # Unlike execute, sql finishes on all threads first, and allocates each array once.
            return list(cursor.sql(select(expressions, relation)).fetchnumpy().values())

    def memory(self) -> float:
        """Return the bytes that this process may fill. DuckDB knows the limits of a container."""
        ((limit,),) = self.connection.execute("SELECT current_setting('memory_limit')").fetchall()
        amount, unit = limit.split()
        return float(amount) * 1024 ** "bKMGTP".index(unit[0])

    def mistake(self, row: int, column: int, problem: str) -> ValueError:
        """Return an error that names a cell's line, column and value."""
        value = self.cell(row, column)
        shown = value if len(value) <= 60 else value[:57] + "..."
        where = f"{self.label}, {self.place(row)}, column {self.names[column]!r}"
        return ValueError(f"{where}: {shown!r} {problem}")
