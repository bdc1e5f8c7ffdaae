"""Matrices D for `Generalized`: differences along a chain, a grid or a graph."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse


def chain_differences(size: int, order: int = 0) -> Any:
    """Return D whose penalty makes coefficients piecewise polynomial along their order.

    Parameters
    ----------
    size : int
        The number of coefficients.
    order : int, default 0
        The degree of the pieces, as for `TrendFilter`. D takes differences ``order`` + 1 times.

    Returns
    -------
    sparse array of shape (size - order - 1, size)
    """
    _check_count("size", size, 1)
    _check_count("order", order, 0)
    if size <= order + 1:
        return sparse.csr_array((0, size))
    offsets = range(order + 2)
    stencil = [(-1.0) ** (order + 1 - k) * math.comb(order + 1, k) for k in offsets]
    return sparse.diags_array(stencil, offsets=offsets, shape=(size - order - 1, size)).tocsr()


def grid_differences(shape: Sequence[int], order: int = 0) -> Any:
    """Return the differences along every axis of an array that is flattened in C order.

    With ``order=0`` the penalty is an image's anisotropic total variation.

    Parameters
    ----------
    shape : sequence of int
    order : int, default 0
        As for `chain_differences`.

    Returns
    -------
    sparse array with a column for each cell
    """
    if np.ndim(shape) != 1 or not len(shape):
        raise ValueError(f"shape must list the length of each axis, like (8, 8), not {shape!r}.")
    chains = [chain_differences(length, order) for length in shape]
    blocks = []
    for axis, chain in enumerate(chains):
        before, after = (sparse.eye_array(math.prod(s)) for s in (shape[:axis], shape[axis + 1 :]))
        blocks.append(sparse.kron(before, sparse.kron(chain, after, "csr"), "csr"))
    return sparse.csr_array(sparse.vstack(blocks))


def graph_differences(edges: Any, size: int | None = None, weights: Any = None) -> Any:
    """Return D with a row ``weight * (b[j] - b[i])`` for each edge (i, j).

    Parameters
    ----------
    edges : array-like of int, of shape (m, 2)
    size : int, optional
        The number of coefficients. By default, the last that an edge names.
    weights : array-like of shape (m,), optional

    Returns
    -------
    sparse array of shape (m, size)
    """
    ends = np.asarray(edges if hasattr(edges, "shape") else list(edges))
    ends = ends if ends.size else np.empty((0, 2), dtype=np.intp)
    if ends.ndim != 2 or ends.shape[1] != 2 or ends.dtype.kind not in "iu" or (ends < 0).any():
        raise ValueError("edges must be pairs of column positions, like [(0, 1), (1, 2)].")
    needed = int(ends.max(initial=0)) + 1
    size = needed if size is None else size
    _check_count("size", size, needed)
    factors = np.ones(len(ends)) if weights is None else np.asarray(weights, dtype=np.float64)
    if factors.shape != (len(ends),) or not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError(f"weights must be {len(ends)} finite numbers of at least 0, one per edge.")
    places = np.repeat(np.arange(len(ends)), 2), ends.ravel()
    return sparse.csr_array((np.outer(factors, [-1, 1]).ravel(), places), shape=(len(ends), size))


def _check_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
