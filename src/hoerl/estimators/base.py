"""What all estimators share: reading input, holding a fit, and showing its attributes."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from hoerl.core import parallel
from hoerl.core.arrays import Array
from hoerl.core.grammar import resolve
from hoerl.core.progress import showing
from hoerl.design.columns import Columns, Table
from hoerl.design.frames import is_frame
from hoerl.design.sample import Sample, offsets
from hoerl.design.streaming.partitions import Partitions, is_dask
from hoerl.estimators.describing import Describing
from hoerl.estimators.reading import Reading
from hoerl.estimators.scoring import resolve_scoring
from hoerl.estimators.terms import ReadsTerms
from hoerl.losses import Loss
from hoerl.penalties import Penalty
from hoerl.spaces.choice import fit_model, resolve_kernel, warn_if_uncertified
from hoerl.spaces.fit import Fit
from hoerl.tuning.folds import Labelled
from hoerl.tuning.settings import Settings


def warn_of_column_y() -> None:
    """Say what scikit-learn's estimators of one response say about a y of shape (n, 1)."""
    message = "A column-vector y was passed when a 1d array was expected."
    warnings.warn(message, DataConversionWarning, stacklevel=3)


def _splits(splitter: Any, X: Any, y: Any) -> list[Any]:
    try:
        return list(splitter.split(X, y))
    except ValueError as error:
        if "'groups'" not in str(error):
            raise
        raise ValueError(
            f"{type(splitter).__name__} needs groups. Give cv=splitter.split(X, y, groups) as a "
            "list, or cv=groups to hold out one group at a time."
        ) from None


class Estimator(Describing, BaseEstimator, ABC):
    """Holds ``columns_`` and ``fit_``. The other fitted attributes are read from the fit."""

    columns_: Columns
    fit_: Fit
    n_jobs: int | None
    progress: bool | str
    missing = "error"
    _why_not_streamed: str | None = None

    def __getattr__(self, name: str) -> Any:
        if name.endswith("_") and not name.startswith("_") and "fit_" in vars(self):
            attributes = self._attributes()
            if name[:-1] in attributes:
                return attributes[name[:-1]]
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __dir__(self) -> list[str]:
        fitted = [f"{name}_" for name in self._attributes()] if "fit_" in vars(self) else []
        return [*super().__dir__(), *fitted]

    def __sklearn_is_fitted__(self) -> bool:
        return "fit_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        with suppress(ValueError):  # a bad kernel is for fit to refuse
            kernel = resolve_kernel(vars(self).get("kernel"))
            tags.input_tags.pairwise = kernel is not None and kernel.pairwise
        tags.input_tags.allow_nan = self.missing == "impute"
        return tags

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's arguments unchanged, as scikit-learn requires."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _attributes(self) -> dict[str, Any]:
        """Return the fitted attributes, in scikit-learn's shapes."""
        return self.fit_.attributes()

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Limit threads and show progress. A fit that fails leaves the estimator as it was."""
        before = dict(vars(self))
        try:
            with parallel.using(self.n_jobs), showing(self.progress):
                yield
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise

    def _reading(self, loss: Loss | None, kernel: Any = None) -> Reading:
        options = {f.name: vars(self)[f.name] for f in fields(Reading) if f.name in vars(self)}
        options.update(loss=loss, kernel=kernel, obstacle=self._why_not_streamed)
        return Reading(**options)

    def _sample(self, reading: Reading, X: Any, *others: Any) -> Sample:
        """Read X with y, weights and offset, and learn what its columns are."""
        sample = reading.sample(X, *others)
        self.columns_ = sample.columns
        self.__dict__.pop("feature_names_in_", None)
        X = X._meta if is_dask(X) else X
        if not isinstance(X, np.ndarray | Table | Partitions) and type(sample.columns) is Columns:
            validate_data(self, X, skip_check_array=True)  # for the names of a frame's columns
        self.n_features_in_ = sample.columns.count
        return sample

    def _table(self, X: Any) -> Table:
        check_is_fitted(self)
        if is_dask(X):
            raise ValueError("This method takes rows in memory. Apply it to each partition.")
        if type(self.columns_) is Columns and not self._is_as_fitted(X):  # not any objects
            if getattr(X, "ndim", 2) != 2:
                Table.of(X)  # explains how to reshape
            validate_data(self, X, reset=False, skip_check_array=True)
        return self.columns_.encode(X)

    def _is_as_fitted(self, X: Any) -> bool:
        """Say whether X would pass scikit-learn's check, which takes longer than a few rows do."""
        if isinstance(X, Table):
            return True
        if (names := vars(self).get("feature_names_in_")) is None:
            return type(X) is np.ndarray and X.shape[1:] == (self.columns_.count,)
        return is_frame(X) and np.array_equal(np.asarray(X.columns, dtype=object), names)

    def _settings(self, X: Any, y: Any, sample: Sample, **resolved: Any) -> Settings:
        """Gather the options that this estimator has."""
        options = {f.name: vars(self)[f.name] for f in fields(Settings) if f.name in vars(self)}
        cv, rows = options.get("cv"), sample.given_rows
        if sample.given_folds:
            options["cv"] = Labelled(sample.given_folds)
        elif hasattr(cv, "split") and not isinstance(cv, str):
            options["cv"] = _splits(cv, X.values if isinstance(X, Table) else X, y)
        elif isinstance(cv, Iterator):
            options["cv"] = list(cv)
        options["scoring"] = resolve_scoring(options.get("scoring"), self, sample.loss, X, y)
        return Settings(**options | resolved, given_rows=rows)

    def _adopt(self, fit: Fit, tol: float) -> None:
        self.fit_ = fit
        warn_if_uncertified(fit.gap, fit.worst_gap, tol)

    def _review(self, sample: Sample, settings: Settings) -> None:
        """Learn from the training rows what the adopted fit itself does not keep."""

    def _function(self, X: Any, offset: Any = None) -> Array:
        """Return f at new rows, with shape (n, K)."""
        table = self._table(X)
        with parallel.using(self.n_jobs):
            f = self.fit_.function(table)
        return f if offset is None else f + offsets(offset, *f.shape)

    @abstractmethod
    def _outputs(self, loss: Loss, f: Array) -> dict[str, Array]:
        """Return what each predicting method gives for f with shape (n, K), by method name."""


class Supervised(ReadsTerms, Estimator, ABC):
    """An estimator made of a loss, a penalty and a kernel."""

    loss: Any
    penalty: Any
    kernel: Any

    def _current_loss(self) -> Loss:
        """Return the loss that was fitted or, before that, the one that is asked for."""
        return self.fit_.loss if "fit_" in vars(self) else resolve(self.loss, Loss)

    def _fit(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> None:
        loss, penalty = resolve(self.loss, Loss), resolve(self.penalty, Penalty)
        kernel = resolve_kernel(self.kernel)
        sample = self._sample(self._reading(loss, kernel), X, y, sample_weight, offset)
        self._learn_response(sample)
        settings = self._settings(X, y, sample, penalty=penalty, kernel=kernel)
        self._adopt(fit_model(sample, settings), settings.tol)
        self._review(sample, settings)

    @abstractmethod
    def _learn_response(self, sample: Sample) -> None:
        """Keep what is needed to give predictions in the form that y had."""
