"""From a name on the command line to a source of rows."""

import glob
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import duckdb

from hoerl.io.cells import Dialect
from hoerl.io.delimited import DelimitedSource
from hoerl.io.parquet import MAGIC, ParquetSource
from hoerl.io.source import Source, pass_on_interrupt

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")


def files_of(name: str) -> list[Path]:
    """Return the file of this name, the Parquet files in a folder, or what a pattern matches."""
    path = Path(name)
    if path.exists() and not path.is_dir():
        return [path]
    found = path.glob("*.parquet") if path.is_dir() else map(Path, glob.glob(name, recursive=True))
    return sorted(filter(Path.is_file, found), key=_counting)


def _counting(path: Path) -> str:
    """Put part-9 before part-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)) + str(path)


@contextmanager
def open_source(name: str, dialect: Dialect) -> Iterator[Source]:
    """Open a local CSV file, local Parquet files, or standard input for ``-``."""
    paths, label = ([Path(name)], "standard input") if name == "-" else (files_of(name), name)
    if not paths:
        remote = " Only local files are read." if "://" in name else ""
        what = "Parquet file in" if Path(name).is_dir() else "file"
        raise ValueError(f"There is no {what} {name}.{remote}")
    if paths[0].suffix.lower() in _WORKBOOKS:
        raise ValueError(f"{name} is a workbook. Save the sheet as CSV, and give that file.")
    with tempfile.TemporaryDirectory(prefix="hoerl-") as folder:
        scratch = Path(folder)
        if name == "-" or not paths[0].is_file():  # a pipe can be read only once
            with nullcontext(sys.stdin.buffer) if name == "-" else paths[0].open("rb") as pipe:
                paths = [scratch / f"piped{paths[0].suffix}"]
                with paths[0].open("wb") as copy:
                    shutil.copyfileobj(pipe, copy)
        try:
            source = _source(paths, label, dialect, scratch)
            with source.connection:
                yield source
        except duckdb.IOException as error:  # such as a full disk
            raise OSError(str(error)) from None
        except (duckdb.Error, RuntimeError) as error:
            pass_on_interrupt(error)
            raise


def _source(paths: list[Path], label: str, dialect: Dialect, scratch: Path) -> Source:
    if not (texts := [path for path in paths if not _is_parquet(path)]):
        return ParquetSource(paths, label, dialect, scratch)
    if len(paths) > 1:
        raise ValueError(f"{texts[0]} is not Parquet. Only Parquet files are read as a set.")
    return DelimitedSource(paths[0], label, dialect, scratch)


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC and b"\0" in file.read(2**12)
