"""Seeded synthetic data that jobs share."""

import numpy as np
from scipy import sparse


def correlated(rng, n, p, r=0.0):
    """Standard normal columns in C order; neighbours correlate at `r`."""
    X = rng.standard_normal((n, p))
    if r:
        from scipy.signal import lfilter

        innovation = np.sqrt(1 - r * r)
        X[:, 0] /= innovation
        X = lfilter([innovation], [1, -r], X, axis=1)
    return X


def signal(rng, X, active):
    """A linear function of `active` columns taken at random, with mean 0 and variance 1."""
    p = X.shape[1]
    coef = np.zeros(p)
    coef[rng.choice(p, min(active, p), replace=False)] = rng.standard_normal(min(active, p))
    f = X @ coef
    return (f - f.mean()) / f.std()


def column_scales(X):
    """Standard deviations with divisor n, in float64; 1 for a constant column."""
    if sparse.issparse(X):
        variance = np.asarray(X.power(2).mean(0) - np.square(X.mean(0))).ravel()
    else:
        variance = X.var(0, dtype=np.float64)
    return np.sqrt(np.where(variance > 0, variance, 1))


def lam_grid(X, y, l1_ratio=1.0, size=100):
    """glmnet's default grid, for any loss whose null gradient is y less its mean."""
    n, p = X.shape
    largest = np.abs(X.T @ (y - y.mean()) / column_scales(X)).max() / (n * l1_ratio)
    return largest * np.geomspace(1, 1e-2 if n < p else 1e-4, size)


def fold_labels(rng, n, folds=10):
    """A fold for each row, counted from 0."""
    return rng.permutation(n) % folds
