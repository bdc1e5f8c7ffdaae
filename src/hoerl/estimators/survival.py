"""What a regressor adds with the Cox loss: survival curves, and concordance as its score."""

from typing import Any

import numpy as np
from sklearn.utils.metaestimators import available_if

from hoerl.core.arrays import Array
from hoerl.core.errors import check_choice
from hoerl.design.frames import level_name
from hoerl.design.labels import numbered_strata
from hoerl.design.rows import Block
from hoerl.design.sample import Sample, per_row, relative_weights
from hoerl.estimators.base import Supervised
from hoerl.losses import Cox
from hoerl.losses.cox import BaselineHazard
from hoerl.tuning.scores import NAMED_SCORES
from hoerl.tuning.settings import Settings


def _is_cox(model: "Surviving") -> bool:
    loss = model._current_loss()
    if not isinstance(loss, Cox):
        raise AttributeError(f"Survival curves need loss='cox', not {loss}.")
    return True


class Surviving(Supervised):
    """Keeps the baseline hazard of a Cox model in ``baseline_``.

    If its strata were text, ``strata_`` has them in the order in which the baseline numbers them.
    """

    baseline_: BaselineHazard
    strata_: list[str]

    def _fit(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> None:
        super()._fit(X, y, sample_weight, offset)
        self.__dict__.pop("strata_", None)
        if "baseline_" in vars(self) and (names := numbered_strata(y)[1]):
            self.strata_ = names

    def _review(self, sample: Sample, settings: Settings) -> None:
        super()._review(sample, settings)
        self.__dict__.pop("baseline_", None)
        if isinstance(sample.loss, Cox):
            block = sample.rows.whole()
            f = self.fit_.function(block.design) + (0 if block.offset is None else block.offset)
            self.baseline_ = sample.loss.baseline(block.y, f, block.weights)

    @available_if(_is_cox)
    def predict_survival(self, X: Any, times: Any, strata: Any = None, offset: Any = None) -> Array:
        """Return exp(-H(t) exp(f)), the probability that each row outlives each time t.

        H is the cumulative baseline hazard. It steps at ``baseline_.time``, the times of the
        training events, and stays level after the last.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n, columns)
        times : float or array-like of shape (T,)
        strata : number, text or array-like of shape (n,), optional
            Needed if y had a third column.
        offset : array-like of shape (n,), optional

        Returns
        -------
        ndarray of shape (n, T)
        """
        f = self._function(X, offset)[:, 0]
        times = np.array(times, dtype=np.float64, ndmin=1)
        if times.ndim != 1 or np.isnan(times).any():
            raise ValueError("times must be a number or a list of numbers, with none missing.")
        if strata is not None:
            strata = np.full(len(f), strata) if np.isscalar(strata) else strata
            strata = per_row(self._numbered(strata), "strata", len(f))[:, 0]
        return self.baseline_.survival(f, times, strata)

    def _numbered(self, strata: Any) -> Any:
        if "strata_" not in vars(self):
            return strata
        # A stratum whose rows all had no weight has no baseline.
        known = {self.strata_[int(number)]: number for number in self.baseline_.strata}
        names = [level_name(label) for label in np.ravel(strata)]
        for name in dict.fromkeys(names):
            check_choice("stratum", name, known)
        return [known[name] for name in names]

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Return R², or Harrell's concordance for the Cox loss."""
        if "baseline_" not in vars(self):
            return float(super().score(X, y, sample_weight, offset))  # type: ignore[misc]
        f, loss = self._function(X, offset), self.fit_.loss
        response = loss.response(per_row(numbered_strata(y)[0], "y", len(f)))
        block = Block.of(None, response, relative_weights(sample_weight, len(f)))
        return float(NAMED_SCORES["concordance"](loss).of(block, f[None])[0])
