"""Trend filtering of one column."""

from typing import Any, Self

import numpy as np

from hoerl.design.columns import Table
from hoerl.design.sample import Sample
from hoerl.estimators.selectors import Selector
from hoerl.spaces.trend import fit_trend
from hoerl.tuning.settings import Settings


class TrendFilter(Selector):
    """Minimize sum_i w_i (y_i - f(x_i))² / (2 sum_i w_i) + lam ‖D f‖₁, and tune ``lam``.

    D f holds the changes in the ``order``-th divided differences of f, times ``order``!. They are
    plain differences of order ``order`` + 1 when x steps by 1. The result is a piecewise polynomial
    whose knots the data choose. Its end pieces continue beyond the data.

    X is one column of numbers or dates, or a vector. It may be unsorted, uneven and tied.

    Parameters
    ----------
    order : {0, 1, 2, 3}, default 1
        The degree of the pieces. 0 is the fused lasso, which finds change points.
    lam : "auto", float or sequence of float, default "auto"
        A number fixes it, a sequence is the grid to tune over, and "auto" builds the grid.
    tuning : {"auto", "cv", "gcv", "aic", "bic"}, default "auto"
        "auto" is 10-fold "cv".
    cv, scoring, rule, tol, n_jobs, random_state, progress
        As for `Regressor`.

    Attributes
    ----------
    knots_ : ndarray
        Where the ``order``-th derivative changes. For order 0, midway between two points.
    jumps_ : ndarray
        By how much.
    lam_, df_, objective_, gap_, solver_
        As for `Regressor`.
    path_ : Path
        It has scores and degrees of freedom, but no coefficients.
    """

    _why_not_streamed = "a trend filter takes the rows in order. Use kernel='spline' instead"

    def __init__(
        self,
        order: int = 1,
        lam: Any = "auto",
        *,
        tuning: str = "auto",
        cv: Any = None,
        scoring: Any = None,
        rule: str = "min",
        tol: float = 1e-6,
        n_jobs: int | None = None,
        random_state: Any = 0,
        progress: bool | str = "auto",
    ) -> None:
        self._store(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array, tags.input_tags.two_d_array = True, False
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the trend of y along X, of shape (n,) or (n, 1), with optional relative weights."""
        return super().fit(_as_column(X), y, sample_weight)

    def _table(self, X: Any) -> Table:
        return super()._table(_as_column(X))

    def _select(self, sample: Sample, settings: Settings) -> None:
        self._adopt(fit_trend(sample, settings, self.order), settings.tol)


def _as_column(X: Any) -> Any:
    """Let a vector, a series or an index stand for one column."""
    if isinstance(X, Table) or len(X.shape if hasattr(X, "shape") else np.shape(X)) != 1:
        return X
    return X.to_frame() if hasattr(X, "to_frame") else np.asanyarray(X)[:, None]
