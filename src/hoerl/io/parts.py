"""Parquet files that are fitted a part at a time.

Rows from all over the files decide what each column is. Every part is then read as that, and a
cell that disagrees is the error that it would be in memory.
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
from hoerl.io.columns import Column, Known, as_table
from hoerl.io.dataset import Dataset, Selection, missing_error, read_dataset, subset
from hoerl.io.origin import Origin
from hoerl.io.parquet import ParquetSource

PREVIEW_ROWS, _PREVIEW_PLACES, _PREVIEW_CELLS = 100_000, 8, 2**22
MOST_LEVELS = 100_000

Arguments = Callable[[Dataset], dict[str, Any]]
Spread = Callable[[Any, Sequence[Any], Sequence[Any]], Partitions]


def read_preview(source: ParquetSource, selection: Selection) -> Dataset:
    """Read the complete ones among some rows from all over the files."""
    rows = min(PREVIEW_ROWS, max(_PREVIEW_CELLS // len(source.names), 1000))
    starts = np.arange(_PREVIEW_PLACES) * source.rows // _PREVIEW_PLACES
    taken = [source.at(int(start), rows // _PREVIEW_PLACES) for start in starts]
    some = source.only(taken) if source.rows > rows else source
    missing = "drop" if selection.missing == "error" else selection.missing
    return read_dataset(some, replace(selection, missing=missing))


class _IncompleteError(ValueError):
    """A part has missing values, which only a look at all parts can count."""


@dataclass
class _Finding:
    """What one part lacks, and the levels that it has. ``absent`` has a bit for each row."""

    missing: dict[int, int]
    absent: Array | None
    levels: dict[int, Counter[str]]


@dataclass
class _Plan:
    """How to read any part."""

    names: list[str]
    features: list[Known]
    roles: dict[str, list[Known]]
    arguments: Arguments

    @property
    def assigned(self) -> list[Known]:
        return [known for columns in self.roles.values() for known in columns]

    @property
    def outlined(self) -> list[Known]:
        return [known for known in self.features if known.kind == "category"]

    def survey(self, wanted: Sequence[Known], part: ParquetSource) -> _Finding:
        read = _read(part.only(part.stretches), wanted)
        columns = {known.position: column for known, column in zip(wanted, read, strict=True)}
        gaps = {position: np.isnan(column.values) for position, column in columns.items()}
        missing = {position: int(its.sum()) for position, its in gaps.items() if its.any()}
        levels = {}
        for position, column in columns.items():
            if column.kind == "category":
                counts = np.bincount(column.values[~gaps[position]].astype(np.intp)).tolist()
                levels[position] = Counter(dict(zip(column.levels, counts, strict=True)))
        absent = np.packbits(np.any([gaps[c] for c in missing], axis=0)) if missing else None
        return _Finding(missing, absent, levels)

    def part(self, part: ParquetSource, absent: Array | None, outline: bool) -> Part:
        features = self.outlined if outline else self.features
        source, kept = part.only(part.stretches), _kept(part.rows, absent)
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


def _read(part: ParquetSource, wanted: Sequence[Known]) -> Iterator[Column]:
    (stretch,) = part.stretches
    cells = part.each([known.sql(part) for known in wanted], stretch)
    for known, its in zip(wanted, cells, strict=True):
        column = known.column(part, its)
        if known.coded:
            screening.refuse_ambiguous_na(part, known.position, column)
        yield column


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
        self._refuse_rare_columns()
        texts = [one for one in known.values() if one.kind == "category"]
        findings = self._survey(list(known.values()) if drops else texts)
        self._check_levels(findings)
        self.absent = [finding.absent if drops else None for finding in findings]
        pairs = zip(self.parts, self.absent, strict=True)
        self.ends = np.cumsum([len(_kept(part.rows, absent)) for part, absent in pairs])
        rows = int(self.ends[-1])
        notes = [*preview.origin.notes, f"The rows were read in {len(self.parts):,} parts."]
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
            findings = self._survey(list(self.preview.known.values()))
            counts = sum((Counter(finding.missing) for finding in findings), Counter[int]())
            pairs = zip(self.parts, findings, strict=True)
            part, absent = next((part, f.absent) for part, f in pairs if f.absent is not None)
            place = part.place(int(np.unpackbits(absent).argmax()))
            raise missing_error(self.source, counts, place, "Give `--missing drop`.") from None

    def _survey(self, wanted: Sequence[Known]) -> list[_Finding]:
        recipes = [partial(self.plan.survey, wanted, part) for part in self.parts]
        data = self.spread(None, recipes, [])
        return data.total(_listed, data.parts).items

    def _refuse_rare_columns(self) -> None:
        left_out = self.preview.origin.left_out
        empty = [self.source.position(name) for name, why in left_out.items() if why == "empty"]
        findings = (
            self._survey([Known(position, "category") for position in empty]) if empty else []
        )
        for position in (c for finding in findings for c, seen in finding.levels.items() if seen):
            raise ValueError(
                f"{self.source.names[position]!r} is missing in nearly every row of "
                f"{self.source.label}. Name it in --drop."
            )

    def _check_levels(self, findings: Sequence[_Finding]) -> None:
        for position in findings[0].levels:
            counts: Counter[str] = Counter()
            for finding in findings:
                counts.update(finding.levels[position])
            if len(counts) > MOST_LEVELS:
                raise ValueError(
                    f"{self.source.names[position]!r} has {len(counts):,} levels, and "
                    f"{MOST_LEVELS:,} is the limit when files are streamed. Name it in --drop."
                )
            pair = screening.respelled(sorted(counts))
            if pair and position not in self.preview.declared:
                rare, usual = sorted(pair, key=counts.__getitem__)
                pairs = zip(self.parts, findings, strict=True)
                part = next(part for part, finding in pairs if rare in finding.levels[position])
                (column,) = _read(part, [Known(position, "category")])
                raise screening.respelling_error(part, position, column, rare, usual)


def _listed(_: int, finding: Any) -> Listed:
    return Listed([finding])
