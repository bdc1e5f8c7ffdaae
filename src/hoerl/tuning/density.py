"""Choosing the smoothing of a density by held-out likelihood.

Leaving row i out moves f(x_i) by about its leverage, so the leave-one-out score is the training
score plus trace(H⁻¹ V), for the penalized Hessian H and the variance V of the mean of the features.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hoerl.core import progress
from hoerl.core.arrays import Array
from hoerl.design.density.quadrature import Check, Quadrature
from hoerl.solvers.density import Optimum, Silverman

# Held-out likelihood now and then undersmooths badly. As in gss, the trace is weighted up a little.
CAUTION = 1.4

_STRIDE = 3.0  # between values of lam in a scan
_HOPELESS = 40.0  # of a deviance above the best, at which a scan ends
_TETHER = 0.05  # deviance for a part whose log lam is 1 away from the shared choice
_REACH = 12.0  # in log lam, from the shared choice
_SHARE = 1 / 4  # of the largest quadrature; the rest is left for the last fit


class Mean(NamedTuple):
    """The weight of some rows, and their means of the features and of log du/dx."""

    weight: float
    features: Array
    log_slope: float

    @classmethod
    def of(cls, sums: Array) -> "Mean":
        """Read weighted sums of the features, the first of which is 1, and then of log du/dx."""
        return cls(float(sums[0]), sums[:-1] / sums[0], float(sums[-1] / sums[0]))

    def score(self, coef: Array) -> float:
        """Return the mean negative log density."""
        return -float(self.features @ coef) - self.log_slope


@dataclass
class Evidence:
    """All that fitting and tuning need of the rows.

    Attributes
    ----------
    observed, levelled : Mean
        Of the rows as they are, and with heaps of tied values levelled for tuning.
    folds : list of (Mean, Mean)
        The levelled training and test rows of each fold; empty for leave-one-out.
    variance : ndarray
        Of the levelled mean of the features.
    rows : float
        How many independent rows the data is worth.
    copies : float
        How many times the usual row occurs.
    """

    observed: Mean
    levelled: Mean
    folds: list[tuple[Mean, Mean]]
    variance: Array
    rows: float
    copies: float


class Point(NamedTuple):
    """The fit at one choice of each part's ``lam``, with its score and that of each fold.

    A fit is not ``sound`` if it is too sharp to integrate, or too rough for its rows to judge.
    """

    lams: Array
    coef: Array
    score: float
    fold_scores: Array
    freedom: Array  # the degrees of freedom of each part
    df: float
    objective: float
    gap: float
    sound: bool


class Criterion:
    """The held-out score as a function of each part's ``lam``.

    A fit can cheat by peaking between nodes, so one that beats the others has its quadrature
    checked, and refined if need be.
    """

    def __init__(self, quadrature: Quadrature, evidence: Evidence, tol: float) -> None:
        self.quadrature, self.evidence, self.tol = quadrature, evidence, tol
        means = [evidence.levelled, *(train for train, _ in evidence.folds)]
        self.solvers = [Silverman(quadrature, mean.features) for mean in means]
        self.span = self.solvers[0].span
        # Folds see through all the optimism but that of a row whose copy is in the training rows.
        self.price = CAUTION * (evidence.copies - bool(evidence.folds))
        self.limited = False  # by rounding, or by the size of the quadrature
        self._least, self._trusted_df = np.inf, 0.0
        self._points: dict[bytes, Point] = {}

    def at(self, lams: Array) -> Point:
        if lams.tobytes() not in self._points:
            self._evaluate(lams, False)
        return self._points[lams.tobytes()]

    def best(self, direction: Array | None = None) -> Point:
        """Scan all the parts together along ``direction``, then let each find its own ``lam``."""
        from scipy.optimize import minimize

        start = self._scan(self.span[2] if direction is None else direction)
        if self.limited or not len(start.lams):
            return start
        deviance, low, high = 2 * self.evidence.rows, self.span[0], self.span[2] * 1e4
        found = [(0.0, start)]

        def relative(step: Array) -> tuple[float, Array]:
            point, slope = self._evaluate(start.lams * np.exp(step), True)
            apart = step - step.mean()
            value = deviance * (point.score - start.score) + _TETHER * apart @ apart
            if not point.sound:
                return 1.0, 0 * step  # worse than the start, so the line search turns back
            found.append((value, point))
            return value, deviance * slope + 2 * _TETHER * apart

        bounds = np.log(np.column_stack([low, high]) / start.lams[:, None])
        bounds = bounds.clip([-_REACH, 0], [0, _REACH])
        options = {
            "gtol": 0.02 if len(bounds) == 1 else 0.1,
            "ftol": 1e-4,
            "maxfun": 30,
            "maxls": 4,
        }
        minimize(relative, 0 * start.lams, jac=True, bounds=bounds, options=options)
        return min(found, key=lambda pair: pair[0])[1]

    def _scan(self, direction: Array) -> Point:
        """Walk down from nearly the free functions alone, since the score can have several dips."""
        small, _, large = self.span
        lams = direction * np.max(10 * large / direction, initial=0)
        best = last = self.at(lams)
        stride, size = _STRIDE, self.quadrature.features.size
        while (lams > 1e3 * small).any() and last.df < 0.9 * (size - 1):
            lams = lams / stride
            point = self.at(lams)
            if not point.sound:
                break
            best = point if point.score < best.score else best
            # A far row has great leverage until the fit can bend enough to reach it.
            bends = point.df > best.df + 8
            if bends and 2 * self.evidence.rows * (point.score - best.score) > _HOPELESS:
                break
            last, stride = point, _STRIDE ** (1 if point.df - last.df > 0.2 else 2)
        return best

    def _evaluate(self, lams: Array, with_slope: bool) -> tuple[Point, Array]:
        """Return a point and, if it is asked for, the gradient of its score in log ``lams``."""
        progress.advance(0)
        evidence = self.evidence
        tol = min(self.tol, max(1e-3 / evidence.rows, 1e-10), 1e-7)
        fit, *fits = (solver.solve(lams, tol) for solver in self.solvers)
        fits, pairs = fits or [fit], evidence.folds or [(evidence.levelled, evidence.levelled)]
        shares = np.array([test.weight for _, test in pairs])
        shares /= shares.sum()
        scores = np.array([test.score(f.coef) for f, (_, test) in zip(fits, pairs, strict=True)])
        slope = np.zeros(len(lams))
        if self.price:
            optimism, change = self._optimism(fit, with_slope)
            scores, slope = scores + self.price * optimism, self.price * change
        if with_slope:
            for share, one, (_, test) in zip(shares, fits, pairs, strict=True):
                slope += share * _through_coef(one, -test.features)
        posterior, score = fit.posterior, float(shares @ scores)
        freedom, gap = (
            posterior.freedom @ posterior.system.members,
            max(f.gap for f in [fit, *fits]),
        )
        sound = gap <= self.tol and freedom.sum() <= evidence.rows / 2
        if sound and score < self._least and (check := self._failed_check(fit)):
            if (finer := self.quadrature.refined(check)).fits_in(_SHARE):
                self.quadrature, self.solvers = finer, [old.on(finer) for old in self.solvers]
                return self._evaluate(lams, with_slope)
            sound, self.limited = False, True
        self.limited |= not gap <= self.tol
        self._least = min(score, self._least) if sound else self._least
        objective = fit.objective - evidence.levelled.log_slope
        point = Point(
            lams, fit.coef, score, scores, freedom, posterior.df - 1, objective, gap, sound
        )
        self._points[lams.tobytes()] = point
        return point, slope

    def _failed_check(self, fit: Optimum) -> Check | None:
        """Return the check of a fit that the quadrature cannot integrate well enough to judge."""
        if fit.posterior.df <= self._trusted_df:
            return None
        check = self.quadrature.check(fit.coef)
        allowed = np.clip(0.3 / self.evidence.rows, 1e-5, 1e-3)
        self._trusted_df = 1.3 * fit.posterior.df + 1 if check.error < allowed / 100 else 0.0
        return check if check.error > allowed else None

    def _optimism(self, fit: Optimum, with_slope: bool) -> tuple[float, Array]:
        """Return trace(H⁻¹ V) and its gradient. H moves with ``lam`` itself and with the fit."""
        posterior, kept = fit.posterior, np.ix_(fit.kept, fit.kept)
        variance = self.evidence.variance if fit.kept.all() else self.evidence.variance[kept]
        trace = float(np.vdot(posterior.inverse, variance))
        if not with_slope:
            return trace, np.zeros(len(posterior.lams))
        sandwich = np.zeros(self.evidence.variance.shape)
        sandwich[kept] = posterior.divide(posterior.divide(variance).T)
        grid = self.quadrature.grid
        tilt = grid.sums(grid.weighted_forms(self.quadrature.masses(fit.coef), sandwich))
        direct = (sandwich.diagonal()[fit.kept] * posterior.ridge) @ posterior.system.members
        return trace, -direct - _through_coef(fit, tilt)


def _through_coef(fit: Optimum, gradient: Array) -> Array:
    """Turn a gradient in the coefficients into one in log ``lams``."""
    change = (fit.divide(gradient) * fit.coef)[fit.kept] * fit.posterior.ridge
    return -change @ fit.posterior.system.members
