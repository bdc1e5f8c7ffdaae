"""Whether a basis limits a fit, and how much larger it should then be."""

import numpy as np

from hoerl.core.arrays import Array
from hoerl.design.columns import Table
from hoerl.design.splines.axes import Axis
from hoerl.design.splines.margins import LinearMargin, SplineMargin
from hoerl.design.splines.plan import Plan
from hoerl.design.splines.terms import FREE, Part
from hoerl.spaces.splines.arrangements import DenseArrangement

_LARGEST_GROWN, _MOST_KNOTS = 2600, 1024
_FINEST = 32  # bins to each interval between knots
_SURPRISING = 5.0  # standard deviations


def crowded(arrangement: DenseArrangement, freedom: Array, limit: float) -> dict[Part, float]:
    """Return the parts in which the share of functions in use is over ``limit``, with that share.

    ``freedom`` holds the degrees of freedom of each feature.
    """
    labels = arrangement.coordinates.part - FREE
    shares = np.bincount(labels, freedom)[1:] / np.bincount(labels)[1:]
    return {
        part: used
        for part, used in zip(arrangement.parts, shares, strict=True)
        if used > limit ** max(len(part.penalized), 1)
    }


def relieve(plan: Plan, parts: dict[Part, float]) -> dict[Axis, float]:
    """Broaden the products that have crowded parts, and return a larger count for their axes."""
    wanted: dict[Axis, float] = {}
    for part, used in parts.items():
        term = plan.terms[part.term]
        axes = [term.axes[m] for m in part.penalized if term.axes[m].count < term.axes[m].most]
        term.breadth *= 2 if len(part.penalized) > 1 else 1
        for axis in axes:
            factor = (4 if used > 0.9 else 2) ** (1 / len(axes))
            wanted[axis] = max(wanted.get(axis, 0), axis.count * factor)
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


def enlarge(plan: Plan, wanted: dict[Axis, float], copies: int) -> None:
    """Move towards the wanted counts as far as is affordable."""
    before = {axis: axis.count for axis in wanted}
    for share in (1.0, 0.75, 0.5, 0.35, 0.25, 0.0):
        for axis, count in before.items():
            axis.resize(max(count, min(count * (wanted[axis] / count) ** share, _MOST_KNOTS)))
        if plan.size * copies <= _LARGEST_GROWN:
            break
