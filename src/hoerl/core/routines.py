"""BLAS and LAPACK in place, on parts of matrices and without the GIL.

SciPy's Python wrappers copy any part of a matrix, and most hold the GIL.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.parallel import blas_threads

_ROWS_PER_THREAD = 1200


@cache
def _routine(library: str, name: str, count: int) -> Any:
    from numba.extending import get_cython_function_address

    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * count)(address)


def blas(name: str, *arguments: Any) -> None:
    """Call a routine. A matrix, whose columns are contiguous, stands also for its stride."""
    _call("blas", name, arguments)


def lapack(name: str, *arguments: Any) -> int:
    """Call a routine as `blas` does, and return its last argument, the status."""
    status = np.zeros(1, np.intc)
    _call("lapack", name, (*arguments, status))
    return int(status[0])


def factorized(matrix: Array, size: int) -> bool:
    """Put its upper Cholesky factor in the first corner of a matrix in C order, if it has one.

    Small ones get one thread. SciPy's idle threads spin, and would starve NumPy's next product.
    """
    with blas_threads(1 + size // _ROWS_PER_THREAD):
        return not lapack("dpotrf", "L", size, matrix.T)


def _call(library: str, name: str, arguments: tuple) -> None:
    pointers: list[Any] = []
    for argument in arguments:
        if isinstance(argument, str):
            pointers.append(argument.encode())
        elif isinstance(argument, float):
            pointers.append(ctypes.byref(ctypes.c_double(argument)))
        elif isinstance(argument, int):
            pointers.append(ctypes.byref(ctypes.c_int(argument)))
        else:
            pointers.append(argument.ctypes)
            if argument.ndim == 2:
                stride = max(argument.strides[1] // argument.itemsize, len(argument), 1)
                pointers.append(ctypes.byref(ctypes.c_int(stride)))
    _routine(library, name, len(pointers))(*pointers)
