"""The fit is the optimum that it claims to be, and a density."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats
from scipy.interpolate import CubicSpline
from scipy.special import logsumexp
from support.densities import mass, rule, whole_line

from hoerl import DensityEstimator

rng = np.random.default_rng(0)
UNIT = rng.beta(3, 2, (300, 3))
UNIT[:, 1] = (UNIT[:, 0] + UNIT[:, 1]) / 2
NORMAL = rng.standard_normal((300, 3))
NORMAL[:, 1] += 0.5 * NORMAL[:, 0]
GRID = np.linspace(0, 1, 101)


def test_equals_the_normalized_log_likelihood_fit():
    """The oracle has SciPy's natural splines, and normalizes instead of fitting a constant."""
    x, lam = np.sort(UNIT[:30, 0]), 1e-4
    knots = np.r_[0, x, 1]
    basis = CubicSpline(knots, np.eye(len(knots))[:, 1:], bc_type="natural")
    nodes, weights = rule(knots, 10)
    values, mean = basis(nodes), basis(x).mean(axis=0)
    roughness = basis(nodes, 2).T * weights @ basis(nodes, 2)
    coef = np.zeros(len(mean))
    for _ in range(30):
        masses = np.exp(values @ coef - logsumexp(values @ coef, b=weights)) * weights
        centred = values - masses @ values
        gradient = masses @ values - mean + lam * roughness @ coef
        coef -= np.linalg.solve(centred.T * masses @ centred + lam * roughness, gradient)
    level = logsumexp(values @ coef, b=weights)

    model = DensityEstimator("spline(knots=all)", domain=[[0, 1]], lam=lam).fit(x[:, None])
    assert_allclose(model.score_samples(GRID[:, None]), basis(GRID) @ coef - level, atol=1e-6)
    objective = 1 + level - mean @ coef + lam * coef @ roughness @ coef / 2
    assert model.objective_ == pytest.approx(objective, abs=1e-6)
    assert model.gap_ <= 1e-6


def test_a_huge_lam_gives_the_exponential_with_the_mean_of_the_data():
    x = UNIT[:, :1]
    rate = optimize.brentq(lambda r: 1 / -np.expm1(-r) - 1 / r - x.mean(), 0.01, 20)
    model = DensityEstimator(domain=[0, 1], lam=1e12).fit(x)
    assert_allclose(model.pdf(GRID), rate * np.exp(rate * GRID) / np.expm1(rate), rtol=1e-6)


def test_a_product_matches_the_moments_of_its_free_functions():
    X = UNIT[:, :2]
    model = DensityEstimator(domain=[[0, 1]] * 2, lam=1e-5).fit(X)
    nodes, weights = rule(np.linspace(0, 1, 41))
    a, b = (axis.ravel() for axis in np.meshgrid(nodes, nodes))
    masses = model.pdf(np.column_stack([a, b])) * np.outer(weights, weights).ravel()
    assert_allclose([a, b, a * b] @ masses, [*X.mean(axis=0), X.prod(axis=1).mean()], atol=1e-6)


@pytest.mark.parametrize(
    ("kernel", "columns", "panels"),
    [
        (None, 1, 200),
        (None, 2, 40),
        (None, 3, 16),
        ("spline(order=3)", 1, 200),
        ("spline(order=1)", 1, 4000),
        ("periodic", 1, 200),
        ("gaussian", 1, 200),
        ("laplacian", 1, 4000),
        ("gaussian(bandwidth=2, rank=30)", 2, 30),
        ("2*linear(0)*spline(1)", 2, 40),
        ("spline(0, 1, knots=6) + spline(1, 2, knots=6)", 3, 14),
    ],
)
def test_mass_on_a_domain(kernel, columns, panels):
    model = DensityEstimator(kernel, domain=[[0, 1]] * columns).fit(UNIT[:, :columns])
    rules = [rule(np.linspace(0, 1, panels + 1))] * columns
    assert mass(model, rules) == pytest.approx(1, abs=1e-6)
    assert model.score_samples(UNIT[:, :columns]).mean() > 0.1  # the uniform has 0


@pytest.mark.parametrize(("columns", "panels", "order"), [(1, 200, 6), (2, 40, 6), (3, 14, 5)])
def test_mass_with_tails(columns, panels, order):
    model = DensityEstimator(lam=1e-5, warp=False).fit(NORMAL[:, :columns])
    rules = [whole_line(model, column, panels, order) for column in range(columns)]
    assert mass(model, rules) == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("name", ["lognormal", "cauchy", "clusters"])
def test_mass_and_distribution_function_of_warped_columns(name):
    x = {
        "lognormal": np.exp(2 * NORMAL[:, 0]),
        "cauchy": NORMAL[:, 0] / NORMAL[:, 2],
        "clusters": np.r_[NORMAL[:, 0], 1e4 + 0.1 * NORMAL[:, 2]],
    }[name]
    model = DensityEstimator().fit(x[:, None])
    assert list(model.warps_) == ["x0"]
    levels = np.r_[1e-12, np.geomspace(1e-9, 1e-3, 200), np.linspace(0.002, 0.4999, 300)]
    levels = np.r_[levels, 1 - levels[::-1]]
    edges = model.ppf(levels)
    assert_allclose(model.cdf(edges), levels, atol=1e-10)
    middle = len(levels) // 2 - 1
    edges = np.interp(np.arange(0, len(edges) - 1, 0.1), np.arange(len(edges)), edges)
    edges = np.unique(np.r_[edges, np.linspace(*model.ppf(levels[[middle - 3, middle + 4]]), 9999)])
    nodes, weights = rule(edges, 8)
    running = np.cumsum((model.pdf(nodes) * weights).reshape(-1, 8).sum(axis=1))
    assert_allclose(running, model.cdf(edges[1:]), atol=1e-6)
    assert running[-1] == pytest.approx(1, abs=1e-6)


def test_outside_the_data_and_outside_the_domain():
    x = rng.exponential(size=(200, 1))
    model = DensityEstimator(domain={0: (0, None)}).fit(x)
    logs = model.score_samples(np.array([[x.max() + 1], [100], [1e6], [1e308]]))
    assert np.isfinite(logs).all()
    assert (np.diff(logs) < 0).all()
    assert model.pdf(1e6) > 0
    assert model.pdf(0.0) == pytest.approx(1, abs=0.2)  # a kernel estimate gives half
    assert model.score_samples([[-1e-9]]) == -np.inf
    assert_allclose(model.cdf([-1, 0, np.inf]), [0, 0, 1])
    assert_allclose(model.ppf([0, 1]), [0, np.inf])
    assert_allclose(model.domain_, [[0, np.inf]])


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.floats(-9, 9), st.floats(-1e3, 1e3), st.sampled_from([-1, 1]), st.integers(0, 3))
def test_units_do_not_matter(power, shift, sign, kind):
    z = NORMAL[:, :1]
    x = [z, np.exp(2 * z), z.round(), np.r_[z, [[1e5]]]][kind]
    scale = sign * 10**power
    plain, moved = DensityEstimator().fit(x), DensityEstimator().fit(scale * (x + shift))
    new = np.r_[x[:20], [[x.max() + 3]]]
    logs = moved.score_samples(scale * (new + shift)) + np.log(abs(scale))
    assert_allclose(logs, plain.score_samples(new), atol=1e-4, rtol=1e-4)


def test_units_do_not_matter_in_two_dimensions():
    X, scale = NORMAL[:, :2], np.array([1e-4, 3e6])
    logs = DensityEstimator().fit((X + 50) * scale).score_samples((X + 50) * scale)
    assert_allclose(
        logs + np.log(scale).sum(), DensityEstimator().fit(X).score_samples(X), atol=1e-4
    )


@pytest.mark.parametrize("X", [NORMAL[:, :2], np.exp(2 * NORMAL[:, :1]), NORMAL[:, :1].round()])
def test_weights_repeat_and_drop_rows(X):
    counts = np.random.default_rng(1).integers(0, 4, len(X))
    weighted = DensityEstimator(lam=1e-5).fit(X, sample_weight=counts)
    repeated = DensityEstimator(lam=1e-5).fit(np.repeat(X, counts, axis=0))
    assert_allclose(weighted.score_samples(X), repeated.score_samples(X), atol=1e-6)
    tuned = [DensityEstimator().fit(X, sample_weight=scale * counts).pdf(X) for scale in (1, 1000)]
    assert_allclose(*tuned, rtol=1e-5)


def test_a_sum_is_the_product_of_its_columns():
    X = np.column_stack([NORMAL, UNIT[:, :2]])
    alone = [DensityEstimator().fit(x[:, None]).score_samples(x[:, None]) for x in X.T]
    model = DensityEstimator("additive").fit(X)
    assert_allclose(model.score_samples(X), np.sum(alone, axis=0), atol=1e-6)
    assert list(model.term_weights_) == [f"spline(x{j})" for j in range(5)]


def test_a_circle_has_no_seam():
    hours = rng.vonmises(0, 2, (500, 1)) * 12 / np.pi % 24
    model = DensityEstimator("periodic(period=24)").fit(hours)
    assert_allclose(model.pdf([1e-9, 24 - 1e-9, 48, -24]), model.pdf(0), rtol=1e-6)
    assert model.pdf(0) == pytest.approx(stats.vonmises(2).pdf(0) * np.pi / 12, rel=0.15)
    assert integrate.quad(model.pdf, 3, 27, limit=200)[0] == pytest.approx(1, abs=1e-6)


def test_categories_are_summed_over():
    frame = pd.DataFrame({"g": np.where(NORMAL[:, 1] > 0.5, "high", "low"), "x": UNIT[:, 0]})
    model = DensityEstimator(domain={"x": [0, 1]}).fit(frame)
    nodes, weights = rule(np.linspace(0, 1, 100))
    shares = [model.pdf(pd.DataFrame({"g": g, "x": nodes})) @ weights for g in ("high", "low")]
    assert sum(shares) == pytest.approx(1, abs=1e-6)
    assert shares[0] == pytest.approx((frame.g == "high").mean(), abs=0.03)
    (levels,), marginal = model.marginal("g")
    assert_allclose(marginal[np.argsort(levels)], shares, atol=1e-6)
    assert np.mean(model.sample(5000, 0)[:, 0] == "high") == pytest.approx(shares[0], abs=0.02)


@pytest.mark.parametrize("x", [NORMAL[:15, :1], NORMAL[:, :1] / NORMAL[:, 2:]])
def test_draws_follow_the_distribution_function(x):
    model = DensityEstimator().fit(x)
    draws = model.sample(500_000, random_state=0)
    assert stats.kstest(draws[:, 0], model.cdf).pvalue > 0.01
    assert_allclose(model.sample(5, random_state=1), model.sample(5, random_state=1))
    assert model.sample(0).shape == (0, 1)


def test_draws_and_marginals_of_several_columns():
    model = DensityEstimator("spline(0, 2) + spline(1)", domain=[[0, 1]] * 3).fit(
        UNIT[:, [0, 2, 1]]
    )
    (c, a), density = model.marginal([2, 0], points=201)
    draws = model.sample(50_000, random_state=0)
    assert np.trapezoid(np.trapezoid(density, a), c) == pytest.approx(1, abs=1e-3)
    moment = np.trapezoid(np.trapezoid(density * a**2, a) * c, c)
    assert np.mean(draws[:, 0] ** 2 * draws[:, 2]) == pytest.approx(moment, abs=3e-3)
