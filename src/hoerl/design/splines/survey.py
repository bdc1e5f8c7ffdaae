"""What one pass over the rows must learn before bases can be laid out."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hoerl.core.arrays import Array
from hoerl.design.rows import Block, Rows
from hoerl.design.subsample import joined

SAMPLE = 2**15
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # its multiples spread evenly over the 64-bit integers


@dataclass
class Survey:
    """A summary of some rows. Summaries add up to the same whichever way the rows are split.

    Attributes
    ----------
    blocks : list of Block
        About ``SAMPLE`` rows, chosen by their position alone; all of them if there are no more.
    ranges : dict
        The least and greatest value of some columns, by position.
    distinct : dict
        The values of some columns, with few repeats; None for one that has too many.
    limits : dict
        How many are too many.
    """

    blocks: list[Block]
    ranges: dict[int, tuple[float, float]]
    distinct: dict[int, Array | None]
    limits: Mapping[int, float]

    @classmethod
    def of(cls, rows: Rows, ranged: Collection[int], limits: Mapping[int, float]) -> "Survey":
        """Find the range of the ``ranged`` columns, and the values of those with a limit."""
        threshold = np.uint64(min(SAMPLE * 2**64 // rows.shape[0], 2**64 - 1))

        def summarize(block: Block) -> Survey:
            chosen = np.flatnonzero(np.asarray(block.index, np.uint64) * _GOLDEN <= threshold)
            ranges, distinct = {}, {}
            for position in {*ranged, *limits}:
                x = block.design.column(position)
                ranges[position] = (x.min(initial=np.inf), x.max(initial=-np.inf))
                if position in limits:
                    distinct[position] = _distinct(x, limits[position])
            return cls([block.rows(chosen)], ranges, distinct, limits)

        return rows.sum_in_pieces(summarize, 4 + len(ranged))

    def __add__(self, other: "Survey") -> "Survey":
        ranges = {
            position: (min(low, other.ranges[position][0]), max(high, other.ranges[position][1]))
            for position, (low, high) in self.ranges.items()
        }
        distinct: dict[int, Array | None] = dict.fromkeys(self.distinct)
        for position, values in self.distinct.items():
            if values is not None and (more := other.distinct[position]) is not None:
                both, limit = np.append(values, more), self.limits[position]
                distinct[position] = both if limit == np.inf else _distinct(both, limit)
        return Survey(self.blocks + other.blocks, ranges, distinct, self.limits)

    @cached_property
    def sample(self) -> Block:
        """The sampled rows as one block."""
        return joined(self.blocks)

    def values(self, position: int) -> Array:
        """Return all the values of a column if they are known, else the sampled and the extreme."""
        if (known := self.distinct.get(position)) is not None:
            return known
        return np.append(self.sample.design.column(position), self.ranges[position])


def _distinct(x: Array, limit: float) -> Array | None:
    if len(x) > 4 * limit and len(np.unique(x[: int(2 * limit)])) > limit:
        return None  # without sorting them all
    values = np.unique(x)
    return values if len(values) <= limit else None
