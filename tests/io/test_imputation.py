import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lasso, Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import hoerl


@pytest.fixture
def gappy():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 4)) + np.arange(60)[:, None] / 20  # each fold has other means
    y = X @ [2, -1, 0, 1] + rng.normal(size=60)
    X[rng.random(X.shape) < 0.2] = np.nan
    return X, y


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("penalty", ["lasso", "ridge"])
def test_each_fold_imputes_from_its_own_training_rows(gappy, penalty, container):
    X, y = gappy
    folds = np.arange(60) // 20
    model = hoerl.Regressor(penalty=penalty, lam=[0.1], cv=folds, missing="impute", tol=1e-10)
    model.fit(container(X), y)

    def oracle(n):
        last = Lasso(0.1, tol=1e-12) if penalty == "lasso" else Ridge(0.1 * n)
        return make_pipeline(SimpleImputer(), StandardScaler(), last)

    scoring = "neg_mean_squared_error"
    errors = -cross_val_score(oracle(40), X, y, cv=PredefinedSplit(folds), scoring=scoring)
    assert model.path_.score[0] == pytest.approx(errors.mean(), rel=1e-6)
    expected = oracle(60).fit(X, y).predict(X)
    np.testing.assert_allclose(model.predict(container(X)), expected, atol=1e-6)


def test_weights_count_as_repeated_rows(gappy):
    X, y = gappy
    weights = np.arange(60) % 3
    model = hoerl.Regressor(lam=0.1, missing="impute")
    weighted = model.fit(X, y, sample_weight=weights).predict(X)
    repeated = model.fit(X.repeat(weights, axis=0), y.repeat(weights)).predict(X)
    np.testing.assert_allclose(weighted, repeated)


def test_missing_category_is_a_level_or_else_the_average():
    frame = pd.DataFrame({"a": ["u", "v", None] * 10, "b": ["s", "t"] * 15})
    y = np.array([1.0, 2.0, 7.0] * 10) + np.array([0.0, 4.0] * 15)
    model = hoerl.Regressor(lam=1e-9, missing="impute").fit(frame, y)
    assert "a=(missing)" in model.coef_names_
    new = pd.DataFrame({"a": [None, "u"], "b": ["s", None]})
    np.testing.assert_allclose(model.predict(new), [7, 3], atol=1e-6)


def test_ridge_tunes_by_folds_when_it_imputes(gappy):
    assert hoerl.Regressor(missing="impute").fit(*gappy).path_.tuning == "cv"
    with pytest.raises(ValueError, match="cannot impute anew"):
        hoerl.Regressor(missing="impute", tuning="loo").fit(*gappy)


def test_infinity_is_not_missing_and_input_is_unchanged(gappy):
    X, y = gappy
    before = X.copy()
    hoerl.Regressor(missing="impute", lam=1).fit(X, y).predict(X)
    np.testing.assert_array_equal(X, before)
    X[5, 1] = np.inf
    with pytest.raises(ValueError, match="infinity in row 5"):
        hoerl.Regressor(missing="impute").fit(X, y)
