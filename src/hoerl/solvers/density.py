"""Silverman's loss, -mean f(x_i) + integral of exp(f), for the Newton solver of smooth models.

The rows enter only through the mean of the features. The integral is a sum over a quadrature.
"""

import math
from typing import NamedTuple

import numpy as np

from hoerl.core.arrays import Array
from hoerl.design.density.quadrature import Quadrature
from hoerl.solvers.smoothing.forms import DenseForm
from hoerl.solvers.smoothing.newton import Estimate, Newton, Settled
from hoerl.solvers.smoothing.systems import DensePosterior, Posterior, System

_LEAP = 30.0  # the most that a lam falls from one fit to the next
_ROUGHLY = 1e-2


class Optimum(NamedTuple):
    """A fit. ``posterior`` holds the Hessian, for the coefficients that ``kept`` marks."""

    coef: Array
    posterior: DensePosterior
    kept: Array
    objective: float
    gap: float

    def divide(self, right: Array) -> Array:
        """Return the inverse of the penalized Hessian times a vector."""
        result = np.zeros(len(right))
        result[self.kept] = self.posterior.divide(right[self.kept])
        return result


class Silverman(Newton):
    """Fits one mean on one quadrature, each time starting from the fit before."""

    form: DenseForm

    def __init__(
        self, quadrature: Quadrature, mean: Array, start: tuple[Array, Array] | None = None
    ) -> None:
        """``start`` is the coefficients of a similar fit, and its ``lams``."""
        features = quadrature.features
        self.quadrature, self.mean = quadrature, mean
        self.form = DenseForm(features.part, len(features.labels), True, features.levels)
        # Misfits are doubled, and shifted to a domain of volume 1: the uniform density's loss is 1.
        self.null, self.shift = 2.0, float(np.log(quadrature.weights.sum()))
        uniform = np.zeros((features.size, 1))
        uniform[0] = -self.shift
        self.zero = Estimate(uniform, uniform)
        self._expanded, self._model = self.zero, self._model_at(self.zero)
        self.span = self._model[0].span()
        self._start, self._lams = self.zero, self.span[2]
        if start is not None:
            estimate = Estimate(start[0][:, None], start[0][:, None])
            if self.misfit(estimate) <= self.null:  # else it peaks where its own nodes did not see
                self._start, self._lams = estimate, np.maximum(start[1], 1e-3 * self.span[0])

    def on(self, quadrature: Quadrature) -> "Silverman":
        """Return a solver that carries on from this one's last fit."""
        return Silverman(quadrature, self.mean, (self._start.coef[:, 0], self._lams))

    def solve(self, lams: Array, tol: float) -> Optimum:
        """Minimize the loss plus half of each part's squared norm times its ``lam``."""
        lams, first = np.maximum(lams, 1e-3 * self.span[0]), self._lams
        # From afar, Newton's steps on a sharp density are short. A few stops on the way cost less.
        stops = math.ceil(np.log(first / lams).max(initial=0) / np.log(_LEAP))
        for stop in range(1, stops):
            self._settled(first * (lams / first) ** (stop / stops), _ROUGHLY)
        settled = self._settled(lams, tol)
        assert isinstance(settled.posterior, DensePosterior)
        objective = (settled.misfit + settled.penalty) / 2 + self.shift
        coef = settled.estimate.coef[:, 0]
        return Optimum(coef, settled.posterior, self.form.kept, objective, settled.gap)

    def _settled(self, lams: Array, tol: float) -> Settled:
        settled = self.settle(lambda system, last: system.solve(lams), tol, self._start)
        if settled.gap <= tol:
            self._start, self._lams = self._expanded, lams  # its Hessian is at hand
        return settled

    def expand(self, estimate: Estimate, last: Posterior | None = None) -> tuple[System, float]:
        if estimate is not self._expanded:
            self._expanded, self._model = estimate, self._model_at(estimate)
        return self._model

    def misfit(self, estimate: Estimate) -> float:
        coef = estimate.coef[:, 0]
        return 2 * float(self.quadrature.masses(coef).sum() - self.mean @ coef - self.shift)

    def _model_at(self, estimate: Estimate) -> tuple[System, float]:
        """Return the loss to second order in the step from an estimate, and the misfit there."""
        coef = estimate.coef[:, 0]
        gram = self.quadrature.grid.gram(self.quadrature.masses(coef))
        misfit = 2 * float(gram[0, 0] - self.mean @ coef - self.shift)
        descent, constant = (self.mean - gram[0])[:, None], np.array([misfit])
        system = self.form.system(gram, descent, False, constant=constant, rows=1, scale=1.0)
        # A narrow density has large coefficients that cancel, so solve for their change.
        system.origin = estimate.coef[self.form.kept]
        return system, misfit
