"""Quantile and hinge losses: rounded to choose the smoothing, then solved exactly.

The exact fit is Mehrotra's interior-point method. Each of its steps is a weighted least-squares
fit, so it keeps the sparsity of a spline basis and the linear time of a chain of knots.
"""

from typing import Any

import numpy as np

from hoerl.core import progress
from hoerl.core.arrays import Array
from hoerl.design.rows import Block, Rows
from hoerl.losses.kinked import KinkedLoss
from hoerl.losses.smooth import Hessian
from hoerl.solvers.kinked.kinks import Kinks
from hoerl.solvers.smoothing.forms import Form
from hoerl.solvers.smoothing.newton import Chooser, Estimate, Settled
from hoerl.solvers.smoothing.rounded import Rounded
from hoerl.solvers.smoothing.smoother import Smoother
from hoerl.solvers.smoothing.systems import Posterior

_MARGIN_WIDTH = 0.4  # of the hinge, whose margin sets the scale
_RESIDUAL_WIDTH = 0.6  # times the typical residual, over the fifth root of the rows
_NARROWINGS, _PROBED_ROWS = 4, 2048
_ROUGH = 1e-3  # the tolerance of a fit that only sets the next width
_MOST_STEPS = 100


class KinkedSmoother(Smoother):
    """Its ``loss`` is the rounded one, and ``finish`` and ``solve`` fit the kinked one."""

    name = "interior point"

    def __init__(
        self, rows: Rows, loss: KinkedLoss, form: Form, outputs: int, intercept: bool
    ) -> None:
        super().__init__(rows, Rounded(loss, _MARGIN_WIDTH), form, outputs, intercept)
        self.kinked, self.narrowed = loss, loss.classifies
        if not loss.classifies:
            self.loss = Rounded(loss, self._width(self.zero) or 1.0)

    def settle(
        self,
        choose: Chooser,
        tol: float,
        start: Estimate | None = None,
        last: Posterior | None = None,
    ) -> Settled:
        """Narrow the rounding as the residuals shrink, the first time, and fit the rounded loss."""
        for _ in range(0 if self.narrowed else _NARROWINGS):
            if start is None:
                start, last, *_ = super().settle(choose, _ROUGH)
            width = max(self._width(start), self.loss.width / 10)
            if width > 0.7 * self.loss.width:
                break
            self.prepare()
            self.loss = Rounded(self.kinked, width)
            self._measure()
            start, last, *_ = super().settle(choose, _ROUGH, start)  # the last may be too stiff
        self.narrowed = True
        return super().settle(choose, _ROUGH / 100, start, last)

    def finish(self, settled: Settled, tol: float) -> Settled:
        return self._exact(settled.posterior.lams, tol, settled.estimate)

    def solve(self, lams: Array, tol: float, start: Estimate | None = None) -> Settled:
        choose = self.given(lams)
        return self._exact(choose(self.expand(self.zero)[0], None).lams, tol, start or self.zero)

    def objective(self, settled: Settled) -> tuple[float, float]:
        weight = self.totals.weight
        return settled.misfit / 2 / weight, (settled.misfit + settled.penalty) / 2 / weight

    @staticmethod
    def _noise(loss: Any, block: Block, weights: Array, gradient: Array) -> float:
        # That of the exact fit, whose derivatives are the two slopes that the rounding averages.
        low, high = loss.kinked.slopes(block.y)
        return -float(np.sum((low + high) * gradient + low * high * weights[:, None]))

    def _width(self, estimate: Estimate) -> float:
        block = self.rows.probe(_PROBED_ROWS)
        residual = block.target - self.form.function(block.design, estimate.coef)
        sizes = np.abs(residual - np.median(residual, axis=0))
        typical = np.median(sizes[sizes > 0]) if sizes.any() else 0.0
        return float(_RESIDUAL_WIDTH * typical * self.rows.shape[0] ** -0.2)

    def _exact(self, lams: Array, tol: float, estimate: Estimate) -> Settled:
        block = self.rows.whole()
        if self.held_out is not None:
            block = block.rows(np.flatnonzero(block.fold != self.held_out))
        null = 0.0
        for column in range(self.outputs):
            kinks = Kinks.of(self.kinked, block.y, block.weights, block.offset, column)
            kinks = kinks.centred()[0] if self.intercept else kinks
            null += kinks.loss(kinks.target) * block.weights.sum()
        target = block.y - self.level - (0 if block.offset is None else block.offset)
        low, high = (slope * block.weights[:, None] for slope in self.kinked.slopes(block.y))
        # A constant y has no null loss, and its rounding is that of its distance from the level.
        null = null or 1e-4 * (np.abs(target).sum() + self.loss.width * len(block))
        return _Interior(self.form, block, target, low, high, lams, estimate, null).run(tol)


class _Interior:
    """Residuals are ``above`` - ``below``, both positive, and duals lie inside (low, high)."""

    def __init__(
        self,
        form: Form,
        block: Block,
        target: Array,
        low: Array,
        high: Array,
        lams: Array,
        estimate: Estimate,
        null: float,
    ) -> None:
        self.form, self.design, self.target, self.low, self.high = (
            form,
            block.design,
            target,
            low,
            high,
        )
        self.lams, self.ridge, self.null = lams, form.spread(lams), null
        self.estimate = estimate
        residual = target - form.function(self.design, estimate.coef)
        margin = 0.3 * np.median(np.abs(residual)) + 1e-3 * null / len(target)
        self.above, self.below = np.maximum(residual, 0) + margin, np.maximum(-residual, 0) + margin
        share = (high - low) / (self.above + self.below)
        self.head, self.foot = share * self.below, share * self.above  # high - dual, dual - low

    def run(self, tol: float) -> Settled:
        """Step until the duality gap is within ``tol`` of the null loss."""
        unbalanced, best = 1.0, None  # the share that is left of the duals' first infeasibility
        for _ in range(_MOST_STEPS):
            progress.advance(0)
            posterior, length = self._step()
            unbalanced *= 1 - length
            coef, dual = self.estimate.coef, self.low + self.foot
            residual = self.target - self.form.function(self.design, coef)
            loss = float(np.maximum(self.low * residual, self.high * residual).sum())
            stray = float(np.abs(self._descent(dual) * coef).sum())
            gap = (max(loss - np.vdot(dual, residual), 0) + stray) / self.null + unbalanced
            if best is None or gap < best.gap:
                penalty = self.estimate.penalty(self.ridge)
                best = Settled(self.estimate, posterior, 2 * loss, penalty, float(gap))
            if gap <= tol / 10 or not self._slack() > 1e-4 * tol * self.null:
                break
        assert best is not None
        return best

    def _slack(self) -> float:
        return float(np.vdot(self.above, self.head) + np.vdot(self.below, self.foot))

    def _descent(self, dual: Array) -> Array:
        return (
            self.form.transpose_times(self.design, dual) - self.ridge[:, None] * self.estimate.pull
        )

    def _step(self) -> tuple[Posterior, float]:
        form, above, below, head, foot = self.form, self.above, self.below, self.head, self.foot
        up, down = above / head, below / foot
        weights, dual = 1 / (up + down), self.low + foot
        gram, sums = form.sums(
            self.design, Hessian(weights), dual + weights * (above - below), True
        )
        linear = sums - self.ridge[:, None] * self.estimate.pull
        system = form.system(gram, linear, True, constant=np.zeros(1), rows=len(dual), scale=1.0)
        posterior = system.solve(self.lams)

        def direction(coef: Array, rise: Array, fall: Array) -> tuple[Array, Array, Array, float]:
            change = -weights * (form.function(self.design, form.unpacked(coef)) + rise - fall)
            rise, fall = rise + up * change, fall - down * change
            speeds = ((change / head).max(), -(change / foot).min(), -(rise / above).min())
            return change, rise, fall, max(*speeds, -(fall / below).min(), 1e-300)

        change, rise, fall, speed = direction(posterior.coef, -above, -below)
        length, slack = min(1.0, 1 / speed), self._slack()
        reached = (1 - length) * slack + length**2 * np.vdot(fall - rise, change)
        aim = max(reached / slack, 0.0) ** 3 * slack / (2 * dual.size)
        rise, fall = (aim + rise * change) / head - above, (aim - fall * change) / foot - below
        steps = posterior.again(form.packed(self._descent(dual - weights * (rise - fall))))
        change, rise, fall, speed = direction(steps[0], rise, fall)
        length = min(1.0, 0.995 / speed)
        self.above, self.below = above + length * rise, below + length * fall
        self.head, self.foot = head - length * change, foot + length * change
        moved = (a + length * form.unpacked(b) for a, b in zip(self.estimate, steps, strict=True))
        self.estimate = Estimate(*moved)
        return posterior, length
