"""Standardized features rounded to two bytes, which are read several times as fast as X is."""

from typing import Any

import numpy as np

from hoerl.core.arrays import Array, row_blocks
from hoerl.core.jit import jit
from hoerl.core.parallel import checkpoint, even_pieces, thread_map
from hoerl.design.base import Design
from hoerl.design.dense import DenseDesign

_HIGHEST = 32767
_USUAL_RANGE = 5.0  # standard deviations
_GOLDEN = 0.6180339887  # its multiples spread evenly between whole numbers
_SINGLE = 1e-8  # the typical rounding of an addition in single precision
_STRIP = 2**15  # columns at most, and an eighth of that at least: short runs are read slowly
_WORTH_SHARING = 2**23  # values
_PADDING = 32  # rows, so that no loop has a scalar end

_single: Any = np.float32


class Coarse:
    """(X - center) * gain, whose mean squares under ``weights`` are 1 or 0.

    Each row has a step of its own, so that a value that a column repeats is not rounded the same
    way each time. The codes lie in the order of X, and an outlier coarsens only its own line.

    Attributes
    ----------
    gain : ndarray of shape (p,)
        The given one, or less for a column that did not fit.
    """

    def __init__(self, design: Design, weights: Array, center: Array, gain: Array) -> None:
        (n, p), self.gain = design.shape, gain.copy()
        scales = _HIGHEST / _USUAL_RANGE / (1 + np.arange(n) * _GOLDEN % 1 / 4) * (weights > 0)
        strides = design.matrix.strides if isinstance(design, DenseDesign) else (1, 0)
        self.by_column = abs(strides[0]) < abs(strides[1])
        self.codes = np.empty((n + -n % _PADDING, p), np.int16, "F" if self.by_column else "C")
        self.codes[n:] = 0
        rows, columns = (np.zeros(n), scales), (center, self.gain)
        (shifts, factors), (centers, gains) = (columns, rows) if self.by_column else (rows, columns)

        def fill(some: slice) -> None:
            checkpoint()
            values = design.take(some).dense().T if self.by_column else design.rows(some).dense()
            codes = self.codes.T[some] if self.by_column else self.codes[some]
            _round(np.ascontiguousarray(values), shifts[some], factors[some], centers, gains, codes)

        thread_map(fill, row_blocks(len(shifts), len(centers), least=8), 4 * n * p)
        self.steps = 1 / np.where(scales > 0, scales, np.inf)

    def transpose_times(self, vector: Array) -> tuple[Array, float]:
        """Return the products with a standardized column times weights, and their typical error."""
        (shares, error), p = _shares(vector, self.steps, len(self.codes)), len(self.gain)
        codes, multiply = (self.codes.T, _dots) if self.by_column else (self.codes, _combine)
        total = np.zeros(p, np.float32)
        if codes.size < _WORTH_SHARING:
            multiply(codes, shares, 0, p, total)
        else:
            strips = even_pieces(0, p, _STRIP)
            thread_map(lambda s: multiply(codes, shares, s.start, s.stop, total), strips)
        return total, error


@jit
def _round(
    values: Array, shifts: Array, factors: Array, center: Array, gain: Array, codes: Array
) -> None:
    """Round (values - shifts - center) * factors * gain, halving the factor of a line too wide."""
    for i in range(len(values)):
        while True:
            shift, factor, beyond = shifts[i], factors[i], 0
            for j in range(values.shape[1]):
                code = np.rint((values[i, j] - (shift + center[j])) * gain[j] * factor)
                codes[i, j], beyond = np.int16(code), beyond + (abs(code) > _HIGHEST)
            if not beyond:
                break
            factors[i] /= 2


@jit
def _shares(vector: Array, steps: Array, length: int) -> tuple[Array, float]:
    shares, squares = np.empty(length, np.float32), 0.0
    for i in range(length):
        shares[i] = share = vector[i] * steps[i] if i < len(vector) else 0.0
        squares += share * share
    return shares, np.sqrt(squares / 12 + _SINGLE * _SINGLE * length)


@jit
def _combine(rows: Array, shares: Array, start: int, stop: int, total: Array) -> None:
    for i in range(0, len(rows), 8):
        for j in range(np.uint64(start), np.uint64(stop)):
            value = total[j]
            for r in range(8):
                value += shares[i + r] * _single(rows[i + r, j])
            total[j] = value


@jit
def _dots(columns: Array, shares: Array, start: int, stop: int, total: Array) -> None:
    for j in range(start, stop):
        value = _single(0)
        for i in range(len(shares)):
            value += shares[i] * _single(columns[j, i])
        total[j] = value
