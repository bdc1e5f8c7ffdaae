"""The quantile and hinge losses as users meet them: tuning, several columns and hard inputs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, stats
from support.linear import regression

from hoerl import Classifier, Regressor, path
from hoerl.losses import Quantile
from hoerl.penalties import ElasticNet, GroupLasso, Lasso, Ridge


@pytest.mark.parametrize("kernel", [None, "gaussian(bandwidth=1)"])
def test_several_quantiles_come_in_order_and_never_cross(kernel):
    X, y = regression(40, 3)
    taus, far = [0.55, 0.45, 0.5], 3 * regression(500, 3, seed=1)[0]
    together = Regressor(Quantile(taus), kernel=kernel, lam=1e-3).fit(X, y).predict(far)
    alone = [Regressor(Quantile(t), kernel=kernel, lam=1e-3).fit(X, y).predict(far) for t in taus]
    assert (alone[1] > alone[0]).any()
    np.testing.assert_allclose(together[:, [1, 2, 0]], np.sort(alone, axis=0).T, atol=1e-6)


def test_quantiles_recover_the_population_ones():
    rng = np.random.default_rng(0)
    x = rng.random(40_000)
    y = 2 * x + (1 + x) * rng.normal(size=len(x))
    model = Regressor("quantile(tau=[0.1, 0.5, 0.9])", lam=0).fit(x[:, None], y)
    z = stats.norm.ppf([0.1, 0.5, 0.9])
    np.testing.assert_allclose(model.intercept_, z, atol=0.06)
    np.testing.assert_allclose(model.coef_[:, 0], 2 + z, atol=0.12)


@pytest.mark.parametrize("tau", [0, 1, 90, -0.1, "high", [], [0.5, 0.5], [[0.1, 0.2]], np.nan])
def test_a_bad_level_is_refused(tau):
    with pytest.raises(ValueError, match="tau"):
        Quantile(tau)


def test_many_classes_are_one_against_the_rest():
    X, y = regression(120, 4)
    labels = np.array(["low", "middle", "high"])[np.digitize(y, np.quantile(y, [0.3, 0.7]))]
    model = Classifier("hinge", lam=0.01).fit(X, labels)
    assert not hasattr(model, "predict_proba")
    for label, f in zip(model.classes_, model.decision_function(X).T, strict=True):
        alone = Classifier("hinge", lam=0.01).fit(X, labels == label)
        np.testing.assert_allclose(f, alone.decision_function(X), atol=1e-7)


def test_separable_classes_get_the_widest_margin():
    X, y = np.array([[-3.0], [-1.0], [2.0], [6.0]]), [0, 0, 1, 1]
    for kernel in (None, "linear"):
        model = Classifier("hinge", kernel=kernel, lam=1e-10).fit(X, y)
        np.testing.assert_allclose(model.decision_function(X), (X[:, 0] - 0.5) / 1.5, atol=1e-5)


@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_cross_validation_equals_refitting_each_fold(penalty):
    X, y = regression(60, 5)
    folds, lams, loss = np.arange(60) % 3, [0.3, 0.03, 0.003], Quantile(0.72)
    model = Regressor(loss, penalty, lam=lams, cv=folds).fit(X, y)
    residual = np.empty((3, 60))
    for k in range(3):
        fits = path(X[folds != k], y[folds != k], loss=loss, penalty=penalty, lam=lams)
        f = fits.coef @ X[folds == k].T + fits.intercept[:, None]
        residual[:, folds == k] = y[folds == k] - f
    expected = np.maximum(0.72 * residual, -0.28 * residual).mean(axis=1)
    np.testing.assert_allclose(model.path_.score, expected)


@pytest.mark.parametrize("tuning", ["cv", "bic"])
@pytest.mark.parametrize("penalty", [Lasso(), GroupLasso(np.arange(30) // 5)], ids=["l1", "group"])
def test_tuning_finds_the_signal_among_outliers(penalty, tuning):
    X, y = regression(200, 30)
    noisy = y + 1e3 * (np.arange(200) % 25 == 0)
    options = {"cv": 3} if tuning == "cv" else {"tuning": tuning}
    model = Regressor("quantile", penalty, **options).fit(X, noisy if tuning == "cv" else y)
    assert model.coef_[:5].all()
    assert np.abs(model.predict(X) - y).mean() < 0.55


@pytest.mark.parametrize("ties", [False, True])
def test_a_path_starts_where_the_first_column_enters(ties):
    X, y = regression(101, 60)
    fits = path(X, np.round(y / 3) if ties else y, loss="quantile", penalty="lasso")
    assert not fits.coef[0].any()
    assert fits.coef[1].any()


@pytest.mark.parametrize("penalty", ["lasso", "ridge"])
def test_weights_repeat_rows_and_the_storage_does_not_matter(penalty):
    X, y = regression(80, 6)
    X, counts = (X * (X > 0)).astype(np.float32), np.arange(80) % 4
    model = Regressor(Quantile(0.37), penalty, lam=0.02)
    expected = model.fit(X.repeat(counts, axis=0).astype(float), y.repeat(counts)).predict(X)
    for stored in (X, np.asfortranarray(X), sparse.csr_array(X), sparse.csc_array(X)):
        model.fit(stored, y, sample_weight=1000 * counts)
        np.testing.assert_allclose(model.predict(X), expected, atol=1e-6)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_lasso_follows_a_change_of_units(unit):
    X, y = regression(81, 6)
    model, factors = Regressor("quantile", "lasso", lam=0.05), 10.0 ** np.arange(-6, 6, 2)
    expected = model.fit(X, y).predict(X)
    moved = (X + 1e4) * factors
    predicted = model.fit(moved, (y + 1e4) * unit).predict(moved)
    np.testing.assert_allclose(predicted / unit - 1e4, expected, atol=1e-6)


def test_discrete_data_whose_path_leaves_a_tied_vertex():
    rng = np.random.default_rng(0)
    X = (regression(1500, 60)[0] > 1) * 1.0
    y = np.round(X[:, ::6] @ rng.normal(size=10) + rng.standard_t(3, 1500))
    assert path(X, y, loss=Quantile(0.75), penalty="lasso").gap.max() <= 1e-9


COLUMNS = {
    "binary": lambda X, rng: (X > 0.7) * 1.0,
    "repeated": lambda X, rng: X[rng.integers(len(X), size=len(X))][:, ::2].repeat(2, axis=1),
    "collinear": lambda X, rng: 1e-3 * X + X[:, :1],
    "indicators": lambda X, rng: np.eye(X.shape[1])[X.argmax(axis=1)],
    "constant": lambda X, rng: np.column_stack([X, np.ones(len(X))]),
}
RESPONSES = {
    "rounded": np.round,
    "zeros": lambda y: np.maximum(y - 1, 0),
    "outlier": lambda y: np.append(1e7, y[1:]),
    "constant": np.ones_like,
    "classes": lambda y: np.append([1, -1], np.where(y[2:] > 1, 1.0, -1.0)),
}


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 10**6),
    shape=st.sampled_from([(2, 1), (3, 5), (30, 60), (200, 12)]),
    columns=st.sampled_from(list(COLUMNS)),
    response=st.sampled_from(list(RESPONSES)),
    tau=st.sampled_from([0.01, 0.5, 0.9]),
    penalty=st.sampled_from([Lasso(), Ridge(), ElasticNet(0.5), Lasso(lower=0), GroupLasso]),
)
def test_degenerate_problems_are_certified(seed, shape, columns, response, tau, penalty):
    rng = np.random.default_rng(seed)
    X = COLUMNS[columns](rng.normal(size=shape), rng)
    y = RESPONSES[response](X[:, :3].sum(axis=1) + rng.normal(size=len(X)))
    loss = "hinge" if response == "classes" else Quantile(tau)
    penalty = GroupLasso(np.arange(X.shape[1]) // 3) if penalty is GroupLasso else penalty
    fits = path(X, y, loss=loss, penalty=penalty, lam=[1e6, 0.1, 1e-2, 1e-4, 0])
    assert fits.gap.max() <= 1e-6
    assert not fits.coef[:, np.ptp(X, axis=0) == 0].any()
