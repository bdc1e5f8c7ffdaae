"""Whether a basis limits a fit, and how much larger it should then be."""

import numpy as np

from hoerl.core.arrays import Array
from hoerl.design.columns import Table
from hoerl.design.splines.axes import Axis
from hoerl.design.splines.margins import LinearMargin, SplineMargin
from hoerl.design.splines.plan import Plan
from hoerl.spaces.splines.arrangements import DenseArrangement

_CROWDED = 0.5  # the share of a basis in use beyond which more knots would change the fit
_LARGEST_GROWN, _MOST_KNOTS = 2600, 1024
_FINEST = 32  # bins to each interval between knots
_SURPRISING = 5.0  # standard deviations


def crowded(plan: Plan, arrangement: DenseArrangement, freedom: Array) -> dict[Axis, float]:
    """Return a larger count for each axis whose functions are mostly in use.

    ``freedom`` holds the degrees of freedom of each feature.
    """
    wanted: dict[Axis, float] = {}
    for index, part in enumerate(arrangement.parts):
        used = freedom[arrangement.coordinates.part == index].mean()
        for axis in (plan.terms[part.term].axes[m] for m in part.penalized):
            if used > _CROWDED:
                wanted[axis] = max(wanted.get(axis, 0), axis.count * (4 if used > 0.9 else 2))
    return wanted


def unresolved(
    plan: Plan, arrangement: DenseArrangement, table: Table, residuals: Array
) -> dict[Axis, float]:
    """Return a larger count for each spline along which the residuals still have a pattern.

    A wave too fast for the knots looks like noise, and leaves the basis unused.
    """
    wanted: dict[Axis, float] = {}
    for planned, term in zip(plan.terms, arrangement.terms, strict=True):
        lines = [m for m in term.margins if isinstance(m, LinearMargin) and m.size == 1]
        scores = residuals * lines[0].local(table).values if lines else residuals
        for axis, margin in zip(planned.axes, term.margins, strict=True):
            if axis.count < axis.most and isinstance(margin, SplineMargin):
                x, intervals = margin.wrapped(table.column(margin.column)), len(margin.knots) - 1
                ticks = np.linspace(0, intervals * _FINEST - 1e-6, intervals + 1)
                bins = np.interp(x, margin.knots, ticks).astype(np.intp)
                surprise, split = max(_pattern(bins, intervals, column) for column in scores.T)
                if surprise > _SURPRISING:
                    wanted[axis] = axis.count * 2 * split
    return wanted


def _pattern(bins: Array, intervals: int, scores: Array) -> tuple[float, int]:
    """Return how surely scores in a bin agree, and in how many bins an interval shows it best.

    The statistic is the sum of products of distinct scores in each bin, over its own standard
    deviation, so it holds under uneven noise.
    """
    scores = scores / (np.abs(scores).max() or 1.0)
    squares = scores * scores
    sums = np.array([np.bincount(bins, v, intervals * _FINEST) for v in (scores, squares)])
    total, fourth, found = squares.sum(), squares @ squares, []
    while sums.shape[1] >= intervals:
        variance = 2 * (sums[1] @ sums[1] - fourth)
        surprise = (sums[0] @ sums[0] - total) / np.sqrt(
            max(variance, 0.0) + 1e-9 * fourth + 1e-300
        )
        found.append((float(surprise), sums.shape[1] // intervals))
        if sums.shape[1] == intervals:
            break
        sums = sums[:, ::2] + sums[:, 1::2]
    return max(found)


def enlarge(plan: Plan, wanted: dict[Axis, float], copies: int) -> bool:
    """Move towards the wanted counts as far as is affordable; tell whether anything grew."""
    before = {axis: axis.count for axis in wanted}
    for share in (1.0, 0.75, 0.5, 0.35, 0.25, 0.0):
        for axis, count in before.items():
            axis.resize(max(count, min(count * (wanted[axis] / count) ** share, _MOST_KNOTS)))
        if plan.size * copies <= _LARGEST_GROWN:
            break
    return any(axis.count > count for axis, count in before.items())
