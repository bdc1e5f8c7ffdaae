"""A kernel as features on landmarks, in which the kernel's norm is the Euclidean one."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hoerl.core.arrays import Array, row_blocks
from hoerl.core.records import Record
from hoerl.design.columns import Columns, Table
from hoerl.design.kernel_values import KernelDesign, LandmarkDesign, Whitening
from hoerl.design.pivoting import NEGLIGIBLE, Factor, pivoted_cholesky, randomly_pivoted
from hoerl.design.points import BoundKernel
from hoerl.design.rows import Block, Rows
from hoerl.design.subsample import gathered, joined, subsample
from hoerl.kernels.base import Kernel
from hoerl.kernels.given import repaired

_CANDIDATES = 4  # rows from which each landmark is chosen
_LEAST_CANDIDATES = 4000
_CHECKED_ROWS = 300  # of a user's kernel, for symmetry and definiteness


@dataclass
class LandmarkFeatures(Record, tag="landmark_features"):
    """Features k(x, anchors) @ whitener: the function with coefficients b has the norm ‖b‖.

    Attributes
    ----------
    kernel : BoundKernel
    anchors : ndarray
        The landmarks, as points.
    index : ndarray of shape (rank,)
        Their positions among the rows that they came from.
    whitener : ndarray of shape (rank, rank)
        Upper triangular, so the first features are those of a lower rank.
    left_out : float
        The share of the trace of the Gram matrix that the features miss, estimated on a subsample.
    """

    kernel: BoundKernel
    anchors: Array
    index: Array
    whitener: Array
    left_out: float

    @property
    def rank(self) -> int:
        return self.whitener.shape[1]

    @cached_property
    def _whitening(self) -> Whitening:
        return Whitening(self.whitener)

    def design(self, table: Table) -> LandmarkDesign:
        """Return the features of some rows, without computing them."""
        values = KernelDesign(self.kernel, self.anchors, table)
        return LandmarkDesign(values, self._whitening, np.arange(self.rank))

    def transform(self, table: Table) -> Array:
        """Return the features of some rows as a matrix."""
        return self.design(table).dense()

    def residual(self, points: Array) -> Array:
        """Return the part of k(x, x) that the features miss."""
        features = self.kernel.gram(points, self.anchors) @ self.whitener
        return np.maximum(self.kernel.diagonal(points) - np.sum(features**2, axis=1), 0.0)


def landmark_features(
    kernel: Kernel, rows: Rows, columns: Columns, *, rank: int, standardize: bool, seed: int = 0
) -> LandmarkFeatures:
    """Return features for any expression of general kernels, on rows whose blocks hold tables.

    There are at most ``rank`` of them, unless the kernel asks for its own rank or landmarks. A
    bandwidth left out is the usual distance between rows.
    """
    bound = BoundKernel.of(kernel, rows, columns, standardize)
    some = subsample(rows, _LEAST_CANDIDATES, seed)
    bound = bound.with_typical_bandwidths(bound.points(some.design, some.index), some.weights)
    asked = asked_rank(kernel)
    count = {"auto": rank, "exact": rows.shape[0]}.get(asked) if isinstance(asked, str) else asked
    return choose_landmarks(bound, rows, count, seed)


def asked_rank(kernel: Kernel) -> Any:
    """Return what a kernel's options ask for: "auto", "exact", a count or an array of landmarks."""
    atoms: list[Any] = kernel.atoms()
    wishes = [atom.rank if atom.landmarks is None else atom.landmarks for atom in atoms]
    wishes = [wish for wish in wishes if not (isinstance(wish, str) and wish == "auto")]
    if not all(np.array_equal(wish, wishes[0]) for wish in wishes):
        raise ValueError(
            "The terms of a kernel share their landmarks: give rank or landmarks once."
        )
    return wishes[0] if wishes else "auto"


def choose_landmarks(kernel: BoundKernel, rows: Rows, rank: Any, seed: int) -> LandmarkFeatures:
    """Return features on up to ``rank`` landmarks, or on those in the array ``rank``."""
    if isinstance(rank, np.ndarray):
        return _on_given_landmarks(kernel, rows, rank, seed)
    pool = subsample(rows, max(_LEAST_CANDIDATES, _CANDIDATES * rank), seed)
    features = factor_rows(kernel, pool, rank, seed)[0]
    # The candidates may have run out only because they lack the rare rows.
    if features.rank < rank and len(pool) < rows.shape[0]:
        missed = _least_covered(features, rows, _CANDIDATES * rank)
        if len(missed):
            return factor_rows(kernel, joined([pool, missed]), rank, seed)[0]
    return features


def factor_rows(
    kernel: BoundKernel, block: Block, rank: int, seed: int
) -> tuple[LandmarkFeatures, Array]:
    """Choose landmarks among the rows of a block; return also the features of those rows."""
    points = kernel.points(block.design, block.index)
    anchors, diagonal = kernel.anchors(points), kernel.diagonal(points)
    if kernel.coding is None:
        repaired(kernel.gram(points[:_CHECKED_ROWS], anchors[:_CHECKED_ROWS]))
    factor = randomly_pivoted(
        lambda drawn: kernel.gram(points[drawn], anchors), diagonal, block.weights, rank, seed
    )
    others = np.delete(block.weights, factor.pivots).sum()  # pivots are no fair sample
    missed = block.weights @ factor.residual / (others or 1.0)
    left_out = missed / (np.average(diagonal, weights=block.weights) or 1.0)
    return spanned_by(kernel, anchors, block.index, factor, float(left_out)), factor.features


def spanned_by(
    kernel: BoundKernel, anchors: Array, index: Array, factor: Factor, left_out: float = 0.0
) -> LandmarkFeatures:
    """Return the features of a factor of the Gram matrix of ``anchors``."""
    pivots = factor.pivots
    return LandmarkFeatures(kernel, anchors[pivots], index[pivots], factor.whitener(), left_out)


def _least_covered(features: LandmarkFeatures, rows: Rows, count: int) -> Block:
    def worst(block: Block) -> Block:
        shares = np.zeros(len(block))
        for part in row_blocks(len(block), features.rank + block.design.shape[1]):
            points = features.kernel.points(block.design.rows(part), block.index[part])
            whole = features.kernel.diagonal(points)
            np.divide(features.residual(points), whole, out=shares[part], where=whole > 0)
        order = np.argsort(-shares, kind="stable")[:count]
        return block.rows(order[shares[order] > 1e4 * NEGLIGIBLE])

    return worst(gathered(rows, worst))


def _on_given_landmarks(
    kernel: BoundKernel, rows: Rows, given: Array, seed: int
) -> LandmarkFeatures:
    some = subsample(rows, _LEAST_CANDIDATES, seed)
    columns = some.design.columns
    if given.ndim == 1:
        block = gathered(rows, lambda b: b.rows(np.flatnonzero(np.isin(b.index, given))))
        for position in np.setdiff1d(given, block.index)[:1]:
            raise ValueError(f"Landmark {position} is not the position of a row with any weight.")
        points, index = kernel.points(block.design, block.index), block.index
    else:
        if given.shape[1] != columns.count or columns.levels:
            raise ValueError(
                f"The landmarks have {given.shape[1]} numeric columns, which are not those of X. "
                "Give all the columns of X, or give row positions."
            )
        points, index = kernel.points(Table(given, columns)), np.arange(len(given))
    anchors = kernel.anchors(points)
    factor = pivoted_cholesky(repaired(kernel.gram(points, anchors)))
    features = spanned_by(kernel, anchors, index, factor)
    others = kernel.points(some.design, some.index)
    trace = some.weights @ kernel.diagonal(others)
    return replace(
        features, left_out=float(some.weights @ features.residual(others) / (trace or 1))
    )
