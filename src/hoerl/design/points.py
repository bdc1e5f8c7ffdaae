"""General kernels on the rows of a table: coding and scaling columns, then Gram matrices."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from scipy import sparse

from hoerl.core.arrays import EPS, Array, row_blocks
from hoerl.core.parallel import checkpoint, thread_map
from hoerl.core.records import Record
from hoerl.design.columns import UNSEEN, Columns, Table
from hoerl.design.dense import DenseDesign
from hoerl.design.moments import Moments
from hoerl.design.rows import Block, Rows
from hoerl.kernels.base import Kernel
from hoerl.kernels.general import General, Linear, Radial

_MOST_COORDINATES = 2**29  # 4 GB
_LARGEST_VALUE = 1e140  # whose squares can still be summed
_FAR = 100  # standard deviations from the origin, at which inner products start to lose digits


@dataclass
class Coding(Record, tag="point_coding"):
    """How rows of a table become points: an indicator per level, then centring and scaling.

    Attributes
    ----------
    source : ndarray of shape (d,)
        The column of the table behind each coordinate.
    level : ndarray of shape (d,)
        The level that each indicator marks; -1 for a number.
    mean : ndarray of shape (d,)
        The training means, which also stand in for an unseen level.
    gain : ndarray of shape (d,) or None
        One over the standard deviation, 0 for a constant; None leaves the scales as they are.
    centred : bool
        Whether the means are subtracted.
    """

    source: Array
    level: Array
    mean: Array
    gain: Array | None
    centred: bool

    @classmethod
    def plain(cls, columns: Columns, used: list[int]) -> "Coding":
        """Return the coding of the ``used`` columns that leaves numbers as they are."""
        levels = [range(len(columns.levels[c])) if c in columns.levels else [-1] for c in used]
        source = np.repeat(used, [len(codes) for codes in levels])
        return cls(source, np.concatenate(levels), np.zeros(len(source)), None, False)

    def learnt_from(self, rows: Rows) -> "Coding":
        """Return this coding with the means and scales of some rows, from one pass."""
        plain = replace(self, gain=None, centred=False)

        def summarize(block: Block) -> Moments:
            design = DenseDesign(plain.points(block.design))
            return design.moments(block.y[:, :0], block.weights, diagonal=True)

        moments = rows.sum_in_pieces(summarize, len(self.source))
        spread = np.sqrt(moments.variance)
        varies = spread > 4 * EPS * np.abs(moments.mean)
        return replace(self, mean=moments.mean, gain=varies / np.where(varies, spread, 1.0))

    def points(self, table: Table) -> Array:
        """Return a new float64 matrix with a point for each row."""
        if table.shape[0] * len(self.source) > _MOST_COORDINATES:
            raise ValueError(
                f"The kernel needs {table.shape[0]:,} dense rows of {len(self.source):,} numbers, "
                "which is over 4 GB. Name fewer columns, or pass a precomputed Gram matrix."
            )
        chosen = table.values[:, self.source]
        chosen = chosen.toarray() if sparse.issparse(chosen) else chosen
        points = np.asarray(chosen, dtype=np.float64, order="C")
        if (marks := self.level >= 0).any():
            codes = points[:, marks]
            points[:, marks] = np.where(
                codes == UNSEEN, self.mean[marks], codes == self.level[marks]
            )
        if self.centred:
            points -= self.mean
        if self.gain is not None:
            points *= self.gain
        return points


@dataclass
class BoundKernel(Record, tag="bound_kernel"):
    """An expression of general kernels, tied to the columns and scales of the training rows.

    Attributes
    ----------
    kernel : Kernel
    coding : Coding or None
        None where X is a Gram matrix or a list of objects.
    places : list
        For each atom, its coordinates of a point; None for all of them.
    """

    kernel: Kernel
    coding: Coding | None
    places: list[Array | None]

    @classmethod
    def of(
        cls, kernel: Kernel, rows: Rows, columns: Columns, standardize: bool, intercept: bool = True
    ) -> "BoundKernel":
        """Tie a kernel to rows whose blocks hold tables, for a model with or without intercept."""
        atoms = kernel.atoms()
        if kernel.pairwise or kernel.takes_objects:
            return cls(kernel, None, [None] * len(atoms))
        named = [atom.positions(columns.names) for atom in atoms]
        coding = Coding.plain(columns, sorted(set().union(*named))).learnt_from(rows)
        if standardize:
            coding.centred = intercept or all(isinstance(atom, Radial) for atom in atoms)
        else:
            far = (np.abs(coding.mean * coding.gain) > _FAR).any()
            coding.gain, coding.centred = None, bool(far and intercept and _ignores_origin(kernel))
        masks = [np.isin(coding.source, positions) for positions in named]
        return cls(kernel, coding, [None if m.all() else np.flatnonzero(m) for m in masks])

    def points(self, table: Table, index: Array | None = None) -> Array:
        """Return rows as the kernel reads them. Training rows come with their ``index``."""
        if self.coding is not None:
            return self.coding.points(table)
        if not self.kernel.pairwise:
            return table.values
        values = table.values.toarray() if sparse.issparse(table.values) else table.values
        if index is None:
            return np.asarray(values, dtype=np.float64)
        return np.column_stack([values, index.astype(np.float64)])

    def anchors(self, points: Array) -> Array:
        """Return what must be kept of training points to evaluate the kernel against them."""
        return points[:, -1:].copy() if self.kernel.pairwise else points

    def with_typical_bandwidths(self, points: Array, weights: Array | None = None) -> "BoundKernel":
        """Return the kernel with each missing bandwidth set to the usual distance of points."""
        places = iter(self.places)

        def filled(atom: Any) -> Any:
            place = next(places)
            if not isinstance(atom, Radial) or atom.bandwidth is not None:
                return atom
            part = _part(points, place)
            part = part - part[0]  # a constant column gives exactly 0
            variances = np.average((part - np.average(part, 0, weights)) ** 2, 0, weights)
            return replace(atom, bandwidth=atom.typical_distance(variances) or 1.0)

        return replace(self, kernel=self.kernel.map_atoms(filled))

    def block(self, a: Array, b: Array) -> Array:
        """Return the Gram matrix of a few points against others."""
        return self._combined(lambda atom, place: atom.gram(_part(a, place), _part(b, place)))

    def gram(self, a: Array, b: Array) -> Array:
        """Return the Gram matrix of any number of points, built in blocks on all threads."""
        result = np.empty((len(a), len(b)))

        def fill(rows: slice) -> None:
            checkpoint()
            result[rows] = self.block(a[rows], b)

        work = 0 if self.kernel.takes_objects else result.size * (30 + b.shape[1])
        thread_map(fill, row_blocks(len(a), len(b), least=max(16, min(b.shape[1], 512))), work)
        return result

    def diagonal(self, a: Array) -> Array:
        """Return k(a_i, a_i), which bounds all the other values, so it is checked for them."""
        with np.errstate(over="ignore", invalid="ignore"):
            values = self._combined(lambda atom, place: atom.diagonal(_part(a, place)))
        if not (np.abs(values) < _LARGEST_VALUE).all():
            raise ValueError(
                f"The values of the kernel {self.kernel} overflow, or are not numbers. "
                "Use standardize=True, or rescale X."
            )
        return values

    def _combined(self, evaluate: Callable[[General, Array | None], Array]) -> Array:
        places, total = iter(self.places), None
        for term in self.kernel.expand():
            product, *others = (evaluate(cast(General, atom), next(places)) for atom in term.atoms)
            for factor in others if term.scale == 1 else [*others, term.scale]:
                product *= factor
            total = product if total is None else np.add(total, product, out=total)
        return cast(Array, total)


def _part(points: Array, place: Array | None) -> Array:
    return points if place is None else points[:, place]


def _ignores_origin(kernel: Kernel) -> bool:
    """Return whether moving the origin changes nothing but the intercept."""
    return all(
        isinstance(atom, Radial) or (isinstance(atom, Linear) and len(term.atoms) == 1)
        for term in kernel.expand()
        for atom in term.atoms
    )
