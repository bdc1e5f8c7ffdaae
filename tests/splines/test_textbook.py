"""At a fixed lam, each space gives the fit of its textbook kernel."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support.splines import features, hat_matrix, periodic_gram, polynomials, spline_gram, unit

import hoerl
from hoerl import Classifier, Regressor
from hoerl.kernels import Functional, Spline
from hoerl.penalties import Ridge

RNG = np.random.default_rng(0)
N = 40
X = np.column_stack([3 + 5 * RNG.random(N), RNG.random(N).round(1), RNG.integers(0, 3, N)])
A, B, G = unit(X[:, 0]), unit(X[:, 1]), X[:, 2]
Y = np.sin(6 * A) + B**2 + G / 2 + 0.2 * RNG.standard_normal(N)
W = 0.2 + RNG.random(N)
ONE, SAME = np.ones((N, 1)), np.equal.outer(G, G) * 1.0
LINES = np.column_stack([ONE, A - 0.5, B - 0.5])
WHOLE_A, WHOLE_B = (spline_gram(u) + polynomials(u) @ polynomials(u).T for u in (A, B))
BILINEAR = np.column_stack([LINES, (A - 0.5) * (B - 0.5)])
Z = X[:, 1] / np.sqrt(np.cov(X[:, 1], aweights=W, ddof=0))
CENTRED = Z - np.average(Z, weights=W)

SPACES = {
    "spline(0)": (spline_gram(A), polynomials(A)),
    "spline(1)": (spline_gram(B), polynomials(B)),
    "spline(0, order=1)": (spline_gram(A, 1), ONE),
    "spline(0, order=3)": (spline_gram(A, 3), polynomials(A, 3)),
    "3*spline(0)": (3 * spline_gram(A), polynomials(A)),
    "periodic(0, period=2)": (periodic_gram(X[:, 0] / 2), ONE),
    "periodic(0, period=7, order=1)": (periodic_gram(X[:, 0] / 7, 1), ONE),
    "periodic(2, period=3, order=3)": (periodic_gram(G / 3, 3), ONE),
    "factor(2)": (SAME, ONE),
    "spline(0) + 2*spline(1) + factor(2)": (spline_gram(A) + 2 * spline_gram(B) + SAME, LINES),
    "spline(0, order=3) + spline(1, order=1)": (
        spline_gram(A, 3) + spline_gram(B, 1),
        polynomials(A, 3),
    ),
    "spline(0)*spline(1)": (WHOLE_A * WHOLE_B - BILINEAR @ BILINEAR.T, BILINEAR),
    "factor(2)*spline(0)": (spline_gram(A) + SAME * WHOLE_A, polynomials(A)),
    "linear(1)*spline(0)": (np.outer(Z, Z) * spline_gram(A), np.column_stack([ONE, Z, Z * A])),
    "spline(0) + linear(1)": (spline_gram(A) + np.outer(CENTRED, CENTRED), polynomials(A)),
    "spline(0) + gaussian(1, bandwidth=0.5)": (
        spline_gram(A) + np.exp(-2 * np.subtract.outer(Z, Z) ** 2),
        polynomials(A),
    ),
}


@pytest.mark.parametrize("kernel", SPACES)
def test_fit_df_and_standard_errors(kernel):
    lam = 1e-4
    model = Regressor(kernel=kernel, lam=lam).fit(X, Y, sample_weight=W)
    hat, w = hat_matrix(*SPACES[kernel], lam, W), W / W.mean()
    f, std = model.predict(X, return_std=True)
    assert_allclose(f, hat @ Y, atol=1e-6)
    assert model.df_ + 1 == pytest.approx(hat.trace(), abs=1e-5)
    assert model.term_df_.sum() == pytest.approx(model.df_)
    noise = w @ (Y - f) ** 2 / (N - hat.trace())
    assert_allclose(std, np.sqrt(noise * hat.diagonal() / w), rtol=1e-4)
    assert model.objective_ == pytest.approx(w @ (Y * (Y - f)) / (2 * N), rel=1e-5)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(6, 50), st.integers(1, 3), st.floats(-6, 1))
def test_any_ties_and_weights(seed, n, order, power):
    rng = np.random.default_rng(seed)
    x = np.append(np.linspace(0, 1, 4), rng.random(n).round(rng.integers(1, 9)))
    y, w = rng.standard_normal(len(x)), 0.1 + rng.random(len(x))
    model = Regressor(kernel=Spline(order=order), lam=10**power).fit(x[:, None], y, w)
    hat = hat_matrix(spline_gram(x, order), polynomials(x, order), 10**power, w)
    assert_allclose(model.predict(x[:, None]), hat @ y, atol=1e-6)


def test_functional_is_the_double_integral_on_two_grids():
    rng = np.random.default_rng(1)
    uneven, even = np.sort(rng.uniform(2, 9, 15)), np.linspace(0, 1, 10)
    curves, gram, free = rng.standard_normal((N, 25)).cumsum(axis=1), 0, [ONE]
    for part, t in ((curves[:, :15], uneven), (curves[:, 15:], even)):
        integrate = np.trapezoid(part[:, :, None] * np.eye(len(t)), t, axis=1)
        gram = gram + integrate @ spline_gram(unit(t)) @ integrate.T
        free.append(integrate @ polynomials(unit(t)))
    kernel = Functional(range(15), grid=uneven) + Functional(range(15, 25))
    model = Regressor(kernel=kernel, lam=1e-5, standardize=False).fit(curves, Y)
    assert_allclose(model.predict(curves), hat_matrix(gram, np.hstack(free), 1e-5) @ Y, atol=1e-6)
    beta = model.term_profile(0)
    integral = np.trapezoid(curves[:, :15] * beta.effect, beta.axes["t"])
    effect = model.predict_terms(curves)[beta.label].effect
    assert_allclose(effect, integral - integral.mean(), atol=1e-8)


SIGNS, COUNTS = np.where(Y + RNG.standard_normal(N) > 1, 1, -1), RNG.poisson(np.exp(Y))
LOSSES = {
    "huber(delta=0.1)": (Y, lambda f: W @ cp.huber(Y - f, 0.1) / 2),
    "quantile(tau=0.8)": (Y, lambda f: W @ cp.maximum(0.8 * (Y - f), 0.2 * (f - Y))),
    "sqrt": (Y, lambda f: cp.norm(cp.multiply(np.sqrt(W * W.sum()), Y - f))),
    "poisson": (COUNTS, lambda f: W @ (cp.exp(f) - cp.multiply(COUNTS, f))),
    "logistic": (SIGNS, lambda f: W @ cp.logistic(-cp.multiply(SIGNS, f))),
    "hinge": (SIGNS, lambda f: W @ cp.pos(1 - cp.multiply(SIGNS, f))),
    "squared_hinge": (SIGNS, lambda f: W @ cp.pos(1 - cp.multiply(SIGNS, f)) ** 2),
}


@pytest.mark.parametrize("kernel", ["spline(0)", "spline(0) + 2*spline(1) + factor(2)"])
@pytest.mark.parametrize("loss", LOSSES)
def test_other_losses_reach_the_optimum(loss, kernel):
    (y, total), (gram, free), lam, offset = LOSSES[loss], SPACES[kernel], 1e-4, 0.1 * W
    root = features(gram) / np.sqrt(lam)
    b, c = cp.Variable(root.shape[1]), cp.Variable(free.shape[1])
    objective = total(root @ b + free @ c + offset) / W.sum() + cp.sum_squares(b) / 2
    best = cp.Problem(cp.Minimize(objective)).solve(solver="CLARABEL")
    model = (Classifier if y is SIGNS else Regressor)(loss, kernel=kernel, lam=lam)
    model.fit(X, y, sample_weight=W, offset=offset)
    assert model.objective_ == pytest.approx(best, abs=1e-6)
    f = model.decision_function(X) if y is SIGNS else model.predict(X)
    f = (np.log(f) if loss == "poisson" else f) + offset
    expected = total(root @ b + free @ c + offset).value
    assert total(cp.Constant(f)).value == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("loss", ["cox", "logistic"])
def test_coupled_losses_match_ridge_on_the_kernel_features(loss):
    gram, lam = SPACES["spline(0) + 2*spline(1) + factor(2)"][0], 1e-3
    columns = np.column_stack([LINES[:, 1:], features(gram)])
    penalty = Ridge(weights=np.arange(columns.shape[1]) >= 2)
    noisy = Y + np.random.default_rng(2).standard_normal(N)
    y = np.column_stack([np.exp(noisy), W > 0.4]) if loss == "cox" else np.digitize(noisy, [0, 1])
    kind = Regressor if loss == "cox" else Classifier
    linear = kind(loss, penalty, lam=lam, standardize=False, tol=1e-9).fit(columns, y)
    model = kind(loss, kernel="spline(0) + 2*spline(1) + factor(2)", lam=lam).fit(X, y)
    assert model.objective_ == pytest.approx(linear.objective_, abs=1e-6)
    if loss == "logistic":
        assert_allclose(model.predict_proba(X), linear.predict_proba(columns), atol=1e-4)


def test_path_bound_and_term_weights():
    kernel, gram = "spline(0) + spline(1)", spline_gram(A) + spline_gram(B)
    path = hoerl.path(X, Y, kernel=kernel)
    traces = [hat_matrix(gram, LINES, lam).trace() - 1 for lam in path.lam[:60:10]]
    assert_allclose(path.df[:60:10], traces, atol=1e-5)
    assert path.df[0] < 2.1 < 30 < path.df[-1]

    bounded = Regressor(kernel=kernel, bound=50).fit(X, Y)
    dual = (Y - bounded.predict(X)) / (N * bounded.lam_)
    assert dual @ gram @ dual == pytest.approx(50, rel=1e-5)

    weighted = Regressor(penalty=Ridge(weights=[1, 4]), kernel=kernel, lam=1e-4).fit(X, Y)
    hat = hat_matrix(spline_gram(A) + spline_gram(B) / 4, LINES, 1e-4)
    assert_allclose(weighted.predict(X), hat @ Y, atol=1e-6)


def test_a_knot_at_every_one_of_many_rows_agrees_with_a_rich_basis():
    rng = np.random.default_rng(3)
    x = rng.random((30_000, 1))
    y = np.sin(8 * x[:, 0]) + rng.standard_normal(len(x))
    exact, rich = (Regressor(kernel=Spline(knots=k)).fit(x, y) for k in ("all", 150))
    assert exact.lam_ == pytest.approx(rich.lam_, rel=0.01)
    assert_allclose(exact.predict(x, return_std=True), rich.predict(x, return_std=True), atol=1e-4)
