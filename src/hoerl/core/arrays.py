"""The array type of signatures, and linear algebra that several layers share."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

EPS = float(np.finfo(np.float64).eps)
BLOCK_BYTES = 2**22  # a block of rows that stays in cache and still keeps BLAS busy


def row_blocks(n_rows: int, width: int, least: int = 256) -> list[slice]:
    """Cut rows of ``width`` floats into blocks whose size does not depend on the machine."""
    step = max(least, BLOCK_BYTES // (8 * max(width, 1)))
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]
