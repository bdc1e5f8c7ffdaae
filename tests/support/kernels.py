"""Data and closed forms for kernel machines, in plain NumPy."""

import numpy as np
from scipy.spatial.distance import cdist

GAUSSIAN = "gaussian(bandwidth=1.5)"


def surface(n, p=3, seed=0, noise=0.3):
    """Columns in different units, and a smooth function of them in noise."""
    rng = np.random.default_rng(seed)
    Z = rng.standard_normal((n, p))
    y = np.sin(2 * Z[:, 0]) + Z[:, -1] ** 2 / 2 + noise * rng.standard_normal(n)
    return Z * 10.0 ** np.arange(p) + 5, y


def gaussian_gram(new, X, bandwidth=1.5, weights=None):
    """The Gram matrix of new rows against X, on the standardized scale of X."""
    spread = np.sqrt(np.average((X - np.average(X, 0, weights)) ** 2, 0, weights))
    return np.exp(-cdist(new / spread, X / spread, "sqeuclidean") / (2 * bandwidth**2))


def kernel_ridge(gram, y, lam, weights=None):
    """Return the dual coefficients and the intercept, from the bordered system."""
    n = len(y)
    shares = np.full(n, 1 / n) if weights is None else weights / weights.sum()
    system = np.block([[gram + np.diag(lam / shares), np.ones((n, 1))], [np.ones(n), 0]])
    solution = np.linalg.solve(system, np.concatenate([y, np.zeros_like(y[:1])]))
    return solution[:-1], solution[-1]
