"""What the selectors share: hard inputs, scikit-learn's checks, model files and commands."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks
from support.linear import regression

import hoerl
from hoerl import BestSubset, DantzigSelector, Regressor, TrendFilter
from hoerl.cli import main
from hoerl.penalties import Generalized, chain_differences

FIXED = [
    BestSubset(3),
    BestSubset(3, "swap"),
    DantzigSelector(0.3),
    Regressor(penalty="generalized", lam=0.1),
    Regressor(penalty=Generalized(chain_differences(6, 1)), lam=0.1),
]
TUNED = [BestSubset(), DantzigSelector(), Regressor(penalty="generalized")]


@parametrize_with_checks([BestSubset(), DantzigSelector(), TrendFilter()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", [*FIXED, TrendFilter(2, 0.01)])
def test_weights_repeat_and_drop_rows(model):
    X, y = regression(40, 1 if isinstance(model, TrendFilter) else 6)
    counts = np.random.default_rng(0).integers(0, 4, 40)
    weighted = clone(model).fit(X, y, 1000 * counts)
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-8)


@pytest.mark.parametrize("model", FIXED)
def test_storage_units_and_origins_do_not_matter(model):
    X, y = regression(40, 6)
    X = (X * 4).round() * (np.abs(X) > 0.5)
    X.flags.writeable = False
    expected = clone(model).fit(X, y).predict(X)
    moved = X * 10.0 ** np.arange(-9, 9, 3) + [0, 0, 0, 1e9, 1e12, 0]
    forms = X.astype(np.float32), X.astype(int), np.asfortranarray(X), sparse.csr_array(X), moved
    for form in forms:
        assert_allclose(clone(model).fit(form, y).predict(form), expected, atol=1e-8)


@pytest.mark.parametrize("model", TUNED)
def test_degenerate_data_gives_a_fit(model):
    X, y = regression(20, 5)
    X[:, 1], X[:, 2], X[:, 3] = X[:, 0], 0.1, np.arange(20) == 0
    assert clone(model).fit(X, y).coef_[2] == 0
    assert_allclose(clone(model).fit(X, np.full(20, 0.3)).predict(X), 0.3)
    assert_allclose(clone(model).fit(X[:, [2]], y).predict(X[:, [2]]), y.mean())
    assert clone(model).fit(X[:, :1], 2 * X[:, 0]).score(X[:, :1], 2 * X[:, 0]) > 0.999
    assert np.isfinite(clone(model).fit(X[:2], y[:2]).predict(X)).all()


@pytest.mark.parametrize("model", [*TUNED, TrendFilter()])
def test_bad_input_names_its_cause(model):
    X, y = regression(20, 1)
    with pytest.raises(ValueError, match="one response"):
        clone(model).fit(X, np.c_[y, y])
    X[7] = np.nan
    with pytest.raises(ValueError, match=r"x0.*row 7"):
        clone(model).fit(X, y)


@pytest.mark.parametrize("model", TUNED)
def test_threads_do_not_change_the_fit(model):
    X, y = regression(40, 260)
    fits = [clone(model).set_params(cv=3, n_jobs=threads).fit(X, y) for threads in (1, 2)]
    assert_allclose(fits[0].coef_, fits[1].coef_, atol=1e-9)


@pytest.mark.parametrize("model", [*TUNED, FIXED[-1], BestSubset(range(3)), TrendFilter(3)])
def test_model_files_keep_the_fit(model, tmp_path):
    X, y = regression(40, 1 if isinstance(model, TrendFilter) else 6)
    model = clone(model).fit(X, y)
    hoerl.save(model, tmp_path / "m.hoerl")
    loaded = hoerl.load(tmp_path / "m.hoerl")
    assert_array_equal(loaded.predict(2 * X), model.predict(2 * X))
    assert_array_equal(clone(loaded).fit(X, y).predict(X), model.predict(X))
    for name in ("support_", "proven_", "knots_", "gap_"):
        assert_array_equal(getattr(loaded, name, None), getattr(model, name, None))


@pytest.fixture
def table(tmp_path):
    X, y = regression(50, 4)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(y=y)
    frame.to_csv(tmp_path / "data.csv", index=False)
    return frame, str(tmp_path / "data.csv")


@pytest.mark.parametrize(
    ("words", "model"),
    [
        ("subset --size 2 --force d", BestSubset(2, force="d")),
        ("subset --method forward --tuning bic", BestSubset(method="forward", tuning="bic")),
        ("dantzig --lam 1 --refit", DantzigSelector(1, refit=True)),
        ("trend --x b --order 0 --tuning bic", TrendFilter(0, tuning="bic")),
        ("fit --penalty generalized --lam 0.1", Regressor(penalty="generalized", lam=0.1)),
    ],
)
def test_commands_fit_what_the_estimators_do(words, model, table, tmp_path, capsys):
    (frame, data), saved = table, str(tmp_path / "m.hoerl")
    command, *options = words.split()
    assert main([command, data, "--target", "y", *options, "--output", saved, "--json"]) == 0
    assert {"rows", "lam", "gap", "intercept", "coef"} <= json.loads(capsys.readouterr().out).keys()
    X = frame[["b"] if command == "trend" else list("abcd")]
    assert_allclose(hoerl.load(saved).predict(X), clone(model).fit(X, frame.y).predict(X))


@pytest.mark.parametrize(
    ("words", "message"),
    [("subset --size two", "--size takes"), ("subset --force e", "Unknown"), ("trend", "--x")],
)
def test_commands_explain_mistakes(words, message, table, capsys):
    command, *options = words.split()
    assert main([command, table[1], "--target", "y", *options]) == 2
    assert message in capsys.readouterr().err
