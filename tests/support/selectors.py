"""Independent solutions of best subsets, the Dantzig selector and the generalized lasso."""

import itertools
import math

import cvxpy as cp
import numpy as np
from scipy.optimize import linprog
from support.linear import regression, spread

DESIGNS = ("plain", "correlated", "wide", "binary", "collinear", "units")


def awkward(kind, p, seed):
    """Regression data of a kind that makes solutions ill conditioned, tied or not unique."""
    rng = np.random.default_rng(seed)
    n = max(p // 2, 3) if kind == "wide" else 3 * p
    X, y = regression(n, p, seed, 0.995 if kind == "correlated" else 0.3, noise=2)
    if kind == "binary":
        X, y = (rng.random((n, p)) < 0.4).astype(float), y.round()
    if kind == "collinear":
        X[:, 1], X[:, 3], X[:, -1] = -2 * X[:, 0], X[:, 0] + X[:, 2], 7.0
    if kind == "units":
        X = X * 10 ** rng.uniform(-2, 2, p)
    return X, y


def squared_error(X, y, weights=None):
    """The mean squared residual of least squares with an intercept."""
    w = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    scale = spread(X, w)
    Z = ((X - w @ X) * np.sqrt(w)[:, None])[:, scale > 1e-12] / scale[scale > 1e-12]
    target = (y - w @ y) * np.sqrt(w)
    return np.sum((target - Z @ np.linalg.lstsq(Z, target, rcond=1e-9)[0]) ** 2)


def brute_force(units, y, size, forced=(), weights=None):
    """The least error among models of ``size`` units, each a matrix of columns."""
    models = (m for m in itertools.combinations(range(len(units)), size) if set(forced) <= set(m))
    none = np.empty((len(y), 0))
    return min(squared_error(np.hstack([none, *(units[u] for u in m)]), y, weights) for m in models)


def dantzig_norm(Z, y, lam):
    """The least ‖b‖₁ for which ‖Z'(y - Z b) / n‖∞ ≤ lam."""
    gram, cross = Z.T @ Z / len(y), Z.T @ y / len(y)
    both = np.hstack([gram, -gram])
    limits = np.r_[lam + cross, lam - cross]
    return linprog(np.ones(both.shape[1]), np.vstack([both, -both]), limits).fun


def divided_differences(x, order):
    """The trend filter's D on increasing, distinct points."""
    D = np.eye(len(x))
    for span in range(1, order + 1):
        D = np.diff(D, axis=0) / (x[span:] - x[:-span])[:, None]
    return math.factorial(order) * np.diff(D, axis=0)


def minimum(objective):
    """Minimize a CVXPY expression."""
    tolerances = {"tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10, "tol_feas": 1e-10}
    problem = cp.Problem(cp.Minimize(objective))
    problem.solve(cp.CLARABEL, **tolerances)
    return objective.value
