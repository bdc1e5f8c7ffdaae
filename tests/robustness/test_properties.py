"""What holds for any loss, space and penalty, on random combinations of them."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import xlogy
from support import penalties
from support.kernels import gaussian_gram
from support.linear import spread
from support.models import Model, values

from hoerl import Classifier, Regressor
from hoerl.penalties import Generalized, GroupLasso

GROUPS, DIFFERENCES = [0, 1, 0, 2], np.diff(np.eye(4), axis=0)
CLASSIFYING = ("logistic", "hinge", "squared_hinge", "exponential")
KINKED = ("quantile(tau=0.7)", "hinge")


def partial_likelihood(y, f, w):
    events = np.flatnonzero(y[:, 1])
    return sum(w[i] * (cp.log_sum_exp(f[y[:, 0] >= y[i, 0], 0]) - f[i, 0]) for i in events)


LOSSES = penalties.LOSSES | {
    "gamma": lambda y, f, w: w @ (cp.multiply(y, cp.exp(-f)) + f)[:, 0],
    "squared_hinge": lambda y, f, w: w @ cp.square(cp.pos(1 - cp.multiply(2 * y - 1, f)))[:, 0],
    "exponential": lambda y, f, w: w @ cp.exp(-cp.multiply(2 * y - 1, f))[:, 0],
    "cox": partial_likelihood,
}
SATURATED = {"poisson": lambda y: y - xlogy(y, y), "gamma": lambda y: 1 + np.log(y)}
PENALTIES = {
    "ridge": ("ridge", lambda b: cp.sum_squares(b) / 2),
    "lasso": ("lasso", cp.norm1),
    "free": ("lasso(weights=[1, 0, 2, 1])", lambda b: [1, 0, 2, 1] @ cp.abs(b)[:, 0]),
    "net": ("elastic_net(l1_ratio=0.5)", lambda b: cp.norm1(b) / 2 + cp.sum_squares(b) / 4),
    "group": (GroupLasso(GROUPS, l1_ratio=0.3), penalties.group_lasso(GROUPS, 0.3)),
    "fused": (Generalized(DIFFERENCES), lambda b: cp.norm1(DIFFERENCES @ b)),
}
KERNELS = {"linear": None, "kernel": "gaussian(bandwidth=1)", "spline": "spline(0)"}
COMBINATIONS = [
    (loss, space, penalty)
    for space in KERNELS
    for loss in LOSSES
    for penalty in (PENALTIES if space == "linear" else ["ridge"])
    if not (penalty == "fused" and loss in (*KINKED, "sqrt"))
    and (loss, space) != ("sqrt", "spline")
]


def roughness_root(x):
    """Return A such that |A f|² integrates the squared curvature of f's natural spline."""
    order = np.argsort(x)
    steps = np.diff(x[order]) / np.ptp(x)
    bends = np.diff(np.diff(np.eye(len(x))[order], axis=0) / steps[:, None], axis=0)
    beside = np.diag(steps[1:-1], 1) / 6
    gram = np.diag(steps[1:] + steps[:-1]) / 3 + beside + beside.T
    return np.linalg.solve(np.linalg.cholesky(gram), bends)


@dataclass
class Case:
    """A model with its rows."""

    loss: str
    space: str
    penalty: str
    lam: float
    seed: int
    n: int

    def __post_init__(self):
        kind = Classifier if self.loss in CLASSIFYING else Regressor
        estimator = kind(self.loss, PENALTIES[self.penalty][0], KERNELS[self.space])
        self.model = Model(estimator, {"lam": self.lam})
        rng, n = np.random.default_rng(self.seed), self.n
        X = rng.standard_normal((n, 4)) + rng.uniform(0, 2) * rng.standard_normal((n, 1))
        X[:, 0] = (rng.permutation(n) + rng.uniform(0, 0.7, n)) * 3 / n - 1.5
        self.y = self.model.response(np.sin(2 * X[:, 0]) + X[:, 1] / 3, rng)
        self.X = X * 10 ** rng.uniform(-1, 1, 4) + rng.standard_normal(4)
        # A weighted Cox model counts a row's copies as ties.
        self.counts = np.ones(n, int) if self.loss == "cox" else rng.integers(1, 4, n)
        self.shares = self.counts / self.counts.sum()

    def features(self):
        """Return the penalized features and the free ones, from their definitions."""
        X, ones = self.X, np.ones((self.n, 1))
        if self.space == "linear":
            return X / spread(X, self.shares), ones
        if self.space == "kernel":
            return np.linalg.cholesky(gaussian_gram(X, X, 1.0, self.shares)), ones
        return np.linalg.pinv(roughness_root(X[:, 0])), np.hstack([ones, X[:, :1]])

    def function(self, fit):
        f = values(fit, self.X)
        return np.log(f) if self.loss in ("poisson", "gamma", "cox") else f

    def mean_loss(self, f):
        return LOSSES[self.loss](self.y.reshape(self.n, -1), f, self.shares)

    def objective(self, f, b):
        return self.mean_loss(f) + self.lam * PENALTIES[self.penalty][1](b)

    def value(self, fit):
        f = self.function(fit)
        if self.space == "linear":
            b = fit.coef_.ravel() * spread(self.X, self.shares)
        elif self.space == "kernel":
            b = np.linalg.solve(self.features()[0], f - fit.intercept_)
        else:
            b = roughness_root(self.X[:, 0]) @ f
        return self.objective(cp.Constant(f[:, None]), cp.Constant(b[:, None])).value

    def minimum(self):
        penalized, free = self.features()
        b, c = cp.Variable((penalized.shape[1], 1)), cp.Variable((free.shape[1], 1))
        return least(self.objective(penalized @ b + free @ c, b))

    def null(self):
        saturated = self.shares @ SATURATED[self.loss](self.y) if self.loss in SATURATED else 0
        return least(self.mean_loss(np.ones((self.n, 1)) @ cp.Variable((1, 1)))) - saturated


def least(expression):
    cp.Problem(cp.Minimize(expression)).solve(cp.CLARABEL)
    return expression.value  # that of a real point, so never below the minimum


cases = st.builds(
    lambda combination, power, seed, n: Case(*combination, 10.0**power, seed, n),
    st.sampled_from(COMBINATIONS),
    st.sampled_from(np.arange(-4, 0.5, 0.5).tolist()),
    st.integers(0, 10**6),
    st.integers(25, 40),
)
seeded = settings(max_examples=100, deadline=None, derandomize=True, phases=[Phase.generate])


@seeded
@given(cases)
def test_the_gap_bounds_the_distance_to_the_optimum(case):
    minimum, null = case.minimum(), case.null()
    for tol in (0.3, 1e-2, 1e-6):
        fit = case.model.fit(case.X, case.y, case.counts, tol=tol)
        assert fit.gap_ <= tol
        assert case.value(fit) - minimum <= (fit.gap_ + 1e-9) * null
    assert case.value(fit) >= minimum - 1e-5 * null


def assert_same_fit(case, found, expected, X):
    """Fits with a kink need not be unique, but their objective is."""
    if case.loss != "cox":  # whose value holds the logarithm of the number of rows
        assert_allclose(found.objective_, expected.objective_, rtol=1e-5, atol=2e-6)
    if case.loss not in KINKED:
        f = values(expected, case.X)
        assert_allclose(values(found, X), f, rtol=0.01, atol=0.01 * np.ptp(f) + 1e-6)


@seeded
@given(cases)
def test_weights_equal_repeated_rows(case):
    counts = np.random.default_rng(case.seed).integers(0, 4, case.n)
    model = case.model.counting
    repeated = model.fit(np.repeat(case.X, counts, axis=0), np.repeat(case.y, counts, axis=0))
    assert_same_fit(case, model.fit(case.X, case.y, counts / 7), repeated, case.X)


@seeded
@given(cases)
def test_the_order_of_rows_and_the_units_of_columns_change_nothing(case):
    rng = np.random.default_rng(case.seed)
    order = rng.permutation(case.n)
    X = (case.X + 10 ** rng.uniform(0, 5, 4)) * 10 ** rng.uniform(-12, 12, 4)
    moved = case.model.fit(X[order], case.y[order], case.counts[order])
    assert_same_fit(case, moved, case.model.fit(case.X, case.y, case.counts), X)
