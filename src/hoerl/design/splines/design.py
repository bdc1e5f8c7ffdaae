"""The design of a sum of terms, evaluated a piece of rows at a time."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.parallel import checkpoint, thread_map
from hoerl.design.base import Design
from hoerl.design.columns import Table
from hoerl.design.moments import Moments
from hoerl.design.splines import loops
from hoerl.design.splines.local import Local
from hoerl.design.splines.terms import TermBasis

T = TypeVar("T")

_PIECE = 2**13  # rows whose values stay in cache
_REMEMBERED = 2**23  # values worth keeping from one pass to the next


class BasisDesign(Design):
    """The basis functions of each term, side by side. A row has few that are not zero."""

    def __init__(self, table: Table, terms: Sequence[TermBasis]) -> None:
        self.table, self.terms = table, list(terms)
        self.firsts = np.cumsum([0, *(term.size for term in terms)]).tolist()
        self._remembered: dict[int, list[Local]] = {}

    @property
    def shape(self) -> tuple[int, int]:
        return self.table.shape[0], self.firsts[-1]

    def rows(self, index: Array | slice) -> "BasisDesign":
        return BasisDesign(self.table.rows(index), self.terms)

    def dense(self) -> Array:
        matrix = np.zeros(self.shape)
        for rows in self._pieces():
            np.put_along_axis(matrix[rows], *self._entries(rows), axis=1)
        return matrix

    def times(self, coef: Array) -> Array:
        result, coef = np.zeros((self.shape[0], coef.shape[1])), np.array(coef.T, order="C")

        def fill(rows: slice) -> None:
            for first, local in zip(self.firsts, self._locals(rows), strict=False):
                loops.add_times(result[rows], first, *local, coef)

        self._map(fill, self._pieces())
        return result

    def transpose_times(self, values: Array) -> Array:
        def lane(pieces: list[slice]) -> Array:
            total = np.zeros((values.shape[1], self.shape[1]))
            for rows in pieces:
                self._add_sums(total, values[rows], self._locals(rows))
            return total

        return np.sum(self._map(lane, self._lanes(self._pieces())), axis=0).T

    def products(self, weights: Array, values: Array) -> tuple[Array, Array]:
        """Return X' diag(weights) X and X' values, in one pass. Weights may have any sign."""
        size, pieces = self.shape[1], self._pieces()

        def lane(pieces: list[slice]) -> tuple[Array, Array]:
            gram, sums = np.zeros((size, size)), np.zeros((values.shape[1], size))
            for rows in pieces:
                terms, w = self._locals(rows), np.require(weights[rows], np.float64, ["C", "W"])
                self._add_sums(sums, values[rows], terms)
                for a, (row, left) in enumerate(zip(self.firsts, terms, strict=False)):
                    for column, right in zip(self.firsts[a:], terms[a:], strict=False):
                        _add_products(gram, row, column, w, left, right)
            return gram, sums

        # Each lane holds a Gram matrix. Their number must not depend on the machine.
        count = min(len(pieces), max(2, min(8, 2**18 // max(size, 1) ** 2))) or 1
        (gram, sums), *others = self._map(lane, [pieces[first::count] for first in range(count)])
        for more_gram, more_sums in others:
            gram += more_gram
            sums += more_sums
        gram = np.triu(gram)
        gram += np.triu(gram, 1).T
        return gram, sums.T

    def quadratic_forms(self, matrix: Array) -> Array:
        """Return x' matrix x for each row x. The matrix is symmetric."""
        matrix = np.array(matrix, order="C")

        def forms(rows: slice) -> Array:
            if any(
                len(term.runs) == 1 and term.values.shape[1] > 16 for term in self._locals(rows)
            ):
                dense = self.rows(rows).dense()
                return np.einsum("ij,ij->i", dense @ matrix, dense)
            return loops.quadratic_forms(*self._entries(rows), matrix)

        return np.concatenate(self._map(forms, self._pieces()))

    def _pieces(self) -> list[slice]:
        step = max(_PIECE // (1 + self.shape[1] // 1024), 256)
        return [slice(start, start + step) for start in range(0, self.shape[0], step)]

    def _map(self, function: Callable[..., T], items: list) -> list[T]:
        return thread_map(function, items, 400.0 * self.shape[0] * len(self.terms))

    def _locals(self, rows: slice) -> list[Local]:
        checkpoint()
        if (terms := self._remembered.get(rows.start)) is None:
            table = self.table.rows(rows)
            terms = [term.local(table) for term in self.terms]
            if self.shape[0] * sum(term.values.shape[1] for term in terms) <= _REMEMBERED:
                self._remembered[rows.start] = terms
        return terms

    def _entries(self, rows: slice) -> tuple[Array, Array]:
        """Return the index and the value of each non-zero."""
        terms = self._locals(rows)
        index = [
            t.start[:, None] + (t.offsets + f) for f, t in zip(self.firsts, terms, strict=False)
        ]
        return np.hstack(index), np.hstack([term.values for term in terms])

    def _add_sums(self, total: Array, values: Array, terms: list[Local]) -> None:
        for out, column in zip(total, values.T, strict=True):
            column = np.require(column, np.float64, ["C", "W"])
            for first, local in zip(self.firsts, terms, strict=False):
                loops.add_sums(out, first, *local, column)


def _add_products(out: Array, row: int, column: int, w: Array, left: Local, right: Local) -> None:
    a, b = left.values, right.values
    wide = min(a.shape[1], b.shape[1]) > 6 and len(left.runs) == len(right.runs) == 1
    if wide and not (left.start.any() or right.start.any()):  # dense blocks are a job for BLAS
        out[row : row + a.shape[1], column : column + b.shape[1]] += a.T * w @ b
    else:
        loops.add_products(out, row, column, w, *left, *right, left is right)


class SplineDesign(Design):
    """Features that are linear combinations of each term's basis: the columns of ``transforms``.

    Sums over rows are taken in the sparse basis, and transformed once.
    """

    def __init__(self, basis: BasisDesign, transforms: Sequence[Array]) -> None:
        self.basis, self.transforms = basis, list(transforms)
        self.firsts = np.cumsum([0, *(transform.shape[1] for transform in transforms)]).tolist()

    @property
    def shape(self) -> tuple[int, int]:
        return self.basis.shape[0], self.firsts[-1]

    def rows(self, index: Array | slice) -> "SplineDesign":
        return SplineDesign(self.basis.rows(index), self.transforms)

    def dense(self) -> Array:
        blocks = [
            BasisDesign(self.basis.table, [term]).times(transform)
            for term, transform in zip(self.basis.terms, self.transforms, strict=True)
        ]
        return np.hstack([np.zeros((self.shape[0], 0)), *blocks])

    def take(self, columns: Array | slice) -> Design:
        index = np.arange(self.shape[1])[columns]
        if (np.diff(index) <= 0).any():
            return super().take(index)
        groups = np.split(index, np.searchsorted(index, self.firsts[1:-1]))
        used = [term for term, group in enumerate(groups) if len(group)]
        transforms = [self.transforms[term][:, groups[term] - self.firsts[term]] for term in used]
        if len(used) == len(groups):
            return SplineDesign(self.basis, transforms)
        terms = [self.basis.terms[term] for term in used]
        return SplineDesign(BasisDesign(self.basis.table, terms), transforms)

    def times(self, coef: Array) -> Array:
        return self.basis.times(expand(self.transforms, coef))

    def transpose_times(self, values: Array) -> Array:
        return reduce(self.transforms, self.basis.transpose_times(values))

    def products(self, weights: Array, values: Array) -> tuple[Array, Array]:
        """Return Z' diag(weights) Z and Z' values for Z = [1, X], in one pass."""
        values = np.vstack([weights, values.T]).T
        gram, sums = self.basis.products(weights, values)
        sums = np.vstack([np.einsum("ij->j", values), reduce(self.transforms, sums)])
        whole = np.empty((len(sums), len(sums)))
        whole[1:, 1:] = reduce(self.transforms, reduce(self.transforms, gram).T)
        whole[0] = whole[:, 0] = sums[:, 0]
        return whole, sums[:, 1:]

    def quadratic_forms(self, matrix: Array) -> Array:
        """Return z' matrix z for each row z of [1, X]. The matrix is symmetric."""
        inner = expand(self.transforms, expand(self.transforms, matrix[1:, 1:]).T)
        return (
            self.basis.quadratic_forms(inner) + 2 * self.times(matrix[1:, :1])[:, 0] + matrix[0, 0]
        )

    def moments(
        self, y: Array, weights: Array, rows: Array | None = None, diagonal: bool = False
    ) -> Moments:
        design = self if rows is None else self.rows(rows)
        y, weights = (y, weights) if rows is None else (y[rows], weights[rows])
        if not len(y):
            return super().moments(y, weights, np.arange(0), diagonal)
        origin = y[weights.argmax()]
        y = y - origin
        weighted = y * weights[:, None]
        gram, sums = design.products(weights, weighted)
        raw = np.block([[gram[1:, 1:], sums[1:]], [sums[1:].T, weighted.T @ y]])
        return Moments.about(
            np.concatenate([np.zeros(self.shape[1]), origin]),
            len(y),
            float(gram[0, 0]),
            np.concatenate([gram[0, 1:], sums[0]]),
            raw.diagonal().copy() if diagonal else raw,
        )


def expand(transforms: Sequence[Array], coef: Array) -> Array:
    """Turn coefficients of features into coefficients of the bases."""
    return _by_block(transforms, coef)


def reduce(transforms: Sequence[Array], sums: Array) -> Array:
    """Turn sums over the bases into sums over the features."""
    return _by_block([transform.T for transform in transforms], sums)


def _by_block(blocks: Sequence[Array], matrix: Array) -> Array:
    """Multiply by a block-diagonal matrix."""
    parts = np.split(matrix, np.cumsum([block.shape[1] for block in blocks], dtype=int))
    return np.concatenate([matrix[:0], *map(_product, blocks, parts)])


def _product(block: Array, matrix: Array) -> Array:
    """Skip the zeros of a large block that has little else, as that of a factor has."""
    if min(*block.shape, matrix.shape[1]) > 256 and np.mean(used := block != 0) < 0.03:
        from scipy.sparse import csr_array

        index = used.nonzero()
        return csr_array((block[index], index), block.shape) @ matrix
    return block @ matrix
