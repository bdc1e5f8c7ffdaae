"""Measures of a contender's output, in plain NumPy that shares nothing with hoerl."""

import numpy as np
from scipy import sparse

from benchmarks.data import column_scales


def held_out_error(data, output):
    """Mean squared error of the output's `prediction` against the data's `y_test`."""
    return {"test error": np.mean((np.ravel(output["prediction"]) - data["y_test"]) ** 2)}


def elastic_net_gap(X, y, lam, coef, intercept, l1_ratio):
    """The largest relative duality gap of least-squares fits penalized on the standardized scale.

    `coef` has a row for each `lam`, on the scale of X. The dual point is the centred residual,
    either as it is or shrunk until the L1 part alone makes it feasible, whichever is better.
    """
    X, y, lam = X.astype(float, copy=False), y.astype(float), np.atleast_1d(lam)
    coef = coef.toarray() if sparse.issparse(coef) else np.atleast_2d(coef)
    if len(coef) != len(lam):
        return np.inf  # the path was cut short
    n, scales = len(y), column_scales(X)
    l1, l2, b = lam * l1_ratio, lam * (1 - l1_ratio), coef * scales
    residual = y[:, None] - X @ coef.T
    residual -= np.ravel(intercept)
    primal = np.einsum("il,il->l", residual, residual) / (2 * n)
    primal += l1 * np.abs(b).sum(1) + l2 * (b * b).sum(1) / 2

    residual -= residual.mean(0)
    correlation = np.abs(X.T @ residual).T / (n * scales)
    linear, square = y @ residual / n, np.einsum("il,il->l", residual, residual) / (2 * n)
    shrink = np.minimum(1, l1 / correlation.max(1))
    dual = shrink * linear - shrink**2 * square
    if l1_ratio < 1:
        excess = np.maximum(correlation - l1[:, None], 0)
        dual = np.maximum(dual, linear - square - (excess * excess).sum(1) / (2 * l2))
    return max((primal - dual).max(), 0) / (y.var() / 2)
