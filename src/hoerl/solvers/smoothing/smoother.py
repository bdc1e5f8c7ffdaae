"""A loss on rows, as the quadratic models that Newton's method asks for."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from hoerl.core.arrays import Array
from hoerl.design.rows import Block, Rows
from hoerl.losses.smooth import Hessian
from hoerl.solvers.smoothing.forms import Form
from hoerl.solvers.smoothing.newton import Chooser, Estimate, Newton, Settled, fixed
from hoerl.solvers.smoothing.systems import Posterior, System

_PROBED_ROWS = 256
_SMALL_SYSTEM = 700
_LEAST_CURVATURE = 1e-9  # of the mean, so that a flat stretch of a loss leaves a step defined
_TILTED_ROWS = 2**14  # beyond them, the change of curvature with the fit moves no smoothing


class Totals(NamedTuple):
    """The weighted sums over rows that do not depend on the fit."""

    weight: float
    saturated: float
    features: Array


class Smoother(Newton):
    """Fits f = offset + level + features @ coef to the rows outside one fold.

    The constant ``level`` is close to the fit without features. It keeps sums of squares small.
    """

    name = "newton"
    level: Array
    totals: Totals

    def __init__(self, rows: Rows, loss: Any, form: Form, outputs: int, intercept: bool) -> None:
        self.rows, self.loss, self.form = rows, loss, form
        self.outputs, self.intercept = outputs, intercept
        self.held_out: int | None = None
        self.zero = Estimate(*np.zeros((2, form.size, outputs)))
        self.level = np.zeros(outputs)
        self.prepared = False

    def on(self, rows: Rows, held_out: int | None = None) -> Self:
        """Return the same model on other rows, with the same level."""
        self.prepare()
        other = copy.copy(self)
        other.rows, other.held_out = rows, held_out
        other._measure()
        return other

    def prepare(self) -> None:
        """Settle the level, the totals and the misfit without features."""
        if not self.prepared:
            self.prepared = True
            self._fit_level()

    def settle(
        self,
        choose: Chooser,
        tol: float,
        start: Estimate | None = None,
        last: Posterior | None = None,
    ) -> Settled:
        self.prepare()
        return super().settle(choose, tol, start, last)

    def given(self, lams: Array) -> Chooser:
        """Return the choice of the user's ``lams``, which go with the mean loss."""
        self.prepare()
        return fixed(lams * self.totals.weight)

    def lams_of(self, settled: Settled) -> Array:
        """Return the ``lams`` of a fit as the user would give them."""
        return settled.posterior.lams / self.totals.weight

    def finish(self, settled: Settled, tol: float) -> Settled:
        """Return the fit of the user's loss, where another loss stood in for it."""
        return settled

    def solve(self, lams: Array, tol: float, start: Estimate | None = None) -> Settled:
        """Return the fit of the user's loss at the user's ``lams``."""
        return self.settle(self.given(lams), tol, start)

    def objective(self, settled: Settled) -> tuple[float, float]:
        """Return the user's mean loss at a finished fit, without and with the penalty."""
        loss = (settled.misfit / 2 + self.totals.saturated) / self.totals.weight
        return loss, loss + settled.penalty / 2 / self.totals.weight

    def gradient(self, block: Block, estimate: Estimate) -> Array:
        """Return the weighted derivative of each row's loss."""
        f = _shifted(self.form.function(block.design, estimate.coef), self.level, block)
        return self.loss.totals(block.y, f, block.weights).gradient

    def expand(self, estimate: Estimate, last: Posterior | None = None) -> tuple[System, float]:
        loss, form, level, held_out = self.loss, self.form, self.level, self.held_out
        tilted = loss.likelihood and loss.separable and self.outputs == 1
        tilted = tilted and last is not None and self.rows.shape[0] <= _TILTED_ROWS
        variances = form.variances(last) if tilted else None
        dispersed, squares = not (loss.known_scale or loss.classifies), self._noise

        def summarize(block: Block) -> tuple:
            weights = block.training_weights(held_out)
            f = _shifted(form.function(block.design, estimate.coef), level, block)
            value, gradient, _ = loss.totals(block.y, f, weights)
            hessian = loss.hessian(block.y, f, weights)
            if loss.separable and not loss.likelihood:
                hessian.diagonal += _LEAST_CURVATURE * hessian.diagonal.mean()
            columns = [gradient.T, weights]
            if variances is not None:
                change = loss.curvature(block.y, f + 1e-4) - loss.curvature(block.y, f - 1e-4)
                columns.append(weights * change[:, 0] / 2e-4 * variances(block.design))
            sums = form.sums(block.design, hessian, np.vstack(columns).T, loss.separable)
            noise = squares(loss, block, weights, gradient) if dispersed else 0.0
            return *sums, value, noise, hessian.diagonal.sum(), np.count_nonzero(weights)

        gram, sums, value, noise, curvature, count = self._sum(summarize)
        misfit, outputs = 2 * (float(value) - self.totals.saturated), self.outputs
        self.totals = self.totals._replace(features=sums[:, outputs])
        scale = 1.0
        if dispersed:
            # The ratio that makes the posterior as wide as the estimate's sampling distribution.
            spare = max(1 - (last.df if last else 0) / (count * outputs), 0.05)
            rounding = 1e-12 * (self.null + abs(self.totals.saturated)) / count
            scale = max(noise / (curvature * spare + 1e-300), rounding, 1e-300)
        gradient = sums[:, :outputs]
        linear = form.bent(gram, estimate.coef) - gradient
        constant = np.array([misfit + np.vdot(linear - gradient, estimate.coef)])
        system = form.system(gram, linear, True, constant=constant, rows=count, scale=scale)
        if tilted:
            system.tilt = form.packed(sums[:, -1:])
        return system, misfit

    def misfit(self, estimate: Estimate) -> float:
        loss, form, level, held_out = self.loss, self.form, self.level, self.held_out

        def summarize(block: Block) -> float:
            f = _shifted(form.function(block.design, estimate.coef), level, block)
            return float(loss.totals(block.y, f, block.training_weights(held_out)).value)

        return 2 * (self._sum(summarize) - self.totals.saturated)

    def _sum(self, summarize: Callable[[Block], Any]) -> Any:
        """Take a pass; in pieces that evaluate their bases once, if their sums are small."""
        if self.loss.separable and self.form.size * self.outputs <= _SMALL_SYSTEM:
            return self.rows.sum_in_pieces(summarize, 8)
        return self.rows.sum(summarize)

    @staticmethod
    def _noise(loss: Any, block: Block, weights: Array, gradient: Array) -> float:
        """Return the weighted sum of the squared derivatives of the rows' losses."""
        return float(np.einsum("nk,nk,n->", gradient, gradient, 1 / block.weights))

    def _measure(self) -> None:
        """Find the totals and the misfit of the level."""
        self._add_up()
        self.null = self._at_level(self.level)[0]

    def _add_up(self) -> tuple[Array, Array]:
        """Find the totals; return the means of y and of the offset."""
        loss, held_out, outputs = self.loss, self.held_out, self.outputs

        def summarize(block: Block) -> tuple:
            weights = block.training_weights(held_out)
            shift = np.zeros(outputs) if block.offset is None else weights @ block.offset
            return weights.sum(), loss.total_saturated(block.y, weights), weights @ block.y, shift

        weight, saturated, y, shift = self._sum(summarize)
        self.totals = Totals(weight, float(saturated), np.zeros(self.form.size))
        return y / weight, shift / weight

    def _at_level(self, level: Array) -> tuple[float, Array, Array]:
        """Return the misfit of a constant, and half its first and second derivatives."""
        loss, held_out = self.loss, self.held_out

        def summarize(block: Block) -> Array:
            weights = block.training_weights(held_out)
            f = _shifted(np.zeros((len(block), len(level))), level, block)
            value, gradient, _ = loss.totals(block.y, f, weights)
            curvature = loss.hessian(block.y, f, weights).diagonal
            return np.r_[value, np.einsum("nk->k", gradient), np.einsum("nk->k", curvature)]

        sums = self._sum(summarize)
        slope, curvature = np.split(sums[1:], 2)
        return 2 * float(sums[0] - self.totals.saturated), slope, curvature

    def _fit_level(self) -> None:
        """Find the best constant, to a thousandth of its misfit."""
        y, shift = self._add_up()
        if not (self.loss.likelihood or self.loss.classifies):  # outliers must not drag the start
            y, shift = np.median(self.rows.probe(_PROBED_ROWS).target, axis=0), 0 * shift
        level = self.loss.start(y) - shift if self.intercept else self.level
        here, share = self._at_level(level), 1.0
        for _ in range(100 if self.intercept else 0):
            step = -share * here[1] / np.maximum(here[2], 1e-6 * np.abs(here[1]) + 1e-300)
            if -step @ here[1] <= 1e-3 * here[0]:
                break
            there = self._at_level(level + step)
            better = there[0] < here[0]
            level, here, share = (level + step, there, 1.0) if better else (level, here, share / 4)
        self.level, self.null = np.array(level, float), here[0]


class LeastSquares(Smoother):
    """The squared loss, whose one quadratic model is exact. It takes a single pass."""

    name = "cholesky"

    def settle(
        self,
        choose: Chooser,
        tol: float,
        start: Estimate | None = None,
        last: Posterior | None = None,
    ) -> Settled:
        self.prepare()
        posterior = choose(self.system, last)
        misfit, penalty = float(posterior.misfit.sum()), float(posterior.penalty.sum())
        return Settled(self.of(posterior), posterior, misfit, penalty, self._gap(posterior.excess))

    def gradient(self, block: Block, estimate: Estimate) -> Array:
        error = self.form.function(block.design, estimate.coef) - (block.target - self.level)
        return error * block.weights[:, None]

    def expand(self, estimate: Estimate, last: Posterior | None = None) -> tuple[System, float]:
        return self.system, np.nan

    def _fit_level(self) -> None:
        if self.intercept:
            self.level = np.median(self.rows.probe(_PROBED_ROWS).target, axis=0)
        self._measure()

    def _measure(self) -> None:
        form, level, held_out = self.form, self.level, self.held_out

        def summarize(block: Block) -> tuple:
            weights, target = block.training_weights(held_out), block.target - level
            values = np.empty((len(block), len(level) + 1), order="F")
            values[:, -1] = weights
            np.multiply(target, weights[:, None], out=values[:, :-1])
            sums = form.sums(block.design, Hessian(weights[:, None]), values, True)
            squares = np.einsum("nk,nk->k", values[:, :-1], target)
            return *sums, squares, values.sum(axis=0), np.count_nonzero(weights)

        gram, linear, squares, sums, count = self._sum(summarize)
        self.totals = Totals(sums[-1], 0.0, linear[:, -1])
        self.null = float(np.sum(squares - self.intercept * sums[:-1] ** 2 / sums[-1]))
        self.system = form.system(gram, linear[:, :-1], False, constant=squares, rows=count)


class RootLeastSquares(LeastSquares):
    """The root of the mean square, which is least squares with lam times the fit's own root."""

    def given(self, lams: Array) -> Chooser:
        from scipy.optimize import brentq

        self.prepare()

        def at(log_root: float) -> Posterior:
            return fixed(lams * self.totals.weight * np.exp(log_root))(self.system, None)

        def excess(log_root: float) -> float:
            return float(np.log(at(log_root).misfit.sum() / self.totals.weight) / 2 - log_root)

        high = np.log(self.null / self.totals.weight + 1e-290) / 2 + 0.1
        low = high - 14  # below it lies only rounding, and the fit interpolates
        found = at(brentq(excess, low, high) if excess(low) > 0 > excess(high) else low)
        return lambda system, last: found

    def lams_of(self, settled: Settled) -> Array:
        return super().lams_of(settled) / np.sqrt(settled.misfit / self.totals.weight)

    def objective(self, settled: Settled) -> tuple[float, float]:
        root = float(np.sqrt(settled.misfit / self.totals.weight))
        return root, root + settled.penalty / 2 / self.totals.weight / root


def _shifted(fitted: Array, level: Array, block: Block) -> Array:
    return np.add(fitted, level if block.offset is None else level + block.offset, out=fitted)
