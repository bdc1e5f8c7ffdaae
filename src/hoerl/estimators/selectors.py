"""Least squares on a few of the columns: best subsets and the Dantzig selector."""

from abc import abstractmethod
from dataclasses import fields
from functools import partial
from typing import Any, Self

import numpy as np

from hoerl.core.errors import check_choice
from hoerl.design.sample import Sample
from hoerl.estimators.base import warn_of_column_y
from hoerl.estimators.regressor import BaseRegressor
from hoerl.losses import Squared
from hoerl.penalties import Lasso
from hoerl.solvers.table import CRITERIA, Route
from hoerl.spaces.linear import LinearFit, linear_problem
from hoerl.spaces.subsets import SubsetOptions, fit_subset
from hoerl.tuning.settings import Settings
from hoerl.tuning.tune import tune


class Selector(BaseRegressor):
    """A least-squares model of one response, with an algorithm of its own."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model, tuning whatever was left to tune.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n, columns)
        y : array-like of shape (n,)
        sample_weight : array-like of shape (n,), optional
            Relative weights: 2 repeats a row and 0 drops it.
        """
        with self._fitting():
            sample = self._sample(self._reading(Squared()), X, y, sample_weight)
            if sample.outputs > 1:
                raise ValueError(
                    f"{type(self).__name__} fits one response, but y has {sample.outputs} columns."
                )
            if not sample.flat:
                warn_of_column_y()
            self.flat_ = True
            settings = self._settings(X, y, sample, penalty=Lasso())
            self._select(sample, settings)
            self._review(sample, settings)
        return self

    @abstractmethod
    def _select(self, sample: Sample, settings: Settings) -> None:
        """Set the fit."""


class BestSubset(Selector):
    """Minimize the weighted squared error over models of ``size`` columns, and tune ``size``.

    A categorical column enters or leaves whole, and counts as one.

    Parameters
    ----------
    size : "auto", int or sequence of int, default "auto"
        A number fixes it, and a sequence is tuned over. It includes the columns in ``force``.
    method : {"auto", "exhaustive", "forward", "backward", "swap"}, default "auto"
        "exhaustive" is exact. "swap" improves forward selection by exchanging columns, and suits
        thousands of them. "auto" runs "swap" and then, where a proof is within reach, a fixed
        amount of the exact search.
    max_size : int, optional
        The largest size that "auto" tries.
    force : column or sequence of columns, optional
        Names or positions of the columns that every model has.
    time_limit : float, optional
        Seconds for the exact searches of all folds together; 60 for "exhaustive". When they are
        up, the best model so far is returned with its bound.
    tuning : {"auto", "cv", "aic", "bic", "ebic"}, default "auto"
        "auto" is 10-fold "cv", with the search redone in each fold.
    cv, scoring, rule, fit_intercept, missing, n_jobs, random_state, progress
        As for `Regressor`.

    Attributes
    ----------
    support_ : ndarray of bool, of shape (columns,)
    selected_ : ndarray of str
        The names of those columns.
    size_ : int
    proven_ : bool
        Whether no other model of this size has a lower training error.
    objective_, bound_ : float
        Half the mean squared residual, and a lower bound on it among models of this size.
    gap_ : float
        Their difference, over the intercept-only loss.
    coef_, intercept_, coef_names_, df_, solver_
        As for `Regressor`.
    path_ : SubsetPath
        The best model of each size that was tried.
    """

    def __init__(
        self,
        size: Any = "auto",
        method: str = "auto",
        *,
        max_size: int | None = None,
        force: Any = None,
        time_limit: float | None = None,
        tuning: str = "auto",
        cv: Any = None,
        scoring: Any = None,
        rule: str = "min",
        fit_intercept: bool = True,
        missing: str = "error",
        n_jobs: int | None = None,
        random_state: Any = 0,
        progress: bool | str = "auto",
    ) -> None:
        self._store(locals())

    def _select(self, sample: Sample, settings: Settings) -> None:
        options = SubsetOptions(**{f.name: getattr(self, f.name) for f in fields(SubsetOptions)})
        self.fit_ = fit_subset(sample, settings, options)


class DantzigSelector(Selector):
    """Minimize ‖b‖₁ subject to ‖X'(y - X b) / n‖∞ ≤ lam, on standardized X, and tune ``lam``.

    Parameters
    ----------
    lam : "auto", float or sequence of float, default "auto"
        A number fixes it, a sequence is the grid to tune over, and "auto" builds the grid.
    refit : bool, default False
        Refit the selected features by least squares, also in each fold.
    tuning : {"auto", "cv", "aic", "bic", "ebic"}, default "auto"
        "auto" is 10-fold "cv".
    cv, scoring, rule, standardize, fit_intercept, missing, tol, n_jobs, random_state, progress
        As for `Regressor`.

    Attributes
    ----------
    support_ : ndarray of bool, of shape (columns,)
    objective_ : float
        ‖b‖₁ of the standardized coefficients, before any refit.
    gap_ : float
        The larger of the duality gap over ``objective_``, and the excess of the constraint over
        the smallest ``lam`` that selects nothing.
    coef_, intercept_, coef_names_, lam_, df_, solver_, path_
        As for `Regressor`.
    """

    def __init__(
        self,
        lam: Any = "auto",
        *,
        refit: bool = False,
        tuning: str = "auto",
        cv: Any = None,
        scoring: Any = None,
        rule: str = "min",
        standardize: bool = True,
        fit_intercept: bool = True,
        missing: str = "error",
        tol: float = 1e-6,
        n_jobs: int | None = None,
        random_state: Any = 0,
        progress: bool | str = "auto",
    ) -> None:
        self._store(locals())

    def _select(self, sample: Sample, settings: Settings) -> None:
        from hoerl.solvers.dantzig.path import DantzigPath

        check_choice("tuning for this model", settings.tuning, ("auto", "cv", *CRITERIA))
        if settings.refit not in (True, False):
            raise ValueError(f"refit must be True or False here, not {settings.refit!r}.")
        route = Route("simplex", partial(DantzigPath, refit=bool(settings.refit)), (), ())
        basis, problem = linear_problem(sample, settings)
        self._adopt(LinearFit.chosen(basis, tune(problem, settings, route)), settings.tol)

    def _attributes(self) -> dict[str, Any]:
        assert isinstance(self.fit_, LinearFit)
        used = np.bincount(self.fit_.basis.source, self.fit_.coef[:, 0] != 0) > 0
        return super()._attributes() | {"support": used}
