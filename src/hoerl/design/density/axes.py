"""One column of a density: its coordinate u, the interval that is fitted, and the tails beyond."""

from dataclasses import dataclass

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.records import Record
from hoerl.design.density.ties import Tally
from hoerl.design.density.warps import Warp, choose_warp
from hoerl.design.splines.margins import wrap

# At a distance d beyond an open end, the density falls by (1 + d / (POWER tail))^-(POWER + 1).
# That is close to exponential, yet it does not underflow. Its integral is the length `tail`.
POWER = 8
_OUTERMOST = 5  # gaps between distinct values, whose widths set the length of a tail


@dataclass(eq=False)
class Axis(Record, tag="density_axis"):
    """A column, whose density is fitted on the scale u of its ``warp``.

    Attributes
    ----------
    column : int
        The position in X.
    limits : ndarray of shape (2,)
        The ends of the fitted interval, in the units of x.
    tails : ndarray of shape (2,)
        The length of the tail beyond each limit; 0 where the domain ends.
    extent : ndarray of shape (2,)
        The part of the interval that is worth drawing.
    circular : bool
        Whether the limits are one period apart, and x is taken modulo that.
    levels : ndarray or None
        The values of a discrete column, over which the density sums.
    """

    column: int
    warp: Warp
    limits: Array
    tails: Array
    extent: Array
    circular: bool = False
    levels: Array | None = None

    @classmethod
    def discrete(cls, column: int, levels: Array) -> "Axis":
        ends = levels[[0, -1]]
        return cls(column, Warp.straight(0.0, 1.0), ends, np.zeros(2), ends, levels=levels)

    @classmethod
    def circle(cls, column: int, tally: Tally, period: float) -> "Axis":
        """Return the turn that is centred on 0 if the data is, or else the one from 0."""
        centred = -0.501 * period <= tally.values[0] < 0 and tally.values[-1] <= 0.501 * period
        ends = period * (np.array([0.0, 1.0]) - centred / 2)
        return cls(column, Warp.straight(0.0, period), ends, np.zeros(2), ends, circular=True)

    @classmethod
    def line(cls, column: int, tally: Tally, bounds: Array, may_curve: bool) -> "Axis":
        """Return an axis within ``bounds``. Beyond the data, an infinite one gets a tail."""
        warp = choose_warp(tally, bounds, may_curve)
        lowest = warp.forward(tally.values[: _OUTERMOST + 1])
        highest = warp.forward(tally.values[::-1][: _OUTERMOST + 1])
        shares = tally.weights[[0, -1]] / tally.weights.sum()
        margins, tails = np.transpose([_beyond(lowest, shares[0]), _beyond(-highest, shares[1])])
        reach = warp.backward(np.array([lowest[0] - margins[0], highest[0] + margins[1]]))
        low, high = np.where(np.isinf(bounds), reach, bounds)
        limits = np.array([min(low, tally.values[0]), max(high, tally.values[-1])])
        bulk = tally.quantiles(np.array([0.01, 0.99])) if warp.curved else limits
        extent = (bulk + np.ptp(bulk) * np.array([-0.2, 0.2])).clip(*limits)
        tails = np.isinf(bounds) * tails * np.exp(-warp.log_slope(limits))
        return cls(column, warp, limits, tails, extent)

    @property
    def domain(self) -> Array:
        """The interval on which the mass is 1."""
        return np.where(self.tails > 0, [-np.inf, np.inf], self.limits)

    @property
    def ends(self) -> Array:
        """The limits, in u."""
        return self.warp.forward(self.limits)

    @property
    def tail_weights(self) -> Array:
        """The mass of each tail, over the density of u at its limit."""
        return self.tails * np.exp(self.warp.log_slope(self.limits))

    def enter(self, x: Array) -> tuple[Array, Array]:
        """Return the nearest u in the interval, and the log of x's density over that of u there."""
        if self.levels is not None:
            return x, np.zeros(len(x))
        low, high = self.limits
        if self.circular:
            x = wrap(x, low, high - low)
        nearest = x.clip(low, high)
        u, logs = self.warp.forward(nearest), self.warp.log_slope(nearest)
        for beyond, tail in zip((x < nearest, x > nearest), POWER * self.tails, strict=True):
            half = np.abs(x[beyond] / 2 - nearest[beyond] / 2)  # the whole could overflow
            decay = np.log(half + tail / 2) - np.log(tail / 2) if tail else np.inf
            logs[beyond] -= (POWER + 1) * decay
        return u, logs

    def tail_share(self, side: int, x: Array) -> Array:
        """Return the share of a tail's mass that lies beyond x."""
        with np.errstate(over="ignore"):
            return (1 + np.abs(x - self.limits[side]) / (POWER * self.tails[side])) ** -POWER

    def tail_point(self, side: int, share: Array) -> Array:
        """Undo ``tail_share``."""
        with np.errstate(divide="ignore"):
            distance = POWER * self.tails[side] * (share ** (-1 / POWER) - 1)
        return self.limits[side] + (distance if side else -distance)


def _beyond(u: Array, share: float) -> tuple[float, float]:
    """Return the margin below some increasing values, and the length of the tail below that.

    Both follow the outermost gaps, so they are short at a sharp edge and long in a thin tail.
    ``share`` is the weight of the first value.
    """
    gaps = np.diff(u) if len(u) > 1 else np.ones(1)
    if gaps.max() <= 1.6 * gaps.min():  # rounded: a value covers half a step
        return gaps[0] / 2, gaps[0] * min(0.25, 0.01 / share)
    tail = max(gaps.sum() / np.sum(1 / np.arange(1, len(gaps) + 1)), 1e-9)  # exponential spacings
    return tail / 2, tail
