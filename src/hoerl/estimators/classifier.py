"""Classification with any margin loss, penalty and kernel."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from hoerl.core.arrays import Array
from hoerl.core.grammar import resolve
from hoerl.design.sample import Sample
from hoerl.design.streaming.partitions import is_dask
from hoerl.estimators.base import Supervised, warn_of_column_y
from hoerl.estimators.lazy import accuracy, by_partition
from hoerl.losses import Loss
from hoerl.losses.margins import MarginLoss


def _has_probabilities(model: "Classifier") -> bool:
    loss = model._current_loss()
    if not isinstance(loss, MarginLoss):
        raise AttributeError(f"The loss {loss} gives no probabilities; use loss='logistic'.")
    return True


class Classifier(ClassifierMixin, Supervised):
    """Minimize sum_i w_i loss(y_i f(x_i)) / sum_i w_i + lam * penalty(f), and tune ``lam``.

    y is -1 for the first of two classes and +1 for the second. With more classes there is one f
    for each: the logistic loss becomes multinomial, and the others set each class against the rest.

    Parameters
    ----------
    loss : str or Loss, default "logistic"
        Also "hinge", "squared_hinge", "exponential" or a `hoerl.losses.Margin`.
    class_weight : "balanced" or dict, optional
        Multiplies each row's weight, in fitting and in tuning. "balanced" gives every class the
        same total. A class that a dict leaves out has the weight 1.
    penalty, kernel, lam, bound, tuning, cv, scoring, rule, refit, standardize, fit_intercept, \\
missing, solver, tol, n_jobs, random_state, progress
        As for `Regressor`. Automatic folds are stratified by class.

    Attributes
    ----------
    classes_ : ndarray
        The sorted labels of the rows that have weight.
    coef_ : ndarray of shape (1, features) for two classes, else (classes, features)
    intercept_ : ndarray of shape (1,) or (classes,)
    coef_names_, lam_, df_, objective_, gap_, solver_, path_
        As for `Regressor`.
    """

    class_weight: Any

    def __init__(
        self,
        loss: Any = "logistic",
        penalty: Any = "ridge",
        kernel: Any = None,
        *,
        class_weight: Any = None,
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Minimize the objective, tuning whatever was left to tune.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n, columns)
        y : array-like of shape (n,)
            Labels: whole numbers, booleans or text.
        sample_weight : array-like of shape (n,), optional
            Relative weights: 2 repeats a row and 0 drops it.
        offset : array-like of shape (n,) or (n, classes), optional
            A known part of f.
        """
        with self._fitting():
            if not (loss := resolve(self.loss, Loss)).classifies:
                raise ValueError(
                    f"The loss {loss} does not classify. Use it with Regressor, or choose from: "
                    "logistic, hinge, squared_hinge, exponential."
                )
            self._fit(X, y, sample_weight, offset)
        return self

    def _learn_response(self, sample: Sample) -> None:
        assert sample.classes is not None
        self.classes_ = sample.classes
        if not sample.flat:
            warn_of_column_y()

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the weighted share of the rows whose label is predicted."""
        if is_dask(X):
            return accuracy(self, X, y, sample_weight)
        return super().score(X, y, sample_weight)

    def _outputs(self, loss: Loss, f: Array) -> dict[str, Array]:
        outputs = {"predict": self._labels(f), "decision_function": _squeezed(f)}
        if isinstance(loss, MarginLoss):
            outputs["predict_proba"] = loss.probabilities(f)
        return outputs

    def _labels(self, f: Array) -> Array:
        return self.classes_[f.argmax(axis=1) if f.shape[1] > 1 else (f[:, 0] > 0).astype(np.intp)]

    @by_partition
    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """Return f: of shape (n,) and positive for the second of two classes, or (n, classes)."""
        return _squeezed(self._function(X, offset))

    @by_partition
    def predict(self, X: Any, offset: Any = None) -> Array:
        """Return the most likely label of each row."""
        return self._labels(self._function(X, offset))

    @available_if(_has_probabilities)
    @by_partition
    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        """Return the probability of each of ``classes_``, by the loss's own link."""
        f, loss = self._function(X, offset), self.fit_.loss
        assert isinstance(loss, MarginLoss)
        return loss.probabilities(f)

    @available_if(_has_probabilities)
    @by_partition
    def predict_log_proba(self, X: Any, offset: Any = None) -> Array:
        """Return the logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X, offset))


def _squeezed(f: Array) -> Array:
    return f[:, 0] if f.shape[1] == 1 else f
