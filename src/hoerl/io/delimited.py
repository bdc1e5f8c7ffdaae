"""CSV and its relatives.

DuckDB reads strictly, since its lenient mode drops cells. A file with anything that it cannot take
(a title, mixed line ends, stray separators) is first copied without it, by a pass that also names
the line of any true fault.
"""

import csv
import io
import itertools
import os
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import duckdb
import nanoarrow
from xopen import xopen

from hoerl.core.arrays import Array
from hoerl.io.cells import SPACES, Dialect, quoted
from hoerl.io.layout import Line, find_layout, records
from hoerl.io.source import SAMPLE_ROWS, Source, pass_on_interrupt, path_sql, select, unreadable

_READ_AHEAD = "64MB"  # so that parsing goes on while a batch is used
_HEAD_CHARACTERS = 2**21
_ENCODING_HINT = "Name its encoding with --encoding, such as cp1252, latin-1 or utf-16."


class _Sparing(io.BufferedReader):
    """Gives out the last byte on its own, so that a reader that stops early leaves some unread."""

    def read(self, size: int | None = -1) -> bytes:
        before_last = os.fstat(self.fileno()).st_size - self.tell() - 1
        return super().read(before_last if 0 < before_last < (size or 0) else size)


def _text_lines(path: Path, encoding: str) -> Iterator[str]:
    if path.suffix.lower() == ".zip":
        members = [member for member in zipfile.Path(path).iterdir() if member.is_file()]
        if len(members) != 1:
            raise zipfile.BadZipFile(f"it holds {len(members)} files, not one")
        with members[0].open("r", encoding=encoding) as text:
            yield from text
        return
    stored = _Sparing(io.FileIO(path))
    with stored, xopen(stored, "rt", threads=0, encoding=encoding) as text:
        yield from text
        if stored.read(1):  # bz2 and lzma take a damaged stream after the first for the end
            raise OSError("its compressed data is damaged")


def _is_packed(path: Path) -> bool:
    """Tell by the content, since a pipe has no suffix."""
    with xopen(path, "rb", threads=0) as unpacked, path.open("rb") as stored:
        return path.suffix.lower() == ".zip" or unpacked.read(8) != stored.read(8)


class DelimitedSource(Source):
    """A text table. Every column reaches SQL as text."""

    def __init__(self, path: Path, label: str, dialect: Dialect, scratch: Path) -> None:
        super().__init__(label, dialect, scratch)
        self._original = path
        layout = find_layout(self._head(), dialect)
        if layout is None:
            raise ValueError(f"{label} is empty.")
        self._layout, self._path, self._is_tidy = layout, self._original, False
        self._take_header(layout.header)
        if not layout.rows:
            raise ValueError(f"{label} has a header but no rows.")
        if layout.header.above or layout.separator == " ":
            self._tidy()
        elif dialect.encoding != "utf-8" or _is_packed(path):
            # DuckDB could unpack some files, but overlooks a wrong checksum or a missing end.
            self._path = scratch / "plain.csv"
            with self._path.open("w", encoding="utf-8", newline="") as plain:
                plain.writelines(self._lines())

    def _lines(self) -> Iterator[str]:
        encoding = self.dialect.encoding
        try:
            lines = _text_lines(self._original, encoding)
            yield next(lines, "").removeprefix("\ufeff")
            yield from lines
        except UnicodeError:
            raise ValueError(f"{self.label} is not {encoding} text. {_ENCODING_HINT}") from None
        except LookupError:
            raise ValueError(f"Unknown encoding {encoding!r}. {_ENCODING_HINT}") from None
        except Exception as error:  # each decompressor has errors of its own
            raise ValueError(f"Cannot read {self.label}: {error}.") from None

    def _head(self) -> list[str]:
        head, size, skip = [], 0, self.dialect.skip or 0
        for line in itertools.islice(self._lines(), skip + 2 * SAMPLE_ROWS):
            head.append(line)
            size += len(line)
            if size > _HEAD_CHARACTERS and len(head) > skip + 10:
                break
        return head

    def _take_header(self, header: Line) -> None:
        if any("\0" in cell for cell in header.cells):
            raise ValueError(f"{self.label} is not {self.dialect.encoding} text. {_ENCODING_HINT}")
        only_numbers = all(self.dialect.is_number(cell) for cell in header.cells if cell.strip())
        if only_numbers and self.dialect.skip is None:
            raise ValueError(
                f"{self.label} has no header: line {header.above + 1} holds only numbers. "
                f"Add a line of names, or give `--skip {header.above}` if these are the names."
            )
        self.name_columns(header.cells)
        if header.above:
            self.notes.append(f"The header is on line {header.above + 1}.")

    @property
    def _relation(self) -> str:
        names = [f"c{column}" for column in range(len(self.names))]
        columns = ", ".join(f"{name}: 'VARCHAR'" for name in names)
        separator = "," if self._is_tidy else self._layout.separator
        # Testing the first cell spares nearly every row the concatenation.
        filled = (
            f"CASE WHEN trim(c0, {SPACES}) <> '' THEN true "
            f"ELSE trim(concat({', '.join(names)}), {SPACES}) <> '' END"
        )
        return (
            f"read_csv({path_sql(self._path)}, auto_detect = false, hive_partitioning = false, "
            f"header = true, columns = {{{columns}}}, delim = {quoted(separator)}, "
            f"quote = '\"', escape = '\"', max_line_size = {max(2**21, 64 * len(names))}) "
            f"WHERE {filled}"
        )

    def sample(self, column: int) -> list[str]:
        return [row[column] for row in self._layout.rows[:SAMPLE_ROWS] if column < len(row)]

    def _rows(self, strict: bool) -> Iterator[Line]:
        layout = self._layout
        lines = records(self._lines(), layout.separator, layout.header.above, strict)
        try:
            yield from itertools.islice(lines, 1, None)
        except csv.Error as error:
            raise ValueError(f"{self.label}, {error}. Is a quote unpaired?") from None

    def place(self, row: int) -> str:
        line = next(itertools.islice(self._rows(strict=False), row, None), None)
        return f"line {line.above + 1}" if line else f"row {row + 1}"

    def fetch(self, expressions: Sequence[str], rows: str = "") -> list[Array]:
        while True:
            try:
                return self.arrays(expressions, f"{self._relation} {rows}")
            except duckdb.Error as error:
                self._recover(error)

    def chunks(self, expressions: Sequence[str], start: int = 0) -> Iterator[list[Array]]:
        while True:
            query = select(expressions, self._relation + f" OFFSET {start}" * bool(start))
            try:
                # Arrow is DuckDB's only way to stream without a Python object for each number.
                with self.connection.cursor() as cursor:
                    cursor.execute(f"SET streaming_buffer_size = '{_READ_AHEAD}'")
                    with nanoarrow.ArrayStream(cursor.sql(query)) as batches:
                        for batch in batches:
                            start += len(batch)
                            yield list(self.connection.from_arrow(batch).fetchnumpy().values())
                return
            except (duckdb.Error, RuntimeError) as error:
                self._recover(error)

    def cell(self, row: int, column: int) -> str:
        return self.fetch([self.text_sql(column)], f"LIMIT 1 OFFSET {row}")[0][0].strip()

    def _recover(self, error: Exception) -> None:
        """Make the file readable after a failed query, or say why it is not."""
        pass_on_interrupt(error)
        if self._is_tidy or isinstance(error, duckdb.OutOfMemoryException):
            raise unreadable(self.label, error) from None
        self._tidy()

    def _tidy(self) -> None:
        width = len(self.names)
        named = max(set(range(width)) - self.unnamed) + 1
        self._path, self._is_tidy = self.scratch / "tidy.csv", True
        with self._path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(range(width))
            for above, cells in self._rows(strict=True):
                if len(cells) < named or any(map(str.strip, cells[width:])):
                    raise self._ragged(above + 1, len(cells), named)
                writer.writerow(cells[:width] + [""] * (width - len(cells)))

    def _ragged(self, line: int, cells: int, named: int) -> ValueError:
        separator = self._layout.separator
        remedy = (
            f"Quote cells that hold {separator!r}" if cells > named else "Complete or delete it"
        )
        return ValueError(
            f"{self.label}, line {line}: {cells} cell{'s' * (cells != 1)}, but the header on line "
            f"{self._layout.header.above + 1} has {named}. {remedy}."
        )
