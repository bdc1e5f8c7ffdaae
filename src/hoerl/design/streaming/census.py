"""The first, cheap pass: how many rows there are, and their weights, classes and categories."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.errors import RowError
from hoerl.design.columns import Columns, Table
from hoerl.design.labels import class_weighted, coded, distinct, read_labels
from hoerl.design.rows import NEVER_HELD_OUT, Block, Listed
from hoerl.design.sample import checked_weights, offsets, per_row, relative_weights
from hoerl.design.streaming.partitions import Part, Partitions
from hoerl.losses.base import Loss


@dataclass
class _Count:
    """One partition. Its rows of positive weight are counted by class; regression has just one."""

    rows: int
    labels: Array
    counts: Array
    weights: Array
    levels: list[list[str]]
    folds: Array
    flat: bool


def _classes(part: Part, loss: Loss | None) -> tuple[Array, Array]:
    """Return the labels in a partition, and each row's position among them."""
    if loss is None or not loss.classifies:
        return np.zeros(1), np.zeros(part.rows, dtype=np.intp)
    labels = read_labels(part.y)
    if len(labels) != part.rows:
        raise ValueError(f"y has {len(labels)} rows in a partition where X has {part.rows}.")
    return distinct(labels)


def _levels(table: Table, kept: Array) -> list[list[str]]:
    """Return the levels that each categorical column has in the rows that are kept."""
    return [
        [names[code] for code in np.flatnonzero(np.isin(range(len(names)), table.column(j)[kept]))]
        for j, names in table.columns.levels.items()
    ]


def _count(loss: Loss | None, position: int, part: Part) -> Listed:
    """Return a partition's count or its error, whose row only the earlier counts can place."""
    if not part.rows:
        return Listed([None])
    try:
        if loss is not None and not loss.classifies:
            loss.response(per_row(part.y, "y", part.rows))
        weights = checked_weights(part.weights, part.rows)
        labels, codes = _classes(part, loss)
    except RowError as error:
        return Listed([error])
    has_text = part.X is not None and part.X.shape[1]
    levels = _levels(Table.of(part.X, may_lack=True), weights > 0) if has_text else []
    folds = np.empty(0) if part.folds is None else np.unique(np.asarray(part.folds)[weights > 0])
    counts = np.bincount(codes, weights > 0).astype(np.int64)
    flat = np.ndim(part.y) == 1
    return Listed(
        [_Count(part.rows, labels, counts, np.bincount(codes, weights), levels, folds, flat)]
    )


@dataclass
class Census:
    """What turns each partition into the block that its rows would be in memory.

    Attributes
    ----------
    starts : ndarray of shape (partitions + 1,)
        The position of each partition's first row, and then the number of rows.
    labels : ndarray of shape (C,)
        Every class label. ``classes`` are those that have weight, and ``signs`` (C, K) code them.
    factors : ndarray of shape (C,)
        What a row's weight is multiplied by.
    counts : ndarray of shape (partitions, C)
        The rows that have weight.
    folds : ndarray
        The user's fold labels, sorted.
    flat : bool
        Whether y is a vector.
    """

    columns: Columns
    loss: Loss | None
    starts: Array
    labels: Array
    classes: Array | None
    signs: Array | None
    factors: Array
    counts: Array
    folds: Array
    flat: bool

    @classmethod
    def of(cls, data: Partitions, loss: Loss | None, class_weight: Any = None) -> "Census":
        """Read the outline of every partition. Without a ``loss`` there is no y."""
        listed = data.total(partial(_count, loss), data.outlines).items
        starts = [0]
        for item in listed:
            if isinstance(item, RowError):
                raise item.moved(starts[-1])
            starts.append(starts[-1] + (item.rows if item else 0))
        found = {position: item for position, item in enumerate(listed) if item}
        if not found:
            raise ValueError("X has no rows in any partition.")
        labels = distinct(np.concatenate([item.labels for item in found.values()]))[0]
        counts, totals = np.zeros((len(listed), len(labels)), np.int64), np.zeros(len(labels))
        for position, item in found.items():
            codes = np.searchsorted(labels, item.labels)
            counts[position, codes] = item.counts
            totals[codes] += item.weights
        weights = relative_weights(class_weighted(class_weight, labels, totals), len(labels))
        classes, signs = coded(labels, weights) if loss and loss.classifies else (None, None)
        counts *= weights > 0
        factors = weights / np.where(totals > 0, totals, 1) * (counts.sum() / weights.sum())

        columns = Table.of(data.example, may_lack=True).columns
        by_column = zip(*(item.levels for item in found.values()), strict=True)
        levels = [sorted(set().union(*lists)) for lists in by_column]
        columns = replace(columns, levels=dict(zip(columns.levels, levels, strict=True)))
        folds = np.unique(np.concatenate([item.folds for item in found.values()]))
        flat = next(iter(found.values())).flat
        return cls(
            columns, loss, np.array(starts), labels, classes, signs, factors, counts, folds, flat
        )

    def block(self, position: int, part: Part) -> Block | None:
        """Return the checked rows of a partition that have weight, if there are any."""
        first, n = int(self.starts[position]), part.rows
        if n != self.starts[position + 1] - first:
            raise ValueError(
                f"Partition {position} has {n} rows, but had {self.starts[position + 1] - first} "
                "in the last pass. The data must stay the same while it is fitted."
            )
        if not n:
            return None
        try:
            block, codes = self._checked(part)
        except RowError as error:
            raise error.moved(first) from None
        if not len(block):
            return None
        block.index += first
        here, sizes = self.counts[position], self.counts.sum(axis=0)
        before = sizes.cumsum() - sizes + self.counts[:position].sum(axis=0)
        block.rank = np.empty(len(block), dtype=np.int64)
        ranks = np.arange(len(block)) + np.repeat(before - here.cumsum() + here, here)
        block.rank[np.argsort(codes, kind="stable") if len(here) > 1 else slice(None)] = ranks
        return block

    def _checked(self, part: Part) -> tuple[Block, Array]:
        n, loss = part.rows, self.loss
        labels, codes = _classes(part, loss)
        codes = np.searchsorted(self.labels, labels)[codes]
        y, offset = np.empty((n, 0)), None
        if loss is not None:
            y = loss.response(per_row(part.y, "y", n) if self.signs is None else self.signs[codes])
            offset = offsets(part.offset, n, loss.outputs(y))
        weights = checked_weights(part.weights, n) * self.factors[codes]
        fold = np.full(n, NEVER_HELD_OUT)
        if part.folds is not None:
            fold = np.searchsorted(self.folds, np.asarray(part.folds))
        block = Block(part.X, y, weights, offset, fold, np.arange(n))
        if not weights.all():  # before encoding, since these rows may have levels of their own
            kept, block.design = np.flatnonzero(weights), Table.of(part.X)
            block, codes = block.rows(kept), codes[kept]
        block.design = self.columns.encode(block.design)
        return block, codes
