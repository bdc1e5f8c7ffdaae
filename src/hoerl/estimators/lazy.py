"""Predicting and scoring on Dask collections, a partition at a time."""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted

from hoerl.design.columns import Table
from hoerl.design.dense import DenseDesign
from hoerl.design.labels import read_labels
from hoerl.design.sample import checked_weights, per_row
from hoerl.design.streaming.partitions import Part, is_dask

F = TypeVar("F", bound=Callable[..., Any])


def by_partition(method: F) -> F:
    """Let a method that gives arrays with a row for each of X give lazy ones for a Dask X."""

    @wraps(method)
    def either(model: Any, X: Any, *arguments: Any, **named: Any) -> Any:
        if not is_dask(X):
            return method(model, X, *arguments, **named)
        from hoerl.design.streaming import on_dask

        check_is_fitted(model)
        bound = inspect.signature(method).bind(model, X, *arguments, **named)
        options = dict(list(bound.arguments.items())[2:])
        offsets = [options.pop("offset")] if "offset" in options else []
        call = partial(_call, model, method.__name__, options)
        example = call(Table(np.zeros((1, model.columns_.count)), model.columns_))
        return on_dask.by_partition(call, example, X, *offsets)

    return cast(F, either)


def _call(model: Any, name: str, options: dict[str, Any], X: Any, *offsets: Any) -> Any:
    return getattr(model, name)(X, **options, **dict(zip(["offset"], offsets, strict=False)))


def _total(summarize: Callable[[Part], Any], X: Any, *columns: Any) -> Any:
    from hoerl.design.streaming.on_dask import DaskPartitions

    data = DaskPartitions.of(X, *columns)
    return data.total(lambda _, part: summarize(part) if part.rows else None, data.parts)


def explained_variance(model: Any, X: Any, y: Any, weights: Any, offset: Any) -> float:
    """Return R², averaged over the responses, from one pass."""

    def summarize(part: Part) -> Any:
        y = per_row(part.y, "y", part.rows)
        errors = DenseDesign(y - model.predict(part.X, part.offset).reshape(part.rows, -1))
        return errors.moments(y, checked_weights(part.weights, part.rows), diagonal=True)

    moments = _total(summarize, X, y, weights, offset)
    (noise, spread), (bias, _) = np.split(moments.variance, 2), np.split(moments.mean, 2)
    return float(np.mean(1 - (noise + bias**2) / spread))


def accuracy(model: Any, X: Any, y: Any, weights: Any) -> float:
    """Return the weighted share of right labels, from one pass."""

    def summarize(part: Part) -> tuple[float, float]:
        weights = checked_weights(part.weights, part.rows)
        return weights @ (model.predict(part.X) == read_labels(part.y)), weights.sum()

    right, total = _total(summarize, X, y, weights)
    return float(right / total)


def log_likelihood(model: Any, X: Any, weights: Any) -> float:
    """Return the total log density, with positive weights scaled to average 1, from one pass."""

    def summarize(part: Part) -> tuple[float, float, int]:
        weights = checked_weights(part.weights, part.rows)
        used = weights > 0
        return weights[used] @ model.score_samples(part.X)[used], weights.sum(), used.sum()

    logs, total, count = _total(summarize, X, None, weights)
    return float(logs / total * count)
