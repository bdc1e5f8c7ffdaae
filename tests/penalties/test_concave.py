"""SCAD and MCP."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from support.linear import regression, spread
from support.penalties import response

import hoerl
from hoerl.penalties import MCP, SCAD


def slope(name, size, lam):
    if name == "mcp":
        return np.maximum(lam - size / 3, 0)
    return np.clip((3.7 * lam - size) / 2.7, 0, lam)


def unrest(name, X, y, path, mean=lambda f: f, size=1):
    """The largest distance from stationarity, with adjacent columns in groups of ``size``."""
    pull = (y - mean(path.coef @ X.T + path.intercept[:, None])) @ X / spread(X) / len(y)
    b, pull = (a.reshape(len(a), -1, size) for a in (path.coef * spread(X), pull))
    norm, lam = np.linalg.norm(b, axis=2, keepdims=True), path.lam[:, None, None] * np.sqrt(size)
    inside = np.abs(pull - slope(name, norm, lam) * b / np.where(norm > 0, norm, 1))
    return np.where(norm > 0, inside, np.linalg.norm(pull, axis=2, keepdims=True) - lam).max()


def test_orthogonal_columns_are_thresholded_in_closed_form():
    Z = np.random.default_rng(0).standard_normal((40, 5))
    X, z = np.linalg.qr(Z - Z.mean(axis=0))[0] * np.sqrt(40), np.array([0.5, 1.5, -2.5, 3.2, 5])
    fitted = [hoerl.Regressor(penalty=name, lam=1).fit(X, X @ z).coef_ for name in ("mcp", "scad")]
    np.testing.assert_allclose(fitted[0], [0, 0.75, -2.25, 3.2, 5])
    np.testing.assert_allclose(fitted[1], [0, 0.5, -3.05 / 1.7, 4.94 / 1.7, 5])


@pytest.mark.parametrize("name", ["scad", "mcp"])
@pytest.mark.parametrize(("n", "p", "correlation"), [(80, 30, 0.99), (60, 900, 0.6)])
def test_every_point_of_a_path_is_stationary(name, n, p, correlation):
    X, y = regression(n, p, correlation=correlation)
    path = hoerl.path(X, y, penalty=name)
    assert unrest(name, X, y, path) < 1e-8
    assert (np.diff(path.objective) <= 1e-12).all()
    np.testing.assert_allclose(
        hoerl.path(sparse.csc_array(X), y, penalty=name).coef, path.coef, atol=1e-6
    )


@pytest.mark.parametrize("penalty", [SCAD, MCP])
def test_groups_are_stationary(penalty):
    X, y = regression(60, 300)
    path = hoerl.path(X, y, penalty=penalty(groups=np.arange(300) // 3))
    assert unrest(penalty.name, X, y, path, size=3) < 1e-5


@pytest.mark.parametrize("name", ["scad", "mcp"])
def test_logistic_fits_are_stationary(name):
    X, y = regression(300, 20)
    y = response("logistic", y)
    assert unrest(name, X, y, hoerl.path(X, y, "logistic", name), expit) < 1e-5


def test_one_lam_is_reached_by_way_of_the_path():
    X, y = regression(40, 120, correlation=0.8, noise=2)
    path = hoerl.path(X, y, penalty="mcp")
    for k in (40, 70):
        model = hoerl.Regressor(penalty="mcp", lam=path.lam[k]).fit(X, y)
        np.testing.assert_allclose(model.coef_, path.coef[k], atol=1e-8)


@pytest.mark.parametrize("name", ["scad", "mcp"])
def test_strong_signals_get_their_least_squares_estimates(name):
    X, y = regression(150, 300)
    model = hoerl.Regressor(penalty=name, tuning="ebic").fit(X, y)
    oracle = np.linalg.lstsq(np.column_stack([X[:, :5], np.ones(150)]), y)[0][:5]
    np.testing.assert_allclose(model.coef_, np.append(oracle, np.zeros(295)), atol=1e-8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": "scad(gamma=2)"}, "above 2"),
        ({"penalty": "mcp(gamma=1)"}, "above 1"),
        ({"penalty": "mcp", "bound": 1}, "bound does not apply"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        hoerl.Regressor(**options).fit(*regression(20, 3))


@pytest.mark.parametrize("options", [{"lam": 0.1}, {"cv": 3}])
def test_coefficients_that_separation_sends_off_are_warned_of(options):
    X = np.random.default_rng(0).standard_normal((60, 3))
    X[:, 0] += np.sign(X[:, 0])
    with pytest.warns(UserWarning, match="Separation"):
        model = hoerl.Classifier(penalty="mcp", **options).fit(X, X[:, 0] > 0)
    assert model.score(X, X[:, 0] > 0) == 1


@pytest.mark.parametrize("penalty", ["mcp", "scad"])
def test_a_loss_that_reaches_zero_keeps_coefficients_of_a_sane_size(penalty):
    X = np.random.default_rng(1).standard_normal((40, 100))
    path = hoerl.path(X, X[:, 0] + X[:, 1] > 0, loss="squared_hinge", penalty=penalty)
    assert np.abs(path.coef).max() < 1e3
