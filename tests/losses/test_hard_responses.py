"""Separable and rare classes, zero counts, and degenerate or far-off data."""

import numpy as np
import pytest
from support.losses import SMOOTH, example

import hoerl
from hoerl import Classifier, Regressor
from hoerl.penalties import Lasso

pytestmark = pytest.mark.filterwarnings("error")


def model_for(name, **options):
    return (Classifier if SMOOTH[name].classifies else Regressor)(SMOOTH[name], **options)


@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
@pytest.mark.parametrize("loss", ["logistic", "exponential", "squared_hinge"])
def test_separable_classes_have_finite_fits(loss, penalty):
    X = example("logistic")[0]
    y = X[:, 0] > np.median(X[:, 0])
    for options in ({"cv": 3}, {"lam": 1e-8}):
        model = Classifier(loss, penalty, **options).fit(X, y)
        assert np.isfinite(model.coef_).all()
        assert model.score(X, y) >= 0.95


@pytest.mark.parametrize(
    "name", ["logistic", "exponential", "multinomial", "margin", "poisson", "efron"]
)
def test_separation_by_one_level_is_named(name):
    X, y, _ = example(name, n=200)
    assert model_for(name, lam=0).fit(X, y).gap_ <= 1e-6
    X[:, -1] = ((y[:, 1] if name == "efron" else y) == 0) & (np.arange(200) < 30)
    with pytest.raises(ValueError, match=r"Separation.*lam > 0"):
        model_for(name, lam=0).fit(X, y)
    with pytest.raises(ValueError, match=r"Separation.*weight"):
        model_for(name, penalty=Lasso(weights=[1, 1, 1, 1, 1, 0]), lam=0.01).fit(X, y)
    assert model_for(name, lam=1e-6).fit(X, y).gap_ <= 1e-6


@pytest.mark.parametrize("p", [2, 200])
def test_complete_separation_is_named_only_where_no_optimum_exists(p):
    X = example("logistic", p=p)[0]
    y = X[:, 0] + X[:, 1] > np.median(X[:, 0] + X[:, 1])
    with pytest.raises(ValueError, match="Separation"):
        Classifier(lam=0).fit(X, y)
    assert Classifier("squared_hinge", lam=0).fit(X, y).score(X, y) == 1


def test_classes_that_barely_overlap_have_an_optimum():
    x = np.linspace(-1, 1, 400)
    y = x > 0
    y[[199, 200]] = True, False
    assert Classifier(lam=0).fit(x[:, None], y).gap_ <= 1e-6


@pytest.mark.parametrize("rare", [1, 2, 10])
@pytest.mark.parametrize("classes", [2, 3])
def test_rare_classes(rare, classes):
    X, y, _ = example("logistic", n=1000)
    y *= classes - 2
    y[np.argsort(X[:, 0])[-rare:]] = 2
    model = Classifier(penalty="lasso").fit(X, y)
    assert np.isfinite(model.path_.score).all()
    assert model.predict_proba(X)[:, -1].sum() == pytest.approx(rare, rel=1e-3)


@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
@pytest.mark.parametrize("positive", [0, 1, 5])
def test_runs_of_zero_counts(loss, positive):
    X = example("poisson")[0]
    y = 3.0 * (np.arange(60) < positive)
    model = Regressor(loss, "lasso", cv=5).fit(X, y)
    mean = model.predict(X)
    if positive:  # the intercept's estimating equation
        weights = mean if loss == "poisson" else np.sqrt(mean)
        assert np.average(y / mean, weights=weights) == pytest.approx(1, rel=1e-4)
    else:
        assert mean.max() < 1e-9


@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
@pytest.mark.parametrize("loss", ["poisson", "gamma", "huber"])
def test_a_constant_response_and_two_rows(loss, penalty):
    X = example("poisson")[0]
    np.testing.assert_allclose(Regressor(loss, penalty, cv=3).fit(X, np.full(60, 3)).predict(X), 3)
    assert np.isfinite(Regressor(loss, penalty).fit(X[:2], [1, 4]).predict(X[:2])).all()


@pytest.mark.parametrize("name", ["logistic", "multinomial", "huber", "efron"])
def test_constant_and_duplicated_columns(name):
    X, y, _ = example(name)
    padded = np.column_stack([X, X[:, :2], np.full(60, 0.1)])
    plain, path = (hoerl.path(M, y, SMOOTH[name], "lasso", lam=[0.1, 0.01, 0]) for M in (X, padded))
    assert not path.coef[..., -1].any()
    np.testing.assert_allclose(path.objective, plain.objective, atol=1e-7)
    assert not model_for(name, cv=3).fit(np.ones((60, 1)), y).coef_.any()


@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize("name", ["poisson", "gamma", "tweedie", "huber"])
def test_the_units_of_y_do_not_matter(name, unit):
    X, y, _ = example(name)
    plain, scaled = (Regressor(name, "lasso", cv=3).fit(X, y * factor) for factor in (1, unit))
    np.testing.assert_allclose(scaled.predict(X) / unit, plain.predict(X), rtol=1e-4, atol=1e-5)


def test_counts_that_span_many_orders():
    X = np.random.default_rng(0).normal(size=(200, 3))
    y = np.random.default_rng(1).poisson(np.exp(6 * X[:, 0]))
    assert Regressor("poisson", lam=1e-4).fit(X, y).coef_[0] == pytest.approx(6, abs=0.01)


@pytest.mark.parametrize(("loss", "bad"), [("poisson", -1), ("tweedie", -1), ("gamma", 0)])
def test_a_response_out_of_range_is_named(loss, bad):
    with pytest.raises(ValueError, match=f"y is {bad} in row 2, counting from 0. For a y"):
        Regressor(loss).fit(np.eye(4), [1, 2, bad, 3])
