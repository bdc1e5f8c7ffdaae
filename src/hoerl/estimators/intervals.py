"""Prediction intervals, by conformal calibration on residuals of rows that a fit did not see."""

from abc import ABC
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.records import Record
from hoerl.design.rows import Block
from hoerl.design.sample import Sample
from hoerl.estimators.base import Estimator
from hoerl.estimators.lazy import by_partition
from hoerl.losses import Loss
from hoerl.spaces.fit import Fit
from hoerl.tuning.held_out import HeldOut, some_rows
from hoerl.tuning.settings import Settings

_MOST_LEVERAGE = 0.5  # beyond it, training residuals say little about new ones


@dataclass
class Calibration(Record, tag="calibration"):
    """Errors in units of the loss's deviation. They are sorted, so they identify no row.

    Attributes
    ----------
    errors : ndarray of shape (2, responses, m)
        y less the lowest prediction for it, and less the highest. These differ only where several
        quantiles are fitted.
    ranks : ndarray of shape (2, responses, m)
        The weight of the errors up to each, of m in all.
    """

    errors: Array
    ranks: Array

    @classmethod
    def of(cls, loss: Loss, rows: HeldOut, inflation: float = 1.0) -> "Calibration":
        """Sort the errors of some rows, each multiplied by ``inflation``."""
        anchors, deviation = _anchors(loss, rows.f, rows.y.shape[1])
        errors = ((rows.y - anchors) / deviation).transpose(0, 2, 1) * inflation
        order = errors.argsort(axis=2)
        ranks = (rows.weights / rows.weights.mean())[order].cumsum(axis=2)
        return cls(np.take_along_axis(errors, order, axis=2), ranks)

    def interval(self, loss: Loss, f: Array, level: float) -> Array:
        """Return the lower and upper limits for y, with shape (2, n, responses)."""
        if not (isinstance(level, Real) and 0 < float(level) < 1):
            raise ValueError(f"level must be between 0 and 1, such as 0.9, not {level!r}.")
        anchors, deviation = _anchors(loss, f, self.errors.shape[1])
        return np.maximum(anchors + deviation * self._margins(level)[:, None], loss.lowest)

    def _margins(self, level: float) -> Array:
        """Return errors that a new one falls between with probability ``level`` at least."""
        count = self.errors.shape[2]
        outside = int((1 - level) * (count + 1) + 1e-9)  # of the count + 1 places of a new error
        if not outside:
            raise ValueError(
                f"{count:,} held-out rows can vouch for a level of "
                f"{np.floor(1e4 * count / (count + 1)) / 1e4:g} at most, not {level:g}."
            )
        if outside == 1:  # one place cannot be shared between two tails
            widest = np.maximum(-self.errors[0, :, 0], self.errors[1, :, -1])
            return np.stack([-widest, widest])
        targets = np.array([outside // 2, count + 1 - (outside - outside // 2)])
        places = (self.ranks < targets[:, None, None] - 1e-6).sum(axis=2, keepdims=True)
        return np.take_along_axis(self.errors, places, axis=2)[..., 0]


def _anchors(loss: Loss, f: Array, responses: int) -> tuple[Array, Array | float]:
    mean = loss.mean(f)
    if mean.shape[1] == responses:
        return np.stack([mean, mean]), loss.deviation(f)
    return np.stack([mean.min(axis=1), mean.max(axis=1)])[..., None], 1.0


def _from_training(fit: Fit, sample: Sample, searched: bool) -> Calibration | None:
    """Return the calibration of a new fit, or None if its training rows cannot give one.

    Where no row was held out, training residuals over 1 - df / n stand in, as in generalized
    cross-validation. The df of a fit that ``searched`` among features, and did not shrink those
    that it found, is taken as the number of all of them.
    """
    if not fit.loss.separable:
        return None
    if fit.held_out is not None:
        return Calibration.of(fit.loss, fit.held_out)
    df = max(fit.df, fit.path.features) if searched else fit.df
    leverage = (df + 1) / fit.rows
    if not leverage <= _MOST_LEVERAGE:
        return None
    return Calibration.of(fit.loss, _predicted(fit, some_rows(sample.rows)), 1 / (1 - leverage))


def _predicted(fit: Fit, block: Block) -> HeldOut:
    f = fit.function(block.design)
    return HeldOut.of(block, f if block.offset is None else f + block.offset)


class Intervals(Estimator, ABC):
    """The intervals of a regression model."""

    calibration_: Calibration | None
    flat_: bool

    def _review(self, sample: Sample, settings: Settings) -> None:
        super()._review(sample, settings)
        unshrunk = settings.penalty.kind == "concave" or settings.penalty.label == "adaptive_lasso"
        searched = unshrunk or bool(settings.refit) or hasattr(self.fit_.path, "support")
        self.calibration_ = _from_training(self.fit_, sample, searched)

    @by_partition
    def predict_interval(self, X: Any, level: float = 0.9, offset: Any = None) -> tuple[Any, Any]:
        """Return limits that hold a new y with probability ``level``, on average over rows.

        They are conformal: quantiles of the errors on the rows that tuning held out, added to the
        prediction. For counts and amounts they widen with the mean, as the loss's variance does.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n, columns)
        level : float, default 0.9
        offset : array-like of shape (n,), optional

        Returns
        -------
        lower, upper : ndarray of shape (n,) or (n, responses)
        """
        f = self._function(X, offset)
        self._require_rowwise_loss()
        if self.calibration_ is None:
            raise ValueError(
                "Intervals for a fit this flexible need held-out rows, and none were. Tune by "
                "cross-validation (for one lam, give it as a list), or call calibrate on new rows."
            )
        lower, upper = self.calibration_.interval(self.fit_.loss, f, level)
        return (lower[:, 0], upper[:, 0]) if self.flat_ else (lower, upper)

    def calibrate(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Base the intervals on rows that were not fitted, which makes their level a guarantee.

        Parameters
        ----------
        X, y, sample_weight, offset
            As in `fit`.
        """
        table = self._table(X)
        self._require_rowwise_loss()
        sample = Sample.of(table, y, self.fit_.loss, sample_weight, offset)
        if sample.outputs != len(self.fit_.intercept):
            raise ValueError("y must have as many columns as it had in fit.")
        self.calibration_ = Calibration.of(
            self.fit_.loss, _predicted(self.fit_, sample.rows.whole())
        )
        return self

    def _require_rowwise_loss(self) -> None:
        if not self.fit_.loss.separable:
            raise ValueError(
                f"The loss {self.fit_.loss.label} predicts a relative risk and not y, so it has no "
                "prediction interval."
            )
