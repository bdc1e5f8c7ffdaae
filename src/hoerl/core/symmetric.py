"""Sums of the products of columns, added in place to one triangle of a matrix."""

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.routines import blas

_PANEL = 64
_ABOVE = ~np.tri(_PANEL, dtype=bool)


def add_products(rows: Array, total: Array, factor: float = 1.0) -> None:
    """Add factor * rows' @ rows to the lower triangle of ``total``, which is in C order."""
    if not rows.size:
        return
    form, matrix = ("T", rows) if rows.flags.f_contiguous else ("N", rows.T)
    name = "ssyrk" if total.dtype == np.float32 else "dsyrk"
    matrix, scalars = np.asfortranarray(matrix, total.dtype), np.array([factor, 1], total.dtype)
    blas(name, "U", form, len(total), len(rows), scalars[:1], matrix, scalars[1:], total.T)


def mirror(total: Array) -> None:
    """Copy the lower triangle to the upper one."""
    for start in range(0, len(total), _PANEL):
        stop = start + _PANEL
        corner = total[start:stop, start:stop]
        np.copyto(corner, corner.T, where=_ABOVE[: len(corner), : len(corner)])
        total[start:stop, stop:] = total[stop:, start:stop].T
