import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support.selectors import divided_differences, minimum

from hoerl import TrendFilter

ORDERS = range(4)


def wave(n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random(n)
    return x, np.sin(7 * x) + 0.3 * rng.standard_normal(n)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(ORDERS), st.integers(0, 999), st.floats(-4, 1), st.booleans())
def test_agrees_with_cvxpy_on_uneven_tied_weighted_points(order, seed, power, rounded):
    rng, lam = np.random.default_rng(seed), 10**power
    x = rng.choice(np.cumsum(rng.uniform(0.2, 2, 30)), 45)
    y, w = np.sin(x / 4) + 0.4 * rng.standard_normal(45), rng.lognormal(size=45)
    y = y.round() if rounded else y
    points, place = np.unique(x, return_inverse=True)
    f, D = cp.Variable(len(points)), divided_differences(points, order)
    objective = w @ cp.square(y - f[place]) / (2 * w.sum()) + lam * cp.norm1(D @ f)
    best, model = minimum(objective), TrendFilter(order, lam).fit(x, y, w)
    f.value = model.predict(points)
    assert objective.value == pytest.approx(best, abs=1e-8)
    assert model.objective_ == pytest.approx(best, abs=1e-8)
    assert model.gap_ <= 1e-9
    jumps = D @ f.value
    assert_allclose(model.jumps_[abs(model.jumps_) > 1e-9], jumps[abs(jumps) > 1e-9], atol=1e-9)


@pytest.mark.parametrize("order", ORDERS)
def test_extremes_are_the_polynomial_and_the_data(order):
    (x, y), beyond = wave(40), np.linspace(-1, 2, 9)
    stiff = TrendFilter(order, 1e9).fit(x, y)
    assert_allclose(stiff.predict(beyond), np.polyval(np.polyfit(x, y, order), beyond))
    assert not len(stiff.knots_)
    assert_allclose(TrendFilter(order, 0).fit(x, y).predict(x), y, atol=1e-8)


def test_lines_interpolate_and_extend():
    x, y = wave(50)
    model, points = TrendFilter(1, 1e-4).fit(x, y), np.sort(x)
    fitted, between = model.predict(points), np.linspace(x.min(), x.max(), 333)
    assert_allclose(model.predict(between), np.interp(between, points, fitted), atol=1e-10)
    slope = (fitted[-1] - fitted[-2]) / (points[-1] - points[-2])
    assert model.predict([points[-1] + 2])[0] == pytest.approx(fitted[-1] + 2 * slope)
    assert np.isin(model.knots_, points).all()


def test_change_points_lie_between_the_levels():
    days = pd.date_range("2020-01-01", periods=90)
    model = TrendFilter(0, 0.01).fit(days, np.repeat([0.0, 5.0, 2.0], 30))
    assert_allclose(model.knots_ - (days[0] - pd.Timestamp(0)).days, [29.5, 59.5])
    assert_allclose(model.jumps_, [5 - 0.09, -3 + 0.09])


@pytest.mark.parametrize("tuning", ["cv", "gcv", "aic", "bic"])
@pytest.mark.parametrize("order", ORDERS)
def test_tuning_recovers_the_curve(order, tuning):
    x, y = wave(400)
    model = TrendFilter(order, tuning=tuning).fit(x, y)
    assert np.mean((model.predict(x) - np.sin(7 * x)) ** 2) < (0.008 if order else 0.025)


@pytest.mark.parametrize("order", ORDERS)
def test_units_and_origin_do_not_matter(order):
    x, y = wave(100)
    x = (x * 1000).round()
    moved = TrendFilter(order, tuning="gcv").fit(60 * x + 1.7e9, 1e-6 * y + 1)
    expected = TrendFilter(order, tuning="gcv").fit(x, y).predict(x)
    assert_allclose((moved.predict(60 * x + 1.7e9) - 1) * 1e6, expected, atol=1e-6)


@pytest.mark.parametrize("order", ORDERS)
def test_long_series_are_certified(order):
    x, y = wave(30_000)
    assert TrendFilter(order, 1e-4 * 0.02**order).fit(x, y).gap_ <= 1e-8


@pytest.mark.parametrize("x", [[1, 2], [3, 3, 3, 3], [0, 0, 1, 1, 2, 2]])
def test_few_distinct_points_give_a_fit(x):
    y = np.array(x) * 2.0
    assert_allclose(TrendFilter(3).fit(x, y).predict(x), y, atol=1e-10)


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"order": 4}, np.arange(4), "0, 1, 2 or 3"),
        ({}, np.eye(4), "one x column"),
        ({}, pd.Series(list("abcd"), name="day"), "'day' holds text"),
        ({"tuning": "reml"}, np.arange(4), "Choose from"),
    ],
)
def test_refusals(options, X, message):
    with pytest.raises(ValueError, match=message):
        TrendFilter(**options).fit(X, np.arange(4))
