"""Sums of the products of columns, added in place to one triangle of a matrix."""

import ctypes
from functools import cache
from typing import Any

import numpy as np

from hoerl.core.arrays import Array

_PANEL = 64


@cache
def _syrk() -> Any:
    # SciPy's Python wrapper holds the GIL, and NumPy's product cannot add to a matrix.
    from numba.extending import get_cython_function_address

    address = get_cython_function_address("scipy.linalg.cython_blas", "dsyrk")
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 10)(address)


def add_products(rows: Array, total: Array) -> None:
    """Add rows' @ rows, in float64, to the lower triangle of ``total``, which is in C order."""
    if not rows.size:
        return
    rows = rows if rows.flags.forc else np.ascontiguousarray(rows)
    n, k = (ctypes.byref(ctypes.c_int(size)) for size in rows.shape[::-1])
    form, lead = (b"N", n) if rows.flags.c_contiguous else (b"T", k)
    one = ctypes.byref(ctypes.c_double(1.0))
    _syrk()(b"U", form, n, k, one, rows.ctypes, lead, one, total.ctypes, n)


def mirror(total: Array) -> None:
    """Copy the lower triangle to the upper one, which holds zeros."""
    for start in range(0, len(total), _PANEL):
        stop = start + _PANEL
        corner = total[start:stop, start:stop]
        corner += np.tril(corner, -1).T
        total[start:stop, stop:] = total[stop:, start:stop].T
