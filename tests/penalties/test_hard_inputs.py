"""Awkward data, model files and the command line, for each of the lasso's relatives."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support.linear import regression

import hoerl
from hoerl.cli import main

MODELS = {
    "group": {"penalty": "group_lasso"},
    "scad": {"penalty": "scad"},
    "mcp": {"penalty": "mcp"},
    "adaptive": {"penalty": "adaptive_lasso"},
    "refit": {"penalty": "lasso", "refit": True},
    "relax": {"penalty": "lasso", "refit": "relax"},
    "sqrt": {"penalty": "lasso", "loss": "sqrt"},
    "pivotal": {"penalty": "lasso", "loss": "sqrt", "tuning": "pivotal"},
    "lars": {"penalty": "lasso", "solver": "lars"},
    "gradient": {"penalty": "lasso", "solver": "gradient"},
    "additive": {"penalty": "lasso", "kernel": "additive"},
}
each = pytest.mark.parametrize("name", MODELS)
each_linear = pytest.mark.parametrize("name", [name for name in MODELS if name != "additive"])
each_untuned = pytest.mark.parametrize(
    "name", sorted(set(MODELS) - {"additive", "relax", "pivotal"})
)


def model(name, **options):
    folds = {} if name == "pivotal" or "lam" in options else {"cv": 2}
    return hoerl.Regressor(**MODELS[name] | folds | options)


@each_linear
def test_constant_and_duplicate_columns(name):
    X, y = regression(60, 6)
    X = np.column_stack([np.full(60, 7.0), X, X[:, 0], np.arange(60) == 3])
    fitted = model(name).fit(X, y)
    assert fitted.coef_[0] == 0
    assert fitted.score(X, y) > 0.95


@each
@pytest.mark.parametrize(("n", "p"), [(2, 1), (20, 1), (4, 170)])
def test_degenerate_shapes_and_a_constant_response(name, n, p):
    X, y = regression(n, p if name != "additive" else min(p, 8))
    assert np.isfinite(model(name).fit(X, y).predict(X)).all()
    np.testing.assert_allclose(model(name).fit(X, np.full(n, 2.5)).predict(X), 2.5)


@each
def test_units_and_origins_do_not_matter(name):
    X, y = regression(60, 6)
    moved = X * np.geomspace(1e-6, 1e6, 6) + np.geomspace(1e-2, 1e10, 6)
    predicted = model(name).fit(moved, 1e-5 * y + 1).predict(moved)
    np.testing.assert_allclose(1e5 * (predicted - 1), model(name).fit(X, y).predict(X), atol=2e-3)


@each_untuned
def test_weights_repeat_rows_and_storage_changes_nothing(name):
    X, y = regression(45, 8)
    X, counts = X.astype(np.float32), np.arange(45) % 3
    repeated = model(name, lam=0.1).fit(X.repeat(counts, axis=0).astype(float), y.repeat(counts))
    for data in (np.asfortranarray(X), sparse.csr_array(X)):
        weighted = model(name, lam=0.1).fit(data, y, 1000 * counts)
        np.testing.assert_allclose(weighted.coef_, repeated.coef_, atol=1e-4)


@each_untuned
def test_the_extremes_of_lam(name):
    X, y = regression(40, 5)
    least_squares = np.linalg.lstsq(X - X.mean(axis=0), y)[0]
    np.testing.assert_allclose(model(name, lam=0).fit(X, y).coef_, least_squares, atol=1e-4)
    assert not model(name, lam=1e30).fit(X, y).coef_.any()


@each
def test_the_command_line_saves_the_same_model(name, tmp_path, capsys):
    X, y = regression(50, 4)
    frame, data, saved = pd.DataFrame(X, columns=list("abcd")), tmp_path / "d.csv", tmp_path / "m"
    frame.assign(y=y).to_csv(data, index=False)
    flags = [f"--{key}" + f"={value}" * (value is not True) for key, value in MODELS[name].items()]
    flags += ["--cv=2"] * (name != "pivotal")
    assert main(["fit", str(data), "--target=y", "--json", f"--output={saved}", *flags]) == 0
    expected, loaded = model(name).fit(frame, y), hoerl.load(saved)
    assert json.loads(capsys.readouterr().out)["lam"] == pytest.approx(expected.lam_)
    np.testing.assert_allclose(loaded.predict(frame), expected.predict(frame), atol=1e-5)
    for attribute in ("blend_", "noise_level_", "term_weights_"):
        assert getattr(loaded, attribute, 0) == pytest.approx(
            getattr(expected, attribute, 0), abs=1e-4
        )
