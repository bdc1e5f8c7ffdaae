"""Input, errors, files, the command line and scikit-learn's conventions."""

import json
import pickle
import tracemalloc

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

import hoerl
from hoerl import DensityEstimator
from hoerl.cli import main

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {"a": rng.lognormal(0, 2, 150), "b": rng.random(150), "g": rng.choice(["u", "v"], 150)}
)
X = rng.standard_normal((200, 4))


@parametrize_with_checks([DensityEstimator("additive")])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_kinds_of_array_give_one_answer():
    values = (X[:, :1] * 100).round()
    frozen = values.copy()
    frozen.flags.writeable = False
    expected = DensityEstimator().fit(values).score_samples(values)
    for same in (values.astype(np.float32), values.astype(int), frozen, sparse.csr_array(values)):
        assert_allclose(DensityEstimator().fit(same).score_samples(same), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": None}, "default kernel ties 4 columns"),
        ({"kernel": "spline(0, 1) + spline(2, 3) + gaussian(1, 2)"}, "at most 3 dimensions"),
        ({"kernel": "functional"}, "must be integrated"),
        ({"kernel": "precomputed"}, "must be integrated"),
        ({"kernel": "splin(0)"}, "Did you mean 'spline'"),
        ({"kernel": "periodic(0)"}, "needs period="),
        ({"kernel": "periodic(0, period=1e-4) + spline(0)"}, "too many to integrate"),
        ({"kernel": "factor(0) + spline(0)"}, "keep one of the two"),
        ({"kernel": "factor(0)", "domain": [-9, 9]}, "is a factor"),
        ({"kernel": "spline(0, 1, 2, knots=150)"}, "too large"),
        ({"domain": [0, 9]}, r"'x0' has -.* in row \d+, counting from 0, outside the domain"),
        ({"domain": [9, -9]}, "low < high"),
        ({"domain": [[0, np.nan]]}, "low < high"),
        ({"domain": [[-9, 9]] * 2}, "has 2 .* but the density has 1"),
        ({"domain": {1: [-9, 9]}}, "which the kernel lacks"),
        ({"domain": 5}, "pair for each column"),
        ({"tuning": "reml"}, "'loo' or 'cv'"),
        ({"lam": 1, "cv": 3}, "cv does not apply"),
        ({"lam": -1}, "lam must be"),
        ({"warp": "yes"}, "True or False"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        DensityEstimator(**{"kernel": "spline(0)"} | options).fit(X)


def test_refusals_of_a_fitted_model():
    pair, lone = DensityEstimator("additive").fit(X[:, :2]), DensityEstimator().fit(X[:, :1])
    for call, message in [
        (lambda: pair.ppf(0.5), "one continuous column"),
        (lambda: pair.marginal([0, 0]), "Name one or two"),
        (lambda: lone.ppf(1.5), "from 0 to 1"),
        (lambda: lone.cdf(np.nan), "not nan"),
        (lambda: lone.sample(-1), "must be a count"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("kernel", ["spline(a)*factor(g)", "gaussian(a) + periodic(b, period=1)"])
def test_saving_and_pickling(kernel, tmp_path):
    model = DensityEstimator(kernel, domain={"a": (0, None)}).fit(FRAME)
    hoerl.save(model, tmp_path / "m.hoerl")
    for copy in (hoerl.load(tmp_path / "m.hoerl"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.score_samples(FRAME), model.score_samples(FRAME))
        assert_array_equal(copy.sample(5, 0), model.sample(5, 0))


@pytest.mark.parametrize("cv", [None, 3])
def test_dask_gives_the_fit_in_memory(cv):
    values, weights, chunks = X[:, :2], rng.integers(1, 4, len(X)), (70, 0, 1, 129)
    model = DensityEstimator("additive", cv=cv).fit(values, sample_weight=weights)
    lazy, lazy_weights = da.from_array(values, (chunks, 2)), da.from_array(weights, (chunks,))
    with dask.config.set(scheduler="sync"):
        streamed = DensityEstimator("additive", cv=cv).fit(lazy, sample_weight=lazy_weights)
        assert_allclose(streamed.pdf(lazy).compute(), model.pdf(values), rtol=1e-6)
        score = streamed.score(lazy, sample_weight=lazy_weights)
    assert score == pytest.approx(model.score(values, sample_weight=weights))


def test_memory_does_not_grow_beyond_the_data():
    def peak(n):
        x = np.random.default_rng(0).standard_normal((n, 1))
        tracemalloc.start()
        DensityEstimator(n_jobs=1).fit(x)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    DensityEstimator().fit(X[:, :1])
    assert peak(1_100_000) - peak(100_000) <= 8e6


@pytest.fixture
def table(tmp_path):
    FRAME.to_csv(tmp_path / "data.csv", index=False)
    return str(tmp_path / "data.csv")


def test_command_line(table, tmp_path, capsys):
    saved = str(tmp_path / "m.hoerl")
    words = ["--columns", "a,b", "--domain", "a=0,", "--domain", "b=0,1", "--lam", "1e-4"]
    assert main(["density", table, *words, "--output", saved, "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["rows"], facts["lam"]) == (150, 1e-4)
    assert main(["predict", saved, table, "--output", str(tmp_path / "out.csv")]) == 0
    model = DensityEstimator(domain=[[0, None], [0, 1]], lam=1e-4).fit(FRAME[["a", "b"]])
    assert_allclose(pd.read_csv(tmp_path / "out.csv").density, model.pdf(FRAME[["a", "b"]]), 1e-6)
    assert main(["density", table, "--kernel", "spline(a)", "--no-warp", "--domain", "0,1e4"]) == 0
    assert "leave-one-out" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--columns b --domain 0.5,1", "on line"),
        ("--columns b --domain 0", "--domain takes"),
        ("--columns a,b --domain 0,1", "which column"),
        ("--columns a,b --kernel spline(a)", "does not use 'b'"),
        ("--columns a --scoring r2", "does not apply"),
        ("--columns a --features b", "not both"),
    ],
)
def test_command_line_mistakes(table, capsys, words, message):
    assert main(["density", table, *words.split()]) == 2
    assert message in capsys.readouterr().err


def test_dates_mean_the_same_however_they_are_given():
    days = pd.to_timedelta(np.random.default_rng(0).normal(0, 30, 100).round(), "D")
    dates = pd.Series(pd.Timestamp("2020") + days, name="day")
    model = DensityEstimator(domain=["2019-01-01", None]).fit(dates.to_frame())
    assert model.domain_[0, 0] == 17_897
    for given in (
        dates,
        list(dates),
        dates.dt.date,
        dates.astype(str),
        dates.dt.tz_localize("UTC"),
    ):
        assert_allclose(model.cdf(given), model.cdf(dates.to_frame()))
        assert_allclose(model.pdf(given), model.pdf(dates.to_frame()))
