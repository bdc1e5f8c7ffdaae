"""Fits on Dask collections equal those in memory, however the rows are cut."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.callbacks import Callback
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import KFold

import hoerl
from hoerl import BestSubset, Classifier, DantzigSelector, Regressor, TrendFilter

N = 1200
CUTS = (0, 500, 0, 1, 299, 400)
rng = np.random.default_rng(0)
X = rng.standard_normal((N, 5)) + np.array([0, 3, 0, 0, -1])
SIGNAL = np.sin(X[:, 0]) + 0.5 * (X[:, 1] - 3) - 0.3 * X[:, 2]
Y = SIGNAL + 0.5 * rng.standard_normal(N)
COUNTS = rng.poisson(np.exp(SIGNAL / 2))
TWO = np.where(Y > 0.3, "yes", "no")
THREE = np.digitize(Y, [-0.8, 0.5])
WEIGHTS = rng.integers(0, 4, N).astype(float)


@pytest.fixture(autouse=True)
def _one_thread():
    with dask.config.set(scheduler="sync"):
        yield


def cut(values, cuts=CUTS):
    return da.from_array(values, chunks=(cuts, *values.shape[1:]))


class Passes(Callback):
    count = 0

    def _start(self, graph):
        self.count += 1


MODELS = {
    "ridge": (Regressor(), Y),
    "ridge by QR": (Regressor(solver="qr", lam=0.1), Y),
    "ridge by folds": (Regressor(cv=25), Y),
    "lasso": (Regressor(penalty="lasso", rule="1se"), Y),
    "bound": (Regressor(penalty="lasso", bound=0.5), Y),
    "elastic net": (Regressor(penalty="elastic_net(0.5)", tuning="bic"), Y),
    "two responses": (Regressor(penalty="lasso", cv=3), np.column_stack([Y, COUNTS])),
    "groups": (Regressor(penalty="group_lasso(groups=[0, 0, 1, 1, 2])", cv=3), Y),
    "scad": (Regressor(penalty="scad", cv=3, scoring="absolute_error"), Y),
    "adaptive": (Regressor(penalty="adaptive_lasso", cv=3), Y),
    "relaxed": (Regressor(penalty="lasso", refit="relax", cv=3), Y),
    "square root": (Regressor("sqrt", "lasso", cv=3), Y),
    "lars": (Regressor(penalty="lasso", solver="lars", cv=3), Y),
    "huber": (Regressor("huber", "lasso", lam=0.01), Y),
    "poisson": (Regressor("poisson", "lasso", cv=3), COUNTS),
    "logistic": (Classifier(penalty="lasso", cv=4, class_weight="balanced"), TWO),
    "logistic, left out": (Classifier(tuning="loo"), TWO),
    "logistic mcp": (Classifier(penalty="mcp", lam=0.02), TWO),
    "multinomial": (Classifier(cv=3, lam=[0.1, 0.01, 0.001]), THREE),
    "subsets": (BestSubset(), Y),
    "generalized": (Regressor(penalty="generalized", cv=3), Y),
    "dantzig": (DantzigSelector(), Y),
    "additive": (Regressor(kernel="spline(0, knots=10) + spline(1, knots=6)"), Y),
    "additive by folds": (Regressor(kernel="spline(0) + spline(1)", cv=3), Y),
    "additive logistic": (Classifier(kernel="spline(0) + spline(1)"), TWO),
    "low rank": (Regressor(kernel="gaussian(bandwidth=2, rank=30)"), Y),
}


@pytest.mark.parametrize("name", MODELS)
def test_fit_equals_that_in_memory(name):
    model, y = MODELS[name]
    expected = clone(model).fit(X, y, sample_weight=WEIGHTS)
    found = clone(model).fit(cut(X), cut(y), sample_weight=cut(WEIGHTS))
    values = "decision_function" if isinstance(model, Classifier) else "predict"
    assert_allclose(found.lam_, expected.lam_, rtol=1e-3)
    assert_allclose(getattr(found, values)(X), getattr(expected, values)(X), atol=2e-3)
    if expected.path_.score is not None:
        assert_allclose(found.path_.score.min(), expected.path_.score.min(), rtol=1e-4)


@pytest.mark.parametrize("y", [Y, THREE])
def test_folds_do_not_depend_on_partitions(y):
    model = (Regressor if y is Y else Classifier)(penalty="lasso", lam=[0.1, 0.01], tol=1e-10)
    scores = [clone(model).fit(cut(X, c), cut(y, c)).path_.score for c in (CUTS, (N,), (7, N - 7))]
    assert_allclose(scores, [clone(model).fit(X, y).path_.score] * 3, rtol=1e-5)


@pytest.mark.parametrize(
    ("model", "most"),
    [(Regressor(penalty="lasso"), 3), (BestSubset(), 3), (Regressor(kernel="additive"), 7)],
)
def test_least_squares_takes_few_passes(model, most):
    with Passes() as passes:  # the first two read only y, and only one partition
        model.fit(cut(X), cut(Y))
    assert passes.count <= most


def frame():
    table = pd.DataFrame(X[:, :2], columns=["a", "b"])
    table["site"] = np.repeat(["north", "east", "west"], N // 3)  # no partition has them all
    table["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(N) % 50, "D")
    return table.assign(y=Y + (table.site == "east"), row=np.arange(N), fold=np.arange(N) % 4)


def test_frames_with_categories_empty_partitions_and_given_folds():
    table, features = frame(), ["a", "b", "site", "day"]
    lazy = dd.from_pandas(table, npartitions=6)
    table, lazy = (t[(t.row < 200) | (t.row >= 400)] for t in (table, lazy))
    expected = Regressor(penalty="lasso", cv=table.fold).fit(table[features], table.y)
    found = Regressor(penalty="lasso", cv=lazy.fold).fit(lazy[features], lazy.y)
    assert list(found.coef_names_) == list(expected.coef_names_)
    assert list(found.feature_names_in_) == features
    assert_allclose(found.path_.score, expected.path_.score, rtol=1e-9)
    assert_allclose(found.predict(lazy[features]).compute(), expected.predict(table[features]))
    assert_allclose(found.score(lazy[features], lazy.y), expected.score(table[features], table.y))


def test_columns_of_a_parquet_frame_stay_paired(tmp_path):
    table, features = frame(), ["a", "b", "site"]
    dd.from_pandas(table, npartitions=8).to_parquet(tmp_path)
    lazy, expected = dd.read_parquet(tmp_path), Regressor().fit(table[features], table.y)
    for rows in (lazy[features], dd.from_pandas(table[features], npartitions=3)):
        assert_allclose(Regressor().fit(rows, lazy.y).coef_, expected.coef_)


def test_a_level_without_weight_is_left_out():
    table, features = frame(), ["a", "site"]
    table["w"] = (table.site != "east").astype(float)
    lazy = dd.from_pandas(table, npartitions=5)
    expected, found = (Regressor().fit(t[features], t.y, sample_weight=t.w) for t in (table, lazy))
    assert list(found.coef_names_) == ["a", "site=north", "site=west"]
    assert_allclose(found.coef_, expected.coef_)


def test_unknown_sizes_and_other_cuts():
    kept, offset = X[:, 0] > -1, X[:, 4] / 2
    lazy = da.from_array(X, chunks=(250, 2))
    expected = hoerl.path(X[kept], Y[kept], penalty="lasso", offset=offset[kept])
    found = hoerl.path(
        lazy[lazy[:, 0] > -1], cut(Y)[cut(kept)], penalty="lasso", offset=offset[kept]
    )
    assert_allclose(found.coef, expected.coef, atol=1e-9)


def test_predictions_stay_lazy():
    classifier, regressor = Classifier(lam=0.01).fit(X, TWO), Regressor().fit(X, Y)
    with Passes() as passes:
        labels, chances = classifier.predict(cut(X)), classifier.predict_proba(cut(X))
        shifted, limits = regressor.predict(cut(X), cut(Y)), regressor.predict_interval(cut(X), 0.8)
    assert passes.count == 0
    assert chances.shape == (N, 2)
    assert (labels.compute() == classifier.predict(X)).all()
    assert_allclose(chances.compute(), classifier.predict_proba(X))
    assert_allclose(shifted.compute(), regressor.predict(X, Y))
    assert_allclose(dask.compute(*limits), regressor.predict_interval(X, 0.8))
    assert classifier.score(cut(X), cut(TWO)) == pytest.approx(classifier.score(X, TWO))


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (Regressor("quantile"), "solved exactly"),
        (Classifier("hinge"), "squared_hinge"),
        (Regressor("cox"), "all others"),
        (Regressor(kernel="precomputed"), "kernel"),
        (Regressor(missing="impute"), "imputing"),
        (Regressor(cv=KFold()), "splitter"),
        (Regressor(scoring="r2"), "mean over rows"),
        (TrendFilter(), "order"),
    ],
)
def test_refusals_come_before_any_pass(model, reason):
    with Passes() as passes, pytest.raises(ValueError, match=reason):
        model.fit(cut(X), cut(THREE))
    assert passes.count == 0


def test_bad_values_are_placed_among_all_rows():
    bad = X.copy()
    bad[850, 3] = np.nan
    with pytest.raises(ValueError, match=r"'x3' contains NaN .* in row 850,"):
        Regressor().fit(cut(bad), cut(Y))
    with pytest.raises(ValueError, match=r"'x3' contains NaN .* in row 50 of partition 5,"):
        Regressor(lam=0.1).fit(X, Y).predict(cut(bad)).compute()
    with pytest.raises(ValueError, match=r"y is -1 in row 850\b"):
        Regressor("poisson").fit(cut(X), cut(np.where(np.arange(N) == 850, -1, COUNTS)))
    with pytest.raises(ValueError, match="X has 1200 rows"):
        Regressor().fit(cut(X), Y[1:])
    with pytest.raises(ValueError, match="only one class"):
        Classifier().fit(cut(X), cut(np.zeros(N)))
