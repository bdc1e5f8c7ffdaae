"""Distances between rows, and their exponentials: where a kernel machine spends its time."""

import numpy as np

from hoerl.core.arrays import Array

_PRODUCT_ERROR = 1e3  # how many roundings the expansion of a square may cost


def half_squared_distances(a: Array, b: Array, unit: float, cusp: bool = False) -> Array:
    """Return ‖a_i - b_j‖² / (2 unit²).

    One matrix product gives them all, but its error grows with the squared lengths of the rows.
    So rows are measured from the middle of ``b``, and distances that have still lost digits are
    taken again from differences. A kernel with a ``cusp`` at 0 needs that for all small ones.
    """
    centre = b.mean(axis=0) if len(b) else 0.0
    left, right = np.ones((len(a), a.shape[1] + 2)), np.ones((len(b), b.shape[1] + 2))
    left[:, 2:], right[:, 2:] = (a - centre) / unit, (centre - b) / unit
    left[:, 0] = np.einsum("ij,ij->i", left[:, 2:], left[:, 2:]) / 2
    right[:, 1] = np.einsum("ij,ij->i", right[:, 2:], right[:, 2:]) / 2
    result = left @ right.T
    if cusp or left[:, 0].max(initial=0) > _PRODUCT_ERROR:
        from hoerl.kernels import loops

        loops.refine(result, _plain(a), _plain(b), left[:, 0] / _PRODUCT_ERROR, float(unit))
    return result


def distances_l1(a: Array, b: Array) -> Array:
    """Return ‖a_i - b_j‖₁."""
    from hoerl.kernels import loops

    result = np.zeros((len(a), len(b)))
    loops.add_absolute_differences(result, _plain(a), _plain(b.T))
    return result


def exp_in_place(values: Array, factor: float) -> Array:
    """Overwrite a contiguous array with exp(factor * values), where no exponent is above 0."""
    from hoerl.kernels import loops

    loops.exponentiate(values.reshape(-1), float(factor))
    return values


def _plain(values: Array) -> Array:
    """Return the one type of array that the loops are compiled for."""
    return np.require(values, np.float64, ["C", "W"])
