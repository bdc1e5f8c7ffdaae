"""From a name on the command line to a source of rows."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from hoerl.io.cells import Dialect
from hoerl.io.delimited import DelimitedSource
from hoerl.io.parquet import MAGIC, ParquetSource
from hoerl.io.source import Source

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")


@contextmanager
def open_source(name: str, dialect: Dialect) -> Iterator[Source]:
    """Open a local CSV or Parquet file, or standard input for ``-``."""
    path, label = Path(name), "standard input" if name == "-" else name
    if name != "-" and not path.exists():
        remote = " Only local files are read." if "://" in name else ""
        raise ValueError(f"There is no file {name}.{remote}")
    if path.suffix.lower() in _WORKBOOKS:
        raise ValueError(f"{name} is a workbook. Save the sheet as CSV, and give that file.")
    with tempfile.TemporaryDirectory(prefix="hoerl-") as folder:
        scratch = Path(folder)
        if name == "-" or not path.is_file():  # a pipe can be read only once
            with nullcontext(sys.stdin.buffer) if name == "-" else path.open("rb") as pipe:
                path = scratch / f"piped{path.suffix}"
                with path.open("wb") as copy:
                    shutil.copyfileobj(pipe, copy)
        with path.open("rb") as file:
            is_parquet = file.read(len(MAGIC)) == MAGIC and b"\0" in file.read(2**12)
        source = (ParquetSource if is_parquet else DelimitedSource)(path, label, dialect, scratch)
        with source.connection:
            yield source
