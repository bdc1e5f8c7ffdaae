"""B-splines as tables of polynomial pieces, and coordinates in which roughness is a sum of squares.

``knots`` are distinct and increasing. With k intervals there are k + degree B-splines, also when
they are periodic: the last ``degree`` then repeat the first.
"""

import numpy as np

from hoerl.core.arrays import Array


def _extended(knots: Array, degree: int, periodic: bool) -> Array:
    intervals = len(knots) - 1
    index = np.arange(-degree, intervals + degree + 1)
    if periodic:
        return knots[index % intervals] + (knots[-1] - knots[0]) * (index // intervals)
    return knots[np.clip(index, 0, intervals)]


def pieces(knots: Array, degree: int, periodic: bool) -> Array:
    """Return [i, j, d]: the coefficient of u**d in B-spline i + j, as u crosses interval i."""
    t, steps = _extended(knots, degree, periodic), np.diff(knots)[:, None]
    table = np.zeros((len(steps), degree + 1, degree + 1))
    table[:, 0, 0] = 1.0
    for d in range(1, degree + 1):  # the recurrence of Cox and de Boor, on polynomials
        first = np.arange(len(steps))[:, None] + np.arange(degree - d + 1, degree + 1)
        span, lower = t[first + d] - t[first], table[:, :d]
        rising = lower * ((knots[:-1, None] - t[first]) / span)[..., None]
        rising[..., 1:] += lower[..., :-1] * (steps / span)[..., None]
        table[:, :d] -= rising
        table[:, 1 : d + 1] += rising
    return table


def differentiated(table: Array, rates: Array, times: int) -> Array:
    """Differentiate pieces whose u grows at ``rates``."""
    for _ in range(times):
        table = np.roll(table * np.arange(table.shape[2]), -1, axis=2) * rates[:, None, None]
    return table


def continued(table: Array) -> Array:
    """Add a straight piece at each end. The right one measures u from the last knot."""
    ends = np.zeros((2, *table.shape[1:]))
    ends[0, :, 0], ends[1, :, 0] = table[0, :, 0], table[-1].sum(axis=1)
    if table.shape[2] > 2:  # where the slope itself is penalized, the smoothest way on is flat
        ends[0, :, 1], ends[1, :, 1] = table[0, :, 1], table[-1] @ np.arange(table.shape[2])
    return np.concatenate([ends[:1], table, ends[1:]])


def sobolev_basis(
    knots: Array, order: int, periodic: bool, alone: bool = False
) -> tuple[Array, Array]:
    """Return the B-spline coefficients of the free and of the penalized functions on [0, 1].

    The free ones are the Bernoulli polynomials over factorials, without the constant. The
    penalized ones are natural or periodic splines whose lower derivatives integrate to 0. They
    are orthonormal in the penalty and sorted from smooth to rough.

    A spline that is ``alone``, outside any product, loses nothing if free functions are added to
    the penalized ones. They are then made orthogonal, so that a far outlier costs few digits.

    They are built by integrating their ``order``-th derivatives, which stays accurate on uneven
    knots where inverting the penalty matrix does not.
    """
    knots = (knots - knots[0]) / (knots[-1] - knots[0])
    coef = _orthonormal_derivatives(knots, order - 1, periodic)
    rough = coef.shape[1]
    for degree in range(order, 2 * order):
        t = _extended(knots, degree - 1, periodic)
        coef = np.cumsum(coef * ((t[degree:] - t[:-degree]) / degree)[:, None], axis=0)
        coef = np.vstack([np.zeros(coef.shape[1]), coef])
        coef -= _integrals(knots, degree, periodic) @ coef
        if not periodic and degree < 2 * order - 1:
            coef = np.column_stack([coef, np.ones(len(coef))])
    penalized, free = coef[:, :rough], coef[:, rough:][:, ::-1]
    if not rough:
        return free, penalized
    table = pieces(knots, 2 * order - 1, periodic)
    index = np.arange(len(table))[:, None] + np.arange(2 * order)
    values = np.einsum("ij,ijk->ik", table[:, :, 0], coef[index])
    values = np.vstack([values, table[-1].sum(axis=1) @ coef[index[-1]]])  # at every knot
    values, lines = values[:, :rough], np.insert(values[:, rough:][:, ::-1], 0, 1.0, axis=1)
    if alone:
        share = np.linalg.lstsq(lines, values)[0]
        penalized, values = (
            penalized - np.insert(free, 0, 1.0, axis=1) @ share,
            values - lines @ share,
        )
    # Ordering by size grades the Gram matrix, and Cholesky factors lose nothing to grading.
    return free, penalized @ np.linalg.svd(values, full_matrices=False)[2].T


def _integrals(knots: Array, degree: int, periodic: bool) -> Array:
    areas = pieces(knots, degree, periodic) @ (1 / np.arange(1, degree + 2))
    index = np.arange(len(areas))[:, None] + np.arange(degree + 1)
    return np.bincount(index.ravel(), (areas * np.diff(knots)[:, None]).ravel())


def _orthonormal_derivatives(knots: Array, degree: int, periodic: bool) -> Array:
    """Return splines, orthonormal in L2, that vanish at the ends or are periodic with mean 0."""
    intervals, powers = len(knots) - 1, np.arange(degree + 1)
    size = intervals + degree
    if periodic:
        allowed = np.eye(intervals)[np.arange(size) % intervals]
    else:
        allowed = np.eye(size)[:, degree:intervals]
    table = pieces(knots, degree, periodic)
    local = table @ (1 / (1 + powers + powers[:, None])) @ table.mT * np.diff(knots)[:, None, None]
    index = np.arange(intervals)[:, None] + powers
    gram = np.zeros((size, size))
    np.add.at(gram, (index[:, :, None], index[:, None, :]), local)
    basis = np.linalg.solve(np.linalg.cholesky(allowed.T @ gram @ allowed), allowed.T).T
    if periodic:
        means = _integrals(knots, degree, periodic) @ basis
        basis = basis @ np.linalg.qr(means[:, None], mode="complete")[0][:, 1:]
    return basis


def distinct(values: Array, span: float) -> Array:
    """Return the sorted values without those that only rounding sets apart."""
    values = np.sort(values)
    bulk = values[3 * len(values) // 4] - values[len(values) // 4]  # outliers must not merge it
    return values[np.diff(values, prepend=-np.inf) > 1e-10 * bulk + 1e-14 * span]


def spread(values: Array, count: int) -> Array:
    """Place ``count`` knots among sorted distinct values, from the first to the last.

    A smoothing spline resolves detail in proportion to the fourth root of the density of x, so
    quantiles starve the tails, while even steps starve the bulk. This lies between the two, and
    is continuous in the values, so that a change of units cannot move a knot.
    """
    if count >= len(values):
        return values
    shares = np.sqrt(np.diff(values))
    ordered = np.sort(shares)
    # No gap between values deserves more than one interval: find the cap that ensures it.
    caps = np.cumsum(ordered)[::-1][: count - 1] / np.arange(count - 1, 0, -1)
    position = np.concatenate([[0.0], np.cumsum(np.minimum(shares, caps.min()))])
    return np.interp(np.linspace(0, position[-1], count), position, values)
