"""The whole Gram matrix of the training rows, as a design whose coefficients are the dual ones."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from hoerl.core.arrays import Array
from hoerl.design.base import Design
from hoerl.design.points import BoundKernel
from hoerl.design.rows import Block, MemoryRows
from hoerl.kernels.given import repaired

_MIRRORED_ROWS = 32


class Grams:
    """The Gram matrices of a block of tables. Each fold has its own if it scales the columns."""

    def __init__(self, kernel: BoundKernel, block: Block) -> None:
        self.kernel, self.block = kernel, block

    @cached_property
    def anchors(self) -> Array:
        return self.kernel.anchors(self.kernel.points(self.block.design, self.block.index))

    @cached_property
    def whole(self) -> Array:
        kernel, points = self.kernel, self.kernel.points(self.block.design)
        if kernel.kernel.takes_objects:
            return repaired(_mirrored(kernel, points))
        if kernel.kernel.pairwise:
            return repaired(kernel.gram(points, self.anchors))
        kernel.diagonal(points)  # refuses values that overflow
        return kernel.gram(points, points)

    def trained_on(self, weights: Array) -> Array:
        """Return the Gram matrix of all the rows, with columns scaled as these weights have it."""
        coding = self.kernel.coding
        if coding is None or coding.gain is None or weights.all():
            return self.whole
        training = MemoryRows(replace(self.block, weights=weights).rows(np.flatnonzero(weights)))
        kernel = replace(self.kernel, coding=coding.learnt_from(training))
        points = kernel.points(self.block.design)
        return kernel.gram(points, points)


def _mirrored(kernel: BoundKernel, points: Array) -> Array:
    """Return a Gram matrix from half the calls. Only blocks on its diagonal can show asymmetry."""
    gram = np.empty((len(points), len(points)))
    for start in range(0, len(points), _MIRRORED_ROWS):
        rows = slice(start, start + _MIRRORED_ROWS)
        gram[rows, : rows.stop] = kernel.block(points[rows], points[: rows.stop])
        gram[:start, rows] = gram[rows, :start].T
    return gram


class GramDesign(Design):
    """Some rows of the Gram matrix."""

    def __init__(self, grams: Grams, positions: Array) -> None:
        self.grams, self.positions = grams, positions

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.positions), len(self.grams.block)

    def rows(self, index: Array | slice) -> "GramDesign":
        return GramDesign(self.grams, self.positions[index])

    def dense(self) -> Array:
        return self.grams.whole[self.positions]

    @classmethod
    def over(cls, kernel: BoundKernel, block: Block) -> Block:
        """Return a block of tables with its own Gram matrix as the design."""
        return replace(block, design=cls(Grams(kernel, block), np.arange(len(block))))
