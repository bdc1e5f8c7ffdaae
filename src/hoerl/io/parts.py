"""Parquet files that are fitted a part at a time.

Some rows from all over the files decide what each column is, and queries on single columns settle
what a sample cannot. Every part is then read as that kind, and a cell that disagrees is an error.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from hoerl.core.arrays import Array
from hoerl.design.rows import Listed
from hoerl.design.streaming.partitions import LocalPartitions, Part, Partitions
from hoerl.io import screening
from hoerl.io.columns import Column, Known, as_table, kind_of, subset
from hoerl.io.dataset import Dataset, missing_error, read_dataset
from hoerl.io.figures import FileFigures, level_counts
from hoerl.io.origin import Origin
from hoerl.io.parquet import ParquetSource
from hoerl.io.selection import Selection

PREVIEW_ROWS, _PREVIEW_PLACES, _PREVIEW_CELLS = 100_000, 8, 2**22
MOST_LEVELS = 100_000

Arguments = Callable[[Dataset], dict[str, Any]]
Spread = Callable[[Any, Sequence[Any], Sequence[Any]], Partitions]


def read_preview(source: ParquetSource, selection: Selection) -> Dataset:
    """Read the complete ones among some rows from all over the files."""
    rows = min(PREVIEW_ROWS, max(_PREVIEW_CELLS // len(source.names), 1000))
    size, final = rows // _PREVIEW_PLACES, source.stretches[-1]
    starts = np.arange(_PREVIEW_PLACES - 1) * source.rows // _PREVIEW_PLACES
    taken = [source.at(int(start), size) for start in starts]
    taken.append(final.within(max(final.rows - size, 0), size))  # where totals would be
    some = source.only(taken) if source.rows > rows else source
    missing = "drop" if selection.missing == "error" else selection.missing
    return read_dataset(some, replace(selection, missing=missing), partial(FileFigures, source))


class _IncompleteError(ValueError):
    """A part has missing values, which only a look at all parts can count."""


@dataclass
class _Finding:
    """How many values each column of a part lacks. ``absent`` has a bit for each row."""

    missing: dict[int, int]
    absent: Array | None


@dataclass
class _Plan:
    """How to read any part."""

    names: list[str]
    features: list[Known]
    roles: dict[str, list[Known]]
    arguments: Arguments

    @property
    def outlined(self) -> list[Known]:
        return [known for known in self.features if known.kind == "category"]

    def part(self, part: ParquetSource, absent: Array | None, outline: bool) -> Part:
        features = self.outlined if outline else self.features
        source, kept = _opened(part), _kept(part.rows, absent)
        if not len(kept):
            return Part(0, None)

        def complete(column: Column) -> Column:
            column = column if absent is None else subset(column, kept)
            if np.isnan(column.values).any():
                raise _IncompleteError
            return column

        names = [source.names[known.position] for known in features] if outline else self.names
        columns = map(complete, _read(source, features))
        table: Any = as_table(names, columns, len(kept)) if features else None
        roles = {
            role: {
                k.position: complete(one) for k, one in zip(its, _read(source, its), strict=True)
            }
            for role, its in self.roles.items()
        }
        dataset = Dataset(source, table, roles, kept, Origin(len(kept)))
        return Part(len(kept), table, **self.arguments(dataset))


def _opened(part: ParquetSource) -> ParquetSource:
    """Return a copy, so that a worker's connection does not live as long as the recipe."""
    return part.only(part.stretches)


def _read(part: ParquetSource, wanted: Sequence[Known]) -> Iterator[Column]:
    (stretch,) = part.stretches
    cells = part.each([known.sql(part) for known in wanted], stretch)
    for known, its in zip(wanted, cells, strict=True):
        column = known.column(part, its)
        if known.coded:
            screening.refuse_ambiguous_na(part, known.position, column)
        if column.date_order and not known.order:
            raise ValueError(
                f"The order of day and month matters in only some rows of "
                f"{part.names[known.position]!r}. Give `--date-order dmy` or `--date-order mdy`."
            )
        yield column


def _find_missing(wanted: Sequence[Known], part: ParquetSource) -> _Finding:
    missing, absent = {}, np.zeros(part.rows, dtype=bool)
    for known, column in zip(wanted, _read(_opened(part), wanted), strict=True):
        if (gaps := np.isnan(column.values)).any():
            missing[known.position] = int(gaps.sum())
            absent |= gaps
    return _Finding(missing, np.packbits(absent) if missing else None)


def _kept(rows: int, absent: Array | None) -> Array:
    return np.arange(rows) if absent is None else np.flatnonzero(np.unpackbits(~absent, count=rows))


class Streamed:
    """All the rows of which ``preview`` has some, as recipes for their parts.

    ``arguments`` gives the y, weights, offset and folds of any part. ``spread`` says where the
    recipes run.
    """

    def __init__(
        self,
        source: ParquetSource,
        preview: Dataset,
        drops: bool,
        arguments: Arguments,
        spread: Spread = LocalPartitions,
    ) -> None:
        self.source, self.preview, self.spread = source, preview, spread
        known = preview.known
        roles = {role: [known[c] for c in columns] for role, columns in preview.roles.items()}
        names = preview.table.columns.names
        self.plan = _Plan(names, [known[source.position(n)] for n in names], roles, arguments)
        self.parts = [source.only([stretch]) for stretch in source.cut(len(known))]
        for position in sorted(c for c, one in known.items() if one.kind == "category"):
            self._check_levels(position)
        self.absent: list[Array | None] = [None] * len(self.parts)
        if drops:
            self.absent = [finding.absent for finding in self._survey()]
        pairs = zip(self.parts, self.absent, strict=True)
        self.ends = np.cumsum([len(_kept(part.rows, absent)) for part, absent in pairs])
        rows = int(self.ends[-1])
        notes = [*preview.origin.notes, f"The rows were read in {len(self.parts):,} part(s)."]
        self.origin = replace(preview.origin, rows=rows, dropped=source.rows - rows, notes=notes)

    def partitions(self) -> Partitions:
        """Return what a model takes as X."""
        pairs = list(zip(self.parts, self.absent, strict=True))
        parts = [partial(self.plan.part, *pair, outline=False) for pair in pairs]
        outlines = [partial(self.plan.part, *pair, outline=True) for pair in pairs]
        return self.spread(self.preview.table.rows(slice(2)), parts, outlines)

    def place(self, row: int) -> str:
        """Return where one of the rows to fit is in the files."""
        index = int(np.searchsorted(self.ends, row, side="right"))
        part = self.parts[index]
        return part.place(int(_kept(part.rows, self.absent[index])[row - self.ends[index]]))

    @contextmanager
    def counting_missing(self) -> Iterator[None]:
        """Turn the first missing value that a pass meets into an error that counts them all."""
        try:
            yield
        except _IncompleteError:
            findings = self._survey()
            counts = sum((Counter(finding.missing) for finding in findings), Counter[int]())
            pairs = zip(self.parts, findings, strict=True)
            part, absent = next((part, f.absent) for part, f in pairs if f.absent is not None)
            place = part.place(int(np.unpackbits(absent).argmax()))
            raise missing_error(self.source, counts, place, "Give `--missing drop`.") from None

    def _survey(self) -> list[_Finding]:
        wanted = list(self.preview.known.values())
        data = self.spread(None, [partial(_find_missing, wanted, part) for part in self.parts], [])
        return data.total(_listed, data.parts).items

    def _check_levels(self, position: int) -> None:
        """Refuse categories that all the rows would not have been taken as."""
        counts = level_counts(self.source, position, MOST_LEVELS)
        if position in self.preview.declared:
            return
        levels = sorted(counts)
        kind = kind_of(levels, np.array([counts[one] for one in levels]), self.source.dialect)
        if kind != "category":
            raise ValueError(
                f"{self.source.names[position]!r} mostly holds {kind}s, but also other text. "
                "Correct it, or name the column in --drop or --categorical."
            )
        if pair := screening.respelled(levels):
            rare, usual = sorted(pair, key=counts.__getitem__)
            for part in self.parts:
                (column,) = _read(part, [Known(position, "category")])
                if rare in column.levels:
                    raise screening.respelling_error(part, position, column, rare, usual)


def _listed(_: int, finding: Any) -> Listed:
    return Listed([finding])
