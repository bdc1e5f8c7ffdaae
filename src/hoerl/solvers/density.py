"""Silverman's loss, -mean f(x_i) + integral of exp(f), for the Newton solver of smooth models.

The rows enter only through the mean of the features. The integral is a sum over a quadrature.
"""

from typing import NamedTuple

import numpy as np

from hoerl.core.arrays import Array
from hoerl.design.density.quadrature import Quadrature
from hoerl.solvers.smoothing.forms import DenseForm
from hoerl.solvers.smoothing.newton import Estimate, Newton
from hoerl.solvers.smoothing.systems import DensePosterior, Posterior, System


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

    def __init__(self, quadrature: Quadrature, mean: Array, start: Array | None = None) -> None:
        features = quadrature.features
        self.quadrature, self.mean = quadrature, mean
        self.form = DenseForm(features.part, len(features.labels), True)
        # Misfits are doubled, and shifted to a domain of volume 1: the uniform density's loss is 1.
        self.null, self.shift = 2.0, float(np.log(quadrature.weights.sum()))
        uniform = np.zeros((features.size, 1))
        uniform[0] = -self.shift
        self.zero = Estimate(uniform, uniform)
        self._latest: tuple[Estimate, System, float] | None = None
        self.span = self.expand(self.zero)[0].span()
        self._start = self.zero if start is None else Estimate(start[:, None], start[:, None])

    def on(self, quadrature: Quadrature) -> "Silverman":
        """Return a solver that carries on from this one's last fit."""
        return Silverman(quadrature, self.mean, self._start.coef[:, 0])

    def solve(self, lams: Array, tol: float) -> Optimum:
        """Minimize the loss plus half of each part's squared norm times its ``lam``."""
        lams = np.maximum(lams, 1e-3 * self.span[0])
        settled = self.settle(lambda system, last: system.solve(lams), tol, self._start)
        assert isinstance(settled.posterior, DensePosterior)
        assert self._latest is not None
        self._start = self._latest[0]  # its Hessian is at hand
        objective = (settled.misfit + settled.penalty) / 2 + self.shift
        coef = settled.estimate.coef[:, 0]
        return Optimum(coef, settled.posterior, self.form.kept, objective, settled.gap)

    def expand(self, estimate: Estimate, last: Posterior | None = None) -> tuple[System, float]:
        if self._latest is None or self._latest[0] is not estimate:
            coef = estimate.coef[:, 0]
            gram = self.quadrature.grid.gram(self.quadrature.masses(coef))
            gradient, pushed = gram[0] - self.mean, gram @ coef
            misfit = 2 * float(gram[0, 0] - self.mean @ coef - self.shift)
            constant = np.array([misfit + (pushed - 2 * gradient) @ coef])
            linear = (pushed - gradient)[:, None]
            system = self.form.system(gram, linear, False, constant=constant, rows=1, scale=1.0)
            self._latest = estimate, system, misfit
        return self._latest[1:]

    def misfit(self, estimate: Estimate) -> float:
        coef = estimate.coef[:, 0]
        return 2 * float(self.quadrature.masses(coef).sum() - self.mean @ coef - self.shift)
