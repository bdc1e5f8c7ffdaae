import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import null_space
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel
from sklearn.kernel_ridge import KernelRidge
from sklearn.preprocessing import scale
from support.kernels import GAUSSIAN, gaussian_gram, kernel_ridge, surface

import hoerl
from hoerl import Regressor

GRID = np.geomspace(1, 1e-5, 6)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    n=st.sampled_from([3, 20, 250]),
    p=st.integers(1, 5),
    exponent=st.integers(-6, 1),
    responses=st.sampled_from([1, 3]),
    as_grid=st.booleans(),
)
def test_fit_solves_the_bordered_system(n, p, exponent, responses, as_grid):
    (X, y), new, lam = surface(n, p), surface(7, p, seed=1)[0], 10.0**exponent
    Y, weights = y[:, None] ** np.arange(1, responses + 1), np.linspace(0.2, 3, n)
    model = Regressor(kernel=GAUSSIAN, lam=[lam] if as_grid else lam).fit(X, Y, weights)
    gram = gaussian_gram(X, X, weights=weights)
    dual, intercept = kernel_ridge(gram, Y, lam, weights)
    expected = gaussian_gram(new, X, weights=weights) @ dual + intercept
    np.testing.assert_allclose(model.predict(new), expected, atol=1e-5 * np.abs(expected).max())
    np.testing.assert_allclose(model.dual_coef_, dual.T, atol=1e-5 * np.abs(dual).max())
    loss = np.average(((Y - gram @ dual - intercept) ** 2).sum(axis=1), weights=weights) / 2
    assert model.objective_ == pytest.approx(loss + lam * np.vdot(dual, gram @ dual) / 2)
    assert model.gap_ <= 1e-6


def test_without_intercept_or_scaling_it_is_scikit_learns():
    X, y = surface(80, 2)
    options = {"lam": 0.01, "fit_intercept": False, "standardize": False}
    model = Regressor(kernel="laplacian(bandwidth=4)", **options).fit(X, y)
    oracle = KernelRidge(alpha=0.8, kernel="laplacian", gamma=0.25).fit(X, y)
    np.testing.assert_allclose(model.dual_coef_, oracle.dual_coef_, atol=1e-9)
    assert model.intercept_ == 0


@pytest.mark.parametrize("kernel", ["precomputed", "precomputed(rank=40)"])
@pytest.mark.parametrize("rank", [4, 40])
def test_leave_one_out_equals_brute_force(kernel, rank):
    X, y = surface(40)
    gram = gaussian_gram(X, X)
    gram = gram[:, :rank] @ np.linalg.solve(gram[:rank, :rank], gram[:rank])
    weights, errors = np.linspace(0.5, 2, 40), np.empty((len(GRID), 40))
    for k, i in np.ndindex(errors.shape):
        rest = np.arange(40) != i
        lam = GRID[k] * weights.sum() / weights[rest].sum()  # the penalty keeps its weight
        dual, intercept = kernel_ridge(gram[rest][:, rest], y[rest], lam, weights[rest])
        errors[k, i] = (y[i] - gram[i, rest] @ dual - intercept) ** 2
    path = Regressor(kernel=kernel, lam=GRID).fit(gram, y, weights).path_
    assert path.tuning == "loo"
    np.testing.assert_allclose(path.score, np.average(errors, 1, weights), rtol=1e-7)


@pytest.mark.parametrize("p", [1, 4])
def test_gcv_and_reml_equal_their_definitions(p):
    n = 90
    X, y = surface(n, p)
    contrasts = null_space(np.ones((1, n)))
    gram, z = contrasts.T @ gaussian_gram(X, X) @ contrasts, contrasts.T @ y
    gcv, reml, df = [], [], []
    for lam in GRID:
        covariance = np.eye(n - 1) + gram / (n * lam)
        residual, left = np.linalg.solve(covariance, z), np.linalg.inv(covariance).trace()
        gcv.append(n * residual @ residual / left**2)
        reml.append((n - 1) * np.log(z @ residual) + np.linalg.slogdet(covariance)[1])
        df.append(n - 1 - left)
    paths = {
        t: Regressor(kernel=GAUSSIAN, lam=GRID, tuning=t).fit(X, y).path_ for t in ("gcv", "reml")
    }
    np.testing.assert_allclose(paths["gcv"].score, gcv, rtol=1e-7)
    np.testing.assert_allclose(paths["gcv"].df, df, rtol=1e-6)
    np.testing.assert_allclose(np.diff(paths["reml"].score), np.diff(reml), atol=1e-5)


def test_folds_standardize_anew():
    X, y = surface(60)
    folds = np.arange(60) % 3
    errors = np.empty((len(GRID), 3))
    for k, fold in np.ndindex(errors.shape):
        train, test = X[folds != fold], X[folds == fold]
        dual, intercept = kernel_ridge(gaussian_gram(train, train), y[folds != fold], GRID[k])
        residual = y[folds == fold] - gaussian_gram(test, train) @ dual - intercept
        errors[k, fold] = np.mean(residual**2)
    path = Regressor(kernel=GAUSSIAN, lam=GRID, cv=folds).fit(X, y).path_
    np.testing.assert_allclose(path.score, errors.mean(axis=1), rtol=1e-8)


def test_folds_impute_anew():
    X, y = surface(45)
    X[::4, 0], folds, errors = np.nan, np.arange(45) % 3, []
    for test in (folds == fold for fold in range(3)):
        model = Regressor(kernel=GAUSSIAN, lam=0.01, missing="impute").fit(X[~test], y[~test])
        errors.append(np.mean((model.predict(X[test]) - y[test]) ** 2))
    model = Regressor(kernel=GAUSSIAN, lam=[0.01], cv=folds, missing="impute").fit(X, y)
    assert model.path_.score[0] == pytest.approx(np.mean(errors))


@pytest.mark.parametrize("rank", ["exact", 70])
def test_standard_error_is_that_of_the_gaussian_process(rank):
    (X, y), lam = surface(70), 0.002
    X, new = scale(X), 1.5 * scale(surface(20, seed=1)[0])
    model = Regressor(kernel=f"gaussian(bandwidth=1.5, rank={rank})", lam=lam).fit(X, y)
    noise = np.sum((y - model.predict(X)) ** 2) / (70 - model.df_ - 1)
    prior = ConstantKernel(noise / (70 * lam)) * RBF(1.5) + ConstantKernel(1e6)
    process = GaussianProcessRegressor(prior, alpha=noise, optimizer=None).fit(X, y)
    expected = process.predict(new, return_std=True)
    np.testing.assert_allclose(model.predict(new, return_std=True), expected, atol=1e-5)


def test_standard_error_of_a_likelihood_is_laplaces():
    (X, f), lam = surface(50), 0.01
    y = np.random.default_rng(0).poisson(np.exp(f / 2))
    model = Regressor("poisson", kernel=GAUSSIAN, lam=lam).fit(X, y)
    prior = gaussian_gram(X, X) / (50 * lam) + 1e6
    posterior = prior - prior @ np.linalg.solve(prior + np.diag(1 / model.predict(X)), prior)
    error = model.predict(X, return_std=True)[1]
    np.testing.assert_allclose(error, np.sqrt(posterior.diagonal()), rtol=1e-5)


def test_path_holds_the_dual_coefficients():
    X, y = surface(50)
    path = hoerl.path(X, y, kernel=GAUSSIAN)
    assert path.coef.shape == (100, 50)
    dual, intercept = kernel_ridge(gaussian_gram(X, X), y, path.lam[40])
    np.testing.assert_allclose(path.coef[40], dual, atol=1e-8)
    assert path.intercept[40] == pytest.approx(intercept)


def test_bound_limits_the_norm():
    X, y = surface(50)
    dual = Regressor(kernel=GAUSSIAN, bound=2.0).fit(X, y).dual_coef_
    assert dual @ gaussian_gram(X, X) @ dual == pytest.approx(2.0)


def test_no_penalty_interpolates():
    X, y = surface(30)
    np.testing.assert_allclose(Regressor(kernel=GAUSSIAN, lam=0).fit(X, y).predict(X), y, atol=1e-7)
