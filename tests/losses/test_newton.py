"""The Newton solver against CVXPY, and against itself on other forms of the same problem."""

from dataclasses import dataclass, replace
from functools import reduce

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from support.losses import SMOOTH, coded, draw, example

import hoerl
from hoerl.design.dense import DenseDesign
from hoerl.design.rows import Block, MemoryRows, add
from hoerl.losses import SmoothLoss, Terms
from hoerl.penalties import ElasticNet, Lasso, Ridge
from hoerl.penalties.base import Layout
from hoerl.solvers.newton import models
from hoerl.solvers.newton.lattice.sheet import Sheet
from hoerl.solvers.newton.lattice.sums import Sums, _squares
from hoerl.solvers.newton.path import NewtonPath
from hoerl.solvers.problem import Problem

PENALTIES = {"ridge": 0.0, "lasso": 1.0, "elastic_net": 0.5}


def partial_likelihood(y, f, w, efron):
    time, event, stratum = y.T[:3]
    total = -(w * event) @ f
    for t, s in np.unique(y[event > 0][:, [0, 2]], axis=0):
        at_risk = (stratum == s) & (time >= t)
        tied = (time == t) & (event > 0) & at_risk
        for gone in np.arange(tied.sum()) / tied.sum() if efron else [0]:
            logs = f[at_risk] + np.log(w * (1 - gone * tied))[at_risk]
            total += w[tied].sum() / (tied.sum() if efron else 1) * cp.log_sum_exp(logs)
    return total


def total_loss(name, y, f, w):
    if name == "multinomial":
        return w @ (cp.log_sum_exp(f, axis=1) - cp.sum(cp.multiply(y > 0, f), axis=1))
    if name in ("efron", "breslow"):
        return partial_likelihood(y, f[:, 0], w, name == "efron")
    y, f = y[:, 0], f[:, 0]
    product = cp.multiply(y, f)
    rows = {
        "huber": cp.huber(y - f, 0.7) / 2,
        "poisson": cp.exp(f) - product,
        "gamma": cp.multiply(y, cp.exp(-f)) + f,
        "tweedie": cp.exp(0.7 * f) / 0.7 + cp.multiply(y, cp.exp(-0.3 * f)) / 0.3,
        "family": 3 * cp.logistic(f) - product,
        "logistic": cp.logistic(-product),
        "squared_hinge": cp.square(cp.pos(1 - product)),
        "exponential": cp.exp(-product),
        "margin": cp.logistic(-2 * product),
    }
    return w @ rows[name]


def oracle(name, X, y, w, offset, lam, l1_ratio, lower=None, intercept=True):
    """Return CVXPY's optimum, and its objective as a function of raw coefficients."""
    y, w, outputs = coded(name, y), w / w.mean(), 3 if name == "multinomial" else 1
    mean = np.average(X, 0, w)
    scale = np.sqrt(np.average((X - mean) ** 2, 0, w))[:, None]
    b, level = cp.Variable((X.shape[1], outputs)), cp.Variable((1, outputs))
    f = X / scale.T @ b + np.ones((len(X), 1)) @ level + offset[:, None]
    penalty = l1_ratio * cp.sum(cp.abs(b)) + (1 - l1_ratio) * cp.sum_squares(b) / 2
    objective = total_loss(name, y, f, w) / w.sum() + lam * penalty
    constraints = [] if lower is None else [b >= lower * scale]
    constraints += [] if intercept and SMOOTH[name].has_intercept else [level == 0]
    best = cp.Problem(cp.Minimize(objective), constraints).solve(solver="CLARABEL")

    def value(path, index=-1):
        b.value, level.value = path.coef[index].reshape(outputs, -1).T * scale, path.levels[[index]]
        return objective.value

    return best, value


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("name", SMOOTH)
def test_agrees_with_cvxpy(name, penalty):
    X, y, w = example(name, n=40)
    X[np.abs(X) < 1], offset = 0, 0.2 * np.sin(np.arange(40))
    best, value = oracle(name, X, y, w, offset, 0.03, PENALTIES[penalty])
    for matrix, lam in ((X, 0.03), (sparse.csr_array(X), np.geomspace(1, 0.03, 12))):
        path = hoerl.path(matrix, y, SMOOTH[name], penalty, lam=lam, sample_weight=w, offset=offset)
        assert value(path) == pytest.approx(best, abs=1e-6)
        assert path.objective[-1] == pytest.approx(value(path), abs=1e-10)
        assert path.gap.max() <= 1e-6


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("name", ["logistic", "multinomial", "huber", "breslow"])
def test_wide_data_agrees_with_cvxpy(name, penalty):
    X, y, w = example(name, n=25, p=500)
    best, value = oracle(name, X, y, w, np.zeros(25), 0.03, PENALTIES[penalty])
    grid = np.geomspace(0.5, 0.03, 25)
    path = hoerl.path(X, y, SMOOTH[name], penalty, lam=grid, sample_weight=w)
    assert value(path) == pytest.approx(best, abs=1e-6)
    assert path.objective[-1] == pytest.approx(value(path), abs=1e-9)


@pytest.mark.parametrize("lower", [0.0, 0.05])
@pytest.mark.parametrize("intercept", [True, False])
def test_bounds_with_and_without_an_intercept(lower, intercept):
    X, y, w = example("poisson")
    best, value = oracle("poisson", X, y, w, np.zeros(60), 0.02, 0.5, lower, intercept)
    options = {"lam": [1, 0.1, 0.02], "sample_weight": w, "fit_intercept": intercept}
    path = hoerl.path(X, y, "poisson", ElasticNet(lower=lower), **options)
    assert path.coef.min() >= lower
    assert value(path) == pytest.approx(best, abs=1e-6)


@pytest.mark.parametrize("name", ["logistic", "poisson", "huber", "multinomial", "breslow"])
def test_a_loose_gap_still_bounds_the_excess(name):
    X, y, _ = example(name)
    null = hoerl.path(X, y, SMOOTH[name], "lasso", lam=1e6).objective[0]
    null -= SMOOTH[name].total_saturated(coded(name, y), np.ones(60)) / 60
    loose, tight = (hoerl.path(X, y, SMOOTH[name], "lasso", lam=0.01, tol=t) for t in (0.5, 1e-10))
    assert 1e-10 < loose.objective[0] - tight.objective[0] <= loose.gap[0] * null


@pytest.mark.parametrize("p", [6, 400])
@pytest.mark.parametrize("name", ["logistic", "gamma", "efron"])
def test_the_grid_starts_where_the_first_feature_enters(name, p):
    X, y, _ = example(name, p=p)
    weights = np.r_[0, np.ones(p - 1)]
    path = hoerl.path(X, y, SMOOTH[name], Lasso(weights=weights))
    assert path.coef[:, 0].all()
    assert np.abs(path.coef[0, 1:]).max() < 1e-7
    nearby = hoerl.path(X, y, SMOOTH[name], Lasso(weights=weights), lam=0.999 * path.lam[0])
    assert nearby.coef[0, 1:].any()


def test_wide_ridge_with_free_and_weighted_columns_matches_the_plain_solver():
    X, y, w = example("logistic", n=30, p=150)
    weights = np.r_[0, np.linspace(0.5, 2, 149)]
    options = {"lam": [1, 0.1], "cv": 3}
    rotated = hoerl.Classifier(penalty=Ridge(weights=weights), **options).fit(X, y, w)
    plain = hoerl.Classifier(penalty=Ridge(weights=weights, upper=1e9), **options).fit(X, y, w)
    np.testing.assert_allclose(rotated.path_.coef, plain.path_.coef, atol=1e-7)
    np.testing.assert_allclose(rotated.path_.score, plain.path_.score, rtol=1e-3)


@pytest.mark.parametrize("name", ["logistic", "squared_hinge", "poisson"])
def test_large_sparse_data_matches_dense(name):
    X, y, _ = example(name, n=1100, p=600)
    X *= np.random.default_rng(0).random(X.shape) < 0.02
    for penalty, grid in (("lasso", [0.01, 0.003, 0.001]), ("ridge", [1, 0.1])):
        paths = [hoerl.path(M, y, name, penalty, lam=grid) for M in (X, sparse.csc_array(X))]
        np.testing.assert_allclose(paths[0].objective, paths[1].objective, atol=2e-6)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.sampled_from(sorted(set(SMOOTH) - {"efron"})),
    st.sampled_from(list(PENALTIES)),
    st.integers(0, 99),
)
def test_weights_repeat_rows_and_units_do_not_matter(name, penalty, seed):
    X, y, _ = example(name, seed=seed)
    rng = np.random.default_rng(seed)
    counts, units = rng.integers(0, 4, len(X)), 10.0 ** rng.integers(-6, 7, X.shape[1])
    options = {"loss": SMOOTH[name], "penalty": penalty, "lam": [0.1, 0.01]}
    weighted = hoerl.path((X + 1e5) * units, y, sample_weight=1000 * counts, **options)
    repeated = hoerl.path(X.repeat(counts, 0), y.repeat(counts, 0), **options)
    np.testing.assert_allclose(weighted.coef * units, repeated.coef, atol=1e-5)


@dataclass(eq=False, repr=False)
class LogCosh(SmoothLoss):
    def terms(self, y, f):
        return Terms(np.logaddexp(f - y, y - f) - np.log(2), np.tanh(f - y))

    def curvature(self, y, f):
        return 1 - np.tanh(f - y) ** 2

    def saturated(self, y):
        return np.zeros(len(y))


def test_a_new_loss_needs_no_solver_code():
    X, y, _ = example("huber")
    model = hoerl.Regressor(LogCosh(), "lasso").fit(X, y + 1000)
    pull = X.T @ np.tanh(y + 1000 - model.predict(X)) / (len(y) * X.std(0))
    used = model.coef_ != 0
    assert used[:2].all()
    np.testing.assert_allclose(pull[used], model.lam_ * np.sign(model.coef_[used]), atol=1e-5)


class Streamed(MemoryRows):
    in_memory, passes = False, 0

    def sum(self, summarize):
        self.passes += 1
        thirds = np.array_split(np.arange(len(self.block)), 3)
        return reduce(add, (summarize(self.block.rows(rows)) for rows in thirds))

    def probe(self, count):
        return self.block.rows(slice(count))

    def glimpse(self):
        return self.block.rows(slice(10))

    def whole(self):
        raise AssertionError("The rows do not fit in memory.")


@pytest.mark.parametrize("name", ["logistic", "multinomial"])
def test_streamed_rows_share_passes_among_folds_and_values(name):
    X, y, _ = example(name, n=450)
    y = coded(name, y)
    block, grid = (
        replace(Block.of(DenseDesign(X), y), fold=np.arange(450) % 5),
        np.geomspace(0.2, 1e-4, 100),
    )
    paths = []
    for rows in (MemoryRows(block, 5), Streamed(block, 5)):
        problem = Problem(rows, SMOOTH[name], Lasso(), Layout(np.arange(6)), y.shape[1])
        folds = [replace(problem, held_out=fold) for fold in (None, *range(5))]
        paths.append([fit.objective for fit in NewtonPath(folds, 1e-6).solve(grid)])
    np.testing.assert_allclose(*paths, atol=1e-6)
    assert rows.passes < 20


def test_sparse_ridge_estimates_the_trace_of_its_hat_matrix():
    rng = np.random.default_rng(0)
    X = sparse.random_array((1200, 500), density=0.01, format="csr", rng=rng)
    y = rng.poisson(np.exp(X @ rng.normal(0, 0.5, 500)))
    path = hoerl.path(X, y, "poisson", "ridge", lam=np.geomspace(10, 0.1, 5), standardize=True)
    Z = np.column_stack([np.ones(1200), X.toarray() / X.toarray().std(axis=0).clip(1e-9)])
    for i in (0, 4):
        gram = Z.T * np.exp(X @ path.coef[i].ravel() + path.intercept[i]) @ Z / 1200
        hat = np.linalg.solve(gram + np.diag(np.r_[0, np.full(500, path.lam[i])]), gram)
        assert path.df[i] == pytest.approx(hat.trace() - 1, rel=0.03)


@pytest.mark.parametrize("name", ["logistic", "multinomial", "breslow"])
def test_sparse_data_on_all_features_matches_dense_working_sets(name):
    rng = np.random.default_rng(0)
    X = sparse.random_array((2000, 520), density=0.01, format="csr", rng=rng)
    y, grid = draw(name, X[:, :30] @ rng.normal(0, 3, 30), rng), np.geomspace(0.04, 0.015, 4)
    paths = [hoerl.path(Z, y, SMOOTH[name], "lasso", lam=grid) for Z in (X, X.toarray())]
    assert paths[0].df[-1] > 5
    assert paths[0].objective == pytest.approx(paths[1].objective, abs=1e-7)


@pytest.mark.parametrize("penalty", [Lasso(), Ridge(), ElasticNet(lower=-0.1, upper=0.2)], ids=str)
@pytest.mark.parametrize("name", ["logistic", "multinomial", "huber"])
def test_all_values_at_once_match_the_walk_that_stands_in_for_them(name, penalty, monkeypatch):
    X, y, w = example(name)
    X[:, 5] = np.arange(len(X)) == 0  # constant in one fold
    estimator = hoerl.Regressor if name == "huber" else hoerl.Classifier
    model = estimator(SMOOTH[name], penalty, lam=np.geomspace(1, 1e-3, 40), cv=3, tol=1e-10)
    with monkeypatch.context() as patch:
        patch.delattr("hoerl.solvers.newton.path._AllFeatures.walk")
        together = model.fit(X, y, w).path_
    monkeypatch.setattr(Sheet, "_converge", lambda sheet: None)
    walked = model.fit(X, y, w).path_
    np.testing.assert_allclose(together.objective, walked.objective, atol=1e-9)
    np.testing.assert_allclose(together.score, walked.score, rtol=1e-4)
    np.testing.assert_allclose(together.df, walked.df, atol=1e-5)


@pytest.mark.parametrize("name", ["logistic", "breslow"])
def test_single_precision_hessians_reach_the_optimum_on_dependent_columns(name):
    X, y, _ = example(name, n=700, p=160)
    X[:, 100:] = X[:, :60] + 1e-5 * X[:, 100:]
    lam = np.geomspace(0.1, 1e-3, 12)
    path, coded_y = hoerl.path(X, y, SMOOTH[name], "lasso", lam=lam, tol=1e-9), coded(name, y)
    f = (X @ path.coef[-1] + path.intercept[-1])[:, None]
    pull = -X.T @ SMOOTH[name].totals(coded_y, f, np.ones(700)).gradient[:, 0] / (700 * X.std(0))
    used = path.coef[-1] != 0
    assert used.sum() > 64
    assert np.abs(pull).max() <= lam[-1] * (1 + 1e-5)
    np.testing.assert_allclose(pull[used], lam[-1] * np.sign(path.coef[-1, used]), rtol=1e-5)


def test_ridge_with_classes_modelled_apart_keeps_its_fit_and_degrees_of_freedom(monkeypatch):
    X, y, _ = example("multinomial", n=300, p=140)
    options = {"lam": [0.3, 0.03], "standardize": True}
    exact = hoerl.path(X, y, "logistic", "ridge", **options)
    monkeypatch.setattr(models, "_LARGEST_COUPLED", 0)
    monkeypatch.setattr("hoerl.solvers.newton.path._EXACT_DF", 0)
    apart = hoerl.path(X, y, "logistic", "ridge", **options)
    np.testing.assert_allclose(apart.objective, exact.objective, atol=2e-6)
    np.testing.assert_allclose(apart.df, exact.df, rtol=0.1)


def test_many_rows_start_from_a_sample():
    X, y, _ = example("logistic", n=20_000)
    rows = Streamed(Block.of(DenseDesign(X), coded("logistic", y)))
    fit = NewtonPath([Problem(rows, SMOOTH["logistic"], Lasso(), Layout(np.arange(6)))], 1e-6)
    assert fit.solve(np.array([1e-3]))[0].gap <= 1e-6
    assert rows.passes <= 6


def test_rows_with_one_column_are_still_taken_in_small_pieces(monkeypatch):
    X, y, _ = example("logistic", n=20_000)
    heights, call = [], Sums.__call__
    monkeypatch.setattr(Sums, "__call__", lambda s, b: heights.append(len(b)) or call(s, b))
    hoerl.path(X[:, :1], y, "logistic", "lasso")
    assert max(heights) < 10_000


def test_products_of_pairs_are_right_across_panels():
    rng = np.random.default_rng(0)
    columns, weights = rng.normal(size=(45, 30)), rng.uniform(size=(13, 30))
    whole = np.einsum("hn,in,jn->hij", weights, columns, columns)
    first, second = np.tril_indices(45)
    np.testing.assert_allclose(_squares(columns, weights), whole[:, first, second], atol=1e-12)
