"""Awkward input, across every way of solving a linear least-squares model."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from support.linear import regression

from hoerl import Regressor
from hoerl.penalties import ElasticNet, Lasso

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=["ridge", "lasso", "elastic_net"])
def model(request):
    return Regressor(penalty=request.param, cv=np.arange(40) % 4, tol=1e-12)


@pytest.fixture(params=[6, 170], ids=["tall", "wide"])
def data(request):
    return regression(40, request.param)


def test_constant_duplicated_and_collinear_columns(model, data):
    X, y = data
    in_one_fold = np.where(np.arange(40) == 4, 5.0, 0.1)
    X = np.c_[np.full(40, 0.1), np.zeros(40), in_one_fold, X, X[:, 0], X[:, 1] - X[:, 2]]
    model.set_params(tol=1e-6)
    for form in (X, sparse.csr_array(X)):
        assert model.fit(form, y).coef_[:2].tolist() == [0, 0]
        assert model.score(X, y) > 0.9
        assert np.isfinite(model.path_.score).all()


@pytest.mark.parametrize("penalty", ["ridge", "lasso", "elastic_net"])
@pytest.mark.parametrize("shape", [(30, 1), (2, 1), (2, 5), (3, 2000)])
def test_the_smallest_shapes(penalty, shape):
    X, y = regression(*shape)
    assert Regressor(penalty=penalty).fit(X, y).score(X, y) >= -1e-12
    for X_, y_ in ((X, np.full(len(y), 0.1)), (np.ones(shape), y)):
        model = Regressor(penalty=penalty).fit(X_, y_)
        assert not model.coef_.any()
        assert model.intercept_ == pytest.approx(y_.mean())


@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csc_array])
def test_units_and_origin_change_nothing(penalty, data, convert):
    X, y = (np.round(values * 64) / 64 for values in data)  # exact after the changes below
    units = 2.0 ** np.linspace(-40, 40, X.shape[1]).round()
    moved = convert((X + 2.0**35 * (np.arange(X.shape[1]) % 2)) * units)
    expected = Regressor(penalty=penalty).fit(X, y)
    model = Regressor(penalty=penalty).fit(moved, (y + 2.0**25) * 2.0**-30)
    np.testing.assert_allclose(model.coef_ * units * 2.0**30, expected.coef_, atol=1e-7)
    np.testing.assert_allclose(model.predict(moved) * 2**30 - 2**25, expected.predict(X), atol=1e-6)


def test_the_intercept_belongs_to_the_users_columns():
    X, y = regression(40, 3)
    X[:, 1] += 1e6
    model = Regressor(penalty="lasso", lam=0.01).fit(X, y)
    np.testing.assert_allclose(X @ model.coef_ + model.intercept_, model.predict(X), atol=1e-8)
    assert model.path_.intercept[0] == pytest.approx(model.intercept_)


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


@pytest.mark.parametrize(
    "convert",
    [
        *(lambda X, t=t: X.astype(t) for t in (np.float32, np.int8, np.int64, bool, object)),
        np.asfortranarray,
        read_only,
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        np.ndarray.tolist,
        sparse.csr_matrix,
        sparse.coo_array,
        pd.DataFrame,
        pl.DataFrame,
    ],
)
def test_every_form_of_input_gives_the_float64_answer(model, data, convert):
    X, y = (data[0] > data[0].mean(axis=0)).astype(float), read_only(data[1])
    before, expected = X.copy(), model.fit(X, y).predict(X)
    given = convert(X)
    np.testing.assert_allclose(model.fit(given, y).predict(given), expected, atol=1e-6)
    np.testing.assert_array_equal(X, before)


def test_weights_repeat_and_drop_rows(model, data):
    X, y = data
    counts = np.random.default_rng(0).integers(0, 4, 40)
    weighted = model.fit(X, y, counts).path_
    scaled = model.fit(X, y, counts * 1000.0).path_
    rows = np.repeat(np.arange(40), counts)
    lams = weighted.lam if model.penalty == "ridge" or len(rows) > X.shape[1] else "auto"
    repeated = model.set_params(cv=rows % 4, lam=lams).fit(X[rows], y[rows]).path_
    for other in (scaled, repeated):
        np.testing.assert_allclose(other.lam, weighted.lam)
        np.testing.assert_allclose(other.coef, weighted.coef, atol=1e-6)
        np.testing.assert_allclose(other.score, weighted.score, rtol=1e-6)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_the_ends_of_the_path(l1_ratio, data):
    X, y = data

    def least_squares(columns):
        A = np.c_[np.ones(40), columns]
        return A @ np.linalg.lstsq(A, y)[0]

    penalty = ElasticNet(l1_ratio, weights=np.arange(X.shape[1]) >= 2)
    for lam, columns in ((1e30, X[:, :2]), (0, X)):
        model = Regressor(penalty=penalty, lam=lam).fit(X, y)
        np.testing.assert_allclose(model.predict(X), least_squares(columns), atol=1e-7)


@pytest.fixture(params=[pd.DataFrame, pl.DataFrame])
def frame(request):
    return request.param


@pytest.mark.parametrize("levels", [3, 70])
def test_categories_get_an_indicator_each_and_unseen_ones_the_average(frame, levels):
    rng = np.random.default_rng(0)
    x, codes = rng.standard_normal(400), rng.permutation(np.arange(400) % levels)
    group = [f"g{code:02}" for code in codes]
    y = x + np.sin(codes) + 0.1 * rng.standard_normal(400)
    model = Regressor(penalty="lasso", lam=0.01).fit(frame({"group": group, "x": x}), y)
    coded = np.c_[np.eye(levels)[codes], x]
    expected = Regressor(penalty="lasso", lam=0.01).fit(coded, y).predict(coded)
    assert model.coef_names_[[0, -1]].tolist() == ["group=g00", "x"]
    assert model.predict(frame({"group": group[5:6], "x": x[5:6]})) == pytest.approx(expected[5])
    with pytest.warns(UserWarning, match="'group'.*'new'") as caught:
        unseen = model.predict(frame({"group": ["new"] * 2, "x": [x.mean()] * 2}))
    assert len(caught) == 1
    np.testing.assert_allclose(unseen, y.mean())


def test_columns_are_checked_by_name(frame):
    X, y = regression(30, 2)
    model = Regressor(penalty=Lasso(upper={"a": 0}), lam=0.01)
    assert model.fit(frame({"a": X[:, 0], "b": X[:, 1]}), y).coef_[0] == 0
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame({"b": X[:, 1], "a": X[:, 0]}))
    with pytest.raises(ValueError, match="Did you mean 'a'"):
        model.fit(frame({"a": X[:, 0]}), y).set_params(penalty=Lasso(upper={"aa": 0})).fit(
            frame({"a": X[:, 0]}), y
        )


def spoiled(values, place, bad):
    values = np.array(values, dtype=float)
    values[place] = bad
    return values


GOOD = dict(zip("Xy", regression(20, 3), strict=True))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": spoiled(GOOD["X"], (7, 2), np.nan)}, "'x2' contains NaN.* row 7.*Drop"),
        ({"X": sparse.csr_array(spoiled(GOOD["X"], (3, 1), np.inf))}, "'x1'.*infinity in row 3"),
        ({"X": pd.DataFrame({"kind": ["a", None] * 10})}, "'kind' contains NaN.* row 1"),
        ({"y": spoiled(GOOD["y"], 4, np.nan)}, "y contains NaN.* row 4"),
        ({"y": GOOD["y"][1:]}, r"\(19,\), but X has 20 rows"),
        ({"y": ["a"] * 20}, "y must hold numbers"),
        ({"sample_weight": spoiled(np.ones(20), 5, -1)}, "negative in row 5"),
        ({"sample_weight": np.zeros(20)}, "zero"),
        ({"offset": spoiled(np.ones(20), 2, np.inf)}, "offset contains infinity in row 2"),
    ],
)
def test_bad_values_are_named_and_the_last_fit_survives(arguments, message):
    model = Regressor().fit(**GOOD)
    before = model.predict(GOOD["X"])
    with pytest.raises(ValueError, match=message):
        model.fit(**GOOD | arguments)
    np.testing.assert_array_equal(model.predict(GOOD["X"]), before)
