"""Reading a fit, invariances, hard inputs and refusals."""

import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import hoerl
from hoerl import Classifier, Regressor

RNG = np.random.default_rng(0)
N = 200
X = pd.DataFrame(RNG.random((N, 3)), columns=["a", "b", "c"]).assign(g=RNG.choice(list("uvw"), N))
Y = (np.sin(6 * X.a) + X.b * X.c + (X.g == "u") + 0.2 * RNG.standard_normal(N)).to_numpy()
KERNELS = [
    "spline(a)",
    "additive",
    "spline(a)*spline(b) + linear(c)",
    "factor(g)*spline(a) + gaussian(b, c)",
    "spline(a) + functional(b, c)",
]


@pytest.mark.parametrize("kernel", [*KERNELS, "periodic(a, period=1) + linear(b)*spline(c)"])
def test_terms_add_up_are_centred_and_survive_saving(kernel, tmp_path):
    model = Regressor(kernel=kernel).fit(X, Y, sample_weight=X.c)
    terms = model.predict_terms(X)
    assert list(terms) == list(model.term_names_) == [row["term"] for row in model.terms_]
    assert_allclose(model.intercept_ + sum(t.effect for t in terms.values()), model.predict(X))
    for name, term in terms.items():
        assert (abs(np.average(term.effect, weights=X.c)) < 1e-9) != ("linear(b)*" in name)
    assert_allclose(model.predict(X[7:8]), model.predict(X)[7:8])
    hoerl.save(model, tmp_path / "m.hoerl")
    for copy in hoerl.load(tmp_path / "m.hoerl"), pickle.loads(pickle.dumps(model)):
        assert_allclose(copy.predict(X, return_std=True), model.predict(X, return_std=True))
        assert_allclose(list(copy.predict_terms(X).values()), list(terms.values()))


def test_the_chain_and_the_basis_agree_on_a_centred_term():
    x = X[["a"]].round(1).assign(k=1.0)
    models = [Regressor(kernel=k, lam=1e-4).fit(x, Y) for k in ("spline(a)", "additive")]
    new = pd.DataFrame({"a": np.linspace(0, 1, 11), "k": 1.0})
    assert_allclose(*(model.predict_terms(new)["spline(a)"] for model in models), atol=1e-8)


@pytest.mark.parametrize("loss", ["squared", "quantile(tau=0.7)"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_units_and_origins_change_nothing(kernel, loss):
    moved = X.assign(a=1e6 - 1e3 * X.a, b=1e-7 * X.b + 1e-4, c=1e-7 * X.c - 1e-5)
    plain = Regressor(loss, kernel=kernel).fit(X, Y).predict(X)
    other = Regressor(loss, kernel=kernel).fit(moved, 1e8 + 1e4 * Y).predict(moved)
    assert_allclose((other - 1e8) / 1e4, plain, atol=1e-3)


@pytest.mark.parametrize("lam", [0, 1e-9, 1.0, 1e20, "auto"])
@pytest.mark.parametrize("kernel", ["spline(a)", "spline(a) + spline(b, knots=8)"])
def test_a_line_is_reproduced(kernel, lam):
    model, new = Regressor(kernel=kernel, lam=lam).fit(X[:50], 3 - 2 * X.a[:50]), X[:50]
    assert_allclose(model.predict(new), 3 - 2 * new.a, atol=1e-6)


@pytest.mark.parametrize("kernel", ["spline(a)", "additive", "spline(a, order=3)", "spline(a, b)"])
def test_extrapolation_is_linear_and_smooth(kernel):
    model = Regressor(kernel=kernel).fit(X, Y)
    for end, direction in (X.a.min(), -1), (X.a.max(), 1):
        new = X.iloc[[0] * 4].assign(a=end + direction * np.arange(4.0))
        slope = model.predict_derivative(new, "a")
        assert_allclose(slope, slope[0])
        assert_allclose(np.diff(model.predict(new)), direction * slope[0])


@pytest.mark.parametrize("kernel", ["spline(a)", "additive", "spline(a, b) + linear(a)*spline(a)"])
def test_derivatives_are_limits_of_differences(kernel):
    model, new = Regressor(kernel=kernel).fit(X, Y), X[:9].assign(a=np.linspace(0.1, 0.9, 9))
    below, at, above = (model.predict(new.assign(a=new.a + h)) for h in (-1e-4, 0, 1e-4))
    slope, std = model.predict_derivative(new, "a", return_std=True)
    assert_allclose(slope, (above - below) / 2e-4, atol=1e-4)
    assert_allclose(model.predict_derivative(new, 0, 2), (above - 2 * at + below) / 1e-8, atol=0.1)
    assert (np.abs(slope - 6 * np.cos(6 * new.a)) < 4 * std).all()
    assert std.max() < 3


def test_a_periodic_spline_of_dates_joins_at_the_seam():
    days = RNG.integers(0, 1000, N)
    frame = pd.DataFrame({"day": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")})
    y = np.cos(2 * np.pi * days / 365) + 0.1 * RNG.standard_normal(N)
    model = Regressor(kernel="periodic(day, period=365)").fit(frame, y)
    assert np.std(model.predict(frame) - y) < 0.12
    seam = pd.DataFrame({"day": frame.day.min() + pd.to_timedelta([-1, 1, 365 * 86400], "s")})
    for values in model.predict(seam), *(model.predict_derivative(seam, "day", k) for k in (1, 2)):
        assert_allclose(values, values[0], rtol=1e-4)


@pytest.mark.parametrize("kernel", KERNELS[:3])
def test_weights_repeat_and_drop_rows(kernel):
    counts = np.arange(N) % 3
    rows = np.repeat(np.arange(N), counts)
    weighted = Regressor(kernel=kernel, lam=1e-5).fit(X, Y, sample_weight=1000 * counts)
    repeated = Regressor(kernel=kernel, lam=1e-5).fit(X.iloc[rows], Y[rows])
    assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-7)


def test_any_storage_gives_the_same_fit():
    values = (X[["a", "b"]].to_numpy() * 30).round()
    expected = Regressor(kernel="additive").fit(values, Y).predict(values)
    frozen = np.asfortranarray(values)
    frozen.flags.writeable = False
    for given in frozen, values.astype(np.float32), values.astype(int), sparse.csr_array(values):
        assert_allclose(Regressor(kernel="additive").fit(given, Y).predict(given), expected)


@pytest.mark.parametrize("loss", ["squared", "huber", "poisson", "quantile", "sqrt"])
@pytest.mark.parametrize("kernel", ["spline(a)", "additive", "spline(a, order=3)*spline(b)"])
def test_degenerate_data_still_fit(kernel, loss):
    model = Regressor(loss, kernel=kernel)
    assert_allclose(model.fit(X, np.full(N, 3.3)).predict(X), 3.3, rtol=1e-6)
    assert np.isfinite(model.fit(X[:2], [1.0, 2.0]).predict(X[:2], return_std=True)).all()
    for distinct in (1, 2, 3):
        x = X.assign(a=np.arange(N) % distinct, b=5.0)
        assert_allclose(model.fit(x, 1 + x.a**2 + 0.01 * Y).predict(x), 1 + x.a**2, atol=0.5)


def test_a_repeated_column_and_more_columns_than_rows():
    twice = Regressor(kernel="spline(a) + spline(b)").fit(X.assign(b=X.a), Y)
    once = Regressor(kernel="spline(a)").fit(X, Y)
    assert_allclose(twice.predict(X.assign(b=X.a)), once.predict(X), atol=0.01)
    wide = np.random.default_rng(1).random((40, 30))
    forward, backward = (
        Regressor(kernel="additive").fit(x[:20], x.sum(axis=1)[:20]).predict(x[20:])
        for x in (wide, wide[:, ::-1])
    )
    assert_allclose(forward, backward, atol=1e-4)


def test_a_far_outlier_does_not_spoil_the_rest():
    near, far = (
        Regressor(kernel="additive").fit(X.assign(a=np.r_[x, X.a[1:]]), Y) for x in (1e3, 1e9)
    )
    assert_allclose(far.predict(X[1:]), near.predict(X[1:]), atol=1e-3)


def test_an_unseen_level_gets_the_average_effect():
    model = Regressor(kernel="factor(g)").fit(X, Y)
    assert list(model.coef_names_) == ["g=u", "g=v", "g=w"]
    with pytest.warns(UserWarning, match="'z'"):
        unseen = model.predict(X[:1].assign(g="z"))
    assert_allclose(unseen, model.intercept_ + model.coef_.mean())


def test_many_responses_quantiles_and_classes():
    both = Regressor(kernel="additive", lam=1e-4).fit(X, np.column_stack([Y, X.c]))
    alone = Regressor(kernel="additive", lam=1e-4).fit(X, X.c)
    assert_allclose(
        np.array(both.predict(X, return_std=True))[..., 1],
        alone.predict(X, return_std=True),
        atol=1e-6,
    )
    bands = Regressor("quantile(tau=[0.1, 0.5, 0.9])", kernel="spline(a)").fit(X, Y).predict(X)
    assert (np.diff(bands) >= 0).all()
    assert_allclose((Y[:, None] < bands).mean(axis=0), [0.1, 0.5, 0.9], atol=0.04)
    model = Classifier(kernel="additive").fit(X, np.digitize(Y + RNG.normal(0, 0.3, N), [0, 1]))
    total = model.intercept_ + sum(term.effect for term in model.predict_terms(X).values())
    assert_allclose(total, model.decision_function(X), atol=1e-9)
    assert_allclose(total.sum(axis=1), 0, atol=1e-9)


def test_separation_is_named():
    with pytest.warns(UserWarning, match="separated"):
        model = Classifier(kernel="spline(a)").fit(X, X.a > 0.5)
    assert_array_equal(model.predict(X), X.a > 0.5)


def test_threads_change_nothing_and_the_design_is_never_dense():
    x = np.random.default_rng(2).random((150_000, 4))
    y = np.sin(6 * x[:, 0]) + x[::-1, 1]
    threaded = Regressor(kernel="additive", n_jobs=2).fit(x, y)
    tracemalloc.start()
    serial = Regressor(kernel="additive", n_jobs=1).fit(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(threaded.fit_.coef, serial.fit_.coef)
    assert peak < 8 * len(x) * len(serial.fit_.coef) / 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "spline(g)"}, "Use factor"),
        ({"kernel": "spline(aa)"}, "Did you mean 'a'"),
        ({"kernel": "periodic(a)"}, "needs its period"),
        ({"kernel": "spline(a, order=4)"}, "order is the penalized derivative"),
        ({"kernel": "spline(a, knots=1)"}, "knots is"),
        ({"kernel": "spline(a, b, c, knots=all)"}, "basis functions"),
        ({"kernel": "spline(a, b, c)*spline(a, b, c)"}, "additive"),
        ({"kernel": "functional(a, b, grid=[1, 0])"}, "increasing"),
        ({"kernel": "functional(a, b, grid=[1, 2, 3])"}, "one t for each"),
        ({"fit_intercept": False}, "constant is free"),
        ({"solver": "svd"}, "solver does not apply"),
        ({"tuning": "ebic"}, "Choose from"),
        ({"lam": 1.0, "cv": 3}, "lam is fixed"),
        ({"penalty": "ridge(weights=[1])"}, "no effect"),
        ({"penalty": "ridge(lower=0)"}, "do not apply"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        Regressor(**{"kernel": "spline(a)"} | options).fit(X, Y)


def test_reading_refusals():
    with pytest.raises(ValueError, match="needs a kernel"):
        Regressor().fit(X, Y).predict_terms(X)
    model = Regressor(kernel="spline(a) + factor(g) + gaussian(b, bandwidth=1)").fit(X, Y)
    for column, message in ("c", "No term"), ("g", "No term"), ("b", "general kernel"):
        with pytest.raises(ValueError, match=message):
            model.predict_derivative(X, column)
    with pytest.raises(ValueError, match="Did you mean"):
        model.term_profile("spline(x)")


def test_the_command_line_prints_the_terms(tmp_path):
    X.assign(month=np.arange(N) % 12, y=Y).to_csv(tmp_path / "data.csv", index=False)
    command = [sys.executable, "-m", "hoerl", "fit", tmp_path / "data.csv", "--target", "y"]
    command += ["--kernel", "spline(a) + periodic(month, period=12)"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    table = {line.split()[0]: line.split()[1] for line in lines if len(line.split()) == 4}
    assert 4 < float(table["spline(a)"]) < 10
    assert float(table["periodic(month)"]) < 2
