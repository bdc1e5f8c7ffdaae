"""Whether a basis limits a fit, and how much larger it should then be."""

import itertools
import math
import warnings

import numpy as np

from hoerl.core.arrays import Array
from hoerl.design.columns import Table
from hoerl.design.splines.axes import Axis
from hoerl.design.splines.margins import FactorMargin, LinearMargin, SplineMargin
from hoerl.design.splines.plan import LARGEST, Plan
from hoerl.design.splines.terms import FREE, Part
from hoerl.spaces.splines.arrangements import DenseArrangement

_LARGEST_GROWN, _MOST_KNOTS = 2600, 1024
_WORTH_A_FIT = 1.1  # times the size, where a limit allows less than is wanted
_FINEST, _FINEST_IN_PAIRS = 32, 4  # bins to each interval between knots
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

    A wave too fast for the knots looks like noise, and leaves the basis unused. A product with
    such a pattern is also broadened.
    """
    wanted: dict[Axis, float] = {}
    for planned, term in zip(plan.terms, arrangement.terms, strict=True):
        lines = [m for m in term.margins if isinstance(m, LinearMargin) and m.size == 1]
        scores = residuals * lines[0].local(table).values if lines else residuals
        bins = {
            axis: _bins(margin, table)
            for axis, margin in zip(planned.axes, term.margins, strict=True)
            if axis.count < axis.most and isinstance(margin, SplineMargin)
        }
        # A wave can cancel across the levels of a factor, or along each of two columns.
        strata = [np.zeros(len(scores), np.intp)]
        strata += [m.local(table).start for m in term.margins if isinstance(m, FactorMargin)]
        for axes in [*itertools.combinations(bins, 1), *itertools.combinations(bins, 2)]:
            along = [bins[axis] for axis in axes]
            surprise, split = max(_pattern(levels, along, scores) for levels in strata)
            if surprise > _SURPRISING and not wanted.keys() & set(axes):
                wanted |= {axis: axis.count * 2 * split for axis in axes}
                planned.breadth *= 4 if len(axes) > 1 else 1
    return wanted


def _bins(margin: SplineMargin, table: Table) -> tuple[Array, int]:
    """Return the bin of each row, and the number of intervals between knots."""
    x, intervals = margin.wrapped(table.column(margin.column)), len(margin.knots) - 1
    ticks = np.linspace(0, intervals * _FINEST - 1e-6, intervals + 1)
    return np.interp(x, margin.knots, ticks).astype(np.intp), intervals


def _pattern(levels: Array, bins: list[tuple[Array, int]], scores: Array) -> tuple[float, int]:
    """Return how surely scores in a cell agree, and in how many bins an interval shows it best.

    The statistic is the sum of products of distinct scores in each cell, over its own standard
    deviation, so it holds under uneven noise.
    """
    finest = _FINEST if len(bins) == 1 else _FINEST_IN_PAIRS
    shape, found = [levels.max() + 1, *(intervals * finest for _, intervals in bins)], []
    cells = np.ravel_multi_index([levels, *(own // (_FINEST // finest) for own, _ in bins)], shape)
    for column in scores.T:
        column = column / (np.abs(column).max() or 1.0)
        squares = column * column
        sums = np.array([np.bincount(cells, v, math.prod(shape)) for v in (column, squares)])
        sums, total, fourth = sums.reshape(2, *shape), squares.sum(), squares @ squares
        for split in finest >> np.arange(finest.bit_length()):
            variance = 2 * max(np.vdot(sums[1], sums[1]) - fourth, 0.0) + 1e-9 * fourth + 1e-300
            found.append(((np.vdot(sums[0], sums[0]) - total) / math.sqrt(variance), int(split)))
            for axis in range(2, sums.ndim):
                sums = np.add.reduceat(sums, np.arange(0, sums.shape[axis], 2), axis)
    return max(found)


def enlarge(plan: Plan, wanted: dict[Axis, float], copies: int) -> bool:
    """Move towards the wanted counts as far as is affordable, and say whether any moved."""
    before, size = {axis: axis.count for axis in wanted}, plan.size
    for share in 0.72 ** np.arange(12):
        for axis, count in before.items():
            axis.resize(max(count, min(count * (wanted[axis] / count) ** share, _MOST_KNOTS)))
        if plan.size_per_level * copies <= _LARGEST_GROWN and plan.size * copies <= LARGEST:
            if plan.size > size * (1 if share == 1 else _WORTH_A_FIT):
                return True
            break
    for axis, count in before.items():
        axis.resize(count)
    return False


def warn_of_limit(plan: Plan, wanted: dict[Axis, float]) -> None:
    """Name the terms that would have grown further."""
    labels = [term.label for term in plan.terms if any(axis in wanted for axis in term.axes)]
    warnings.warn(
        f"The basis stopped growing at {plan.size:,} functions, though the data show finer detail "
        f"in {', '.join(labels)}. Give knots= (rank= for a general kernel), or use fewer terms.",
        stacklevel=2,
    )
