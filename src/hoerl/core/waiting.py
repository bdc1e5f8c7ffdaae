"""Long calls into LAPACK, which cannot notice Ctrl-C themselves."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

from hoerl.core.arrays import Array
from hoerl.core.parallel import checkpoint

T = TypeVar("T")

_BRIEF = 1e9  # rows times columns times the lesser of them: a few tenths of a second


def interruptibly(factorize: Callable[..., T], matrix: Array, **options: Any) -> T:
    """Factorize a large matrix on another thread, so that the caller can stop waiting.

    An abandoned call runs to its end. Python waits for that before it exits, since BLAS frees its
    buffers then.
    """
    if matrix.size * min(matrix.shape) < _BRIEF:
        return factorize(matrix, **options)
    pool = ThreadPoolExecutor(1)
    future = pool.submit(factorize, matrix, **options)
    pool.shutdown(wait=False)
    while not wait([future], timeout=0.1).done:
        checkpoint()
    return future.result()
