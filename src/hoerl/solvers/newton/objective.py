"""One problem as a function of points: its scale, and its certificate."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, cast

import numpy as np

from hoerl.core.arrays import Array
from hoerl.losses.smooth import DifferentiableLoss, FromOrigin, SmoothLoss
from hoerl.penalties.base import Regularizer
from hoerl.penalties.separable import Separable
from hoerl.solvers.problem import Problem, Scaling, Solution

_SMALL = 2e5  # entries of a design
_WORTH_SINGLE = 1e7  # operations


class Evaluation(NamedTuple):
    """The mean loss at some points. ``dispersion`` is infinite where the loss has none."""

    points: Array
    gradient: Array
    loss: Array
    dispersion: Array

    def at(self, index: Array | slice) -> "Evaluation":
        return Evaluation(*(part[index] for part in self))


@dataclass
class Objective:
    """A problem on some of its features.

    Attributes
    ----------
    columns : ndarray of shape (m,)
    weight : float
        Of the training rows.
    intercept : ndarray of shape (K,)
        That of the intercept-only model.
    origin : float
        What points measure f from.
    saturated, null_loss, squared_slope, imbalance : float
        Means over the training rows: of the least possible loss, and of the loss, its squared
        derivative and its derivative (the largest, in size) in the intercept-only model.
    """

    problem: Problem
    columns: Array
    weight: float
    intercept: Array
    origin: float = 0.0
    saturated: float = 0.0
    null_loss: float = 0.0
    squared_slope: float = 0.0
    imbalance: float = 0.0

    def on(self, columns: Array) -> Self:
        return replace(self, columns=columns)

    @cached_property
    def loss(self) -> DifferentiableLoss:
        loss = cast(SmoothLoss, self.problem.loss)
        return FromOrigin(loss, self.origin) if self.origin else loss

    @property
    def has_intercept(self) -> bool:
        return self.problem.fit_intercept and self.loss.has_intercept

    @cached_property
    def scaling(self) -> Scaling:
        return self.problem.scaling.take(self.columns)

    @cached_property
    def regularizer(self) -> Regularizer:
        """The penalty on the m K coefficients, laid out as one column."""
        regularizer, outputs = self.problem.regularizer, self.problem.outputs
        whole = outputs == 1 and len(self.columns) == self.problem.features
        return regularizer if whole else regularizer.take(np.repeat(self.columns, outputs))

    @cached_property
    def null(self) -> float:
        """What there is to explain. Where that is nothing, a floor keeps rounding out of gaps."""
        unitless = self.loss.likelihood or self.loss.classifies
        floor = 1e-8 * abs(self.saturated) + (1e-20 if unitless else 1e-290)
        floor += 0 if unitless else 1e-24 * float(np.square(self.intercept + self.origin).sum())
        return max(self.null_loss - self.saturated, floor)

    @cached_property
    def required(self) -> int:
        """How many coefficients may be in use at any ``lam``."""
        return int(self.regularizer.required.sum()) if len(self.columns) else 0

    @property
    def is_level(self) -> bool:
        """Whether ``intercept`` is at its best, up to rounding."""
        return self.imbalance < 1e-13 * (2 * self.null * self.curvature) ** 0.5

    @property
    def is_small(self) -> bool:
        """Whether this is a fit to all rows, and so cheap that extra digits cost nothing."""
        problem = self.problem
        return problem.held_out is None and problem.rows.shape[0] * problem.features <= _SMALL

    @cached_property
    def allows_single(self) -> bool:
        """Whether Hessians may be tried in single precision.

        The problem must be large enough to gain, and far from overflow. Only the lasso's kin are
        tried: the features that they select are seldom nearly dependent.
        """
        problem = self.problem
        work = problem.rows.shape[0] * (problem.features * problem.outputs) ** 2
        penalty = problem.regularizer
        if not (work > _WORTH_SINGLE and isinstance(penalty, Separable) and penalty.l1.any()):
            return False
        sizes = np.r_[self.scaling.scale, self.scaling.norm, self.curvature**0.5]
        return bool((np.abs(np.log10(sizes[sizes > 0])) < 5).all())

    @property
    def explained(self) -> bool:
        """Whether the intercepts leave nothing but rounding."""
        return self.null > self.null_loss - self.saturated

    @cached_property
    def curvature(self) -> float:
        """That of a parabola with the null model's slope and height: positive for any loss."""
        return 1.0 if self.explained else self.squared_slope / (2 * self.null) or 1.0

    def curvature_at(self, loss: float) -> float:
        """Return the same where the loss has fallen this far, as it flattens on the way down."""
        return self.curvature * min(max((loss - self.saturated) / self.null, 1e-30), 1)

    @cached_property
    def units(self) -> Array:
        """What makes the entries of a gradient comparable, with shape (1 + m, 1)."""
        norm = np.r_[1.0, self.scaling.norm]
        return (
            1 / np.where(norm > 0, norm * np.sqrt(2 * self.null * self.curvature), np.inf)[:, None]
        )

    @cached_property
    def _reach(self) -> Array:
        return np.repeat(self.scaling.reach(self.null / self.curvature), self.problem.outputs)

    def null_point(self) -> Array:
        point = np.zeros((1, 1 + len(self.columns), self.problem.outputs))
        point[0, 0] = self.intercept
        return point

    def feasible(self, points: Array) -> Array:
        """Return the nearest points within the penalty's bounds."""
        if not (len(self.columns) and isinstance(box := self.regularizer, Separable)):
            return points
        coef = np.clip(flat(points)[..., 0], box.lower, box.upper)
        return np.concatenate([points[:, :1], coef.reshape(points[:, 1:].shape)], axis=1)

    def penalty(self, points: Array, lams: Array) -> Array:
        return self.regularizer.value(flat(points), lams) if len(self.columns) else 0 * lams

    def entry(self, gradient: Array) -> Array:
        """Return the ``lam`` below which each of the m K coefficients would leave zero."""
        if not len(self.columns):
            return np.zeros((len(gradient), 0))
        return self.regularizer.entry(-flat(gradient))

    def gap(self, at: Evaluation, lams: Array, penalty: Array) -> Array:
        """Return the duality gap over the null loss.

        The dual point is the loss's gradient in f, times the factor s that makes it feasible. The
        gap is then the sum of two Fenchel-Young gaps: the penalty's, and the loss's, which `Terms`
        bounds. What is left of the intercept's gradient is charged like any unpenalized feature's.
        """
        excess, shrink, slack = (
            np.maximum(at.loss - self.saturated, 0),
            np.ones(len(lams)),
            0 * lams,
        )
        if len(self.columns):
            coef, descent = flat(at.points), -flat(at.gradient)
            shrink, slack = self.regularizer.slack(coef, descent, lams, self._reach, self.null)
        own = (1 - shrink) * np.fmin(excess, (1 - shrink) * at.dispersion)
        reach = np.abs(at.points[:, 0] - self.intercept) + np.sqrt(2 * self.null / self.curvature)
        gap = own + slack + (np.abs(at.gradient[:, 0]) * reach).sum(axis=1)
        return np.fmin(gap, excess + penalty) / self.null  # 0 is a dual point too

    def raw(self, points: Array) -> tuple[Array, Array]:
        """Return coefficients and intercepts in the design's units."""
        coef = points[:, 1:] * self.scaling.gain[:, None]
        return coef, points[:, 0] - self.scaling.center @ coef

    def solution(self, points: Array, lams: Array, loss: Array, gap: Array) -> Solution:
        coef, intercept = self.problem.unscaled(self.columns, points[:, 1:], points[:, 0])
        if self.loss.shift_invariant and self.has_intercept:
            intercept -= intercept.mean(axis=1, keepdims=True)
        df = self.regularizer.df(flat(points)) if len(self.columns) else 0 * lams
        objective = loss + self.penalty(points, lams)
        return Solution(lams, self.columns, coef, intercept + self.origin, loss, objective, gap, df)


def flat(points: Array) -> Array:
    """Return the coefficients of points as a regularizer sees them, with shape (L, m K, 1)."""
    return points[:, 1:].reshape(len(points), -1, 1)
