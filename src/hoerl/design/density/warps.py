"""The scale on which a log-density is smooth.

One ``lam`` cannot serve both a narrow bulk and a long tail. u = asinh((x - center) / scale) is
linear near the center and logarithmic far from it, so it evens out skew, heavy tails and outliers.
A sum of such terms does the same for clusters that lie far apart. The choice depends on the
weighted distribution alone: not on ``lam``, the units or the count of rows.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from hoerl.core.arrays import Array
from hoerl.core.records import Record
from hoerl.design.density.ties import Tally
from hoerl.design.splines.margins import trapezoid

_WORTHWHILE = 0.06  # the gain in mean log-likelihood for which the user's own scale is given up
_WIDEST = 300  # interquartile ranges; across more, the bulk is lost to rounding
_SCALES = 2.0 ** np.r_[3:-10:-1, -10:-60:-3]  # in interquartile ranges
_CENTERS = np.array([0, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 1])
_POINTS = 101
_APART = 10  # interquartile ranges between two clusters
_MOST_CLUSTERS, _LEAST_CLUSTER = 12, 5


@dataclass(eq=False)
class Warp(Record, tag="density_warp"):
    """u = the sum of asinh((x - center) / scale) or, if not ``curved``, (x - center) / scale."""

    centers: Array
    scales: Array
    curved: bool

    @classmethod
    def straight(cls, center: float, scale: float) -> "Warp":
        return cls(np.array([center]), np.array([scale]), False)

    def forward(self, x: Array) -> Array:
        terms = ((x - c) / s for c, s in zip(self.centers, self.scales, strict=True))
        return sum(map(np.arcsinh, terms)) if self.curved else next(terms)

    def backward(self, u: Array) -> Array:
        center, scale, terms = self.centers[0], self.scales[0], len(self.centers)
        if terms == 1:
            return center + scale * (np.sinh(u) if self.curved else u)
        # Some term is at least the mean term, and some at most. Bisect on the first one's scale.
        ends = self.centers + np.multiply.outer(np.sinh(u / terms), self.scales)
        low, high = np.arcsinh((np.array([ends.min(axis=-1), ends.max(axis=-1)]) - center) / scale)
        for _ in range(60):
            middle = (low + high) / 2
            below = self.forward(center + scale * np.sinh(middle)) < u
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return center + scale * np.sinh(high)

    def log_slope(self, x: Array) -> Array:
        """Return log du/dx."""
        if not self.curved:
            return np.full(len(x), -np.log(self.scales[0]))
        pairs = zip(self.centers, self.scales, strict=True)
        return np.log(sum(1 / np.hypot(x - center, scale) for center, scale in pairs))


def choose_warp(tally: Tally, bounds: Array, may_curve: bool) -> Warp:
    """Return the warp under which a simple density fits best. ``bounds`` are the domain's."""
    median, unit = _middle(tally)
    if not may_curve or len(tally.values) < 2:
        return Warp.straight(median, unit)
    bounds, clusters = bounds[np.isfinite(bounds)], _clusters(tally)
    if len(clusters) > 1:
        bends = [_bend(cluster, bounds) or _gentle(cluster) for cluster in clusters]
    elif bend := _bend(tally, bounds):
        bends = [bend]
    elif np.ptp(np.r_[tally.values[[0, -1]], bounds]) > _WIDEST * unit:
        bends = [_gentle(tally)]
    else:
        return Warp.straight(median, unit)
    centers, scales = np.array(bends).T.copy()
    return Warp(centers, scales, True)


def _middle(tally: Tally) -> tuple[float, float]:
    """Return the median and the interquartile range, or a width that rounding can resolve."""
    low, median, high = tally.quantiles(np.array([0.25, 0.5, 0.75])).tolist()
    return median, high - low or np.ptp(tally.values) or max(1.0, 1e-6 * abs(median))


def _gentle(tally: Tally) -> tuple[float, float]:
    median, unit = _middle(tally)
    return median, 3 * unit


def _clusters(tally: Tally) -> list[Tally]:
    """Cut at the widest gaps, and mend the cuts that are small beside what they separate."""
    values, gaps = tally.values, np.diff(tally.values)
    widest = np.argsort(gaps)[-_MOST_CLUSTERS:]
    cuts = [0, *sorted(1 + widest[gaps[widest] > _APART * np.median(gaps)]), len(values)]
    while True:
        first, last = np.array(cuts[:-1]), np.array(cuts[1:]) - 1
        quarter = (last - first) // 4
        widths = values[last - quarter] - values[first + quarter]
        crowding = np.maximum(widths[1:], widths[:-1]) / gaps[last[:-1]]
        if crowding.max(initial=0) * _APART < 1:
            pieces = zip(first, last + 1, strict=True)
            return [tally.part(slice(a, b)) for a, b in pieces if b - a >= _LEAST_CLUSTER]
        del cuts[1 + int(crowding.argmax())]


def _bend(tally: Tally, bounds: Array) -> tuple[float, float] | None:
    """Return the center and scale that make the data most like a simple density, if that helps."""
    (median, unit), count = _middle(tally), len(tally.values)

    def from_each(x: Array, centers: Array) -> Array:
        return ((x - centers[..., None]) / unit).clip(-1e100, 1e100)

    # Quantiles that crowd into the tails stand in for the rows.
    first, last = logit(tally.levels[[0, -1]].clip(1e-12, 1 - 1e-12))
    levels = expit(np.linspace(first, last, _POINTS))
    weights = trapezoid(levels)
    weights[[0, -1]] += levels[0], 1 - levels[-1]
    points = tally.quantiles(levels)
    centers = np.r_[tally.quantiles(_CENTERS), bounds[np.abs(bounds - median) < _WIDEST * unit]]
    shifted = from_each(points, centers)[:, None]
    simple = _simple_entropy(np.arcsinh(shifted / _SCALES[:, None]), weights)
    costs = simple + np.log(np.hypot(shifted, _SCALES[:, None])) @ weights
    # A bend that is tighter than the spacing of the values would make a spike of one of them.
    near = min(3, count // 2)
    spacing = np.partition(np.abs(from_each(tally.values, centers)), near, axis=1)[:, near]
    costs[spacing[:, None] > _SCALES] = np.inf
    if not np.isfinite(costs.min()):
        return None

    # With several modes nothing simple fits, and a sharp bend gains only by squeezing one of them.
    center, scale = np.unravel_index(np.argmin(costs), costs.shape)
    even = tally.quantiles(np.linspace(0, 1, np.clip(count // 10, 3, 50)))
    steps = np.diff(np.arcsinh(from_each(even, centers[center]) / _SCALES[scale]))
    misfit = simple[center, scale] - np.log(len(steps) * steps + 1e-300).mean()
    costs += (0.002 + 0.3 * max(misfit - 0.1, 0)) * np.arange(len(_SCALES))
    center, scale = np.unravel_index(np.argmin(costs), costs.shape)
    straight = _simple_entropy(from_each(points, np.array(median)), weights)
    if straight - costs[center, scale] <= _WORTHWHILE + 2 / count:
        return None
    return centers[center], unit * _SCALES[scale]


def _simple_entropy(u: Array, weights: Array) -> Array:
    """Return the mean negative log-likelihood of the best normal, exponential or uniform fit."""
    mean = u @ weights
    normal = np.sqrt(2 * np.pi * math.e * ((u - mean[..., None]) ** 2 @ weights))
    exponential = math.e * np.minimum(mean - u[..., 0], u[..., -1] - mean)
    width = np.minimum(np.minimum(normal, exponential), u[..., -1] - u[..., 0])
    # Far from its center a warp can map every row to one number, which is no fit.
    return np.log(np.where(width > 1e-9 * np.abs(mean), width, np.inf))
