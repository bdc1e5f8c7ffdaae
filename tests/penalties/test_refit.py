"""Refits, the relaxed lasso and the adaptive lasso: the models that take two steps."""

import numpy as np
import pytest
from scipy import optimize
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression
from support.linear import regression, spread
from support.penalties import response

import hoerl


def lasso(**options):
    return hoerl.Regressor(**{"penalty": "lasso"} | options)


def blended(X, y, lam, share, new):
    first = Lasso(lam, tol=1e-12, max_iter=100_000).fit(X / spread(X), y)
    kept = first.coef_ != 0
    second = LinearRegression().fit(X[:, kept], y)
    return share * first.predict(new / spread(X)) + (1 - share) * second.predict(new[:, kept])


@pytest.mark.parametrize("p", [15, 400])
def test_each_point_is_least_squares_on_the_selected_features(p):
    X, y = regression(50, p)
    weights = np.random.default_rng(0).uniform(0.5, 2, 50)
    plain, path = (
        hoerl.path(X, y, penalty="lasso", sample_weight=weights, refit=r) for r in (False, True)
    )
    for k in range(1, 100, 14):
        kept = plain.coef[k] != 0
        oracle = LinearRegression().fit(X[:, kept], y, weights)
        np.testing.assert_allclose(path.coef[k, kept], oracle.coef_, atol=1e-8)
        assert path.intercept[k] == pytest.approx(oracle.intercept_)
        assert not path.coef[k, ~kept].any()


@pytest.mark.parametrize(("refit", "shares"), [(True, [0]), ("relax", [1, 0.75, 0.5, 0.25, 0])])
@pytest.mark.parametrize("p", [15, 200])
def test_folds_score_the_refits_and_their_blends(refit, shares, p):
    X, y = regression(45, p, noise=3)
    folds, lams = np.arange(45) % 3, [1.5, 0.8, 0.4]
    model = lasso(lam=lams, cv=folds, refit=refit).fit(X, y)

    def score(lam, share):
        held = [folds == k for k in range(3)]
        return np.mean([(y[h] - blended(X[~h], y[~h], lam, share, X[h])) ** 2 for h in held])

    scores = np.array([[score(lam, share) for share in shares] for lam in lams])
    row, column = np.unravel_index(scores.argmin(), scores.shape)
    np.testing.assert_allclose(model.path_.score, scores.min(axis=1), rtol=1e-6)
    np.testing.assert_allclose(model.predict(X), blended(X, y, lams[row], shares[column], X))
    assert getattr(model, "blend_", 0) == shares[column]


def test_the_blend_is_tuned_at_a_fixed_lam_or_bound():
    X, y = regression(100, 20)
    for options in ({"lam": 1.0}, {"bound": 5.0}):
        assert lasso(refit="relax", **options).fit(X, y).blend_ == 0


def test_a_refit_keeps_the_bounds():
    X, y = regression(60, 10)
    model = lasso(penalty="lasso(upper=0.7)", lam=0.3, refit=True).fit(X, y)
    kept = model.coef_ != 0
    centred = X[:, kept] - X[:, kept].mean(axis=0)
    oracle = optimize.lsq_linear(centred, y, (-np.inf, 0.7), method="bvls").x
    np.testing.assert_allclose(model.coef_[kept], oracle, atol=1e-7)


def test_other_losses_are_refitted_under_that_loss():
    X, y = regression(150, 10)
    labels = response("logistic", y)
    model = hoerl.Classifier(penalty="lasso", lam=0.06, refit=True).fit(X, labels)
    kept = model.coef_[0] != 0
    oracle = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(
        X[:, kept], labels
    )
    np.testing.assert_allclose(model.coef_[:, kept], oracle.coef_, rtol=1e-4)

    median = lasso(loss="quantile(0.5)", lam=0.1, refit=True).fit(X, y)
    free = lasso(loss="quantile(0.5)", lam=0).fit(X[:, median.coef_ != 0], y)
    assert np.abs(y - median.predict(X)).mean() / 2 == pytest.approx(free.objective_)


def test_refits_that_separate_the_classes_are_passed_over_or_refused():
    X, y = regression(50, 80)
    labels = response("logistic", y)
    tuned = hoerl.Classifier(penalty="lasso", refit=True, cv=3).fit(X, labels)
    assert np.isnan(tuned.path_.score[-1])
    assert 0 < np.abs(tuned.coef_).max() < 20
    with pytest.raises(ValueError, match="separate"):
        hoerl.Classifier(penalty="lasso", lam=0.005, refit=True).fit(X, labels)
    with pytest.raises(ValueError, match="separate"):
        hoerl.Classifier(penalty="lasso", refit=True, cv=3).fit(X[:, :1], X[:, 0] > 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": "ridge", "refit": True}, "keeps them all"),
        ({"refit": "relax", "tuning": "bic"}, "tuning='cv'"),
        ({"refit": "yes"}, "True, False or 'relax'"),
        ({"penalty": "adaptive_lasso(power=-1)"}, "between 0 and 4"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        lasso(**options).fit(*regression(20, 3))


@pytest.mark.parametrize("power", [1, 2])
def test_the_adaptive_lasso_is_weighted_by_its_pilot(power):
    X, y = regression(80, 10)
    pilot = np.abs(hoerl.path(X, y, penalty="lasso").coef[-1] * spread(X))
    units = np.maximum(pilot / pilot.max(), 1e-4) ** power / spread(X)
    model = lasso(penalty=f"adaptive_lasso({power})", lam=0.01).fit(X, y)
    oracle = Lasso(0.01, tol=1e-12).fit(X * units, y)
    np.testing.assert_allclose(model.coef_, oracle.coef_ * units, atol=1e-7)


def test_the_pilot_never_sees_held_out_rows():
    X, y = regression(45, 200, noise=5)
    held = [np.arange(45) % 3 == k for k in range(3)]
    tuned = lasso(penalty="adaptive_lasso", lam=[0.1], cv=np.arange(45) % 3).fit(X, y)
    alone = lasso(penalty="adaptive_lasso", lam=0.1)
    errors = [y[h] - alone.fit(X[~h], y[~h]).predict(X[h]) for h in held]
    assert tuned.path_.score[0] == pytest.approx(np.mean(np.square(errors)))
