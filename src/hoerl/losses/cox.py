"""Cox's proportional hazards model."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.errors import check_choice, unknown
from hoerl.core.records import Record
from hoerl.losses.smooth import DifferentiableLoss, Hessian, Terms

if TYPE_CHECKING:
    from hoerl.losses.risk_sets import RiskSets

TIME, EVENT, STRATUM, SLOT = range(4)


@dataclass(eq=False, repr=False)
class Cox(DifferentiableLoss, name="cox"):
    """The negative log partial likelihood. exp(f) is the hazard relative to the average row.

    y has the columns time and event (1 if it happened, 0 if censored). A third column numbers
    the strata, each of which has its own baseline hazard.

    Parameters
    ----------
    ties : {"efron", "breslow"}, default "efron"
        How events at the same time share their risk set. Efron's correction counts tied rows, so
        with it a weight of 2 is not quite a repeated row.
    """

    ties: str = "efron"

    has_intercept = False
    separable = False
    shift_invariant = True
    likelihood = True
    known_scale = True

    def __post_init__(self) -> None:
        check_choice("method for ties", self.ties, ("efron", "breslow"))

    def response(self, y: Array) -> Array:
        """Return time, event, stratum and slot, the rank of (stratum, time): no step sorts."""
        if y.shape[1] not in (2, 3):
            raise ValueError(
                "The loss cox needs a y with the columns time and event, and optionally stratum, "
                f"but y has {y.shape[1]}."
            )
        event = y[:, [EVENT]]
        needs = "0 (censored) or 1 (event) in the second column"
        self.require(event, (event == 0) | (event == 1), needs, "The columns are time, event.")
        if not event.any():
            raise ValueError("The loss cox needs an event, but every row of y is censored.")
        stratum = y[:, STRATUM] if y.shape[1] == 3 else np.zeros(len(y))
        order = np.lexsort((y[:, TIME], stratum))
        moves_on = (np.diff(y[order, TIME]) != 0) | (np.diff(stratum[order]) != 0)
        slot = np.zeros(len(y))
        slot[order[1:]] = np.cumsum(moves_on)
        return np.column_stack([y[:, :2], stratum, slot])

    def outputs(self, y: Array) -> int:
        return 1

    def mean(self, f: Array) -> Array:
        return np.exp(f)

    def value(self, y: Array, f: Array) -> Array:
        """Return each row's share, with equal weights. Tied events share their logarithms."""
        sets = self._risk_sets(y)
        shares = [sets.shares(one) for one in f.reshape(-1, len(y))]
        return np.reshape(shares, f.shape[:-1])

    def totals(self, y: Array, f: Array, weights: Array) -> Terms:
        flat = f.reshape(-1, len(y))
        weights = np.broadcast_to(weights, f.shape[:-1]).reshape(flat.shape)
        value, gradient = self._risk_sets(y).totals(flat, weights)
        return Terms(value.reshape(f.shape[:-2]), gradient.reshape(f.shape))

    def total_saturated(self, y: Array, weights: Array) -> Array:
        sets = self._risk_sets(y)
        least = [sets.saturated(one) for one in weights.reshape(-1, len(y))]
        return np.reshape(least, weights.shape[:-1])

    def hessian(self, y: Array, f: Array, weights: Array) -> Hessian:
        return self._risk_sets(y).hessian(f[:, 0], weights)

    def escapes(self, y: Array, direction: Array) -> Array:
        return self._risk_sets(y).leads(direction[:, 0])

    def baseline(self, y: Array, f: Array, weights: Array) -> "BaselineHazard":
        """Return the cumulative hazard that goes with the fitted f, of shape (n, 1)."""
        rows = np.flatnonzero(y[:, EVENT])
        slots, first = np.unique(y[rows, SLOT].astype(int), return_index=True)
        logs = self._risk_sets(y).log_hazard(f[:, 0], weights)[slots]
        events = y[rows[first]]
        return BaselineHazard(np.unique(y[:, STRATUM]), events[:, STRATUM], events[:, TIME], logs)

    def _risk_sets(self, y: Array) -> "RiskSets":
        from hoerl.losses.risk_sets import RiskSets

        return RiskSets(y[:, SLOT], y[:, EVENT], y[:, STRATUM], self.ties == "efron")


@dataclass(eq=False)
class BaselineHazard(Record, tag="baseline_hazard"):
    """The log cumulative hazard of f = 0, at each distinct event time of each stratum."""

    strata: Array
    stratum: Array
    time: Array
    log_hazard: Array

    def survival(self, f: Array, times: Array, strata: Array | None) -> Array:
        """Return the probability that each row outlives each of ``times``."""
        if strata is None and len(self.strata) > 1:
            raise ValueError("The model is stratified. Give the stratum of each row, as strata=.")
        strata = np.broadcast_to(self.strata if strata is None else strata, f.shape)
        logs = np.empty((len(f), len(times)))
        for stratum in np.unique(strata):
            if stratum not in self.strata:
                raise unknown("stratum", float(stratum), self.strata)
            own = self.stratum == stratum
            steps = np.r_[-np.inf, self.log_hazard[own]]
            logs[strata == stratum] = steps[np.searchsorted(self.time[own], times, side="right")]
        return np.exp(-np.exp(np.minimum(logs + f[:, None], 700)))
