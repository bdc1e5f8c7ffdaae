import numpy as np
import pytest
from sklearn.linear_model import Lasso, Ridge
from sklearn.model_selection import LeaveOneOut, PredefinedSplit, ShuffleSplit, cross_val_predict

import hoerl
from hoerl import Regressor


def linear(rng, n, p=10):
    X = rng.normal(size=(n, p))
    return X, X[:, :3] @ [2, -1, 1] + rng.exponential(size=n)


def counts(rng, n):
    X = rng.normal(size=(n, 3))
    return X, rng.poisson(np.exp(3 + X[:, 0]))


def amounts(rng, n):
    X = rng.normal(size=(n, 3))
    return X, rng.gamma(3, np.exp(X[:, 0]))


def curve(rng, n):
    X = rng.random((n, 1))
    return X, np.sin(8 * X[:, 0]) + 0.3 * rng.normal(size=n)


def covered(model, X, y, level):
    lower, upper = model.predict_interval(X, level)
    return (lower <= y) & (y <= upper)


@pytest.mark.parametrize(
    ("model", "draw"),
    [
        (Regressor(), linear),
        (Regressor(penalty="lasso", cv=5), linear),
        (Regressor(lam=0.01), linear),
        (Regressor(penalty="lasso", tuning="bic"), linear),
        (Regressor(cv=ShuffleSplit(3, test_size=0.3, random_state=0)), linear),
        (Regressor("quantile(tau=0.8)", lam=[0.01], cv=5), linear),
        (Regressor("quantile(tau=[0.1, 0.5, 0.9])", lam=[0.01], cv=5), linear),
        (Regressor(kernel="gaussian(bandwidth=0.3)"), curve),
        (Regressor(kernel="spline"), curve),
        (Regressor("poisson", lam=[1e-2, 1e-4], cv=5), counts),
        (Regressor("gamma", lam=1e-4), amounts),
        (Regressor(penalty="lasso", lam=[0.3, 0.1], refit="relax"), linear),
        (hoerl.BestSubset(method="forward", max_size=6, cv=5), linear),
        (hoerl.TrendFilter(cv=5, lam=[1e-3, 1e-4]), curve),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_intervals_cover_at_their_level(model, draw):
    rng, shares = np.random.default_rng(0), []
    for _ in range(30):
        model.fit(*draw(rng, 150))
        shares.append([covered(model, *draw(rng, 500), level).mean() for level in (0.5, 0.9)])
    assert np.mean(shares, axis=0)[0] == pytest.approx(0.5, abs=0.04)
    assert np.mean(shares, axis=0)[1] == pytest.approx(0.9, abs=0.025)


def test_intervals_for_amounts_widen_with_the_mean_and_are_not_negative():
    rng = np.random.default_rng(0)
    model = Regressor("gamma", lam=[1e-4]).fit(*amounts(rng, 2000))
    X, y = amounts(rng, 20_000)
    for rows in (X[:, 0] < -1, X[:, 0] > 1):
        assert covered(model, X[rows], y[rows], 0.9).mean() == pytest.approx(0.9, abs=0.025)
    model = Regressor("poisson", lam=[1e-4]).fit(*counts(rng, 500))
    assert model.predict_interval([[-5, 0, 0]])[0] == 0


def test_limits_are_order_statistics_of_cross_validated_residuals():
    X, y = linear(np.random.default_rng(1), 99)
    folds = np.arange(99) % 5
    options = {"lam": [0.3, 0.1], "cv": folds, "standardize": False, "tol": 1e-12}
    model = Regressor(penalty="lasso", **options).fit(X, y)
    oracle = Lasso(model.lam_, tol=1e-12)
    errors = np.sort(y - cross_val_predict(oracle, X, y, cv=PredefinedSplit(folds)))
    lower, upper = model.predict_interval(X, 0.9)
    np.testing.assert_allclose(lower, model.predict(X) + errors[4], atol=1e-6)
    np.testing.assert_allclose(upper, model.predict(X) + errors[94], atol=1e-6)

    used = [oracle.fit(X[folds != k], y[folds != k]).coef_ != 0 for k in range(5)]
    np.testing.assert_array_equal(model.selection_frequency_, np.mean(used, axis=0))
    assert not hasattr(Regressor(cv=5).fit(X, y), "selection_frequency_")


def test_ridge_uses_its_leave_one_out_residuals():
    X, y = linear(np.random.default_rng(2), 19)
    model = Regressor(lam=[0.5], standardize=False).fit(X, y)
    errors = y - cross_val_predict(Ridge(0.5 * 19), X, y, cv=LeaveOneOut())
    lower, upper = model.predict_interval(X, 0.95)
    np.testing.assert_allclose((upper - lower) / 2, np.abs(errors).max())
    with pytest.raises(ValueError, match=r"19 held-out rows can vouch for a level of 0\.95 at"):
        model.predict_interval(X, 0.96)


def test_weights_and_several_responses():
    rng = np.random.default_rng(3)
    X, noisy = rng.normal(size=(6000, 2)), np.arange(6000) % 2
    Y = X + rng.normal(size=X.shape) * np.outer(1 + 9 * noisy, [1, 5])
    lower, upper = Regressor().fit(X, Y, 1 - 0.999 * noisy).predict_interval(X[:4], 0.9)
    np.testing.assert_allclose(upper - lower, [[3.29, 16.45]] * 4, rtol=0.06)


def test_offset_moves_the_limits():
    X, y = linear(np.random.default_rng(4), 80)
    offset = 100 * X[:, 5] ** 2
    moved = Regressor(cv=4).fit(X, y + offset, offset=offset).predict_interval(X, offset=offset)
    np.testing.assert_allclose(moved, Regressor(cv=4).fit(X, y).predict_interval(X) + offset)


def test_a_fit_that_nearly_interpolates_needs_new_rows():
    rng = np.random.default_rng(5)
    model = Regressor(lam=1e-3).fit(*linear(rng, 12))
    with pytest.raises(ValueError, match="need held-out rows"):
        model.predict_interval(np.zeros((1, 10)))
    model.calibrate(*linear(rng, 2000))
    assert covered(model, *linear(rng, 5000), 0.8).mean() == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("level", [0, 1, 95, "high", np.nan])
def test_level_is_checked(level):
    X, y = linear(np.random.default_rng(6), 50)
    with pytest.raises(ValueError, match="between 0 and 1"):
        Regressor().fit(X, y).predict_interval(X, level)
