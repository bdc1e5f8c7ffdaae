"""Standardized features rounded to two bytes, which are read several times as fast as X is."""

from itertools import pairwise
from typing import Any

import numpy as np

from hoerl.core.arrays import Array, row_blocks
from hoerl.core.jit import jit
from hoerl.core.parallel import checkpoint, thread_count, thread_map
from hoerl.design.base import Design

_HIGHEST = 32767
_USUAL_RANGE = 5.0  # standard deviations
_GOLDEN = 0.6180339887  # its multiples spread evenly between whole numbers
_SINGLE = 1e-8  # the typical rounding of an addition in single precision
_STRIP = 4096  # columns; shorter runs of memory are read slowly
_WORTH_SHARING = 2**23  # values

_single: Any = np.float32


class Coarse:
    """(X - center) * gain, which must have mean squares of at most 1 under ``weights``.

    Each row is stored as multiples of a step of its own. So an outlier coarsens only its row, and
    a value that a column repeats is not rounded the same way each time.
    """

    def __init__(self, design: Design, weights: Array, center: Array, gain: Array) -> None:
        n, p = design.shape
        self.gain, self.codes = gain, np.empty((n + -n % 8, p), np.int16)
        self.codes[n:] = 0
        self.steps = _USUAL_RANGE / _HIGHEST * (1 + np.arange(n) * _GOLDEN % 1 / 4) * (weights > 0)

        def fill(rows: slice) -> None:
            checkpoint()
            values = np.ascontiguousarray(design.rows(rows).dense())
            _round(values, center, gain, self.steps[rows], self.codes[rows])

        thread_map(fill, row_blocks(n, p, least=8), 4 * n * p)

    def transpose_times(self, vector: Array) -> tuple[Array, float]:
        """Return the products with a standardized column times weights, and their typical error."""
        codes, steps, p = self.codes, self.steps, self.codes.shape[1]
        total, strips = np.empty(p, np.float32), min(thread_count(), p // _STRIP)
        if codes.size < _WORTH_SHARING or strips < 2:
            return total, _multiply(codes, steps, vector, 0, p, total)
        edges = pairwise(p * strip // strips for strip in range(strips + 1))
        return total, thread_map(lambda e: _multiply(codes, steps, vector, *e, total), edges)[0]


@jit
def _round(values: Array, center: Array, gain: Array, steps: Array, codes: Array) -> None:
    """Fill ``codes``, doubling the step of any row that does not fit. A step of 0 leaves zeros."""
    for i in range(len(values)):
        while True:
            scale, beyond = 1 / steps[i] if steps[i] else 0.0, 0
            for j in range(values.shape[1]):
                code = np.rint((values[i, j] - center[j]) * gain[j] * scale)
                codes[i, j], beyond = np.int16(code), beyond + (abs(code) > _HIGHEST)
            if not beyond:
                break
            steps[i] *= 2


@jit
def _multiply(
    codes: Array, steps: Array, vector: Array, start: int, stop: int, total: Array
) -> float:
    shares, squares = np.empty(len(codes), np.float32), 0.0
    for i in range(len(codes)):
        shares[i] = share = vector[i] * steps[i] if i < len(vector) else 0.0
        squares += share * share
    for j in range(start, stop):
        total[j] = 0.0
    for i in range(0, len(codes), 8):
        for j in range(np.uint64(start), np.uint64(stop)):
            value = total[j]
            for r in range(8):
                value += shares[i + r] * _single(codes[i + r, j])
            total[j] = value
    return np.sqrt(squares / 12 + _SINGLE * _SINGLE * len(codes))
