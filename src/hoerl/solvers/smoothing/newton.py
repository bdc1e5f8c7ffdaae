"""Newton's method, with the smoothing parameters chosen anew on each step's quadratic model.

Each step takes one pass over the rows, and least squares takes one in all. Choosing the smoothing
costs nothing in the number of rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hoerl.core import progress
from hoerl.core.arrays import Array
from hoerl.solvers.smoothing.forms import Form
from hoerl.solvers.smoothing.systems import Posterior, System

Chooser = Callable[[System, Posterior | None], Posterior]

_MOST_STEPS, _UNDAMPED_STEPS, _CHOOSING_STEPS = 200, 12, 40
_SETTLED = 1e-3  # of a deviance: less than any criterion can tell
_HALVINGS = 60


class Estimate(NamedTuple):
    """Coefficients b, and S b, which gives their penalty without the matrix S."""

    coef: Array
    pull: Array

    def towards(self, other: "Estimate", share: float) -> "Estimate":
        return Estimate(*(a + share * (b - a) for a, b in zip(self, other, strict=True)))

    def penalty(self, weights: Array) -> float:
        """Return the penalty, given each coefficient's ``lam``."""
        return abs(float(np.einsum("q,qk,qk->", weights, self.coef, self.pull)))


class Settled(NamedTuple):
    """A fit. ``misfit`` and ``penalty`` are doubled sums, and ``gap`` is relative."""

    estimate: Estimate
    posterior: Posterior
    misfit: float
    penalty: float
    gap: float


class Newton(ABC):
    """Minimizes a convex misfit plus quadratic penalties.

    Attributes
    ----------
    null : float
        The misfit without features, against which the gap is measured.
    zero : Estimate
        Where to start.
    """

    form: Form
    null: float
    zero: Estimate

    @abstractmethod
    def expand(self, estimate: Estimate, last: Posterior | None = None) -> tuple[System, float]:
        """Return the quadratic model at an estimate, and the misfit there.

        ``last`` is the previous step's posterior.
        """

    @abstractmethod
    def misfit(self, estimate: Estimate) -> float:
        """Return the misfit alone."""

    def settle(
        self,
        choose: Chooser,
        tol: float,
        start: Estimate | None = None,
        last: Posterior | None = None,
    ) -> Settled:
        """Minimize the objective, at the smoothing that ``choose`` picks for the fit itself.

        The gap is the squared Newton decrement: twice the distance from the optimum, to second
        order. The search for the smoothing begins at that of ``last``.
        """
        estimate = start or self.zero
        system, misfit = self.expand(estimate)
        if start is not None and not misfit <= 1.1 * self.null:
            estimate, last = self.zero, None
            system, misfit = self.expand(estimate)
        for step in range(_MOST_STEPS):
            last = posterior = _damped(choose, system, last, step)
            weights = self.form.spread(posterior.lams)
            objective = misfit + estimate.penalty(weights)
            decrement = abs(objective - float((system.constant - posterior.explained).sum()))
            enough = min(0.1 * tol * self.null, _SETTLED * (system.scale or 1.0))
            final = decrement <= max(enough, 1e-13 * abs(system.constant.sum()))
            trial = self.of(posterior)
            if final:
                trial_misfit = self.misfit(trial)
                if trial_misfit + trial.penalty(weights) <= objective:
                    estimate, misfit = trial, trial_misfit
                break
            system, trial_misfit = self.expand(trial, last)
            if not trial_misfit + trial.penalty(weights) < objective:
                shorter = self._shortened(estimate, trial, weights, objective)
                if shorter is None:
                    break
                trial = shorter
                system, trial_misfit = self.expand(trial, last)
            estimate, misfit = trial, trial_misfit
            progress.advance(0)
        gap = self._gap(2 * decrement)
        return Settled(estimate, posterior, misfit, estimate.penalty(weights), gap)

    def of(self, posterior: Posterior) -> Estimate:
        """Return the minimizer of a system."""
        return Estimate(self.form.unpacked(posterior.coef), self.form.unpacked(posterior.pull))

    def _shortened(
        self, here: Estimate, there: Estimate, weights: Array, objective: float
    ) -> Estimate | None:
        """Return the best of the halved steps, if any lowers the objective."""
        best = None
        for share in 0.5 ** np.arange(1, _HALVINGS):
            trial = here.towards(there, share)
            if (value := self.misfit(trial) + trial.penalty(weights)) < objective:
                best, objective = trial, value
            elif best is not None:
                break
        return best

    def _gap(self, excess: float) -> float:
        return float(excess / self.null) if self.null > 0 else 0.0


def fixed(lams: Array) -> Chooser:
    """Return the choice of given smoothing parameters, with 0 taken as the least that is stable."""
    return lambda system, last: system.solve(np.maximum(lams, 1e-3 * system.span()[0]))


def _damped(choose: Chooser, system: System, last: Posterior | None, step: int) -> Posterior:
    """Choose the smoothing, ever more reluctantly: the fit and its model can chase each other."""
    if last is None or step < _UNDAMPED_STEPS:
        return choose(system, last)
    if step >= _CHOOSING_STEPS:
        return system.solve(last.lams)
    return system.solve(np.sqrt(last.lams * choose(system, last).lams))
