"""The trend filter of one signal, by an active set of knots."""

import math
from dataclasses import dataclass

import numpy as np

from hoerl.core.arrays import EPS, Array
from hoerl.core.parallel import checkpoint
from hoerl.solvers.trend import pieces
from hoerl.solvers.trend.curve import Curve
from hoerl.solvers.trend.fused import fused_levels

_PULL_SLACK = 1e-10  # a pull this little over lam is rounding
_WINDOW = 4
_STRIDE = 1e6
_MAX_ROUNDS = 2000


@dataclass
class _Point:
    """The best fit on some knots. Piece 0 has no knot, and a sign of 0 marks a dropped one."""

    starts: Array
    signs: Array
    coef: Array
    jumps: Array
    pull: Array
    loss: float

    def objective(self, lam: float) -> float:
        return self.loss + lam * float(np.abs(self.jumps).sum())

    def beats(self, other: "_Point", lam: float) -> bool:
        """Compare objectives or, where they differ by rounding alone, gaps."""
        fall = other.objective(lam) - self.objective(lam)
        rounding = 1e3 * EPS * other.objective(lam)
        return fall > rounding or (fall > -rounding and self.gap(lam) < other.gap(lam))

    def gap(self, lam: float) -> float:
        """Return the duality gap at the residuals, shrunk until they are dual feasible."""
        strongest = max(self.pull.max(), -self.pull.min())
        shrink = lam / strongest if strongest > lam else 1.0
        slack = lam * np.abs(self.jumps) - shrink * self.pull[self.starts[:-1]] * self.jumps
        return (1 - shrink) ** 2 * self.loss + float(slack.sum())


@dataclass
class Trend:
    """The solution at one ``lam``."""

    curve: Curve
    loss: float
    objective: float
    gap: float

    @property
    def df(self) -> int:
        return len(self.curve.knots) + self.curve.coef.shape[1]


class Signal:
    """Minimize sum w (y - f)² / 2 + lam ‖D f‖₁ for one ``lam`` after another.

    Each round adds a knot wherever the dual solution peaks above ``lam``, refits, and drops the
    knots whose jumps change sign. It takes time linear in the number of points.

    Parameters
    ----------
    x : ndarray
        In increasing order. Ties are pooled.
    y, w : ndarray
        The responses and their positive weights, which need not add up to 1.
    order : int
        The degree of the pieces. It is lowered when there are too few distinct points.
    """

    def __init__(self, x: Array, y: Array, w: Array, order: int) -> None:
        w = w / w.sum()
        self.level = float(y[0] + w @ (y - y[0]))
        y = y - self.level
        self.null = float(w @ y**2) / 2
        x, self.y, self.w = _pooled(x, y, w)
        self.within = max(self.null - float(self.w @ self.y**2) / 2, 0) if len(x) < len(y) else 0
        self.order = min(order, len(x) - 1)
        self.x = np.concatenate([x, np.full(3, x[-1])])  # the loops read three points ahead
        self.unit = math.factorial(self.order)  # from the highest coefficient to the derivative
        whole = np.array([0, len(x)])
        self.summary = whole[:1], np.empty((0, self.order + 1, self.order + 2))
        self.polynomial = self.point = self._fit(whole, np.zeros(1), np.zeros(1), 0.0, 1)
        exact = self.point.loss <= (100 * EPS) ** 2 * (self.null + self.level**2)
        self.lam = self.top = 0.0 if exact else float(np.abs(self.point.pull).max()) / self.unit

    def solve(self, lam: float) -> Trend:
        """Return the trend at ``lam``, starting from the last one."""
        scaled = lam * self.unit
        if lam >= self.top:
            self.point = self.polynomial
        elif lam == 0:
            starts = np.r_[: len(self.y) - self.order, len(self.y)]
            self.point = self._guessed(starts, np.diff(self._divided_differences()), 0.0)
        elif self.order == 0:
            steps = np.diff(fused_levels(self.y, self.w, scaled))
            knots = np.flatnonzero(steps)
            self.point = self._guessed(np.r_[0, knots + 1, len(self.y)], steps[knots], scaled)
            self._improve(scaled)
        else:
            self._follow(scaled)
        self.lam = lam or np.inf
        return self._trend(scaled)

    def noise(self) -> float:
        """Estimate the loss of the true trend, from the differences between neighbours."""
        y, w = self.y, self.w
        return self.within + float(np.sum(np.diff(y) ** 2 / (1 / w[1:] + 1 / w[:-1]))) / 2

    def _follow(self, lam: float) -> None:
        """Walk to ``lam`` in strides that keep each start close to its solution."""
        level = min(self.lam, self.top) * self.unit
        while True:
            level = max(level / _STRIDE, lam)
            self.point = self._fit(*self._grown(np.inf), level, _WINDOW)
            self._improve(level)
            if level == lam:
                return

    def _divided_differences(self) -> Array:
        x, values = self.x[: len(self.y)], self.y
        for span in range(1, self.order + 1):
            values = np.diff(values) / (x[span:] - x[:-span])
        return values

    def _guessed(self, starts: Array, jumps: Array, lam: float) -> _Point:
        jumps = np.r_[0.0, jumps]
        return self._fit(starts, np.sign(jumps), np.abs(jumps), lam, _WINDOW)

    def _grown(self, limit: float) -> tuple[Array, Array, Array]:
        point = self.point
        return pieces.grown(point.starts, point.signs, point.jumps, point.pull, limit)

    def _improve(self, lam: float) -> None:
        """Add and drop knots until no point pulls harder than ``lam``."""
        window = _WINDOW
        for _ in range(_MAX_ROUNDS):
            checkpoint()
            point, (starts, signs, sizes) = self.point, self._grown(lam * (1 + _PULL_SLACK))
            if np.count_nonzero(signs) == np.count_nonzero(point.signs):
                return
            trial = self._fit(starts, signs, sizes, lam, window)
            if trial.beats(point, lam):
                self.point, window = trial, max(window // 2, _WINDOW)
            elif window < len(signs) and point.gap(lam) > 1e-12 * self.null:
                window *= 8
            else:
                return

    def _fit(self, starts: Array, signs: Array, sizes: Array, lam: float, window: int) -> _Point:
        own = pieces.summarize(self.x, self.y, self.w, starts, *self.summary)
        self.summary = starts, own
        coef, costate, jumps = pieces.descend(self.x, starts, signs, sizes, own, lam, window)
        pull = np.empty(len(self.y))
        loss = pieces.dual(self.x, self.y, self.w, starts, coef, costate, pull)
        return _Point(starts, signs, coef, jumps, pull, loss)

    def _trend(self, lam: float) -> Trend:
        point = self.point
        live = point.jumps != 0
        live[0] = True
        coef = point.coef[live]
        coef[:, 0] += self.level
        curve = Curve.through(self.x, point.starts[:-1][live], coef)
        gap = max(point.gap(lam), 0) / self.null if self.top else 0.0
        return Trend(curve, point.loss + self.within, point.objective(lam) + self.within, gap)


def _pooled(x: Array, y: Array, w: Array) -> tuple[Array, Array, Array]:
    """Replace the points that share an x by their weighted mean."""
    firsts = np.flatnonzero(np.r_[True, x[1:] != x[:-1]])
    if len(firsts) == len(x):
        return x, y, w
    total = np.add.reduceat(w, firsts)
    return x[firsts], np.add.reduceat(w * y, firsts) / total, total
