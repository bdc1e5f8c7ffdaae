"""Choosing several smoothing parameters at once, on a quadratic model of the loss.

The search runs over rho = log(lam). Every derivative in rho comes from the coefficients and the
inverse of the penalized curvature, and so costs nothing in the rows.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hoerl.core.arrays import Array
from hoerl.solvers.smoothing.chain import ChainSystem
from hoerl.solvers.smoothing.newton import Chooser
from hoerl.solvers.smoothing.systems import DensePosterior, DenseSystem, Posterior, System

CRITERIA = ("reml", "gcv", "aic", "bic")

_STIFFEST = 1e6  # times the large lam of a system's span
_LONGEST_STEP = 5.0
_FLAT = 1e-4  # the slope of a deviance in rho that is not worth another step
_POOLED_KNOTS = 2000


def criterion(method: str, posterior: Posterior) -> float:
    """Return a criterion of a fit: less is better, and differences count as those of a deviance."""
    system = posterior.system
    if method != "reml":
        return _by_df(method, posterior)[0]
    value = len(posterior.explained) * posterior.log_determinant
    if system.scale is None:
        return value + _residual_df(system) * float(np.log(posterior.minimum).sum())
    return value + float(posterior.minimum[0]) / system.scale


def chooser(method: str) -> Chooser:
    """Return the choice of each part's smoothing by a criterion."""

    def choose(system: System, last: Posterior | None) -> Posterior:
        if isinstance(system, ChainSystem):
            return _along_one(method, system, None if last is None else last.lams[0])
        assert isinstance(system, DenseSystem)
        if not system.parts or method == "reml":
            return _by_reml(system, last)
        start = _by_reml(system, None) if last is None else last
        return descended(system, start.lams, lambda lams: _with_slope(method, system.solve(lams)))

    return choose


def by_folds(whole: Posterior, folds: Sequence[tuple[DenseSystem, DenseSystem]]) -> Array:
    """Return the ``lams`` that minimize the misfit on held-out rows, from (train, test) systems."""
    shares = [train.rows / whole.system.rows for train, _ in folds]

    def held_out(lams: Array) -> tuple[float, Array]:
        total, slope = 0.0, np.zeros(len(lams))
        for (train, test), share in zip(folds, shares, strict=True):
            fit = train.solve(lams * share)
            gradient = test.gram @ fit.coef - test.linear
            total += np.sum((gradient - test.linear) * fit.coef / whole.scale)
            change = fit.divide(gradient) * fit.coef @ (1 / whole.scale)
            slope -= 2 * (change * fit.ridge) @ train.members
        return total, slope

    return descended(whole.system, whole.lams, held_out).lams


def _residual_df(system: System) -> int:
    return max(system.rows - system.free, 1)


def _by_df(method: str, posterior: Posterior) -> tuple[float, Array, float]:
    """Return GCV, AIC or BIC, and its derivatives in the misfits and in the degrees of freedom."""
    system, misfit, df = posterior.system, posterior.misfit, posterior.df
    n, responses = system.rows, len(misfit)
    if method == "gcv" or system.scale is None:
        value, slopes = n * float(np.log(misfit).sum()), n / misfit
    else:
        value, slopes = float(misfit[0]) / system.scale, np.array([1 / system.scale])
    if method == "gcv":
        spare = max(1 - df / n, 1e-3)
        return value - 2 * n * responses * np.log(spare), slopes, 2 * responses / spare
    # As the fit nears interpolation its likelihood is unbounded, and the criteria no longer hold.
    price, beyond = (2 if method == "aic" else np.log(n)), max(df - max(n / 2, system.free), 0)
    return value + responses * (price * df + beyond**2), slopes, responses * (price + 2 * beyond)


def _with_slope(method: str, posterior: DensePosterior) -> tuple[float, Array]:
    value, per_misfit, per_df = _by_df(method, posterior)
    members, pull = posterior.system.members, posterior.coef * posterior.ridge[:, None]
    misfit = 2 * (pull * posterior.divide(pull)) @ per_misfit @ members
    df = posterior.overlaps().sum(axis=1) - (1 - posterior.freedom) @ members
    return value, misfit + per_df * df


def bounds(system: System) -> tuple[Array, Array, Array]:
    """Return the least rho of each part, one to start from, and the greatest."""
    small, middling, large = np.log(np.maximum(system.span(), 1e-290))
    return small, middling, large + np.log(_STIFFEST)


def descended(
    system: DenseSystem, start: Array, evaluate: Callable[[Array], tuple[float, Array]]
) -> Posterior:
    """Solve at the ``lams`` that minimize a function, which also gives its slope in rho."""
    from scipy.optimize import minimize

    low, _, high = bounds(system)
    rho = np.clip(np.log(start), low, high - np.log(_STIFFEST))  # off the plateau of stiff fits
    base = evaluate(np.exp(rho))[0]

    def relative(step: Array) -> tuple[float, Array]:
        value, slope = evaluate(np.exp(rho + step))
        return value - base, slope

    box = np.column_stack([low - rho, high - rho])
    options = {"gtol": _FLAT, "ftol": 1e-9, "maxiter": 200}
    found = minimize(relative, 0 * rho, jac=True, method="L-BFGS-B", bounds=box, options=options)
    return system.solve(np.exp(rho + found.x))


def _tilted(method: str, posterior: Any) -> float:
    """Add to REML what the log determinant gains as the fit changes the curvature of the loss."""
    tilt, value = posterior.system.tilt, criterion(method, posterior)
    if tilt is None or method != "reml":
        return value
    return value + float(np.vdot(tilt, getattr(posterior, "values", posterior.coef)))


def _reml_slopes(posterior: DensePosterior) -> tuple[Array, Array, Array]:
    """Return the gradient of REML as a rise less a fall, both positive, and its Hessian."""
    system, responses = posterior.system, len(posterior.explained)
    members, ridge = system.members, posterior.ridge[:, None]
    scales = posterior.minimum / _residual_df(system) if system.scale is None else posterior.scale
    coef = posterior.coef / np.sqrt(scales)
    sizes = members.T @ (ridge * coef**2)
    rise, fall = sizes.sum(axis=1), responses * posterior.freedom @ members
    shrunk = (1 - posterior.freedom) @ members
    hessian = np.diag(rise + responses * shrunk) - responses * posterior.overlaps()
    for pull in (ridge * coef).T:
        spread = members * pull[:, None]
        hessian -= 2 * spread.T @ posterior.divide(spread)
    if system.scale is None:
        hessian -= sizes @ sizes.T / _residual_df(system)
    if system.tilt is not None:
        moved = -(posterior.divide(system.tilt) * posterior.coef)[:, 0] * posterior.ridge @ members
        rise, fall = rise + np.maximum(moved, 0), fall - np.minimum(moved, 0)
    return rise + 1e-300, fall + 1e-300, hessian


def _by_reml(system: DenseSystem, last: Posterior | None) -> Posterior:
    """Take Fellner-Schall steps while far from the optimum, then Newton's."""
    low, middling, high = bounds(system)
    rho = middling if last is None else np.clip(np.log(last.lams), low, high - np.log(1e4))
    posterior = system.solve(np.exp(rho))
    value = _tilted("reml", posterior)
    for iteration in range(100 if system.parts else 0):
        rise, fall, hessian = _reml_slopes(posterior)
        gradient, balance = rise - fall, np.log(fall) - np.log(rise)
        at_bound = np.where(gradient > 0, rho <= low, rho >= high)
        moving = ~at_bound & (np.abs(gradient) > _FLAT / 10)
        if not (np.abs(gradient[moving]) > _FLAT).any():
            break
        step = np.where(moving, balance, 0.0)
        if last is not None or iteration >= 2:
            step[moving] = _newton_step(gradient[moving], hessian[np.ix_(moving, moving)])
        # Where a part has all but vanished, REML is exponential in rho and Newton's steps are 1.
        vanishing = moving & (fall < 0.1) & (step > 0.7)
        bold = np.where(vanishing, _LONGEST_STEP, step)
        steps = [bold] * bool(vanishing.any()) + [step / 3**k for k in range(8)]
        for step in steps:
            trial_rho = np.clip(rho + step.clip(-_LONGEST_STEP, _LONGEST_STEP), low, high)
            trial = system.solve(np.exp(trial_rho))
            if (trial_value := _tilted("reml", trial)) < value + 1e-12 * abs(system.rows):
                break
        else:
            break
        if trial_value > value and np.abs(step).max() < 1e-2:  # only rounding is left
            return trial
        rho, posterior, value = trial_rho, trial, trial_value
    return posterior


def _newton_step(gradient: Array, hessian: Array) -> Array:
    """Return a descent step, with negative curvatures reflected."""
    unit = 1 / np.sqrt(np.abs(hessian.diagonal()) + np.abs(gradient))
    values, vectors = np.linalg.eigh(hessian * unit * unit[:, None])
    step = -unit * (vectors @ (vectors.T @ (unit * gradient) / np.maximum(np.abs(values), 1e-3)))
    return step / max(1.0, np.abs(step).max() / _LONGEST_STEP)


def _along_one(method: str, system: ChainSystem, start: float | None) -> Posterior:
    """Search for one smoothing parameter without derivatives."""
    from scipy.optimize import minimize_scalar

    (low,), _, (high,) = bounds(system)
    values: dict[float, float] = {}

    def at(rho: float) -> float:
        if rho not in values:
            values[rho] = np.nan_to_num(_tilted(method, system.solve(np.exp([rho]))), nan=np.inf)
        return values[rho]

    stride = 0.5
    if start is None and len(system.knots) > 4 * _POOLED_KNOTS:
        start = _along_one(method, system.pooled(_POOLED_KNOTS), None).lams[0]
    if start is None:
        stride = 1.0 * system.order
        rho = min(np.arange(high - np.log(1e4), low + np.log(1e4), -stride), key=at)
    else:
        rho = float(np.clip(np.log(start), low, high))
    for direction in (stride, -stride):
        while low <= rho + direction <= high and at(rho + direction) < at(rho):
            rho += direction
    options = {"xatol": 1e-3}
    found = minimize_scalar(lambda d: at(rho + d), bounds=(-stride, stride), options=options)
    return system.solve(np.exp([rho + found.x]))
