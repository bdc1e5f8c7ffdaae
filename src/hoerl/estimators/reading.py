"""From the arguments of a fit to training rows, in memory or streamed."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from hoerl.core.errors import check_choice
from hoerl.design.labels import class_weighted, coded, numbered_strata, read_labels
from hoerl.design.sample import Sample, relative_weights
from hoerl.design.streaming.partitions import Partitions, is_dask
from hoerl.losses import Loss
from hoerl.spaces.choice import training_table
from hoerl.tuning.folds import lists_splits
from hoerl.tuning.scores import NAMED_SCORES, RowScore


def is_streamed(X: Any) -> bool:
    """Say whether these rows come in partitions."""
    return is_dask(X) or isinstance(X, Partitions)


@dataclass
class Reading:
    """The options that bear on how rows are read.

    Without a ``loss`` there is no y. ``obstacle`` is an estimator's own reason not to stream.
    """

    loss: Loss | None
    kernel: Any = None
    missing: str = "error"
    class_weight: Any = None
    cv: Any = None
    scoring: Any = None
    obstacle: str | None = None

    def sample(self, X: Any, y: Any, weights: Any = None, offset: Any = None) -> Sample:
        """Check the arguments, and return them as training rows."""
        check_choice("value of missing", self.missing, ("error", "impute"))
        if is_streamed(X):
            return self._streamed(X, y, weights, offset)
        if any(map(is_dask, (y, weights, offset))):
            raise ValueError("X is in memory, so y, weights and offset must be too. Compute them.")
        loss, classes, response = self.loss, None, y
        if loss is not None and loss.classifies:
            labels = read_labels(y)
            weights = class_weighted(self.class_weight, labels, weights)
            classes, response = coded(labels, weights)
        elif loss is not None and not loss.separable:
            response, _ = numbered_strata(y)
        table = training_table(X, self.kernel, may_lack=self.missing == "impute")
        if self.missing == "impute":
            table = table.imputed(relative_weights(weights, table.shape[0]))
        if loss is None:
            return Sample.without_response(table, weights)
        sample = Sample.of(table, response, loss, weights, offset)
        return replace(sample, classes=classes, flat=np.asarray(y).ndim == 1)

    def _streamed(self, X: Any, y: Any, weights: Any, offset: Any) -> Sample:
        from hoerl.design.streaming.rows import streamed_sample

        if reason := self.why_not_streamed():
            raise ValueError(f"This model cannot be fitted a partition at a time: {reason}.")
        if is_dask(X):
            from hoerl.design.streaming.on_dask import DaskPartitions

            folds = None if isinstance(self.cv, Integral) else self.cv
            X = DaskPartitions.of(X, None if self.loss is None else y, weights, offset, folds)
        sample = streamed_sample(X, self.loss, self.class_weight)
        if sample.given_folds == 1:
            raise ValueError("cv puts every row in the same fold; it needs at least two.")
        return sample

    def why_not_streamed(self) -> str | None:
        """Return what needs all the rows at once, with the remedy, if anything does."""
        loss, cv, scoring = self.loss, self.cv, self.scoring
        if loss is not None and loss.kind == "kinked":
            smooth = "squared_hinge or logistic" if loss.classifies else "huber"
            return f"the loss {loss.label} is solved exactly, on all rows. Use {smooth} instead"
        if loss is not None and not loss.separable:
            return f"the loss {loss.label} compares each row with all others. Use a sample"
        if self.kernel is not None and (self.kernel.takes_objects or self.kernel.pairwise):
            return "this kernel does not come from columns of numbers. Use a sample"
        if self.missing == "impute":
            return "imputing is learnt anew in each fold. Fill the values in, or drop their rows"
        count_or_labels = cv is None or isinstance(cv, Integral) or hasattr(cv, "__len__")
        if lists_splits(cv) or not count_or_labels:
            return "a splitter lists every row. Give cv as a count, or as a label for each row"
        if scoring is not None and not self._scores_by_row():
            return f"scoring={scoring!r} is not known to be a mean over rows. Leave it out"
        return self.obstacle

    def _scores_by_row(self) -> bool:
        named = NAMED_SCORES.get(self.scoring) if isinstance(self.scoring, str) else None
        return (
            named is not None and self.loss is not None and isinstance(named(self.loss), RowScore)
        )
