"""The compiled loops behind ``distances``."""

import math

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.jit import jit

# Products of values below exp(-200) would be subnormal, which slows BLAS a hundredfold.
_LEAST_EXPONENT = -200.0
_SERIES = tuple(math.log(2) ** k / math.factorial(k) for k in range(12, -1, -1))
_LOG2_E = 1 / math.log(2)


@jit
def exponentiate(values: Array, factor: float) -> None:
    """Replace values by exp(factor * values), as 2^whole * 2^rest.

    Unlike the C library's exp, this vectorizes. Its absolute error is under two roundings.
    """
    for i in range(len(values)):
        exponent = min(factor * values[i], 0.0)
        power = max(exponent, _LEAST_EXPONENT) * _LOG2_E
        whole = np.floor(power + 0.5)
        rest = power - whole
        series = 0.0
        for coefficient in _SERIES:
            series = series * rest + coefficient
        two_to_whole = np.int64((np.int64(np.int32(whole)) + 1023) << 52).view(np.float64)
        values[i] = series * two_to_whole if exponent > _LEAST_EXPONENT else 0.0


@jit
def refine(halves: Array, a: Array, b: Array, doubtful: Array, unit: float) -> None:
    """Recompute from differences each half squared distance that is under its row's limit."""
    for i in range(len(a)):
        for j in range(len(b)):
            if halves[i, j] <= doubtful[i]:
                total = 0.0
                for k in range(a.shape[1]):
                    total += ((a[i, k] - b[j, k]) / unit) ** 2
                halves[i, j] = total / 2


@jit
def add_absolute_differences(total: Array, a: Array, b_by_column: Array) -> None:
    """Add ‖a_i - b_j‖₁ to ``total``."""
    for i in range(len(a)):
        for k in range(a.shape[1]):
            value = a[i, k]
            for j in range(b_by_column.shape[1]):
                total[i, j] += abs(value - b_by_column[k, j])
