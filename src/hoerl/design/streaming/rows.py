"""Rows that are read anew for each pass."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np

from hoerl.core.arrays import Array
from hoerl.design.moments import Moments
from hoerl.design.rows import GLIMPSE, Block, Listed, Rows, scattered
from hoerl.design.sample import Sample
from hoerl.design.streaming.census import Census
from hoerl.design.streaming.partitions import Part, Partitions, add_found
from hoerl.design.subsample import joined
from hoerl.losses import Loss, Squared

T = TypeVar("T")
Change = Callable[[Block], Block]

LARGEST_SUMMARY = 2**30  # bytes
_KEPT_ROWS = 4096  # drawn during the first pass, so that most probes need none of their own
_SCALE_ROWS = 200_000  # from which a loss learns a robust scale of y


class _Stream:
    """The passes over one data set, which every view of its rows shares."""

    def __init__(self, data: Partitions, census: Census) -> None:
        self.data, self.census, self.rows = data, census, int(census.counts.sum())
        self.drawn: tuple[Array, Block] | None = None

    def sum(self, summarize: Callable[[Block], Any], drawing: int = 0) -> Any:
        if self.drawn is None:
            drawing = max(drawing, _KEPT_ROWS)
        wanted = scattered(self.rows, drawing)
        task = partial(_visit, self.census, summarize, wanted)
        found, drawn = self.data.total(task, self.data.parts)
        if drawing:
            self.drawn = wanted, joined(drawn.items)
        return found.value

    def probe(self, count: int) -> Block:
        wanted = scattered(self.rows, count)
        if self.drawn is None or len(self.drawn[0]) < len(wanted):
            self.sum(lambda block: None, count)
        assert self.drawn is not None
        positions, block = self.drawn
        return block.rows(np.searchsorted(positions, wanted))

    def first_rows(self, count: int) -> Block:
        position = int(np.argmax(self.census.counts.any(axis=1)))
        task = partial(_first_rows, self.census, position, count)
        return self.data.total(task, self.data.parts[position : position + 1])


class _Found:
    """A summary, or the lack of one where a block had no rows left."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __add__(self, other: "_Found") -> "_Found":
        return _Found(add_found(self.value, other.value))


def _visit(
    census: Census, summarize: Callable[[Block], Any], wanted: Array, position: int, part: Part
) -> tuple[_Found, Listed] | None:
    block = census.block(position, part)
    if block is None:
        return None
    wanted = wanted - census.counts[:position].sum()
    wanted = wanted[(wanted >= 0) & (wanted < len(block))]
    return _Found(summarize(block)), Listed([block.rows(wanted)] if len(wanted) else [])


def _first_rows(census: Census, position: int, count: int, _: int, part: Part) -> Block:
    block = census.block(position, part)
    assert block is not None
    return block.rows(np.arange(min(count, len(block))))


def _changed(changes: tuple[Change, ...], block: Block) -> Block:
    return reduce(lambda block, change: change(block), changes, block)


def _summarize_changed(changes: tuple[Change, ...], summarize: Callable, block: Block) -> Any:
    block = _changed(changes, block)
    return summarize(block) if len(block) else None


class StreamedRows(Rows):
    """The blocks of a stream, each taken through some changes where it is read."""

    def __init__(
        self, stream: _Stream, first: Block, changes: tuple[Change, ...] = (), folds: int = 0
    ) -> None:
        super().__init__()
        self.stream, self.first, self.changes, self.folds = stream, first, changes, folds
        self.shape = stream.rows, first.design.shape[1]
        self.strata = stream.census.counts.sum(axis=0)

    def __getstate__(self) -> dict[str, Any]:
        """A summary's function may hold these rows, but the workers need only their figures."""
        return {"shape": self.shape, "folds": self.folds}

    def sum(self, summarize: Callable[[Block], T]) -> T:
        return self.stream.sum(partial(_summarize_changed, self.changes, summarize))

    def whole(self) -> Block:
        raise ValueError(
            "This model needs all the rows at once, so it cannot be fitted a partition at a time. "
            "Give it data in memory, or a sample of the rows."
        )

    def mapped(self, change: Change) -> "StreamedRows":
        return StreamedRows(self.stream, change(self.first), (*self.changes, change), self.folds)

    def probe(self, count: int) -> Block:
        return _changed(self.changes, self.stream.probe(count))

    def glimpse(self) -> Block:
        return self.first

    def parts(self, diagonal: bool = False) -> list[Moments]:
        size = 8 * (self.folds + 1) * self.shape[1] ** 2
        if not diagonal and size > LARGEST_SUMMARY:
            raise ValueError(
                f"With {self.shape[1]:,} features each partition's summary would take "
                f"{size / 2**30:,.1f} GiB, and the limit is 1. Use fewer features or folds."
            )
        return super().parts(diagonal)


def streamed_sample(data: Partitions, loss: Loss | None, class_weight: Any = None) -> Sample:
    """Return training rows that stay where they are. Without a ``loss`` there is no y."""
    census = Census.of(data, loss, class_weight)
    stream = _Stream(data, census)
    rows = StreamedRows(stream, stream.first_rows(GLIMPSE))
    sample = Sample(census.columns, rows, loss or Squared(), 0, int(census.starts[-1]))
    if loss is not None:
        seen = rows.probe(_SCALE_ROWS) if loss.learns_scale else rows.glimpse()
        sample.loss, sample.outputs = loss.adapted(seen.y, seen.weights), loss.outputs(seen.y)
    return replace(sample, classes=census.classes, flat=census.flat, given_folds=len(census.folds))
