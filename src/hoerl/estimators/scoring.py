"""``scoring=``: one of our names, or any scikit-learn scorer."""

from typing import Any

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.errors import unknown
from hoerl.design.columns import Table
from hoerl.design.rows import Block
from hoerl.losses.base import Loss
from hoerl.tuning.scores import NAMED_SCORES, Score


def resolve_scoring(scoring: Any, estimator: Any, loss: Loss, X: Any, y: Any) -> Score | None:
    """Return the score that ``scoring`` names."""
    if scoring is None:
        return None
    if isinstance(scoring, str) and scoring in NAMED_SCORES:
        return NAMED_SCORES[scoring](loss)
    if callable(scoring):
        return _Scorer(scoring, getattr(scoring, "__name__", "score"), estimator, loss, X, y)
    from sklearn.metrics import get_scorer, get_scorer_names

    if scoring not in get_scorer_names():
        raise unknown("scoring", scoring, [*NAMED_SCORES, *get_scorer_names()])
    return _Scorer(get_scorer(scoring), scoring, estimator, loss, X, y)


class _Predictions:
    """Stands in for a fitted estimator, with the answers for the held-out rows ready."""

    def __init__(self, estimator: Any, outputs: dict[str, Array]) -> None:
        self.__sklearn_tags__ = estimator.__sklearn_tags__
        if "classes_" in vars(estimator):
            self.classes_ = estimator.classes_
        for name, values in outputs.items():

            def method(X: Any, values: Array = values) -> Array:
                return values

            method.__name__ = name  # scorers treat each method in its own way
            setattr(self, name, method)


class _Scorer(Score):
    """Calls ``scorer(estimator, X, y)`` on the user's own rows, with weights if they vary."""

    greater_is_better = True

    def __init__(self, scorer: Any, name: str, estimator: Any, loss: Loss, X: Any, y: Any) -> None:
        self.scorer, self.name, self.estimator, self.loss = scorer, name, estimator, loss
        self.X, self.y = X.values if isinstance(X, Table) else X, y

    def of(self, block: Block, f: Array) -> Array:
        from sklearn.utils import _safe_indexing, indexable  # both are documented as public

        X, y = (_safe_indexing(data, block.index) for data in indexable(self.X, self.y))
        weights = {"sample_weight": block.weights} if np.ptp(block.weights) else {}
        models = (
            _Predictions(self.estimator, self.estimator._outputs(self.loss, one)) for one in f
        )
        return np.array([self.scorer(model, X, y, **weights) for model in models])
