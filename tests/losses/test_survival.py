import numpy as np
import pytest
from support.losses import example

import hoerl
from hoerl import Regressor

GRID = [1, 0.1]


def breslow_loss(y, f, w):
    time, event, stratum = y.T
    at_risk = (time >= time[:, None]) & (stratum == stratum[:, None])
    return (w * event) @ (np.log(at_risk @ (w * np.exp(f))) - f)


def test_survival_curves_follow_breslows_estimate(tmp_path):
    X, y, w = example("breslow")
    model = Regressor("cox(ties=breslow)", lam=0.05).fit(X, y, w, offset=X[:, 2] / 9)
    (time, event, stratum), risk = y.T, model.predict(X, offset=X[:, 2] / 9)
    times, same = np.array([0, 1, 2.5, 7, 1e6]), stratum == stratum[:, None]
    steps = w * event / (((time >= time[:, None]) & same) @ (w * risk))
    hazard = (same * steps) @ (time[:, None] <= times)
    hoerl.save(model, tmp_path / "m.hoerl")
    for fitted in (model, hoerl.load(tmp_path / "m.hoerl")):
        curves = fitted.predict_survival(X, times, stratum, offset=X[:, 2] / 9)
        np.testing.assert_allclose(curves, np.exp(-hazard * risk[:, None]), atol=1e-12)
    with pytest.raises(ValueError, match="stratified"):
        model.predict_survival(X, times)
    with pytest.raises(ValueError, match="Unknown stratum"):
        model.predict_survival(X, times, strata=5)
    assert not hasattr(Regressor(), "predict_survival")


def test_tuning_scores_what_each_fold_adds_to_the_partial_likelihood():
    X, y, w = example("breslow")
    folds, grid, w = np.arange(60) % 4, [0.2, 0.05, 0.01], w / w.mean()
    added = np.zeros(3)
    for seen in folds != np.arange(4)[:, None]:
        path = hoerl.path(X, y, "cox(ties=breslow)", "lasso", lam=grid, sample_weight=w * seen)
        for i, f in enumerate(path.coef @ X.T):
            added[i] += breslow_loss(y, f, w) - breslow_loss(y[seen], f[seen], w[seen])
    model = Regressor("cox(ties=breslow)", "lasso", lam=grid, cv=folds).fit(X, y, w)
    np.testing.assert_allclose(np.diff(model.path_.score), np.diff(added) / 30, atol=1e-4)


def test_concordance_counts_pairs_within_strata():
    X, y, w = example("efron")
    X = X[:, :2].round()
    model = Regressor("cox", lam=GRID, cv=3, scoring="concordance").fit(X, y, w)
    (time, event, stratum), risk = y.T, model.predict(X)
    outlasts = (time > time[:, None]) | ((time == time[:, None]) & (event == 0))
    pairs = np.outer(w * event, w) * outlasts * (stratum == stratum[:, None])
    right = (1 + np.sign(risk[:, None] - risk)) / 2
    assert model.score(X, y, w) == pytest.approx((pairs * right).sum() / pairs.sum())
    assert model.lam_ == GRID[model.path_.score.argmax()]


def test_few_events_and_one_feature():
    X, y, _ = example("efron")
    y[:, 1] = np.arange(60) == y[:, 0].argmin()
    model = Regressor("cox", "lasso").fit(X[:, :1], y[:, :2])
    assert np.isfinite(model.path_.score).all()
    assert model.predict_survival(X[:3, :1], 2.0).shape == (3, 1)


@pytest.mark.parametrize("span", [1, 200])
def test_untied_times_in_strata_have_breslows_value_and_slope(span):
    rng = np.random.default_rng(1)
    y = np.column_stack([rng.random(30), rng.random(30) < 0.6, rng.integers(3, size=30)])
    f, w = span * rng.random(30), np.tile([0.5, 2, 0.5], 10)
    loss, steps = hoerl.losses.Cox(), 1e-5 * np.eye(30)
    value, gradient, _ = loss.totals(loss.response(y), f[None, :, None], w)
    slopes = [(breslow_loss(y, f + d, w) - breslow_loss(y, f - d, w)) / 2e-5 for d in steps]
    assert value[0] == pytest.approx(breslow_loss(y, f, w))
    np.testing.assert_allclose(gradient.ravel(), slopes, atol=1e-6)
