"""Regression data, and independent solutions of penalized least squares."""

import cvxpy as cp
import numpy as np


def regression(n, p, seed=0, correlation=0.5, noise=0.5):
    """Correlated columns in unequal units, of which the first few matter."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    for j in range(1, p):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    y = X[:, :5] @ rng.uniform(1, 2, min(p, 5)) + noise * rng.standard_normal(n) + 3
    return X * rng.uniform(0.5, 3, p) + rng.standard_normal(p), y


def spread(X, weights=None):
    centred = X - np.average(X, axis=0, weights=weights)
    return np.sqrt(np.average(centred**2, axis=0, weights=weights))


class Elastic:
    """The elastic-net objective, written out from its definition."""

    def __init__(self, X, y, lam, l1_ratio, weights=None, factors=1.0, standardize=True):
        self.X, self.y, self.lam, self.l1_ratio = X, y, lam, l1_ratio
        self.w = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
        self.scale = spread(X, self.w) if standardize else np.ones(X.shape[1])
        self.factors = np.broadcast_to(factors, X.shape[1])
        self.null = self.w @ (y - self.w @ y) ** 2 / 2

    def expression(self, coef, intercept):
        b = cp.multiply(self.scale, coef)
        size = self.l1_ratio * cp.abs(b) + (1 - self.l1_ratio) * cp.square(b) / 2
        loss = self.w @ cp.square(self.y - self.X @ coef - intercept) / 2
        return loss + self.lam * (self.factors @ size)

    def value(self, coef, intercept):
        return self.expression(coef, intercept).value

    def minimum(self, lower=None, upper=None, fit_intercept=True):
        coef = cp.Variable(self.X.shape[1])
        box = [coef >= lower] * (lower is not None) + [coef <= upper] * (upper is not None)
        objective = self.expression(coef, cp.Variable() if fit_intercept else 0.0)
        tolerances = {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}
        return cp.Problem(cp.Minimize(objective), box).solve(cp.CLARABEL, **tolerances)


def kkt_violation(X, y, path, l1_ratio=1.0):
    """The largest failure of the optimality conditions along a path, relative to lam."""
    X = X.toarray() if hasattr(X, "toarray") else X
    scale = np.where(spread(X) > 0, spread(X), 1)
    lam, b = path.lam[:, None], path.coef * scale
    pull = (y - path.coef @ X.T - path.intercept[:, None]) @ X / scale / len(y)
    pull = pull / lam - (1 - l1_ratio) * b
    return np.where(b != 0, abs(pull - l1_ratio * np.sign(b)), abs(pull) - l1_ratio).max()
