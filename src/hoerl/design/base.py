"""The few operations through which solvers see the features of a block of rows."""

from abc import ABC, abstractmethod

import numpy as np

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
        blocks = row_blocks(count, width, least=32 if diagonal else 1024)
        pieces = blocks if rows is None else [rows[block] for block in blocks]
        # A lane holds a Gram matrix of its own, which only pays on tall data.
        lanes = self._lanes(pieces) if diagonal or count > 32 * width else [pieces]
        work = count * width * (8 if diagonal else width)
        parts = thread_map(lambda lane: self._moments(y, weights, lane, diagonal), lanes, work)
        return Moments.pooled(parts)

    def _moments(self, y: Array, weights: Array, pieces: list, diagonal: bool) -> Moments:
        p, width = self.shape[1], self.shape[1] + y.shape[1]
        count, weight, origin = 0, 0.0, None
        sums, raw = np.zeros(width), None
        for piece in pieces:
            checkpoint()
            X, target, w = self.rows(piece).dense(), y[piece], weights[piece]
            if origin is None:
                # Measuring from a real row keeps the digits, and makes constant columns exactly 0.
                heaviest = w.argmax()
                origin = np.concatenate([X[heaviest], target[heaviest]])
                order = "F" if X.strides[0] < X.strides[1] else "C"
                buffer = np.empty((len(w), width), order=order)  # type: ignore[call-overload]
            part = buffer[: len(w)]
            np.subtract(X, origin[:p], out=part[:, :p])
            np.subtract(target, origin[p:], out=part[:, p:])
            sums += w @ part
            if (w != 1).any():
                part *= np.sqrt(w)[:, None]
            product = np.einsum("ij,ij->j", part, part) if diagonal else part.T @ part
            raw = product if raw is None else np.add(raw, product, out=raw)
            count, weight = count + len(w), weight + float(w.sum())
        assert origin is not None
        assert raw is not None
        return Moments.about(origin, count, weight, sums, raw)

    def _blocks(self) -> list[slice]:
        return row_blocks(*self.shape, least=16)

    def _work(self, other: Array) -> float:
        return float(self.shape[0]) * self.shape[1] * (8 + other.shape[1])

    @staticmethod
    def _lanes(pieces: list) -> list[list]:
        return [pieces[lane::_LANES] for lane in range(min(_LANES, len(pieces)))]
