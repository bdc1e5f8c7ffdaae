"""Random draws from a group, and the distribution and quantile functions of one column."""

import math
from functools import reduce

import numpy as np

from hoerl.core.arrays import Array, row_blocks
from hoerl.design.density.quadrature import gauss
from hoerl.spaces.density.fit import Group

_MOST_CELLS = 2**19
_BATCH = 2**18
_ORDER = 8


def draw(group: Group, count: int, rng: np.random.Generator) -> Array:
    """Return points, by rejection from an envelope that is constant on each cell of a grid."""
    rules = group.rules
    for _ in range(3):
        if math.prod(len(rule.halved().cells().low) for rule in rules) <= _MOST_CELLS:
            rules = [rule.halved() for rule in rules]
    cells = [rule.cells() for rule in rules]
    corners = [np.union1d(own.low, own.high) for own in cells]
    ceiling = group.on_grid(corners)
    for column, (own, at) in enumerate(zip(cells, corners, strict=True)):
        ends = (ceiling.take(np.searchsorted(at, end), column) for end in (own.low, own.high))
        ceiling = np.maximum(*ends)
    measure = reduce(np.multiply.outer, [own.measure for own in cells])
    bounds = np.cumsum(np.exp(ceiling - ceiling.max()) * measure)

    kept: list[tuple[Array, Array]] = []
    missing, slack = count, 0.1  # for a peak inside a cell
    while missing > 0 or not kept:
        size = min(2 * missing + 64, _BATCH)
        flat = np.searchsorted(bounds, bounds[-1] * rng.random(size), "right")
        index = np.column_stack(np.unravel_index(flat, ceiling.shape))
        points = np.column_stack(
            [rng.uniform(own.low[i], own.high[i]) for own, i in zip(cells, index.T, strict=True)]
        )
        excess = group.at(points) - ceiling.flat[flat]
        if excess.max() > slack:  # the envelope was too low, so what it gave is biased
            kept, missing, slack = [], count, excess.max() + 0.1
            continue
        accepted = np.flatnonzero(rng.random(size) < np.exp(excess - slack))[:missing]
        kept.append((points[accepted], index[accepted]))
        missing -= len(accepted)

    points, index = map(np.concatenate, zip(*kept, strict=True))
    for column, rule in enumerate(rules):
        axis = rule.axis
        x = axis.warp.backward(points[:, column]).clip(*axis.limits)
        for cell, side in enumerate(np.flatnonzero(axis.tails).tolist(), start=rule.panels):
            beyond = np.flatnonzero(index[:, column] == cell)
            x[beyond] = axis.tail_point(side, 1 - rng.random(len(beyond)))
        points[:, column] = x
    return points


class Cumulative:
    """The distribution function of a group of one continuous column."""

    def __init__(self, group: Group) -> None:
        self.group, (rule,) = group, group.rules
        self.axis, self.edges = rule.axis, rule.halved().edges
        masses = self._integral(self.edges[:-1], self.edges[1:])
        tails = self.axis.tail_weights * self._density(self.axis.ends)
        self.total = masses.sum() + tails.sum()
        self.tails = tails / self.total
        self.levels = np.cumsum(np.r_[tails[0], masses]) / self.total

    def cdf(self, x: Array) -> Array:
        axis = self.axis
        u = axis.warp.forward(x.clip(*axis.limits))
        panel = (np.searchsorted(self.edges, u, "right") - 1).clip(0, len(self.edges) - 2)
        levels = self.levels[panel] + self._integral(self.edges[panel], u) / self.total
        for side, beyond in enumerate((x <= axis.limits[0], x >= axis.limits[1])):
            rest = self.tails[side] * axis.tail_share(side, x[beyond]) if axis.tails[side] else 0.0
            levels[beyond] = 1 - rest if side else rest
        return levels.clip(0, 1)

    def ppf(self, levels: Array) -> Array:
        axis = self.axis
        x = np.concatenate([self._invert(levels[rows]) for rows in row_blocks(len(levels), _ORDER)])
        x = axis.warp.backward(x).clip(*axis.limits)
        for side, rest in enumerate((levels, 1 - levels)):
            beyond = rest < self.tails[side]
            x[beyond] = axis.tail_point(side, rest[beyond] / self.tails[side])
            x[rest == 0] = axis.domain[side]
        return x

    def _invert(self, levels: Array) -> Array:
        """Take Newton steps within each level's panel, and bisect where they leave the bracket."""
        panel = (np.searchsorted(self.levels, levels) - 1).clip(0, len(self.edges) - 2)
        start, low, high = self.edges[panel], self.edges[panel], self.edges[panel + 1]
        wanted = (levels.clip(self.levels[0], self.levels[-1]) - self.levels[panel]) * self.total
        u, close = np.interp(levels, self.levels, self.edges).clip(low, high), 1e-12 * (high - low)
        moving = np.arange(len(levels))
        for _ in range(60):
            here = u[moving]
            excess = self._integral(start[moving], here) - wanted[moving]
            low[moving[excess < 0]], high[moving[excess > 0]] = here[excess < 0], here[excess > 0]
            step = here - excess / np.maximum(self._density(here), 1e-290)
            inside = (step >= low[moving]) & (step <= high[moving])
            u[moving] = np.where(inside, step, (low[moving] + high[moving]) / 2)
            moving = moving[np.abs(u[moving] - here) > close[moving] + 1e-15 * np.abs(here)]
            if not len(moving):
                break
        return u

    def _density(self, u: Array) -> Array:
        return np.exp(self.group.at(u.reshape(-1, 1))).reshape(u.shape)

    def _integral(self, low: Array, high: Array) -> Array:
        nodes, weights = gauss(_ORDER)
        means = [
            self._density(low[rows, None] + np.outer((high - low)[rows], nodes)) @ weights
            for rows in row_blocks(len(low), 4 * _ORDER)
        ]
        return (high - low) * np.concatenate(means)
