"""The square-root lasso's choice of lam, which depends on neither y nor its noise."""

import numpy as np
from scipy.special import ndtri

from hoerl.solvers.problem import Problem
from hoerl.tuning.settings import Settings

_RISK, _MARGIN = 0.05, 1.1


def pivotal_lam(problem: Problem, settings: Settings) -> float:
    """Return a little more than the ``lam`` that keeps pure noise out 19 times in 20.

    For the lasso on standardized columns it is 1.1 Φ⁻¹(1 - 0.05 / 2p) / sqrt(n).
    """
    if settings.grid is not None or settings.bound is not None:
        raise ValueError("tuning='pivotal' gives lam by a formula, so leave lam and bound out.")
    norm, penalty = problem.scaling.norm, problem.regularizer
    if penalty.required.all():
        raise ValueError(
            f"tuning='pivotal' needs a penalty that selects, and {problem.penalty} does not. "
            "Use tuning='cv'."
        )
    total, squares = problem.rows.sum(lambda b: (b.weights.sum(), b.weights @ b.weights))
    count = max(int(np.count_nonzero((norm > 0) & ~penalty.required)), 1)
    noise = _MARGIN * -ndtri(_RISK / (2 * count)) * np.sqrt(squares) / total * norm[:, None]
    return float(penalty.entry(np.array([noise, -noise])).max())
