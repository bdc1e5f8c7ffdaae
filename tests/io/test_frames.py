"""Data frames of either library, short or long, give the same table."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import hoerl
from hoerl.design.columns import Table


@pytest.mark.parametrize("copies", [1, 400])
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_columns_of_each_type(convert, copies):
    frame = pd.DataFrame(
        {
            "a": [0.5, np.nan, 2],
            "site": pd.Categorical(["b", None, "a"], ["b", "unused", "a"]),
            "count": pd.array([1, None, 3], "Int64"),
            "share": pd.array([None, 0.25, 1], "Float64"),
            "small": np.array([1, 2, 3], np.int8),
        }
    )
    table = Table.of(convert(pd.concat([frame] * copies)), may_lack=True)
    expected = [[0.5, 1, 1, np.nan, 1], [np.nan, np.nan, np.nan, 0.25, 2], [2, 0, 3, 1, 3]]
    np.testing.assert_array_equal(table.values, expected * copies)
    assert table.columns.levels == {1: ["a", "b"]}


def test_sparse_columns_hold_numbers():
    values = np.array([[1.5, 0], [0, 7], [np.nan, 0]])
    frame = pd.DataFrame(values, columns=["a", "b"]).astype(pd.SparseDtype(float, 0))
    table = Table.of(frame, may_lack=True)
    np.testing.assert_array_equal(table.values, values)
    assert not table.columns.levels


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, np.asarray])
def test_strata_may_be_text(convert, tmp_path):
    rng = np.random.default_rng(0)
    X, site = rng.normal(size=(60, 2)), rng.integers(3, size=60)
    y = pd.DataFrame({"time": rng.exponential(np.exp(X[:, 0] + site)), "event": X[:, 1] < 1})
    names = np.array(["west", "east", "north"])[site]
    numbered, named = y.assign(site=site), y.assign(site=names)
    expected = hoerl.Regressor("cox", lam=0.1).fit(X, numbered)
    hoerl.save(hoerl.Regressor("cox", lam=0.1).fit(X, convert(named)), tmp_path / "m.hoerl")
    model = hoerl.load(tmp_path / "m.hoerl")
    curves = expected.predict_survival(X, [0.5, 2], site)
    np.testing.assert_allclose(model.predict_survival(X, [0.5, 2], names), curves, rtol=1e-6)
    np.testing.assert_allclose(model.predict_survival(X[:1], 2, names[0]), curves[:1, 1:], 1e-6)
    assert model.score(X, convert(named)) == pytest.approx(expected.score(X, numbered))
    with pytest.raises(ValueError, match="Unknown stratum 'south'"):
        model.predict_survival(X, 1, "south")
    with pytest.raises(ValueError, match="stratum is missing in row 4"):
        model.fit(X, convert(named.assign(site=named.site.mask(named.index == 4))))
