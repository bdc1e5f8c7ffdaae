"""The passes and checks that only large or wide arrays reach."""

import numpy as np
import pytest
from support.linear import kkt_violation, regression

import hoerl
from hoerl.design.dense import DenseDesign
from hoerl.penalties import ElasticNet, Lasso
from hoerl.solvers import screening


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("some", [False, True])
def test_moments_match_their_definition(order, some):
    rng = np.random.default_rng(0)
    X = np.asarray(1e6 + rng.standard_normal((9001, 67)), order=order)
    X[:, 3] = 0.1
    y, weights = rng.standard_normal((len(X), 2)), rng.uniform(0, 2, len(X))
    rows = rng.permutation(len(X))[:5000] if some else None
    index = slice(None) if rows is None else rows
    both, w = np.hstack([X, y])[index], weights[index]
    expected = np.cov(both.T, aweights=w, ddof=0) * w.sum()
    whole, diagonal = (DenseDesign(X).moments(y, weights, rows, flag) for flag in (False, True))
    np.testing.assert_allclose(whole.scatter, expected, atol=1e-7)
    np.testing.assert_allclose(diagonal.scatter, expected.diagonal(), atol=1e-7)
    for moments in (whole, diagonal):
        np.testing.assert_allclose(moments.mean, np.average(both, 0, w), rtol=1e-12)
        assert not moments.scatter[3].any()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("vectors", [1, 5, 40])
def test_products_with_a_wide_array_and_with_some_of_its_rows(order, vectors):
    rng = np.random.default_rng(0)
    X = np.asarray(rng.standard_normal((67, 9001)), order=order)
    design, values, coef = DenseDesign(X), X[:, :vectors], X[:vectors].T
    np.testing.assert_allclose(design.transpose_times(values), X.T @ values, atol=1e-11)
    np.testing.assert_allclose(design.times(coef), X @ coef, atol=1e-9)
    rows, columns = np.array([5, 2, 60]), np.array([0, 77, 9000])
    np.testing.assert_array_equal(design.rows(rows).take(columns).dense(), X[rows][:, columns])
    np.testing.assert_array_equal(design.rows(rows).dense(), X[rows])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("vectors", [1, 2, 5, 40])
@pytest.mark.parametrize("form", ["single", "cut"])
def test_arrays_that_are_read_in_place_multiply_in_double_precision(order, vectors, form):
    X = np.asarray(np.random.default_rng(0).standard_normal((1027, 1103)), order=order)
    X = X.astype(np.float32) if form == "single" else X[:-1, :-1]
    design, exact = DenseDesign(X), np.array(X, dtype=np.float64)
    values, coef = exact[:, :vectors] / 3, exact[:vectors].T / 3
    np.testing.assert_allclose(design.transpose_times(values), exact.T @ values, atol=1e-11)
    np.testing.assert_allclose(design.times(coef), exact @ coef, atol=1e-11)


def test_blas_reads_cut_arrays_in_place_but_not_overlapping_windows():
    X = np.zeros((30, 20))
    assert DenseDesign(X[1:, 1:])._fits_blas
    assert DenseDesign(X.T[1:, 1:])._fits_blas
    assert not DenseDesign(np.lib.stride_tricks.sliding_window_view(X.ravel(), 20))._fits_blas


@pytest.mark.parametrize("doubt", [0.06, 2.0])
def test_a_rough_screen_lets_no_feature_slip(monkeypatch, doubt):
    monkeypatch.setattr(screening, "_WIDE", 1)
    monkeypatch.setattr(screening, "_DOUBT", doubt)
    X, y = regression(80, 3000, correlation=0.9)
    assert kkt_violation(X, y, hoerl.path(X, y, penalty="lasso")) < 1e-6
    weights = np.random.default_rng(0).uniform(0.01, 3, len(y))
    options = {"penalty": Lasso(lower=0), "sample_weight": weights}
    path = hoerl.path(X, y, **options)
    residuals = (y - path.coef @ X.T - path.intercept[:, None]) * weights / weights.sum()
    scale = np.sqrt(np.average((X - np.average(X, 0, weights)) ** 2, 0, weights))
    assert (residuals @ X / scale <= path.lam[:, None] * (1 + 1e-8)).all()


@pytest.mark.parametrize("correlation", [0.0, 0.9999])
@pytest.mark.parametrize("units", [1.0, 1e40])
def test_single_precision_steps_reach_a_tight_gap_in_any_units(correlation, units):
    X, y = regression(400, 260, correlation=correlation)
    penalty = ElasticNet(0.5, lower=-0.05, upper=0.3)
    path = hoerl.path(X, y, penalty=penalty, standardize=False, tol=1e-12)
    lams = path.lam * units**2
    other = hoerl.path(
        X * units, y * units, penalty=penalty, lam=lams, standardize=False, tol=1e-12
    )
    assert other.gap.max() <= 1e-12
    for i in (30, 99):
        exact = hoerl.path(X, y, penalty=penalty, lam=path.lam[i], standardize=False)
        assert other.objective[i] / units**2 == pytest.approx(exact.objective[0], rel=1e-9)
