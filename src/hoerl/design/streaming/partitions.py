"""Data in partitions, and passes over them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from hoerl.core.parallel import checkpoint, thread_map
from hoerl.design.rows import add

_LANES = 4  # fixed, so that sums are added in the same order on any number of threads


@dataclass
class Part:
    """The arguments of a fit for ``rows`` consecutive rows. ``folds`` are the user's labels."""

    rows: int
    X: Any
    y: Any = None
    weights: Any = None
    offset: Any = None
    folds: Any = None


def add_found(*summaries: Any) -> Any:
    """Add summaries, where None stands for that of no rows."""
    found = [summary for summary in summaries if summary is not None]
    return reduce(add, found) if found else None


@dataclass
class Partitions(ABC):
    """Recipes for the parts of a data set, in order.

    Attributes
    ----------
    example : array, data frame or Table
        Has the names and kinds of the columns of X. Its values mean nothing.
    parts : sequence
        Each gives a `Part`.
    outlines : sequence
        The same, but X has only its categorical columns, or is None. They are cheap to read.
    """

    example: Any
    parts: Sequence[Any]
    outlines: Sequence[Any]

    @abstractmethod
    def total(self, summarize: Callable[[int, Part], Any], recipes: Sequence[Any]) -> Any:
        """Return the sum, in order, of ``summarize`` of each recipe's position and part."""


class LocalPartitions(Partitions):
    """The recipes are functions. Each thread of this process holds one part at a time."""

    def total(self, summarize: Callable[[int, Part], Any], recipes: Sequence[Any]) -> Any:
        def lane(positions: range) -> Any:
            total = None
            for position in positions:
                checkpoint()
                total = add_found(total, summarize(position, recipes[position]()))
            return total

        ends = [len(recipes) * k // _LANES for k in range(_LANES + 1)]
        lanes = [lane for lane in map(range, ends, ends[1:]) if lane]
        return add_found(*thread_map(lane, lanes))


def is_dask(data: Any) -> bool:
    """Say whether this is a Dask collection, without importing Dask."""
    return hasattr(type(data), "__dask_graph__")
