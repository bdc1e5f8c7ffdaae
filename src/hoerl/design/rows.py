"""Training data as blocks of rows, which a solver reaches by summing over them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from hoerl.core.arrays import Array, row_blocks
from hoerl.core.parallel import thread_map
from hoerl.design.moments import Moments

T = TypeVar("T")

NEVER_HELD_OUT = -1
GLIMPSE = 128  # rows
_GOLDEN = (5**0.5 - 1) / 2


@dataclass
class Block:
    """Some rows of the training data.

    Attributes
    ----------
    design : Design, or Table before a space has turned it into features
    y : ndarray of shape (n, columns of y)
    weights : ndarray of shape (n,)
        Positive, and averaging 1 over all the training rows.
    offset : ndarray of shape (n, K) or None
    fold : ndarray of shape (n,)
        The fold in which each row is held out.
    index : ndarray of shape (n,)
        Each row's position in the user's input.
    rank : ndarray of shape (n,) or None
        For streamed rows, each one's position among all the training rows, sorted by class.
    """

    design: Any
    y: Array
    weights: Array
    offset: Array | None
    fold: Array
    index: Array
    rank: Array | None = None

    @classmethod
    def of(cls, design: Any, y: Array, weights: Array | None = None) -> "Block":
        """Return a block with no offset and no folds."""
        n = len(y)
        weights = np.ones(n) if weights is None else weights
        return cls(design, y, weights, None, np.full(n, NEVER_HELD_OUT), np.arange(n))

    def __len__(self) -> int:
        return len(self.y)

    def rows(self, index: Array | slice) -> "Block":
        per_row = self.y, self.weights, self.offset, self.fold, self.index, self.rank
        chosen: list[Any] = [None if values is None else values[index] for values in per_row]
        return Block(self.design.rows(index), *chosen)

    @property
    def target(self) -> Array:
        """What least squares fits: y less the offset."""
        if self.offset is None or self.offset.shape[1] not in (1, self.y.shape[1]):
            return self.y
        return self.y - self.offset

    def training_weights(self, held_out: int | None) -> Array:
        """Return the weights with those of a held-out fold set to 0."""
        return self.weights if held_out is None else self.weights * (self.fold != held_out)


def add(first: Any, second: Any) -> Any:
    """Add two summaries: numbers, arrays, objects with ``+``, or lists and tuples of those."""
    if isinstance(first, list | tuple):
        return type(first)(add(a, b) for a, b in zip(first, second, strict=True))
    return first + second


@dataclass
class Listed:
    """A summary that collects items, in the order of the rows."""

    items: list[Any]

    def __add__(self, other: "Listed") -> "Listed":
        return Listed(self.items + other.items)


def scattered(total: int, count: int) -> Array:
    """Return about ``count`` sorted positions that follow no period. More include fewer."""
    if count >= total:
        return np.arange(total)
    return np.unique((np.arange(count) * _GOLDEN % 1 * total).astype(np.int64))


class Rows(ABC):
    """All the training rows, in memory or not.

    Attributes
    ----------
    shape : tuple
        Rows and features.
    folds : int
        How many folds the rows are labelled with.
    strata : ndarray
        For streamed rows, how many there are of each class.
    relearn : callable or None
        Where values were imputed: from the positions of some training rows, all the rows as they
        would be had only those been seen.
    """

    shape: tuple[int, int]
    strata: Array
    folds = 0
    in_memory = False
    is_sparse = False
    relearn: "Callable[[Array], Rows] | None" = None

    def __init__(self) -> None:
        self._parts: dict[bool, list[Moments]] = {}

    @abstractmethod
    def sum(self, summarize: Callable[[Block], T]) -> T:
        """Return the total of ``summarize`` over the blocks: one pass over the data."""

    @abstractmethod
    def whole(self) -> Block:
        """Return every row as one block, for algorithms that need them all at once."""

    @abstractmethod
    def mapped(self, change: Callable[[Block], Block]) -> "Rows":
        """Return the same rows with each block changed."""

    def probe(self, count: int) -> Block:
        """Return about ``count`` rows from all over the data."""
        block = self.whole()
        return block if count >= len(block) else block.rows(scattered(len(block), count))

    def glimpse(self) -> Block:
        """Return a few rows at no cost. No result may depend on which they are."""
        block = self.whole()
        return block.rows(slice(None, None, max(1, len(block) // GLIMPSE)))

    def labelled(self, label: Callable[[Block], Array], folds: int) -> "Rows":
        """Return the rows with the fold that ``label`` gives each."""
        rows = self.mapped(lambda block: replace(block, fold=label(block)))
        rows.folds = folds
        return rows

    def with_design(self, features: Callable[[Any], Any]) -> "Rows":
        """Return the rows with ``features`` applied to the table or design of each block."""
        return self.mapped(lambda block: replace(block, design=features(block.design)))

    def sum_in_pieces(self, summarize: Callable[[Block], T], width: int) -> T:
        """Like ``sum``, on pieces small enough that ``width`` numbers a row stay in cache."""

        def pieces(block: Block) -> T:
            slices = row_blocks(len(block), width)
            if len(slices) == 1:
                return summarize(block)

            def lane(first: int) -> T:  # summaries are added as they come, so few are in memory
                return reduce(add, (summarize(block.rows(rows)) for rows in slices[first::8]))

            return reduce(add, thread_map(lane, range(min(8, len(slices)))))

        return self.sum(pieces)

    def parts(self, diagonal: bool = False) -> list[Moments]:
        """Return the moments of [X, y - offset] in each fold, then in the rows never held out.

        They are computed once. Whole matrices are returned for ``diagonal`` if they are at hand.
        """
        diagonal = diagonal and False not in self._parts
        if diagonal not in self._parts:
            folds = self.folds
            self._parts[diagonal] = self.sum(lambda block: _fold_moments(block, folds, diagonal))
        return self._parts[diagonal]

    def moments(self, held_out: int | None = None, diagonal: bool = False) -> Moments:
        """Return the moments of the training rows of a fold, or of all rows."""
        return Moments.pooled(
            [m for fold, m in enumerate(self.parts(diagonal)) if fold != held_out]
        )


def _fold_moments(block: Block, folds: int, diagonal: bool) -> list[Moments]:
    design, target = block.design, block.target
    if not folds:
        return [design.moments(target, block.weights, None, diagonal)]

    n, p = design.shape
    parts = [np.flatnonzero(block.fold == fold) for fold in [*range(folds), NEVER_HELD_OUT]]
    # A part with most of the rows would keep one thread busy alone: it must share them itself.
    work = n * p * (8 if diagonal else p) * (2 * max(map(len, parts)) <= n)
    return thread_map(lambda r: design.moments(target, block.weights, r, diagonal), parts, work)


class MemoryRows(Rows):
    """Rows held as one block."""

    in_memory = True

    def __init__(self, block: Block, folds: int = 0) -> None:
        super().__init__()
        self.block, self.folds = block, folds
        self.shape = block.design.shape
        self.is_sparse = getattr(block.design, "is_sparse", False)

    def sum(self, summarize: Callable[[Block], T]) -> T:
        return summarize(self.block)

    def whole(self) -> Block:
        return self.block

    def mapped(self, change: Callable[[Block], Block]) -> "MemoryRows":
        rows = MemoryRows(change(self.block), self.folds)
        if (relearn := self.relearn) is not None:
            rows.relearn = lambda train: relearn(train).mapped(change)
        return rows
