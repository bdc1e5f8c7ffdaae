"""Scores that need no held-out rows."""

import numpy as np
from scipy.special import gammaln

from hoerl.core.arrays import Array
from hoerl.losses.smooth import DifferentiableLoss
from hoerl.solvers.problem import Problem

_TINY = 1e-300


def gcv(loss: Array, df: Array, n: int) -> Array:
    """Return generalized cross-validation from half the mean squared residual."""
    left = 1 - df / n
    return np.where(left > 1e-6, 2 * loss / np.maximum(left, 1e-6) ** 2, np.inf)


def reml(objective: Array, log_determinant: Array, n: int, free: int, outputs: int = 1) -> Array:
    """Return minus twice the restricted log-likelihood (noise profiled), up to a constant."""
    return outputs * ((n - free) * np.log(objective + _TINY) + log_determinant)


def misfit(problem: Problem, mean_loss: Array) -> Array:
    """Return minus twice the log-likelihood. An unknown scale is profiled out."""
    loss, n = problem.loss, problem.rows.shape[0]
    if isinstance(loss, DifferentiableLoss):
        if loss.known_scale:
            return 2 * n * mean_loss
        least, weight = problem.rows.sum(
            lambda block: (loss.total_saturated(block.y, block.weights), block.weights.sum())
        )
        mean_loss = np.maximum(mean_loss - least / weight, 0)
    return n * np.log(2 * mean_loss + _TINY) * (1 if loss.kind in ("quadratic", "smooth") else 2)


def information(criterion: str, misfit: Array, df: Array, shape: tuple[int, int]) -> Array:
    """Return AIC, BIC or EBIC (with gamma = 1).

    Where the features could interpolate the rows, the likelihood is unbounded and no criterion
    holds near there, so fits with more than n / 2 degrees of freedom are ruled out.
    """
    n, p = shape
    score = misfit + df * (2 if criterion == "aic" else np.log(n))
    if criterion == "ebic":
        used = np.minimum(df, p / 2)  # the count of models must not fall again
        score = score + 2 * (gammaln(p + 1) - gammaln(used + 1) - gammaln(p - used + 1))
    return np.where((p >= n / 2) & (df > max(n / 2, df.min())), np.inf, score)
