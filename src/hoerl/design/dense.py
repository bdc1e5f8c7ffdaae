"""A design held as an array."""

from functools import cached_property

import numpy as np

from hoerl.core.arrays import BLOCK_BYTES, Array
from hoerl.core.parallel import even_pieces, thread_count, thread_map
from hoerl.design.base import Design, positions

_SMALL_PRODUCT = 10**6  # multiplications
_FEW = 28  # vectors, for which BLAS spends as long on copying X as on multiplying it
_WORTH_SHARING = 12  # small products
_STRIP = 4096  # columns
_LONG = 64  # values in a row that fill a compiled loop's registers


class DenseDesign(Design):
    """Features in a float array of any order. Arithmetic is in float64 whatever its type."""

    def __init__(self, matrix: Array) -> None:
        self.matrix = matrix

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape[0], self.matrix.shape[1]

    @property
    def _fits_blas(self) -> bool:
        """Whether the rows or the columns are runs of doubles, which do not overlap."""
        matrix, (n, p), (down, across) = self.matrix, self.shape, self.matrix.strides
        cut = (across == 8 and down >= 8 * p) or (down == 8 and across >= 8 * n)
        return matrix.dtype == np.float64 and (matrix.flags.forc or cut)

    @property
    def _is_large(self) -> bool:
        """Whether compiled loops, which spare a copy, repay the time that it takes to load them."""
        return self.matrix.nbytes > BLOCK_BYTES and self.matrix.flags.forc

    def rows(self, index: Array | slice) -> "DenseDesign":
        if not isinstance(index, slice) and self.shape[1] > max(self.shape[0], _STRIP):
            return _LongRows(self.matrix, np.arange(self.shape[0])[index])
        return DenseDesign(_select(self.matrix, index))

    def take(self, columns: Array | slice) -> "DenseDesign":
        return DenseDesign(_select(self.matrix.T, columns).T)

    def dense(self) -> Array:
        return np.asarray(self.matrix, dtype=np.float64)

    def times(self, coef: Array) -> Array:
        if self._fits_blas:
            return times_few(self.matrix, coef)
        in_place = self._is_large and self.matrix.flags.c_contiguous and self.shape[1] >= _LONG
        if not in_place or coef.shape[1] > _FEW:
            return super().times(coef)
        from hoerl.design.dense_loops import multiply_rows

        vectors = np.array(coef.T, np.float64, order="C")
        product, blocks = np.empty((self.shape[0], len(vectors))), self._blocks()
        thread_map(
            lambda b: multiply_rows(self.matrix[b], vectors, product[b]), blocks, self._work(coef)
        )
        return product

    def transpose_times(self, values: Array) -> Array:
        n, p = self.shape
        copies = not self._fits_blas or (values.shape[1] > 1 and p >= n // 4)
        if self._is_large and copies and p >= 512:
            return self._by_strips(values)
        if not self._fits_blas:
            return super().transpose_times(values)
        slabs = _slabs(self.matrix, values.shape[1], least=64)
        if slabs is None or self.matrix.nbytes > 2 * BLOCK_BYTES:
            return (values.T @ self.matrix).T
        done = slabs[..., 0].size
        parts = values[:done].reshape(*slabs.shape[:2], -1).transpose(0, 2, 1) @ slabs
        return (parts.sum(axis=0) + values[done:].T @ self.matrix[done:]).T

    def _by_strips(self, values: Array) -> Array:
        """Return X' @ values by strips of columns, reading X in place if the vectors are few."""
        (n, p), vectors, work = self.shape, values.shape[1], self._work(values)
        if not self.matrix.flags.c_contiguous:
            return DenseDesign(self.matrix.T).times(values)
        strips = even_pieces(0, p, min(_STRIP, p))
        if vectors > _FEW and not self._fits_blas:
            return super().transpose_times(values)
        if vectors > _FEW:
            total = np.empty((vectors, p))
            thread_map(lambda s: np.matmul(values.T, self.matrix[:, s], total[:, s]), strips, work)
            return total.T
        from hoerl.design.dense_loops import add_combinations

        shares = np.zeros((vectors, n + 7))
        shares[:, :n], total = values.T, np.zeros((vectors, p))
        thread_map(
            lambda s: add_combinations(self.matrix, shares, s.start, s.stop, total), strips, work
        )
        return total.T

    def _shifted(self, rows: Array | slice, origin: Array, roots: Array, width: int) -> Array:
        if not self._is_large:
            return super()._shifted(rows, origin, roots, width)
        from hoerl.design.dense_loops import shift_columns, shift_rows

        part = np.empty_like(self.matrix, np.float64, shape=(len(roots), width))
        if self.matrix.flags.c_contiguous:
            shift_rows(self.matrix, positions(rows), origin, roots, part)
        else:
            adjacent = isinstance(rows, slice)
            shift_columns(self.matrix.T, positions(rows), adjacent, origin, roots, part.T)
        return part

    def _least_rows(self, count: int) -> int:
        return min(max(32, -(-count // 2)), 2**14) if self._is_large else 32  # none is copied

    def _add_powers(self, rows: Array | slice, origin: Array, w: Array, totals: Array) -> None:
        if not self._is_large:
            return super()._add_powers(rows, origin, w, totals)
        from hoerl.design.dense_loops import add_columns, add_rows

        w = np.array(w, dtype=np.float64)
        if self.matrix.flags.c_contiguous:
            return add_rows(self.matrix, positions(rows), origin, w, totals)
        adjacent = isinstance(rows, slice)
        return add_columns(self.matrix.T, positions(rows), adjacent, origin, w, totals)


class _LongRows(DenseDesign):
    """Rows of a wide array. Often only a few columns are wanted, so they are gathered late."""

    def __init__(self, whole: Array, index: Array) -> None:
        self.whole, self.index = whole, index

    @cached_property
    def matrix(self) -> Array:  # type: ignore[override]
        return _select(self.whole, self.index)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.index), self.whole.shape[1]

    def take(self, columns: Array | slice) -> DenseDesign:
        if isinstance(columns, slice):
            return DenseDesign(self.whole[self.index, columns])
        return DenseDesign(self.whole[np.ix_(self.index, columns)])

    def __reduce__(self) -> tuple:
        return DenseDesign, (self.matrix,)


def times_few(matrix: Array, vectors: Array) -> Array:
    """Return matrix @ vectors, without a copy where the vectors are few."""
    count, in_cache = vectors.shape[1], matrix.nbytes <= 2 * BLOCK_BYTES
    streams = matrix.flags.c_contiguous and count <= _FEW
    slabs = _slabs(matrix, count, least=8 if streams else 64) if streams or in_cache else None
    if slabs is None:
        return matrix @ vectors
    done, product = (
        slabs[..., 0].size,
        np.empty((len(matrix), count), np.result_type(matrix, vectors)),
    )
    vectors, parts = np.ascontiguousarray(vectors), product[:done].reshape(*slabs.shape[:2], -1)
    if len(slabs) < _WORTH_SHARING:
        np.matmul(slabs, vectors, parts)
    else:
        step = -(-len(slabs) // thread_count())
        shares = [slice(first, first + step) for first in range(0, len(slabs), step)]
        thread_map(lambda share: np.matmul(slabs[share], vectors, parts[share]), shares)
    np.matmul(matrix[done:], vectors, product[done:])
    return product


def _slabs(matrix: Array, vectors: int, least: int) -> Array | None:
    """Cut rows into products so small that BLAS does not copy them first. A few are left over."""
    n, p = matrix.shape
    height = _SMALL_PRODUCT // max(p * vectors, 1) // 8 * 8
    if vectors < 2 or not least <= height < n:
        return None
    return matrix[: n - n % height].reshape(-1, height, p)


def _select(matrix: Array, rows: Array | slice) -> Array:
    """Gather rows, reading memory in the order in which it is laid out."""
    if isinstance(rows, slice) or not matrix.flags.f_contiguous:
        return matrix[rows]
    return matrix.T.take(np.flatnonzero(rows) if rows.dtype == bool else rows, axis=1).T
