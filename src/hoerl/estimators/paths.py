"""A path without tuning."""

from dataclasses import replace
from typing import Any

from hoerl.core import parallel
from hoerl.core.grammar import resolve
from hoerl.core.progress import showing
from hoerl.estimators.reading import Reading
from hoerl.losses import Loss
from hoerl.penalties import Penalty
from hoerl.spaces.choice import fit_model, resolve_kernel, warn_if_uncertified
from hoerl.tuning.path import Path
from hoerl.tuning.settings import Settings


def path(
    X: Any,
    y: Any,
    loss: Any = "squared",
    penalty: Any = "ridge",
    kernel: Any = None,
    *,
    lam: Any = "auto",
    sample_weight: Any = None,
    offset: Any = None,
    refit: bool = False,
    standardize: bool = True,
    fit_intercept: bool = True,
    solver: str = "auto",
    tol: float = 1e-6,
    n_jobs: int | None = None,
    progress: bool | str = "auto",
) -> Path:
    """Minimize mean loss + lam * penalty at each value of a grid of ``lam``, without tuning.

    Parameters
    ----------
    X, y, sample_weight, offset
        As for `Regressor.fit`.
    lam : "auto", float or sequence of float
        The grid, which is solved in full, in decreasing order. "auto" is 100 values.
    loss, penalty, kernel, refit, standardize, fit_intercept, solver, tol, n_jobs, progress
        As for `Regressor`.

    Returns
    -------
    Path
    """
    kernel = resolve_kernel(kernel)
    settings = Settings(
        resolve(penalty, Penalty),
        kernel,
        lam=lam,
        refit=refit,
        standardize=standardize,
        fit_intercept=fit_intercept,
        solver=solver,
        tol=tol,
        tuned=False,
    )
    with parallel.using(n_jobs), showing(progress):
        sample = Reading(resolve(loss, Loss), kernel).sample(X, y, sample_weight, offset)
        fit = fit_model(sample, replace(settings, given_rows=sample.given_rows))
    warn_if_uncertified(fit.worst_gap, fit.worst_gap, tol)
    return fit.path
