"""The exact lasso path."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import load_diabetes
from sklearn.linear_model import lars_path
from support.linear import regression, spread

import hoerl
from hoerl.penalties import Lasso


def knots(X, y, penalty="lasso", **options):
    return hoerl.path(X, y, penalty=penalty, solver="lars", **options)


def assert_linear_between_knots(X, y, penalty="lasso"):
    path = knots(X, y, penalty)
    assert (np.diff(path.lam) < 0).all()
    assert path.lam[-1] == 0
    if len(path.lam) > 1:
        halfway = hoerl.path(X, y, penalty=penalty, lam=(path.lam[1:] + path.lam[:-1]) / 2)
        fitted = path.coef @ X.T + path.intercept[:, None]
        expected = halfway.coef @ X.T + halfway.intercept[:, None]
        np.testing.assert_allclose((fitted[1:] + fitted[:-1]) / 2, expected, atol=1e-7)
    return path


@pytest.mark.parametrize(("n", "p"), [(60, 25), (70, 1500)])
@pytest.mark.parametrize("kind", [np.array, sparse.csc_array])
def test_knots_agree_with_scikit_learn(n, p, kind):
    X, y = regression(n, p, correlation=0.8)
    lam, _, coef = lars_path((X - X.mean(axis=0)) / spread(X), y - y.mean(), method="lasso")
    path = knots(kind(X), y)
    np.testing.assert_allclose(path.lam, lam, atol=1e-8)
    np.testing.assert_allclose(path.coef * spread(X), coef.T, atol=1e-6)


def test_the_order_of_entry_in_the_diabetes_data():
    path = knots(*load_diabetes(return_X_y=True))
    assert [j for _, j, _ in path.events] == [2, 8, 3, 6, 1, 9, 4, 7, 5, 0, 6, 6]
    assert [what for *_, what in path.events] == ["enters"] * 10 + ["leaves", "enters"]
    assert [lam for lam, *_ in path.events] == path.lam[:-1].tolist()


def test_tied_features_enter_at_one_knot():
    X = np.array(list(product([-1.0, 1.0], repeat=4)))
    path = assert_linear_between_knots(X, X @ [2, -2, 1, 1])
    np.testing.assert_allclose(path.lam, [2, 1, 0])


def test_duplicate_columns_add_no_knots():
    X, y = regression(50, 8)
    doubled = assert_linear_between_knots(np.hstack([X, -3 * X, np.ones((50, 1))]), y)
    np.testing.assert_allclose(doubled.lam, knots(X, y).lam, rtol=1e-7)


@given(seed=st.integers(0, 9999), n=st.integers(3, 12), p=st.integers(1, 30))
@settings(max_examples=60, deadline=None, derandomize=True)
def test_binary_designs_full_of_ties(seed, n, p):
    rng = np.random.default_rng(seed)
    assert_linear_between_knots(1.0 * rng.integers(0, 2, (n, p)), 1.0 * rng.integers(0, 3, n))


@pytest.mark.parametrize("p", [10, 600])
def test_weights_free_columns_and_signs(p):
    X, y = regression(40, p)
    assert_linear_between_knots(X, y, Lasso(weights=np.arange(p) % 300 / 2))
    assert assert_linear_between_knots(X, y, Lasso(lower=0)).coef.min() == 0


def test_tuning_and_given_values_read_the_same_path():
    X, y = regression(60, 12)
    model = hoerl.Regressor(penalty="lasso", solver="lars").fit(X, y)
    usual = hoerl.Regressor(penalty="lasso", lam=model.path_.lam).fit(X, y)
    np.testing.assert_allclose(model.path_.score, usual.path_.score)
    np.testing.assert_allclose(
        knots(X, y, lam=[9, 0.3]).coef, hoerl.path(X, y, penalty="lasso", lam=[9, 0.3]).coef
    )


@pytest.mark.parametrize("penalty", ["elastic_net", "lasso(upper=1)", "ridge", "scad"])
def test_other_paths_are_refused(penalty):
    with pytest.raises(ValueError, match="solver='lars'"):
        knots(*regression(20, 3), penalty)


def test_nearly_collinear_columns_stay_certified():
    path = knots(*regression(100, 30, correlation=1 - 1e-8))
    assert path.gap.max() <= 1e-6
    assert path.df[-1] == 30
