import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from support.linear import regression, spread
from support.selectors import DESIGNS, awkward, minimum

import hoerl
from hoerl import Classifier, Regressor, TrendFilter
from hoerl.penalties import Generalized, chain_differences, graph_differences, grid_differences
from hoerl.penalties.base import Layout
from hoerl.solvers.generalized import minimizer
from hoerl.solvers.hessians import ColumnHessian
from hoerl.solvers.quadratic import Quadratic

MATRICES = {
    "chain": lambda rng, p: chain_differences(p),
    "curve": lambda rng, p: chain_differences(p, 2),
    "grid": lambda rng, p: grid_differences((4, p // 4)),
    "sheet": lambda rng, p: grid_differences((4, p // 4), 1),
    "graph": lambda rng, p: graph_differences(rng.integers(0, p, (p, 2)), p, rng.integers(0, 3, p)),
    "sparse fused": lambda rng, p: sparse.vstack([chain_differences(p), sparse.eye(p) / 2]),
    "tall": lambda rng, p: rng.standard_normal((2 * p, p)),
    "low rank": lambda rng, p: rng.standard_normal((2 * p, 5)) @ rng.standard_normal((5, p)),
    "integers": lambda rng, p: rng.integers(-1, 2, (2 * p, p)) * (rng.random((2 * p, p)) < 0.2),
}
LOSSES = {
    "squared": lambda y, f: cp.square(y - f) / 2,
    "logistic": lambda y, f: cp.logistic(cp.multiply(1 - 2 * y, f)),
    "poisson": lambda y, f: cp.exp(f) - cp.multiply(y, f),
    "huber(delta=0.5)": lambda y, f: cp.huber(y - f, 0.5) / 2,
}


def excess(X, y, D, lam, coef, intercept, scale=1.0, loss="squared"):
    """How far a fit is above CVXPY's minimum."""
    b, a = cp.Variable(X.shape[1]), cp.Variable()
    misfit = cp.mean(LOSSES[loss](y, X @ b + a))
    objective = misfit + lam * cp.norm1(D @ cp.multiply(scale, b))
    best = minimum(objective)
    b.value, a.value = np.ravel(coef), np.ravel(intercept)[0]
    return objective.value - best


@pytest.mark.parametrize("matrix", MATRICES)
@settings(max_examples=8, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(DESIGNS), st.integers(0, 999), st.integers(0, 99), st.booleans())
def test_path_agrees_with_cvxpy(matrix, kind, seed, position, standardize):
    X, y = awkward(kind, 16, seed)
    D, scale = MATRICES[matrix](np.random.default_rng(seed), 16), spread(X) if standardize else 1
    path = hoerl.path(X, y, penalty=Generalized(D), standardize=standardize)
    fit = path.lam[position], path.coef[position], path.intercept[position]
    assert excess(X, y, D, *fit, scale) <= 1e-8 * y.var()
    assert path.gap.max() <= 1e-8


@pytest.mark.parametrize("matrix", MATRICES)
def test_grid_starts_where_the_penalty_leaves_zero_and_df_is_the_nullity(matrix):
    X, y = regression(60, 16)
    D = sparse.csr_array(MATRICES[matrix](np.random.default_rng(0), 16)).toarray()
    path = hoerl.path(X, y, penalty=Generalized(D), standardize=False)
    fused = np.abs(path.coef @ D.T) < 1e-9
    assert fused[0].all()
    assert not fused[1].all()
    for position in (1, 20, 60):
        assert path.df[position] == 16 - np.linalg.matrix_rank(D * fused[position][:, None])


@pytest.mark.parametrize("matrix", ["chain", "curve", "grid", "tall"])
@pytest.mark.parametrize("loss", list(LOSSES)[1:])
@pytest.mark.parametrize("n", [10, 60])
def test_smooth_losses_agree_with_cvxpy(matrix, loss, n):
    rng = np.random.default_rng(n)
    X, D = rng.standard_normal((n, 16)), MATRICES[matrix](rng, 16)
    y = rng.poisson(1.5, n) if loss != "logistic" else np.arange(n) % 2
    build = Classifier if loss == "logistic" else Regressor
    model = build(loss, Generalized(D), lam=0.02).fit(X, y)
    assert excess(X, y, D, 0.02, model.coef_, model.intercept_, spread(X), loss) <= 1e-6


def test_each_class_has_its_own_differences():
    X, y = regression(60, 6)
    classes = np.digitize(y, np.quantile(y, [0.3, 0.6]))
    classes[:9] = np.arange(9) % 3
    B, a = cp.Variable((6, 3)), cp.Variable((1, 3))
    f = (X / spread(X)) @ B + np.ones((60, 1)) @ a
    loss = cp.sum(cp.log_sum_exp(f, axis=1)) - cp.sum(cp.multiply(np.eye(3)[classes], f))
    best = minimum(loss / 60 + 0.02 * cp.sum(cp.abs(chain_differences(6) @ B)))
    model = Classifier(penalty="generalized", lam=0.02).fit(X, classes)
    assert model.objective_ == pytest.approx(best, abs=1e-6)


def test_separation_along_the_null_space_is_refused():
    X = np.random.default_rng(0).standard_normal((30, 4))
    with pytest.raises(ValueError, match="Separation"):
        Classifier(penalty="generalized", lam=0.1, standardize=False).fit(X, X.sum(axis=1) > 0)


def test_identity_is_the_lasso():
    X, y = regression(20, 40)
    model = Regressor(penalty=Generalized(np.eye(40)), lam=0.1).fit(X, y)
    lasso = Regressor(penalty="lasso", lam=0.1).fit(X, y)
    assert_allclose(model.coef_, lasso.coef_, atol=1e-9)
    assert (model.coef_ != 0).sum() == lasso.df_ == model.df_


@pytest.mark.parametrize("matrix", ["chain", "sparse fused"])
def test_far_more_columns_than_rows(matrix):
    X, y = regression(12, 1600)
    D = MATRICES[matrix](None, 1600)
    model = Regressor(penalty=Generalized(D), lam=0.05).fit(X, y)
    assert excess(X, y, D, 0.05, model.coef_, model.intercept_, spread(X)) <= 1e-8


@pytest.mark.parametrize("matrix", ["grid", "graph", "sparse fused", "curve", "sheet"])
@pytest.mark.parametrize("blurred", [False, True])
def test_sparse_signals_with_missing_points(matrix, blurred, monkeypatch):
    monkeypatch.setattr(minimizer, "_LARGEST_DENSE", 100)
    rng = np.random.default_rng(0)
    X = sparse.csr_array(sparse.eye(480) + blurred * sparse.eye(480, k=1))[rng.random(480) < 0.8]
    y = X @ np.repeat(rng.standard_normal(8), 60) + 0.3 * rng.standard_normal(X.shape[0])
    D = MATRICES[matrix](rng, 480)
    model = Regressor(penalty=Generalized(D), lam=1e-3, standardize=False).fit(X, y)
    assert excess(X, y, D, 1e-3, model.coef_, model.intercept_) <= 1e-8
    fused = D.toarray()[np.abs(D @ model.coef_) < 1e-6]
    assert model.df_ == pytest.approx(480 - np.linalg.matrix_rank(fused), rel=0.1)


@pytest.mark.parametrize("order", [0, 1])
def test_a_long_chain_is_the_trend_filter(order):
    x = np.arange(5000)
    y = np.sin(x / 500) + np.random.default_rng(0).standard_normal(5000)
    model = Regressor(penalty=Generalized(chain_differences(5000, order)), standardize=False)
    fitted = model.set_params(lam=0.01).fit(sparse.eye(5000), y).predict(sparse.eye(5000))
    assert_allclose(fitted, TrendFilter(order, 0.01).fit(x, y).predict(x), atol=1e-4)


def test_an_image_is_tuned_at_default_settings():
    truth = np.kron([[0.0, 1.0], [2.0, 0.5]], np.ones((12, 12))).ravel()
    y, X = truth + 0.4 * np.random.default_rng(0).standard_normal(576), sparse.eye(576)
    model = Regressor(penalty=Generalized(grid_differences((24, 24))), cv=4).fit(X, y)
    assert np.mean((model.predict(X) - truth) ** 2) < 0.1 * 0.4**2


@pytest.mark.parametrize("matrix", ["grid", "curve"])
def test_gap_bounds_the_excess_of_a_wrong_fit(matrix):
    X, y = regression(50, 16)
    Z, y, D = (X - X.mean(axis=0)) / spread(X), y - y.mean(), MATRICES[matrix](None, 16)
    hessian = ColumnHessian(np.ascontiguousarray(Z.T) / np.sqrt(50), np.zeros(16))
    quadratic, lams = Quadratic(hessian, (y @ Z / 50)[:, None], y.var() / 2), np.array([0.1])
    contrasts = Generalized(D).regularizer(Layout(np.arange(16)), np.ones(16))
    solver = minimizer.GeneralizedMinimizer(hessian, contrasts)
    coef = solver.solve(quadratic, lams, np.zeros((16, 1)), 0.0)
    for wrong in (coef * 0.99, coef + 0.01, coef * 0):
        gap = quadratic.certify(contrasts, wrong, lams)[1][0]
        assert 1e-6 < excess(Z, y, D, 0.1, wrong, 0.0) <= gap


def test_dense_factors_that_cannot_fit_are_refused(monkeypatch):
    monkeypatch.setattr(minimizer, "_LARGEST_DUAL", 10)
    with pytest.raises(ValueError, match="GB of dense factors for 16"):
        Regressor(penalty=Generalized(np.ones((3, 16)))).fit(*regression(20, 16))


def test_helpers_build_the_differences():
    values = np.random.default_rng(0).standard_normal((2, 3, 4))
    flat = values.ravel()
    assert_allclose(chain_differences(24, 2) @ flat, np.diff(flat, 3))
    along = [np.diff(values, 2, axis).ravel() for axis in range(3)]
    assert_allclose(grid_differences((2, 3, 4), 1) @ flat, np.concatenate(along))
    D = graph_differences([(0, 5), (7, 2)], 24, weights=[1, 3])
    assert_allclose(D @ flat, [flat[5] - flat[0], 3 * (flat[2] - flat[7])])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Generalized([1, 2]), "must be a matrix"),
        (lambda: Generalized([[np.nan, 1]]), "finite"),
        (lambda: Generalized(np.eye(3)), "D has 3 columns, but X has 4"),
        (lambda: chain_differences(4, -1), "order must be"),
        (lambda: grid_differences(4), "each axis"),
        (lambda: graph_differences([(0, 4)], 4), "at least 5"),
        (lambda: graph_differences([(0, 0.5)]), "pairs of column positions"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(ValueError, match=message):
        Regressor(penalty=build()).fit(*regression(20, 4))


def test_a_smooth_loss_with_exact_zeros_equals_the_lasso():
    X = np.random.default_rng(0).standard_normal((60, 6))
    fits = [
        Classifier(penalty=penalty, lam=0.08, tol=1e-10).fit(X, X[:, 0] > X[:, 1]).coef_
        for penalty in (Generalized(np.eye(6)), "lasso")
    ]
    assert not fits[0].all()
    assert_allclose(*fits, atol=1e-4)
