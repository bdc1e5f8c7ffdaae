from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from support.linear import regression
from support.selectors import DESIGNS, awkward, brute_force, squared_error

from hoerl import BestSubset
from hoerl.design import coarse
from hoerl.design.dense import DenseDesign
from hoerl.solvers import gram_rows
from hoerl.solvers.gram_rows import GramRows
from hoerl.solvers.subsets import path as subset_path
from hoerl.solvers.subsets import search
from hoerl.solvers.subsets.stepwise import Walk
from hoerl.solvers.subsets.tableau import Tableau
from hoerl.spaces import subsets


def every_size(X, y, method, sizes, weights=None, **options):
    return BestSubset(list(sizes), method, tuning="aic", **options).fit(X, y, weights).path_


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(DESIGNS), st.integers(0, 999), st.integers(0, 2), st.booleans())
def test_exhaustive_equals_brute_force_and_bounds_hold(kind, seed, categories, forces):
    X, y = awkward(kind, 7, seed)
    rng, frame = np.random.default_rng(seed), pd.DataFrame(X).add_prefix("c")
    units, weights = [X[:, [j]] for j in range(7)], rng.integers(1, 4, len(y))
    for j in rng.choice(7, categories, replace=False):
        codes = rng.integers(0, 3, len(y))
        frame[f"c{j}"], units[j], y = np.array(list("abc"))[codes], np.eye(3)[codes], y + codes % 2
    forced = [4] * forces
    sizes, slack = range(len(forced), 8), 1e-9 * y.var()
    best = np.array([brute_force(units, y, size, forced, weights) for size in sizes]) / 2

    exact = every_size(frame, y, "exhaustive", sizes, weights, force=forced)
    assert_allclose(exact.objective, best, atol=slack)
    assert exact.proven.all()
    assert exact.support[:, forced].all()
    assert list(exact.size) == list(sizes)
    swapped = every_size(frame, y, "swap", sizes, weights, force=forced)
    assert (swapped.bound <= best + slack).all()
    assert_allclose(swapped.objective[swapped.proven], best[swapped.proven], atol=slack)


def test_a_search_that_restarts_from_swaps_is_still_exact(monkeypatch):
    monkeypatch.setattr(search, "_QUICK_BUDGET", 1)
    X, y = awkward("correlated", 11, 0)
    best = [brute_force(np.hsplit(X, 11), y, size) for size in (3, 5)]
    assert_allclose(2 * every_size(X, y, "exhaustive", (3, 5)).objective, best)


@pytest.mark.parametrize("method", ["forward", "backward"])
def test_stepwise_takes_the_best_step(method):
    X, y = awkward("correlated", 8, 1)
    supports = every_size(X, y, method, range(9)).support
    supports = supports if method == "forward" else supports[::-1]
    for before, after in pairwise(supports):
        movable = np.flatnonzero(before == (method == "backward"))
        errors = [squared_error(X[:, before ^ (np.arange(8) == j)], y) for j in movable]
        assert list(np.flatnonzero(before != after)) == [movable[np.argmin(errors)]]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_no_exchange_improves_swap_on_wide_data(form):
    X, y = regression(40, 200, correlation=0.8, noise=2)
    model = BestSubset(4, "swap").fit(form(X), y)
    chosen, error = set(np.flatnonzero(model.support_)), np.mean((y - model.predict(X)) ** 2)
    assert error == pytest.approx(squared_error(X[:, model.support_], y))
    others = (list(chosen - {old} | {new}) for old in chosen for new in range(200))
    assert error <= min(squared_error(X[:, columns], y) for columns in others) + 1e-10
    assert (model.proven_, model.solver_) == (False, "swap (heuristic)")


@pytest.mark.parametrize("method", ["forward", "swap"])
def test_tall_data_gives_the_same_models_from_some_rows_of_the_gram_matrix(method, monkeypatch):
    X, y = regression(500, 450, correlation=0.8, noise=2)
    by_rows = every_size(X + 1e3, y, method, range(12))
    monkeypatch.setattr(gram_rows, "_ALWAYS_CHEAP", 450)
    whole = every_size(X + 1e3, y, method, range(12))
    assert (by_rows.support == whole.support).all()
    assert_allclose(by_rows.coef, whole.coef, atol=1e-9)


@pytest.mark.parametrize("rows", [100, 500])
def test_nearly_collinear_columns_among_many_are_fitted_exactly_and_not_proven(rows):
    rng = np.random.default_rng(0)
    X, weights = rng.standard_normal((rows, 450)), rng.integers(1, 4, rows)
    y = X[:, :3].sum(axis=1) + 0.1 * rng.standard_normal(rows)
    least = brute_force(np.hsplit(X[:, :3], 3), y, 3, [], weights)
    X[:, 1] = X[:, 0] + 1e-6 * X[:, 1]
    model = BestSubset(3, "swap", force=[0, 1]).fit(X + 5, y, weights)
    assert_allclose(2 * model.objective_, least, rtol=1e-6)
    assert_allclose(np.average((y - model.predict(X + 5)) ** 2, weights=weights), least, rtol=1e-6)
    assert not model.proven_


@pytest.mark.parametrize("seed", range(4))
def test_a_long_walk_over_smooth_spectra_keeps_its_digits(seed):
    rng, grid = np.random.default_rng(seed), np.linspace(0, 1, 100)
    peaks = np.exp(-(((grid - rng.random((30, 1))) / 0.12) ** 2))
    X = rng.random((70, 30)) @ peaks + 1e-4 * rng.standard_normal((70, 100))
    y = rng.standard_normal(70)
    model = BestSubset(25, "swap").fit(X, y)
    chosen = set(np.flatnonzero(model.support_))
    others = (list(chosen - {old} | {new}) for old in chosen for new in range(100))
    least = min(squared_error(X[:, columns], y) for columns in others)
    assert 2 * model.objective_ == pytest.approx(least, rel=1e-4)


def hard_to_round(kind, rng):
    X, y = regression(60, 500, correlation=0.9, noise=1e-6 if kind == "perfect" else 2)
    if kind == "counts":
        X = np.digitize(X, [0, 1]).astype(np.int8)
    if kind == "outliers":
        X = 1e3 + X / rng.standard_normal(X.shape)
    if kind == "near twins":  # they differ by less than rounding to two bytes does
        X[:, 250:] = X[:, :250] + 1e-5 * rng.standard_normal((60, 250))
    return with_categories(rng, X, 3)[0] if kind == "categories" else X, y


@pytest.mark.parametrize("method", ["forward", "swap"])
@pytest.mark.parametrize("kind", ["counts", "outliers", "near twins", "perfect", "categories"])
def test_a_coarse_copy_of_x_changes_no_move(kind, method, monkeypatch):
    rng = np.random.default_rng(0)
    (X, y), weights = hard_to_round(kind, rng), rng.integers(0, 4, 60)
    model = BestSubset(range(14), method, cv=3)
    rough = model.fit(X, y, weights).path_
    monkeypatch.setattr(subset_path, "_WORTH_ROUNDING", np.inf)
    exact = model.fit(X, y, weights).path_
    telling = exact.objective > 1e-9 * exact.objective[0]
    assert (rough.support == exact.support)[telling].all()
    assert_allclose(rough.score[telling], exact.score[telling], rtol=1e-6)
    assert_allclose(rough.objective, exact.objective, atol=1e-9)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("method", ["forward", "swap"])
@pytest.mark.parametrize("outlier", [1e9, 1e100])
def test_a_fold_without_an_outlying_row_is_searched_as_well(outlier, method, order, monkeypatch):
    rng = np.random.default_rng(0)
    X = np.asarray(rng.standard_normal((60, 500)), order=order)
    y = X[:, -4:].sum(axis=1) + rng.standard_normal(60)
    X[0] = outlier * rng.uniform(1, 2, 500)
    model = BestSubset(range(14), method, cv=3)
    rough = model.fit(X, y).path_
    monkeypatch.setattr(subset_path, "_WORTH_ROUNDING", np.inf)
    assert_allclose(rough.score, model.fit(X, y).path_.score, rtol=1e-6)


@pytest.mark.parametrize("method", ["forward", "swap"])
def test_a_huge_response_changes_no_move_among_collinear_columns(method):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((60, 1)) + 1e-3 * rng.standard_normal((60, 500))
    y = rng.standard_normal(60)
    plain, huge = (BestSubset(14, method).fit(X, y * unit) for unit in (1, 1e150))
    assert list(huge.selected_) == list(plain.selected_)


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("order", "CF")
def test_coarse_products_are_as_close_as_they_claim(shared, order, monkeypatch):
    monkeypatch.setattr(coarse, "_WORTH_SHARING", 0 if shared else np.inf)
    rng = np.random.default_rng(0)
    X = (rng.standard_normal((203, 1)) + 0.3 * rng.standard_normal((203, 9000)) > 0).astype(float)
    X[7, 5], weights = 1e3, np.full(203, 1 / 203)
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    design = DenseDesign(np.asarray(X, order=order))
    rounded = coarse.Coarse(design, weights, X.mean(axis=0), 1 / X.std(axis=0))
    products, error = rounded.transpose_times(Z[:, 0] * weights)
    exact = Z[:, 0] * weights @ Z * rounded.gain * X.std(axis=0)
    assert np.abs(products - exact).max() < 5 * error < 3e-5


def with_categories(rng, X, count):
    frame, units = pd.DataFrame(X).add_prefix("c"), np.hsplit(X, X.shape[1])
    for j in range(count):
        codes = rng.integers(0, rng.integers(2, 7), len(X))
        frame[f"c{j}"], units[j] = np.array(list("abcdef"))[codes], np.eye(6)[codes]
    return frame, units


@pytest.mark.parametrize("seed", range(12))
def test_swap_reports_true_and_falling_errors_up_to_a_perfect_fit(seed):
    rng = np.random.default_rng(seed)
    (frame, units), y = with_categories(rng, rng.random((30, 120)), 2 * seed), rng.random(30)
    path = every_size(frame, y, "swap", range(1, 26))
    models = (np.hstack([units[j] for j in np.flatnonzero(used)]) for used in path.support)
    assert list(path.size) == list(range(1, 26))
    assert_allclose(2 * path.objective, [squared_error(X, y) for X in models], atol=1e-8)
    assert np.diff(path.objective).max() < 1e-9


def test_backward_drops_the_weakest_of_columns_that_can_stand_in_for_each_other():
    X, _ = regression(50, 4)
    X = np.column_stack([X, X[:, 0] + X[:, 1]])
    assert list(BestSubset(1, "backward").fit(X, X[:, 4] + 0.1 * X[:, 2]).selected_) == ["x4"]


def test_backward_prices_a_category_by_what_finer_ones_cannot_replace():
    rng = np.random.default_rng(0)
    fine, x = np.arange(60) % 6, rng.standard_normal(60)
    frame = pd.DataFrame({"coarse": (fine // 2).astype(str), "fine": fine.astype(str), "x": x})
    y = 5.0 * (fine // 2) + fine % 2 + 0.1 * x
    supports = every_size(frame, y, "backward", (1, 2)).support
    assert supports.tolist() == [[False, True, False], [False, True, True]]


def test_cross_validation_searches_anew_in_each_fold():
    X, y = regression(36, 8, noise=4)
    folds, sizes = np.arange(36) % 3, [1, 2, 4]
    errors = np.zeros((len(sizes), 36))
    for row, size in zip(errors, sizes, strict=True):
        for held in folds == np.arange(3)[:, None]:
            row[held] = y[held] - BestSubset(size).fit(X[~held], y[~held]).predict(X[held])
    model = BestSubset(sizes, cv=folds).fit(X, y)
    assert_allclose(model.path_.score, (errors**2).mean(axis=1))
    assert model.size_ == sizes[model.path_.score.argmin()]


@pytest.mark.parametrize(("criterion", "price"), [("aic", 2), ("bic", np.log(80))])
def test_criteria_match_their_formulas(criterion, price):
    X, y = regression(80, 8, noise=4)
    errors = [brute_force(np.hsplit(X, 8), y, size) for size in range(9)]
    model = BestSubset(tuning=criterion).fit(X, y)
    assert model.size_ == np.argmin(80 * np.log(errors) + price * np.arange(9))
    assert model.proven_


def test_ebic_finds_the_true_columns_among_many():
    X, y = regression(120, 1500, correlation=0.2)
    assert list(BestSubset(tuning="ebic").fit(X, y).selected_) == [f"x{j}" for j in range(5)]


def test_auto_concentrates_its_proof_on_the_chosen_size(monkeypatch):
    monkeypatch.setattr(subsets, "_AUTO_BUDGET", 1e7)
    X, y = regression(150, 70, noise=2)
    model = BestSubset(tuning="bic").fit(X, y)
    assert model.proven_
    assert not model.path_.proven.all()
    assert model.objective_ == pytest.approx(BestSubset(model.size_, "exhaustive").fit(X, y).bound_)


def test_time_limit_returns_the_best_so_far_with_a_bound():
    X, _ = regression(300, 120, correlation=0.9)
    y = np.random.default_rng(9).standard_normal(300)
    with pytest.warns(ConvergenceWarning, match="time limit"):
        model = BestSubset(30, "exhaustive", time_limit=0.05).fit(X, y)
    assert not model.proven_
    assert model.size_ == 30
    assert squared_error(X, y) / 2 <= model.bound_ < model.objective_
    assert model.objective_ <= BestSubset(30, "swap").fit(X, y).objective_ + 1e-12


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "exhaustve"}, "Did you mean 'exhaustive'"),
        ({"size": 7}, "only 6"),
        ({"size": 1.5}, "whole number"),
        ({"size": 1, "force": [0, 1]}, "at least 2"),
        ({"size": 2, "cv": 3}, "size is fixed"),
        ({"size": 2, "max_size": 3}, "not both"),
        ({"force": "x9"}, "Unknown column"),
        ({"force": [0.5]}, "names or positions"),
        ({"method": "swap", "time_limit": 1}, "exact search"),
        ({"method": "backward"}, "cannot fit"),
        ({"tuning": "reml"}, "Choose from"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        BestSubset(**options).fit(*regression(6, 6))


def test_a_hopeless_exhaustive_search_is_refused():
    with pytest.raises(ValueError, match="GB and could not end"):
        BestSubset(10, "exhaustive").fit(*regression(20, 5000))


@pytest.mark.parametrize("rows", [7, 60])
def test_columns_that_differ_in_the_seventh_digit_are_told_apart(rows):
    X, y = regression(rows, 8)
    hidden = np.random.default_rng(1).standard_normal(rows)
    X[:, 1], y = X[:, 0] + 1e-7 * hidden, y + 3 * hidden
    path = every_size(X, y, "auto", range(5))
    best = [brute_force(np.hsplit(X, 8), y, size) / 2 for size in range(5)]
    assert_allclose(path.objective, best, rtol=1e-5)
    assert path.proven.all()
    for method in ("swap", "backward")[: 1 + (rows > 8)]:
        assert (every_size(X, y, method, range(5)).bound <= np.multiply(best, 1 + 1e-5)).all()


def test_a_polynomial_basis_is_searched_exactly():
    x, y = np.random.default_rng(0).uniform(1, 2, (2, 50))
    X = np.vander(x, 8)[:, :-1]
    model = BestSubset(6).fit(X, y)
    best = brute_force(np.hsplit((X - X.mean(axis=0)) / X.std(axis=0), 7), y, 6)
    assert np.mean((y - model.predict(X)) ** 2) == pytest.approx(best)
    assert 2 * model.objective_ == pytest.approx(best)


@pytest.mark.parametrize("tuning", ["cv", "aic"])
def test_nothing_is_added_to_a_perfect_fit(tuning):
    for seed in range(6):
        X = np.random.default_rng(seed).standard_normal((40, 8))
        assert BestSubset(tuning=tuning).fit(X, X[:, :3] @ [0.3, 1.7, -2.1]).size_ == 3


def test_auto_proves_a_few_categories_with_many_levels():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 25, (400, 6)).astype(str)).add_prefix("c")
    assert BestSubset(tuning="bic").fit(frame, rng.standard_normal(400)).path_.proven.all()


@pytest.mark.parametrize("seed", range(20))
def test_a_walk_through_dependent_models_keeps_true_errors(seed):
    rng = np.random.default_rng(seed)
    copies = rng.integers(2, 6, 15)
    X, y = rng.random((15, 30)).repeat(copies, axis=0), rng.random(15).repeat(copies)
    gram = GramRows.of(np.corrcoef(X.T, y))
    leaders = Walk(Tableau(gram, np.arange(31)), 30).swap()
    errors = [squared_error(X[:, member], y) / y.var() for member in leaders.member[1:]]
    assert_allclose(leaders.error[1:], errors, atol=1e-7)


@pytest.mark.parametrize("size", [2, 3, 4])
def test_a_category_that_spans_every_column_is_in_the_best_model_of_larger_sizes(size):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((8, 4))).add_prefix("c")
    y = frame.sum(axis=1) + rng.standard_normal(8)
    for position in range(5):
        table = frame.copy()
        table.insert(position, "row", list("abcdefgh"))
        model = BestSubset(size, "exhaustive").fit(table, y)
        assert ("row" in model.selected_, model.size_, model.proven_) == (True, size, True)
