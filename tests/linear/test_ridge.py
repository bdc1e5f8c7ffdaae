from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model
from support.linear import regression, spread

import hoerl
from hoerl import Regressor
from hoerl.penalties import Ridge

SOLVERS = ["auto", "cholesky", "qr", "svd"]
SHAPES = [(40, 6), (12, 30)]


def closed_form(X, y, w, ridge):
    """The intercept and coefficients that solve the normal equations."""
    A = np.c_[np.ones(len(X)), X]
    return np.linalg.solve(A.T * w @ A + np.diag(np.r_[0, ridge]), A.T * w @ y)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_fits_df_and_leave_one_out_equal_brute_force(solver, shape, convert):
    X, y = regression(*shape)
    n, rng = len(y), np.random.default_rng(1)
    Y, w = np.c_[y, X[:, 2] + rng.standard_normal(n)], rng.dirichlet(np.full(n, 5))
    factors, lams = np.r_[0, rng.uniform(0.5, 2, shape[1] - 1)], [3.0, 0.1, 1e-3]
    model = Regressor(penalty=Ridge(weights=factors), lam=lams, solver=solver)
    path = model.fit(convert(X), Y, sample_weight=w).path_
    assert path.tuning == "loo"
    assert path.gap.max() < 1e-12
    A = np.c_[np.ones(n), X]
    for i, lam in enumerate(lams):
        ridge = lam * factors * spread(X, w) ** 2
        expected = closed_form(X, Y, w, ridge)
        np.testing.assert_allclose(np.c_[path.intercept[i], path.coef[i]], expected.T, atol=1e-8)
        assert path.df[i] + 1 == pytest.approx(np.trace(A @ closed_form(X, np.eye(n), w, ridge)))
        left_out = [A[k] @ closed_form(X, Y, w * (np.arange(n) != k), ridge) for k in range(n)]
        assert path.score[i] == pytest.approx(w @ ((Y - left_out) ** 2).mean(axis=1))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_lam_is_scikit_learns_alpha_over_n(shape, fit_intercept):
    X, y = regression(*shape)
    model = Regressor(lam=0.2, standardize=False, fit_intercept=fit_intercept).fit(X, y)
    peer = linear_model.Ridge(alpha=0.2 * len(y), fit_intercept=fit_intercept).fit(X, y)
    np.testing.assert_allclose(model.predict(X + 1), peer.predict(X + 1))


@pytest.mark.parametrize("shape", SHAPES)
def test_gcv_and_reml_equal_their_definitions(shape):
    X, y = regression(*shape)
    n, lams = len(y), [1.0, 0.1, 0.01]
    Z = (X - X.mean(axis=0)) / spread(X)
    contrasts = np.linalg.svd(np.ones((n, 1)))[0][:, 1:]
    gcv, reml = [], []
    for lam in lams:
        hat = Z @ np.linalg.solve(Z.T @ Z + n * lam * np.eye(shape[1]), Z.T) + 1 / n
        gcv.append(np.mean((y - hat @ y) ** 2) / (1 - hat.trace() / n) ** 2)
        covariance, u = contrasts.T @ (np.eye(n) + Z @ Z.T / (n * lam)) @ contrasts, y @ contrasts
        fit = u @ np.linalg.solve(covariance, u)
        reml.append((n - 1) * np.log(fit) + np.linalg.slogdet(covariance)[1])
    np.testing.assert_allclose(Regressor(lam=lams, tuning="gcv").fit(X, y).path_.score, gcv)
    scores = Regressor(lam=lams, tuning="reml").fit(X, y).path_.score
    np.testing.assert_allclose(np.diff(scores), np.diff(reml))


def exact_least_squares(X, y):
    A = np.array([[Fraction(v) for v in row] for row in np.c_[np.ones(len(X)), X, y]])
    system = A[:, :-1].T @ A
    for j in range(len(system)):
        system[j] /= system[j, j]
        for i in set(range(len(system))) - {j}:
            system[i] -= system[i, j] * system[j]
    return system[1:, -1].astype(float)


@pytest.mark.parametrize("lam", [0, [1.0, 0]])
@pytest.mark.parametrize("standardize", [True, False])
def test_auto_keeps_its_digits_where_the_gram_matrix_would_not(lam, standardize):
    t = np.linspace(1, 2, 40)
    X, y = t[:, None] ** np.arange(1, 8), np.sin(6 * t)
    path = hoerl.path(X, y, lam=lam, standardize=standardize)
    np.testing.assert_allclose(path.coef[-1], exact_least_squares(X, y), rtol=1e-6)


@pytest.mark.parametrize("shape", SHAPES)
def test_no_penalty_on_dependent_columns_gives_the_minimum_norm_fit(shape):
    X, y = regression(*shape)
    X = np.c_[X, X[:, 0] + X[:, 1]]
    model = Regressor(lam=0, standardize=False).fit(X, y)
    expected = np.linalg.pinv(X - X.mean(axis=0), rcond=1e-12) @ y
    np.testing.assert_allclose(model.coef_, expected, atol=1e-9)


@pytest.mark.parametrize("solver", ["cholesky", "qr"])
def test_triangular_solvers_refuse_a_singular_system(solver):
    X, y = regression(30, 3)
    with pytest.raises(ValueError, match=r"linearly dependent.*svd"):
        Regressor(lam=0, solver=solver).fit(np.c_[X, X[:, 0]], y)


def test_large_sparse_ridge_is_solved_without_a_dense_system():
    X = sparse.random_array((4100, 4200), density=0.002, rng=0, format="csr")
    y = X @ np.random.default_rng(0).standard_normal(4200)
    model = Regressor(lam=1e-4, standardize=False).fit(X, y)
    peer = linear_model.Ridge(alpha=0.41, tol=1e-10).fit(X, y)
    assert model.solver_ == "working_set"
    np.testing.assert_allclose(model.predict(X), peer.predict(X), atol=1e-2 * y.std())
