"""Unpenalized fits on the features that each point of a path has selected."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.parallel import checkpoint
from hoerl.penalties.base import Layout
from hoerl.penalties.elastic import Ridge
from hoerl.penalties.separable import Separable, is_bounded
from hoerl.solvers import table
from hoerl.solvers.active_set import Factor
from hoerl.solvers.least_squares import is_tall
from hoerl.solvers.problem import Problem, Solution, relative
from hoerl.solvers.quadratic import Quadratic
from hoerl.solvers.working_features import WorkingFeatures

_LARGEST_GRAM = 8000


def refitted(problem: Problem, path: Solution, tol: float, fits: int) -> tuple[Solution, Array]:
    """Return the refitted path, and where a refit exists; elsewhere the penalized fit stands.

    The objective stays that of the selection, and the gap covers both steps. ``fits`` problems
    share the rows.
    """
    squares = problem.loss.kind in ("quadratic", "root")
    if squares and _bounds(problem) is None and len(path.trimmed().columns) <= _LARGEST_GRAM:
        return _least_squares(problem, path, fits), np.ones(len(path.lam), dtype=bool)
    path = replace(
        path, **{k: getattr(path, k).copy() for k in ("coef", "intercept", "loss", "gap", "df")}
    )
    exists, separating = np.ones(len(path.lam), dtype=bool), 0
    for support, places in _supports(path):
        # Refits that diverge are slow, and more features only make them diverge again.
        fit = None if separating > 1 else _unpenalized(problem, path.columns[support], tol)
        if fit is None:
            exists[places], separating = False, separating + 1
            continue
        path.coef[places], path.intercept[places] = 0.0, fit.intercept
        path.coef[places, support] = fit.coef_on(np.arange(support.sum()))
        path.loss[places], path.df[places] = fit.loss, fit.df
        path.gap[places] = np.maximum(path.gap[places], fit.gap)
    return path, exists


def _supports(path: Solution) -> Iterator[tuple[Array, slice]]:
    """Yield the mask of selected features for each run of fits that share a non-empty one."""
    selected = np.asarray(path.coef.any(axis=2))
    starts = np.flatnonzero(np.r_[True, (selected[1:] != selected[:-1]).any(axis=1), True])
    for start, stop in pairwise(starts):
        checkpoint()
        if selected[start].any():
            yield selected[start], slice(start, stop)


def _bounds(problem: Problem) -> Array | None:
    """Return the lower and upper bounds in the units of the design, which a refit keeps."""
    penalty = problem.regularizer
    if not (isinstance(penalty, Separable) and is_bounded(penalty)):
        return None
    return np.array([penalty.lower, penalty.upper]) / problem.scaling.scale


def _least_squares(problem: Problem, path: Solution, fits: int) -> Solution:
    """Refit with one Cholesky factor, which gains and loses features as the path does."""
    if is_tall(problem.rows, fits) and len(path.columns) == problem.features:
        quadratic = Quadratic.least_squares(problem.moments, problem.scaling, problem.fit_intercept)
    else:
        path = path.trimmed()
        quadratic = WorkingFeatures(problem).quadratic(path.columns)
    gram, coef = quadratic.hessian.block(np.arange(len(path.columns))), np.zeros(path.coef.shape)
    factor, df = Factor(gram), np.zeros(len(path.lam))
    for support, places in _supports(path):
        for k, linear in enumerate(quadratic.linear.T):
            first = factor.solve(support, linear)
            coef[places, :, k] = first + factor.solve(support, linear - gram @ first)
        df[places] = min(factor.rank, problem.spread.count - problem.fit_intercept)
    free = Separable.unbounded(*np.zeros((2, len(gram))))
    descent = quadratic.descent(coef) * path.coef.any(axis=2, keepdims=True)
    loss, gap = quadratic.certify(free, coef, 0 * path.lam, descent)
    coef, intercept = problem.unscaled(path.columns, coef, problem.target_center)
    loss = np.sqrt(2 * loss) if problem.loss.kind == "root" else loss
    gap = np.maximum(path.gap, relative(np.minimum(gap, loss), quadratic.constant))
    return replace(path, coef=coef, intercept=intercept, loss=loss, gap=gap, df=df)


def _unpenalized(problem: Problem, columns: Array, tol: float) -> Solution | None:
    """Return the fit on some features, or None if they separate the rows."""
    bounds = _bounds(problem)
    lower, upper = (None, None) if bounds is None else bounds[:, columns]
    few = replace(
        problem,
        rows=problem.rows.with_design(lambda design: design.take(columns)),
        penalty=Ridge(lower=lower, upper=upper),
        layout=Layout(np.arange(len(columns))),
        standardize=True,
    )
    try:
        return table.choose(few).start([few], tol).solve(np.zeros(1))[0]
    except ValueError:  # the rows passed every other check when the features were selected
        return None
