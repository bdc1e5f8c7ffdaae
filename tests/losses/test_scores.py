"""Tuning scores and the one-step leave-one-out, against refitting by brute force."""

import numpy as np
import pytest
from sklearn import metrics
from support.losses import SMOOTH, coded, example

import hoerl
from hoerl import Classifier, Regressor
from hoerl.solvers.newton import influence

GRID = [0.1, 0.02]


def brute_force(build, X, y, w, measure):
    folds, scores = np.arange(len(y)) % 3, np.zeros(len(GRID))
    for held in folds == np.arange(3)[:, None]:
        for i, lam in enumerate(GRID):
            model = build(lam=lam).fit(X[~held], y[~held], w[~held])
            scores[i] += measure(model, X[held], y[held], sample_weight=w[held]) * w[held].sum()
    return folds, scores / w.sum()


@pytest.mark.parametrize(
    ("name", "scoring", "peer", "shift", "factor"),
    [
        ("logistic", None, "neg_log_loss", 0, -2),
        ("multinomial", "deviance", "neg_log_loss", 0, -2),
        ("logistic", "error_rate", "accuracy", 1, -1),
        ("multinomial", "error_rate", "accuracy", 1, -1),
        ("logistic", "auc", "roc_auc", 0, 1),
        ("multinomial", "auc", "roc_auc_ovr", 0, 1),
        ("exponential", "squared_error", "neg_brier_score", 0, -1),
        ("logistic", "f1", "f1", 0, 1),
        ("poisson", "deviance", "neg_mean_poisson_deviance", 0, -1),
        ("gamma", None, "neg_mean_gamma_deviance", 0, -1),
        ("poisson", "absolute_error", "neg_mean_absolute_error", 0, -1),
    ],
)
def test_scores_agree_with_scikit_learn(name, scoring, peer, shift, factor):
    X, y, w = example(name, n=90)

    def build(**options):
        return (Classifier if SMOOTH[name].classifies else Regressor)(name, "lasso", **options)

    folds, expected = brute_force(build, X, y, w, metrics.get_scorer(peer))
    model = build(lam=GRID, cv=folds, scoring=scoring).fit(X, y, w)
    np.testing.assert_allclose(model.path_.score, shift + factor * expected, rtol=1e-4)
    assert model.lam_ == GRID[int(expected[1] > expected[0] + 1e-12)]


def test_check_loss_and_scores_that_do_not_apply():
    X, y, _ = example("huber")
    named, own = (
        Regressor("quantile(tau=0.8)", lam=GRID, cv=3, scoring=scoring).fit(X, y).path_.score
        for scoring in ("check_loss", None)
    )
    np.testing.assert_array_equal(named, own)
    with pytest.raises(ValueError, match=r"'auc' does not apply.*absolute_error"):
        Regressor("huber", scoring="auc").fit(X, y)


def test_auc_passes_over_folds_without_both_classes():
    X = example("logistic")[0]
    y = X[:, 0] > np.sort(X[:, 0])[-4]
    assert Classifier(lam=GRID, scoring="auc").fit(X, y).path_.score.min() > 0.8


@pytest.mark.parametrize(
    ("name", "penalty", "p"),
    [
        ("logistic", "ridge", 10),
        ("logistic", "ridge", 200),
        ("poisson", "elastic_net", 10),
        ("multinomial", "ridge", 6),
        ("multinomial", "lasso", 6),
        ("breslow", "ridge", 10),
    ],
)
def test_one_step_is_close_to_leaving_each_row_out(name, penalty, p):
    n, loss, lam = 100, SMOOTH[name], 0.3 if p > 100 else 0.01
    X, y, w = example(name, n, p)
    X = X / X.std(0)
    options = {"standardize": False, "loss": loss, "penalty": penalty}

    def f_at(row, weights):
        path = hoerl.path(X, y, lam=lam * w.sum() / weights.sum(), sample_weight=weights, **options)
        return (
            np.atleast_2d(path.coef[0]) @ (X - X.mean(0) * (name == "breslow"))[row].T
            + path.levels[0, :, None]
        )

    def deviance(f):
        Y = coded(name, y)
        return 2 * (loss.totals(Y, f, w).value - loss.total_saturated(Y, w)) / w.sum()

    exact = deviance(np.hstack([f_at([i], w * (np.arange(n) != i)) for i in range(n)]).T)
    optimism = exact - deviance(f_at(slice(None), w).T)
    build = Classifier if loss.classifies else Regressor
    score = build(lam=[lam], tuning="loo", **options).fit(X, y, w).path_.score[0]
    assert score == pytest.approx(exact, abs=0.2 * optimism)


@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_interpolated_leverage_is_close_to_exact(penalty, monkeypatch):
    X, y, _ = example("logistic", n=2000, p=40)
    exact = Classifier(penalty=penalty, tuning="loo").fit(X, y).path_
    monkeypatch.setattr(influence, "_EXACT_WORK", 0)
    quick = Classifier(penalty=penalty, tuning="loo").fit(X, y).path_
    np.testing.assert_allclose(quick.score, exact.score, rtol=2e-3)
    assert exact.score[quick.score.argmin()] < exact.score.min() + 0.02 * exact.score_se.min()


def test_ridge_degrees_of_freedom_are_the_trace_of_the_hat_matrix():
    X, y, _ = example("logistic")
    model = Classifier(lam=[0.1], tuning="aic").fit(X, y)
    chances, Z = model.predict_proba(X), np.column_stack([np.ones(60), X / X.std(0)])
    gram = Z.T * chances.prod(axis=1) @ Z / 60
    trace = np.linalg.solve(gram + np.diag([0] + [0.1] * 6), gram).trace()
    assert model.path_.score[0] == pytest.approx(120 * metrics.log_loss(y, chances) + 2 * trace)
    assert model.df_ == pytest.approx(trace - 1, rel=0.02)


@pytest.mark.parametrize("name", ["huber", "tweedie"])
def test_criteria_profile_out_an_unknown_scale(name):
    X, y, _ = example(name, n=200)
    small, large = (Regressor(name, "lasso", tuning="bic").fit(X, y * unit) for unit in (1e-3, 1e3))
    np.testing.assert_array_equal(small.coef_ != 0, large.coef_ != 0)
    assert small.coef_[:2].all()
