import numpy as np
import pytest
from sklearn import model_selection as splitters
from sklearn.metrics import get_scorer
from support.linear import regression, spread

from hoerl import Regressor
from hoerl.solvers.problem import Solution
from hoerl.tuning.folds import automatic_folds
from hoerl.tuning.search import Trial

LAMS = [1.0, 0.3, 0.1, 0.03]


def refit_each_fold(X, y, w, splits, penalty, scorer):
    scores = [
        [
            scorer(
                Regressor(penalty=penalty, lam=lam).fit(X[train], y[train], w[train]),
                X[test],
                y[test],
                sample_weight=w[test],
            )
            for lam in LAMS
        ]
        for train, test in splits
    ]
    sizes = [w[test].sum() for _, test in splits]
    mean = np.average(scores, axis=0, weights=sizes)
    return mean, np.sqrt(np.average((scores - mean) ** 2, axis=0, weights=sizes) / (len(sizes) - 1))


@pytest.mark.parametrize("penalty", ["lasso", "ridge"])
@pytest.mark.parametrize("shape", [(45, 6), (23, 400)])
@pytest.mark.parametrize(
    "cv",
    [
        splitters.KFold(4, shuffle=True, random_state=0),
        splitters.TimeSeriesSplit(3),
        splitters.ShuffleSplit(3, test_size=0.3, random_state=0),
        splitters.LeaveOneOut(),
    ],
)
def test_cross_validation_equals_refitting_each_fold(penalty, shape, cv):
    X, y = regression(*shape)
    w = np.random.default_rng(0).uniform(0.5, 2, len(y))
    path = Regressor(penalty=penalty, lam=LAMS, cv=cv).fit(X, y, w).path_
    scorer = get_scorer("neg_mean_squared_error")
    mean, error = refit_each_fold(X, y, w, list(cv.split(X)), penalty, scorer)
    np.testing.assert_allclose(path.score, -mean)
    np.testing.assert_allclose(path.score_se, error)


@pytest.mark.parametrize("name", ["r2", "neg_median_absolute_error"])
def test_scikit_learn_scorers_keep_their_meaning(name):
    X, y = regression(60, 6)
    w, cv = np.random.default_rng(0).uniform(0.5, 2, 60), splitters.KFold(3)
    model = Regressor(penalty="lasso", lam=LAMS, cv=cv, scoring=name).fit(X, y, w)
    mean, _ = refit_each_fold(X, y, w, list(cv.split(X)), "lasso", get_scorer(name))
    np.testing.assert_allclose(model.path_.score, mean)
    assert model.lam_ == LAMS[mean.argmax()]


def test_labels_splits_and_splitters_agree():
    X, y = regression(60, 6)
    splitter = splitters.PredefinedSplit(np.arange(60) % 3)
    forms = [splitter, splitter.split(), list(splitter.split()), list("abc") * 20]
    scores = [Regressor(penalty="lasso", cv=cv).fit(X, y).path_.score for cv in forms]
    np.testing.assert_allclose(scores, [scores[0]] * 4)


def test_one_standard_error_rule():
    X, y = regression(80, 20, noise=3)
    model = Regressor(penalty="lasso", rule="1se").fit(X, y)
    path, best = model.path_, model.path_.score.argmin()
    within = path.lam[path.score <= path.score[best] + path.score_se[best]]
    assert model.lam_ == path.lam_1se == within.max() > path.lam_min == path.lam[best]


@pytest.mark.parametrize("criterion", ["aic", "bic", "ebic"])
def test_information_criteria(criterion):
    from math import comb

    X, y = regression(100, 20, noise=2)
    path = Regressor(penalty="lasso", lam=[1.0, 0.6, 0.4], tuning=criterion).fit(X, y).path_
    rss = ((y - path.coef @ X.T - path.intercept[:, None]) ** 2).sum(axis=1)
    k = np.count_nonzero(path.coef, axis=1) + 1
    expected = 100 * np.log(rss / 100) + k * (2 if criterion == "aic" else np.log(100))
    expected += 2 * np.log([comb(20, size) for size in k]) * (criterion == "ebic")
    np.testing.assert_allclose(path.score, expected)


@pytest.mark.parametrize("shape", [(100, 8), (100, 400)])
def test_criteria_count_an_elastic_net_by_its_hat_matrix(shape):
    X, y = regression(*shape)
    model = Regressor(penalty="elastic_net", lam=[0.8], tuning="aic").fit(X, y)
    Z = ((X - X.mean(axis=0)) / spread(X))[:, model.coef_ != 0]
    df = np.trace(Z @ np.linalg.solve(Z.T @ Z + 100 * 0.4 * np.eye(Z.shape[1]), Z.T))
    expected = 100 * np.log(np.mean((y - model.predict(X)) ** 2)) + 2 * (df + 1)
    assert model.path_.score[0] == pytest.approx(expected)


def test_criteria_do_not_choose_interpolation():
    X, y = regression(40, 500)
    assert 0 < Regressor(penalty="lasso", tuning="aic").fit(X, y).df_ <= 20


def test_an_automatic_grid_grows_and_a_given_one_does_not():
    X, y = regression(60, 300, noise=0.0)
    assert len(Regressor(penalty="lasso").fit(X, y).path_.lam) > 100
    assert Regressor(penalty="lasso", lam=[0.5, 2, 1]).fit(X, y).path_.lam.tolist() == [2, 1, 0.5]


def test_a_fit_that_missed_its_tolerance_is_never_chosen():
    solution = Solution(np.array([3.0, 2, 1]), *[None] * 7)
    trial = Trial(solution, np.array([3.0, 2, 1]), np.zeros(3), np.array([0, 0, 1e-3]))
    assert trial.best(tol=1e-6) == 1


def test_automatic_folds_are_balanced_stratified_and_seeded():
    classes = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [90, 11, 2]))
    folds = automatic_folds(103, 5, 0, classes)
    assert np.ptp(np.bincount(folds)) <= 1
    assert all(np.ptp(np.bincount(folds[classes == c], minlength=5)) <= 1 for c in range(3))
    assert (automatic_folds(103, 5, 0) != automatic_folds(103, 5, 1)).any()


@pytest.mark.parametrize("shape", [(30_000, 40), (80, 3000)])
def test_threads_change_nothing(shape):
    X, y = regression(*shape)
    one, three = (Regressor(penalty="lasso", n_jobs=n).fit(X, y) for n in (1, 3))
    assert one.lam_ == pytest.approx(three.lam_, rel=1e-13)
    np.testing.assert_allclose(one.coef_, three.coef_, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lam": 0.1, "cv": 5}, "cv does not apply when lam is fixed"),
        ({"bound": 1, "rule": "1se"}, "rule does not apply when bound is fixed"),
        ({"lam": 0.1, "bound": 1}, "not both"),
        ({"tuning": "bic", "cv": 5}, "cv does not apply"),
        ({"tuning": "gcv", "scoring": "r2"}, "scoring does not apply"),
        ({"tuning": "aic", "rule": "1se"}, "no standard error"),
        ({"penalty": "lasso", "tuning": "gcv"}, "does not apply.*cv"),
        ({"penalty": "lasso", "solver": "qr"}, "does not fit"),
        ({"solver": "choleski"}, "Did you mean 'cholesky'"),
        ({"scoring": "r3"}, "Did you mean 'r2'"),
        ({"lam": -1}, "lam must be"),
        ({"lam": []}, "lam must be"),
        ({"tol": 0}, "tol must be"),
        ({"cv": 1}, "at least 2"),
        ({"cv": 99}, "99 folds of 30"),
        ({"cv": [0, 1]}, "2 fold labels"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"penalty": "lasso(weights=[1, 2])"}, "2 values, but X has 3"),
        ({"penalty": "lasso(lower=1, upper=0)"}, "cannot lie between"),
    ],
)
def test_options_that_cannot_apply_are_errors(options, message):
    with pytest.raises(ValueError, match=message):
        Regressor(**options).fit(*regression(30, 3))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": splitters.GroupKFold(3)}, "needs groups"),
        ({"cv": [np.nan, 1, 2] * 10}, "missing fold labels"),
        ({"cv": [None, "a", "b"] * 10}, "missing fold labels"),
        ({"cv": 3, "scoring": lambda model, X, y: np.nan}, "NaN for every fit"),
        ({"cv": 3, "random_state": 1.5}, "random_state must be"),
        ({"lam": True}, "lam must be"),
    ],
)
def test_tuning_that_cannot_work_says_why(options, message):
    with pytest.raises(ValueError, match=message):
        Regressor(**options).fit(*regression(30, 3))


def test_score_takes_the_offset():
    X, y = regression(30, 3)
    model = Regressor(lam=0.1).fit(X, y, offset=y / 2)
    assert model.score(X, y, offset=y / 2) == pytest.approx(
        1 - np.mean((y - model.predict(X, y / 2)) ** 2) / y.var()
    )
