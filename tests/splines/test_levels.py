"""Factors with many levels, and bases that meet their limits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from hoerl import Classifier, DensityEstimator, Regressor
from hoerl.design.splines import terms
from hoerl.spaces.splines import growth

RNG = np.random.default_rng(0)
N = 600
X = np.column_stack([RNG.random((N, 2)), RNG.integers(8, size=N)])
F = np.sin(6 * X[:, 0]) + np.cos(3 * X[:, 2]) * (1 + X[:, 1] ** 2)
Y = F + 0.5 * RNG.standard_normal(N)
SLOPES = "spline(0, knots=6) + factor(2) + factor(2)*linear(1)"


def distance(model, x, f):
    return np.sqrt(np.mean((model.predict(x) - f) ** 2))


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (Regressor(kernel="factor(2)", fit_intercept=False), Y),
        (Regressor(kernel="spline(0, knots=6) + spline(1, knots=5)*factor(2)"), Y),
        (Regressor(kernel=SLOPES, tuning="gcv"), np.column_stack([Y, F])),
        (Regressor("quantile", kernel=SLOPES, tol=1e-9), Y),
        (Classifier(kernel=SLOPES), np.digitize(Y, [-1, 1])),
        (DensityEstimator("spline(0, knots=6)*factor(2)"), None),
    ],
)
def test_eliminating_levels_gives_the_dense_fit(model, y, monkeypatch):
    def fitted(many):
        monkeypatch.setattr(terms, "_MANY", many)
        model.fit(X, y)
        if y is None:
            return [model.score_samples(X), model.df_]
        return [model.term_df_, *map(np.array, model.predict_terms(X).values())]

    for apart, dense in zip(fitted(1), fitted(10**6), strict=True):
        assert_allclose(apart, dense, rtol=1e-4, atol=1e-5)


def test_a_large_factor_leaves_a_spline_its_knots():
    rng = np.random.default_rng(1)
    x = np.column_stack([rng.random(8400), np.arange(8400) % 2100])
    f = np.sin(12 * x[:, 0])
    model = Regressor(kernel="spline(0) + factor(1)").fit(x, rng.normal(f))
    assert model.terms_[0]["size"] > 20
    assert distance(model, x, f) < 0.08


@pytest.mark.filterwarnings("ignore:The basis stopped")
@pytest.mark.parametrize("kernel", ["spline(0)*spline(1)", "spline(0)*factor(2)"])
def test_a_wave_that_cancels_in_every_margin_is_found(kernel, monkeypatch):
    monkeypatch.setattr(growth, "_LARGEST_GROWN", 1100)
    rng = np.random.default_rng(2)
    x = np.column_stack([rng.random((2000, 2)), rng.integers(2, size=2000)])
    f = np.sin(120 * x[:, 0]) * (x[:, 2] - 0.5)
    if "factor" not in kernel:
        f = np.sin(35 * x[:, 0]) * np.sin(35 * x[:, 1])
    model = Regressor(kernel=kernel).fit(x, rng.normal(f, 0.3))
    assert distance(model, x, f) < 0.2


def test_growth_that_stops_at_its_limit_warns(monkeypatch):
    monkeypatch.setattr(growth, "LARGEST", 60)
    with pytest.warns(UserWarning, match=r"finer detail in spline\(x0\)\."):
        Regressor(kernel="spline(0) + spline(1)").fit(X, Y - F + np.sin(150 * X[:, 0]))


def test_a_constant_is_its_own_quantile():
    x = np.random.default_rng(0).standard_normal((47, 3))
    model = Regressor("quantile(tau=0.7)", kernel="additive", cv=2).fit(x, np.full(47, 0.3))
    assert model.fit_.worst_gap <= 1e-6
    assert_allclose(model.predict(x), 0.3, atol=1e-9)
