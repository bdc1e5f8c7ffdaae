"""Every method for linear fits, against CVXPY and libsvm."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn.svm import SVC
from support.linear import regression, spread

from hoerl import Classifier, Regressor, path
from hoerl.losses import Quantile
from hoerl.penalties import ElasticNet, GroupLasso, Lasso, Ridge
from hoerl.solvers.kinked import lagrangian, linear

GROUPS = np.array([2, 0, 0, 1, 2, 2, 3, 1])
FACTORS = np.array([0, 1, 2, 0.5, 1, 1, 0, 3])


def group_norms(b):
    return sum(np.sqrt(np.sum(g == GROUPS)) * cp.norm(b[g == GROUPS]) for g in range(4))


def ridge(b):
    return cp.sum_squares(b) / 2


PENALTIES = {
    "ridge": (Ridge(), ridge),
    "lasso": (Lasso(), cp.norm1),
    "elastic net": (ElasticNet(0.3), lambda b: cp.sum(0.3 * cp.abs(b) + 0.35 * cp.square(b))),
    "weighted lasso": (Lasso(weights=FACTORS), lambda b: FACTORS @ cp.abs(b)),
    "weighted ridge": (Ridge(weights=FACTORS), lambda b: FACTORS @ cp.square(b) / 2),
    "group": (GroupLasso(GROUPS), group_norms),
    "sparse group": (GroupLasso(GROUPS, 0.5), lambda b: (group_norms(b) + cp.norm1(b)) / 2),
}


class Objective:
    """The objective from its definition. ``tau=None`` is the hinge loss."""

    def __init__(self, X, y, tau, size, weights=None, offset=0.0):
        self.X, self.y, self.tau, self.size, self.offset = X, y, tau, size, offset
        self.w = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
        self.scale = spread(X.toarray() if sparse.issparse(X) else X, self.w)

    def expression(self, lam, coef, intercept):
        f = self.X @ coef + intercept + self.offset
        if self.tau is None:
            loss = cp.pos(1 - cp.multiply(self.y, f))
        else:
            loss = self.tau * cp.pos(self.y - f) + (1 - self.tau) * cp.neg(self.y - f)
        return self.w @ loss + lam * self.size(cp.multiply(self.scale, coef))

    def minimum(self, lam, limits=lambda coef: [], fit_intercept=True):
        coef = cp.Variable(self.X.shape[1])
        objective = self.expression(lam, coef, cp.Variable() if fit_intercept else 0.0)
        return cp.Problem(cp.Minimize(objective), limits(coef)).solve(cp.CLARABEL)

    def check(self, lam, coef, intercept, reported, **options):
        value = self.expression(lam, np.ravel(coef), intercept).value
        assert value == pytest.approx(reported, rel=1e-8, abs=1e-10)
        assert value == pytest.approx(self.minimum(lam, **options), rel=1e-6, abs=2e-6)

    def check_fit(self, model, **options):
        self.check(model.lam_, model.coef_, model.intercept_, model.objective_, **options)


def task(n, p, tau):
    X, y = regression(n, p, noise=2.0)
    if tau is None:
        return X, np.where(y > 4, 1.0, -1.0), "hinge"
    return X, y, Quantile(tau)


@pytest.mark.parametrize("tau", [0.8, None])
@pytest.mark.parametrize("name", PENALTIES)
def test_paths_with_weights_and_offsets_agree_with_cvxpy(name, tau):
    X, y, loss = task(90, 8, tau)
    (penalty, size), weights, offset = PENALTIES[name], np.arange(90) % 3, np.cos(np.arange(90))
    options = {"sample_weight": weights, "offset": offset, "lam": [0.1, 0.01, 0.0]}
    fits = path(X, y, loss=loss, penalty=penalty, **options)
    objective = Objective(X, y, tau, size, weights, offset)
    for point in zip(fits.lam, fits.coef, fits.intercept, fits.objective, strict=True):
        objective.check(*point)


@pytest.mark.parametrize("name", ["ridge", "lasso", "group"])
def test_without_an_intercept(name):
    X, y, loss = task(60, 8, 0.3)
    penalty, size = PENALTIES[name]
    model = Regressor(loss, penalty, lam=0.02, fit_intercept=False).fit(X, y)
    Objective(X, y, 0.3, size).check_fit(model, fit_intercept=False)


@pytest.mark.parametrize(("penalty", "size"), [(Lasso, cp.norm1), (Ridge, ridge)])
@pytest.mark.parametrize("lower", [-0.1, 0.0, 0.03])
def test_coefficients_in_a_box(penalty, size, lower):
    X, y, loss = task(70, 50, 0.5)
    model = Regressor(loss, penalty(lower=lower, upper=0.7), lam=0.01).fit(X, y)
    assert (model.coef_.min(), model.coef_.max()) == pytest.approx((lower, 0.7), abs=1e-14)
    Objective(X, y, 0.5, size).check_fit(model, limits=lambda b: [b >= lower, b <= 0.7])


@pytest.mark.parametrize("tau", [0.6, None])
@pytest.mark.parametrize(
    ("name", "solver"), [("ridge", "dual"), ("lasso", "simplex"), ("elastic net", "simplex")]
)
def test_more_columns_than_rows(name, solver, tau):
    X, y, loss = task(30, 120, tau)
    penalty, size = PENALTIES[name]
    model = (Regressor if tau else Classifier)(loss, penalty, lam=0.03).fit(X, y)
    assert model.solver_ == solver
    Objective(X, y, tau, size).check_fit(model)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("tau", [0.7, None])
def test_ridge_on_many_sparse_columns(tau, fit_intercept):
    rng = np.random.default_rng(0)
    X = sparse.random_array((300, 600), density=0.03, rng=rng, format="csr")
    y, weights = X @ rng.normal(size=600), rng.integers(0, 5, 300) * 1.0
    y = y if tau else np.sign(y - 0.5)
    model = Regressor(Quantile(tau)) if tau else Classifier("hinge")
    model.set_params(lam=1.0, fit_intercept=fit_intercept).fit(X, y, sample_weight=weights)
    assert model.solver_ == "coordinates"
    Objective(X, y, tau, ridge, weights).check_fit(model, fit_intercept=fit_intercept)


def test_the_linear_support_vector_machine_equals_libsvm():
    X, y, _ = task(400, 6, None)
    model = Classifier("hinge", lam=0.01, standardize=False).fit(X, y)
    peer = SVC(kernel="linear", C=1 / (400 * 0.01), tol=1e-8).fit(X, y)
    np.testing.assert_allclose(model.decision_function(X), peer.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("discrete", [False, True])
def test_many_rows_of_which_few_are_near_the_fit(discrete):
    """The optimum is checked by its definition: no small move lowers the objective."""
    X, y = regression(60_000, 10, noise=2.0)
    X, y = (np.round(X / 3), np.round(y)) if discrete else (X, y)
    model = Regressor(Quantile(0.9), "lasso", lam=1e-3).fit(X, y)
    moves = 1e-4 * np.random.default_rng(0).normal(size=(40, 11)) * (np.arange(40) > 0)[:, None]
    coef, intercept = model.coef_ + moves[:, 1:], model.intercept_ + moves[:, :1]
    u = y - coef @ X.T - intercept
    values = np.maximum(0.9 * u, -0.1 * u).mean(axis=1) + 1e-3 * np.abs(coef) @ spread(X)
    assert values.argmin() == 0
    assert np.mean(u[0] < -1e-7) <= 0.9 <= np.mean(u[0] <= 1e-7)


@pytest.mark.parametrize("name", ["ridge", "group"])
def test_a_loose_certificate_still_bounds_the_error(name):
    X, y, loss = task(40, 8 if name == "group" else 80, 0.5)
    penalty, size = PENALTIES[name]
    model = Regressor(loss, penalty, lam=0.05, tol=0.1).fit(X, y)
    null = np.abs(y - np.median(y)).mean() / 2
    assert model.objective_ - Objective(X, y, 0.5, size).minimum(0.05) <= model.gap_ * null + 1e-8


@pytest.mark.parametrize("name", ["lasso", "ridge"])
def test_the_constraint_form(name):
    X, y, loss = task(60, 8, 0.5)
    penalty, size = PENALTIES[name]
    model, objective = Regressor(loss, penalty, bound=2.0).fit(X, y), Objective(X, y, 0.5, size)
    factor = 2 if name == "ridge" else 1
    best = objective.minimum(0, lambda b: [factor * size(cp.multiply(objective.scale, b)) <= 2])
    assert objective.expression(0, model.coef_, model.intercept_).value == pytest.approx(best)


@pytest.mark.parametrize(("tau", "name"), [(0.7, "lasso"), (None, "elastic net")])
def test_a_lasso_on_many_sparse_columns(tau, name, monkeypatch):
    monkeypatch.setattr(linear, "_LARGEST_SPARSE_BASIS", 30)
    rng = np.random.default_rng(0)
    X = sparse.random_array((300, 600), density=0.02, rng=rng, format="csr")
    y, weights = X @ rng.normal(size=600), rng.integers(0, 5, 300) * 1.0
    y, (penalty, size) = y if tau else np.sign(y - 0.3), PENALTIES[name]
    model = Regressor(Quantile(tau), penalty) if tau else Classifier("hinge", penalty)
    model.set_params(lam=0.01).fit(X, y, sample_weight=weights)
    assert model.solver_ == "primal-dual"
    assert 0 < np.count_nonzero(model.coef_) < 600
    Objective(X, y, tau, size, weights).check_fit(model)


def test_stages_that_read_few_rows_reach_the_optimum(monkeypatch):
    monkeypatch.setattr(lagrangian, "_SCREENED_ENTRIES", 0)
    X, y, loss = task(1000, 8, 0.8)
    penalty, size = PENALTIES["group"]
    fits = path(X, y, loss=loss, penalty=penalty, lam=[0.1, 0.0999, 0.0998, 1e-3])
    for point in zip(fits.lam, fits.coef, fits.intercept, fits.objective, strict=True):
        Objective(X, y, 0.8, size).check(*point)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("apart", [0, 1e-3, 1e-6])
def test_collinear_groups_under_a_tiny_penalty_are_certified(apart, fit_intercept):
    rng = np.random.default_rng(0)
    for _ in range(3):
        X, y = rng.normal(size=(3, 1)) + apart * rng.normal(size=(3, 5)), rng.normal(size=3)
        options = {"lam": [1e-4, 3e-7], "fit_intercept": fit_intercept}
        fits = path(X, y, loss=Quantile(0.01), penalty=GroupLasso(GROUPS[:5]), **options)
        assert fits.gap.max() <= 1e-6
