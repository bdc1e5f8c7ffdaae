"""Objectives with the lasso's relatives, written out from their definitions for CVXPY."""

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from support.linear import spread

from hoerl.penalties import Proximal

LOSSES = {
    "squared": lambda y, f, w: w @ cp.sum(cp.square(y - f), axis=1) / 2,
    "sqrt": lambda y, f, w: cp.norm(cp.multiply(np.sqrt(w), (y - f)[:, 0])),
    "huber(delta=1)": lambda y, f, w: w @ cp.huber(y - f, 1)[:, 0] / 2,
    "poisson": lambda y, f, w: w @ (cp.exp(f) - cp.multiply(y, f))[:, 0],
    "logistic": lambda y, f, w: w @ cp.logistic(-cp.multiply(2 * y - 1, f))[:, 0],
    "quantile(tau=0.7)": lambda y, f, w: w @ cp.maximum(0.7 * (y - f), 0.3 * (f - y))[:, 0],
    "hinge": lambda y, f, w: w @ cp.pos(1 - cp.multiply(2 * y - 1, f))[:, 0],
}
SOFT = Proximal(lambda b: np.abs(b).sum(), lambda v, step: v - np.clip(v, -step, step))


def response(loss, y):
    """Turn a continuous response into one that suits the loss."""
    z = (y - y.mean()) / y.std()
    if loss == "poisson":
        return np.random.default_rng(0).poisson(np.exp(z / 2 + 1)).astype(float)
    if loss in ("logistic", "hinge"):
        return (z + np.random.default_rng(0).logistic(size=len(y)) / 2 > 0).astype(float)
    return y


def lasso(b):
    return cp.sum(cp.norm(b, 2, axis=1))


def group_lasso(groups, l1_ratio=0.0, weights=None):
    members = [np.flatnonzero(np.equal(groups, label)) for label in np.unique(groups)]
    factors = np.ones(len(members)) if weights is None else weights

    def term(b):
        return (1 - l1_ratio) * np.sqrt(b.shape[0]) * cp.norm(b, "fro") + l1_ratio * lasso(b)

    return lambda b: sum(w * term(b[rows]) for w, rows in zip(factors, members, strict=True))


@dataclass
class Objective:
    """The mean loss plus ``lam`` times a function of the standardized (p, K) coefficients."""

    X: Any
    y: Any
    loss: str
    penalty: Any
    lam: float
    weights: Any = None

    def expression(self, coef, intercept):
        n = len(self.X)
        w = np.full(n, 1 / n) if self.weights is None else self.weights / self.weights.sum()
        f = self.X @ coef + np.ones((n, 1)) @ intercept
        size = self.penalty(cp.multiply(spread(self.X, w)[:, None], coef))
        return LOSSES[self.loss](self.y.reshape(n, -1), f, w) + self.lam * size

    def value(self, coef, intercept):
        coef, intercept = np.atleast_2d(coef).T, np.reshape(intercept, (1, -1))
        return float(self.expression(cp.Constant(coef), cp.Constant(intercept)).value)

    def minimum(self):
        outputs = self.y.size // len(self.y)
        unknowns = cp.Variable((self.X.shape[1], outputs)), cp.Variable((1, outputs))
        return cp.Problem(cp.Minimize(self.expression(*unknowns))).solve(cp.CLARABEL)

    def excess(self, model):
        """How far a fitted model is above the minimum, relatively."""
        least = self.minimum()
        return (self.value(model.coef_, model.intercept_) - least) / abs(least)
