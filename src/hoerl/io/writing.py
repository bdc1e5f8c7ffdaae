"""CSV output in which text stays text, to a spreadsheet and to a terminal."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.text import inert, printable
from hoerl.io.atomic import replacing
from hoerl.io.source import connect


class CsvWriter:
    """Writes a header and then batches of rows. NaN and empty text are blank."""

    def __init__(self, stream: IO[str], scratch: Path) -> None:
        self.stream, self.connection = stream, connect(scratch)
        self.draft, self.has_header = scratch / "batch.csv", False

    def write(self, columns: Mapping[str, Array]) -> None:
        """Write columns of floats, or of objects that are text."""
        if not self.has_header:
            self._append(np.array([name], object) for name in columns)
            self.has_header = True
        self._append(columns.values())

    def _append(self, columns: Iterable[Array]) -> None:
        cells, shown = {}, []
        for index, values in enumerate(columns):
            is_text, name = values.dtype == object, f"c{index}"
            cells[name] = np.array(self._safe(values.tolist()), object) if is_text else values
            shown.append(f"nullif({name}, '')" if is_text else name)
        if len(shown) == 1:  # readers skip an empty line, so a blank is written as ""
            shown = ["coalesce(c0::VARCHAR, '')"]
        # DuckDB formats numbers four times as fast as Python, but only into a file.
        rows = self.connection.register("cells", cells).sql(f"SELECT {', '.join(shown)} FROM cells")
        rows.write_csv(str(self.draft), header=False)
        self.stream.write(self.draft.read_bytes().decode())

    def _safe(self, cells: list[str]) -> list[str]:
        return inert(map(printable, cells) if self.stream.isatty() else cells)


@contextmanager
def writing_csv(path: Path | None, scratch: Path) -> Iterator[CsvWriter]:
    """Yield a writer to standard output, or to a file that appears whole or not at all."""
    with ExitStack() as stack:
        stream: IO[str] = sys.stdout
        if path is not None:
            draft = stack.enter_context(replacing(path))
            stream = stack.enter_context(draft.open("w", encoding="utf-8", newline=""))
        writer = CsvWriter(stream, scratch)
        with writer.connection:
            yield writer
