"""Regression with any loss, penalty and kernel."""

from typing import Any, Self

from sklearn.base import RegressorMixin

from hoerl.core.arrays import Array
from hoerl.core.grammar import resolve
from hoerl.design.sample import Sample
from hoerl.design.streaming.partitions import is_dask
from hoerl.estimators.intervals import Intervals
from hoerl.estimators.lazy import by_partition, explained_variance
from hoerl.estimators.survival import Surviving
from hoerl.losses import Loss


class BaseRegressor(RegressorMixin, Intervals):
    """Predicts on the scale of y, in the shape that y had."""

    flat_: bool  # y was a vector

    def _attributes(self) -> dict[str, Any]:
        attributes = super()._attributes()
        if self.flat_ and len(attributes["intercept"]) == 1:
            attributes["intercept"] = float(attributes["intercept"][0])
            attributes |= {k: attributes[k][0] for k in ("coef", "dual_coef") if k in attributes}
        return attributes

    def _shaped(self, values: Array) -> Array:
        return values[:, 0] if self.flat_ and values.shape[1] == 1 else values

    def _outputs(self, loss: Loss, f: Array) -> dict[str, Array]:
        return {"predict": self._shaped(loss.mean(f))}

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Return R², the share of the weighted variance of y that the predictions explain."""
        from sklearn.metrics import r2_score

        if is_dask(X):
            return explained_variance(self, X, y, sample_weight, offset)
        return float(r2_score(y, self.predict(X, offset), sample_weight=sample_weight))

    @by_partition
    def predict(self, X: Any, offset: Any = None, return_std: bool = False) -> Any:
        """Return the fitted function on the scale of y.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n, columns)
        offset : array-like of shape (n,), optional
            Added to f, as in `fit`.
        return_std : bool, default False
            Also return the posterior standard error of f (kernel and spline models).
        """
        f = self._function(X, offset)
        predictions = self._outputs(self.fit_.loss, f)["predict"]
        if not return_std:
            return predictions
        return predictions, self._shaped(self.fit_.standard_error(self._table(X)))


class Regressor(Surviving, BaseRegressor):
    """Minimize sum_i w_i loss(y_i, f(x_i)) / sum_i w_i + lam * penalty(f), and tune ``lam``.

    Parameters
    ----------
    loss : str or Loss, default "squared"
    penalty : str or Penalty, default "ridge"
    kernel : str or Kernel, optional
        The space that f lies in. Without one, f is linear.
    lam : "auto", float or sequence of float, default "auto"
        A number fixes it, a sequence is the grid to tune over, and "auto" builds the grid.
    bound : float, optional
        The constraint form instead: ‖b‖₁ ≤ bound, or ‖b‖² ≤ bound for ridge, standardized.
    tuning : {"auto", "cv", "loo", "gcv", "reml", "aic", "bic", "ebic", "pivotal"}, default "auto"
        "auto" is "loo" for least-squares ridge, "reml" for splines with a likelihood, and otherwise
        10-fold "cv". "pivotal" is the formula for ``loss="sqrt"``.
    cv : int, splitter, list of (train, test), or a fold label per row, optional
        Setting it selects ``tuning="cv"``.
    scoring : str or callable, optional
        One of hoerl's scores or any scikit-learn scorer. By default, the loss's own.
    rule : {"min", "1se"}, default "min"
        The best ``lam``, or the largest within one standard error of it.
    refit : bool or "relax", default False
        Refit the selected features unpenalized; "relax" tunes a blend of the two fits.
    standardize : bool, default True
        Scale columns to unit variance, in each training fold, before the penalty sees them.
    fit_intercept : bool, default True
    missing : {"error", "impute"}, default "error"
        "impute" fills NaN in X with the column's mean, learnt anew in each training fold. Missing
        categories become a level of their own.
    solver : str, default "auto"
    tol : float, default 1e-6
        The largest acceptable ``gap_``.
    n_jobs : int, optional
        Threads. By default, the cores that the process may use.
    random_state : int, Generator or None, default 0
        Seeds the folds and any sampling.
    progress : bool or "auto", default "auto"
        "auto" shows a bar after two seconds, on a terminal or in a notebook.

    Attributes
    ----------
    coef_ : ndarray of shape (features,) or (responses, features)
        In the units of the data.
    intercept_ : float or ndarray of shape (responses,)
    coef_names_ : ndarray of str
    lam_, df_, objective_ : float
    gap_ : float
        The duality gap, which bounds the distance to the optimum, over the intercept-only loss.
    noise_level_, blend_ : float
        With ``loss="sqrt"`` and ``refit="relax"``; see `Path`.
    solver_ : str
    path_ : Path
    selection_frequency_ : ndarray of shape (features,)
        For a selecting penalty tuned by folds, the share of them that chose each feature.
    """

    def __init__(
        self,
        loss: Any = "squared",
        penalty: Any = "ridge",
        kernel: Any = None,
        *,
        lam: Any = "auto",
        bound: float | None = None,
        tuning: str = "auto",
        cv: Any = None,
        scoring: Any = None,
        rule: str = "min",
        refit: bool | str = False,
        standardize: bool = True,
        fit_intercept: bool = True,
        missing: str = "error",
        solver: str = "auto",
        tol: float = 1e-6,
        n_jobs: int | None = None,
        random_state: Any = 0,
        progress: bool | str = "auto",
    ) -> None:
        self._store(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Minimize the objective, tuning whatever was left to tune.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n, columns)
        y : array-like of shape (n,) or (n, responses)
        sample_weight : array-like of shape (n,), optional
            Relative weights: 2 repeats a row and 0 drops it.
        offset : array-like of shape (n,), optional
            A known part of f.
        """
        with self._fitting():
            if (loss := resolve(self.loss, Loss)).classifies:
                raise ValueError(f"The loss {loss} is for classes. Use it with Classifier.")
            self._fit(X, y, sample_weight, offset)
        return self

    def _learn_response(self, sample: Sample) -> None:
        self.flat_ = sample.flat or not sample.loss.separable  # time and event are one response
