"""The few operations through which solvers see the features of a block of rows."""

from abc import ABC, abstractmethod

import numpy as np

from hoerl.core import symmetric
from hoerl.core.arrays import Array, row_blocks
from hoerl.core.parallel import checkpoint, thread_map
from hoerl.design.moments import Moments

_LANES = 8  # fixed, so that sums are added in the same order on any number of threads


class Design(ABC):
    """An n x p matrix of features that need not be stored.

    A design gives ``shape``, ``rows`` and ``dense``; it overrides whatever else it can do faster.
    """

    is_sparse = False

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """Return (rows, features)."""

    @abstractmethod
    def rows(self, index: Array | slice) -> "Design":
        """Return the design of some rows."""

    @abstractmethod
    def dense(self) -> Array:
        """Return the matrix, which must not be written to. Meant for a few rows or columns."""

    def take(self, columns: Array | slice) -> "Design":
        """Return the design of some columns."""
        from hoerl.design.dense import DenseDesign

        return DenseDesign(np.vstack([self.rows(b).dense()[:, columns] for b in self._blocks()]))

    def times(self, coef: Array) -> Array:
        """Return X @ coef for coef of shape (p, K)."""
        parts = thread_map(lambda b: self.rows(b).dense() @ coef, self._blocks(), self._work(coef))
        return np.concatenate(parts)

    def transpose_times(self, values: Array) -> Array:
        """Return X' @ values for values of shape (n, K)."""

        def lane(blocks: list[slice]) -> Array:
            return np.asarray(sum(values[b].T @ self.rows(b).dense() for b in blocks))

        return np.sum(thread_map(lane, self._lanes(self._blocks()), self._work(values)), axis=0).T

    def outer(self, center: Array, gain: Array) -> Array:
        """Return Z Z' for Z = (X - center) * gain."""
        n, p = self.shape

        def lane(blocks: list[slice]) -> Array:
            total = np.zeros((n, n))
            for block in blocks:
                checkpoint()
                part = self.take(block).dense() - center[block]
                part *= gain[block]
                total += part @ part.T
            return total

        blocks = row_blocks(p, n, least=2048)
        lanes = [blocks[::2], blocks[1::2]] if p > 8 * n else [blocks]
        first, *others = thread_map(lane, lanes, n * n * p)
        return sum(others, first)

    def moments(
        self, y: Array, weights: Array, rows: Array | None = None, diagonal: bool = False
    ) -> Moments:
        """Return the weighted moments of [X, y] over ``rows`` (default: all), in one pass."""
        width = self.shape[1] + y.shape[1]
        count = self.shape[0] if rows is None else len(rows)
        if count == 0:
            return Moments(0, 0.0, np.zeros(width), np.zeros(width if diagonal else (0, 0)))
        # A block of a quarter of the usual size stays in the core's own cache.
        blocks = row_blocks(count, 4 * width, self._least_rows(count) if diagonal else 384)
        pieces = blocks if rows is None else [rows[block] for block in blocks]
        # A lane holds a Gram matrix of its own, so many only pay on tall data.
        many = diagonal or count > 200 * width or len(pieces) < 2
        lanes = self._lanes(pieces) if many else [pieces[::2], pieces[1::2]]
        work = count * width * (8 if diagonal else width)
        parts = thread_map(lambda lane: self._moments(y, weights, lane, diagonal), lanes, work)
        return Moments.pooled(parts)

    def _moments(self, y: Array, weights: Array, pieces: list, diagonal: bool) -> Moments:
        p, width = self.shape[1], self.shape[1] + y.shape[1]
        # Measuring from a real row keeps the digits, and makes constant columns exactly 0.
        first = pieces[0]
        heaviest = int(positions(first)[weights[first].argmax()])
        origin = np.append(self.rows(slice(heaviest, heaviest + 1)).dense(), y[heaviest])
        count, weight, totals = 0, 0.0, np.zeros((2, width))
        raw = np.zeros((0, 0) if diagonal else (width + 1, width + 1))  # the last row takes sums
        for piece in pieces:
            checkpoint()
            w, target = weights[piece], y[piece] - origin[p:]
            count, weight = count + len(w), weight + float(w.sum())
            if diagonal:
                totals[:, p:] += w @ target, w @ target**2
                self._add_powers(piece, origin[:p], w, totals)
                continue
            roots = np.sqrt(w)
            part = self._shifted(piece, origin[:p], roots, width + 1)
            part[:, p:-1], part[:, -1] = target * roots[:, None], roots
            symmetric.add_products(part, raw)
        if diagonal:
            return Moments.about(origin, count, weight, *totals)
        symmetric.mirror(raw)
        return Moments.about(origin, count, weight, raw[-1, :-1], raw[:-1, :-1])

    def _shifted(self, rows: Array | slice, origin: Array, roots: Array, width: int) -> Array:
        """Return a new array of some ``width`` that starts with (X[rows] - origin) * roots."""
        X = self.rows(rows).dense()
        part = np.empty_like(X, shape=(len(X), width))
        np.subtract(X, origin, out=part[:, : len(origin)])
        if (roots != 1).any():
            part[:, : len(origin)] *= roots[:, None]
        return part

    def _least_rows(self, count: int) -> int:
        """Return how many out of ``count`` rows ``_add_powers`` should get at once."""
        return 32

    def _add_powers(self, rows: Array | slice, origin: Array, w: Array, totals: Array) -> None:
        """Add the weighted sums of X[rows] - origin, and of its squares, to the two ``totals``."""
        part = self.rows(rows).dense() - origin
        totals[0, : len(origin)] += w @ part
        totals[1, : len(origin)] += w @ np.square(part, out=part)

    def _blocks(self) -> list[slice]:
        return row_blocks(*self.shape, least=16)

    def _work(self, other: Array) -> float:
        return float(self.shape[0]) * self.shape[1] * (8 + other.shape[1])

    @staticmethod
    def _lanes(pieces: list) -> list[list]:
        return [pieces[lane::_LANES] for lane in range(min(_LANES, len(pieces)))]


def positions(rows: Array | slice) -> Array:
    """Return the numbers of the rows in a piece, unsigned so that loops need not test them."""
    if isinstance(rows, slice):
        return np.arange(rows.start, rows.stop, dtype=np.uint64)
    return rows.astype(np.uint64)
