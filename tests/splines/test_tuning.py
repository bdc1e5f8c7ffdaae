"""The smoothing and the basis that are chosen."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit, ndtri
from support.splines import features, hat_matrix, spline_gram, unit

from hoerl import Classifier, Regressor
from hoerl.kernels import Functional, Linear, Spline

RNG = np.random.default_rng(0)
N = 80
X = RNG.random((N, 2)).round(1)  # few enough values for a knot at each
F = np.sin(5 * X[:, 0]) + 4 * (X[:, 1] - 0.5) ** 2
Y, COUNTS = F + 0.3 * RNG.standard_normal(N), RNG.poisson(np.exp(F + 1))
GRAMS, FOLDS = [spline_gram(unit(x)) for x in X.T], np.arange(N) % 4


def parts(lams):
    gram = sum(g / lam for g, lam in zip(GRAMS, lams, strict=False))
    return gram, np.insert(X[:, : len(lams)], 0, 1, axis=1)


def reml(lams):
    gram, free = parts(lams)
    contrasts = np.linalg.qr(free, mode="complete")[0][:, free.shape[1] :]
    covariance, z = contrasts.T @ (gram / N + np.eye(N)) @ contrasts, contrasts.T @ Y
    return len(z) * np.log(z @ np.linalg.solve(covariance, z)) + np.linalg.slogdet(covariance)[1]


def by_df(price):
    def criterion(lams):
        hat = hat_matrix(*parts(lams), 1.0)
        return N * np.log(np.sum((Y - hat @ Y) ** 2)) + price(hat.trace())

    return criterion


def laplace(lams):
    gram, free = parts(lams)
    design = np.hstack([free, features(gram / N)])
    ridge = np.diag(np.arange(design.shape[1]) >= free.shape[1]) * 1.0
    b = np.eye(design.shape[1])[0] * np.log(COUNTS.mean())
    for _ in range(12):
        mean = np.exp(design @ b)
        hessian = design.T * mean @ design + ridge
        b = b + np.linalg.solve(hessian, design.T @ (COUNTS - mean) - ridge @ b)
    return 2 * (mean.sum() - COUNTS @ design @ b) + b @ ridge @ b + np.linalg.slogdet(hessian)[1]


def held_out(lams):
    gram, free = parts(lams)
    errors = [
        (Y - hat_matrix(gram, free, 1.0, np.where(out, 1e-9, 1.0)) @ Y)[out]
        for out in np.equal.outer(range(4), FOLDS)
    ]
    return N * np.log(np.sum(np.concatenate(errors) ** 2))


CRITERIA = {
    "reml": ({}, reml, 1e-3),
    "gcv": ({"tuning": "gcv"}, by_df(lambda df: -2 * N * np.log(1 - df / N)), 1e-3),
    "aic": ({"tuning": "aic"}, by_df(lambda df: 2 * df), 1e-3),
    "bic": ({"tuning": "bic"}, by_df(lambda df: np.log(N) * df), 1e-3),
    "laplace": ({"loss": "poisson"}, laplace, 1e-2),
    "cv": ({"cv": FOLDS}, held_out, 0.2),  # the last step is on a grid
}


@pytest.mark.parametrize("kernel", ["spline(0)", "spline(0) + spline(1)"])
@pytest.mark.parametrize("name", CRITERIA)
def test_the_choice_minimizes_the_textbook_criterion(name, kernel):
    options, criterion, slack = CRITERIA[name]
    model = Regressor(kernel=kernel, **options).fit(X, COUNTS if name == "laplace" else Y)
    lams = model.lam_ / model.term_weights_
    best = minimize(lambda rho: criterion(np.exp(rho)), np.log(lams) + 0.3, method="Nelder-Mead")
    assert criterion(lams) <= best.fun + slack


@pytest.mark.parametrize("kernel", ["spline(0)", "spline(0) + spline(1)"])
def test_a_grid_is_scored_and_chosen_from(kernel):
    grid, terms = [1e-1, 1e-3, 1e-5, 1e-7], kernel.count("spline")
    model = Regressor(kernel=kernel, lam=grid).fit(X, Y)
    expected = np.array([reml([lam] * terms) for lam in grid])
    assert_allclose(np.diff(model.path_.score), np.diff(expected), atol=1e-5)
    assert model.lam_ == grid[expected.argmin()]

    hats = [hat_matrix(*parts([lam] * terms), 1.0) for lam in grid]
    left_out = [np.mean(((Y - hat @ Y) / (1 - hat.diagonal())) ** 2) for hat in hats]
    assert_allclose(model.set_params(tuning="loo").fit(X, Y).path_.score, left_out, rtol=1e-6)
    model.set_params(tuning="cv", cv=FOLDS, rule="1se").fit(X, Y)
    folded = [np.exp(held_out([lam] * terms) / N) / N for lam in grid]
    assert_allclose(model.path_.score, folded, rtol=1e-4)
    assert model.lam_ == model.path_.lam_1se


def test_lam_and_term_weights_reproduce_the_fit():
    model = Regressor(kernel="additive").fit(X, Y)
    first, second = model.term_weights_
    again = Regressor(kernel=first * Spline(0) + second * Spline(1), lam=model.lam_).fit(X, Y)
    assert_allclose(again.predict(X), model.predict(X), atol=1e-8)


def distance(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


@pytest.mark.parametrize(
    ("kernel", "wave"), [("spline(0)", 100), ("spline(0)", 900), ("additive", 150)]
)
def test_the_basis_grows_past_a_wave_that_it_first_misses(kernel, wave):
    rng = np.random.default_rng(1)
    x = rng.random((6000, 2))
    f = np.sin(wave * x[:, 0])
    model = Regressor(kernel=kernel).fit(x, f + 0.3 * rng.standard_normal(len(f)))
    assert distance(model.predict(x), f) < 0.13
    assert all(term["size"] < 50 for term in model.terms_[1:])


SIMULATED = {
    "additive": lambda a, b, g: np.sin(6 * a) + np.exp(b),
    "spline(0)*spline(1)": lambda a, b, g: np.sin(7 * a * b),
    "factor(2)*spline(0)": lambda a, b, g: np.sin(5 * a + g),
    "periodic(0, period=0.5) + linear(1)": lambda a, b, g: np.cos(4 * np.pi * a) + b,
    "spline(2) + gaussian(0, 1)": lambda a, b, g: g + np.sin(9 * a) * np.cos(9 * b),
    "spline(0)*matern(1)": lambda a, b, g: a * np.sin(6 * b),
}


@pytest.mark.parametrize("kernel", SIMULATED)
def test_known_functions_are_recovered(kernel):
    rng = np.random.default_rng(2)
    x = np.column_stack([rng.random((1500, 2)), rng.integers(0, 3, 1500)])
    f = SIMULATED[kernel](*x.T)
    model = Regressor(kernel=kernel).fit(x[:1000], f[:1000] + 0.2 * rng.standard_normal(1000))
    assert distance(model.predict(x[1000:]), f[1000:]) < 0.07


def test_varying_and_functional_coefficients_are_recovered():
    rng = np.random.default_rng(3)
    t = np.sort(rng.uniform(0, 3, 60))
    curves, (s, dose) = rng.standard_normal((500, 60)), rng.random((2, 500))
    y = np.trapezoid(curves * np.sin(2 * t), t) + 4 * dose * np.cos(4 * s)
    kernel = Functional(range(2, 62), grid=t) + Linear(1) * Spline(0)
    model = Regressor(kernel=kernel)
    model.fit(np.column_stack([s, dose, curves]), y + 0.05 * rng.standard_normal(500))
    beta, slope = model.term_profile(0), model.term_profile("linear(x1)*spline(x0)")
    assert distance(beta.effect, np.sin(2 * t)) < 0.04
    assert distance(slope.effect, 4 * np.cos(4 * slope.axes["x0"])) < 0.04


@pytest.mark.parametrize("kernel", ["spline(0, knots=all)", "additive"])
def test_quantiles_and_margins_are_tuned(kernel):
    rng = np.random.default_rng(4)
    x = rng.random((1500, 2))
    f, noise = np.sin(6 * x[:, 0]), 0.1 + 0.4 * x[:, 0]
    model = Regressor("quantile(tau=0.9)", kernel=kernel).fit(x, rng.normal(f, noise))
    assert distance(model.predict(x), f + ndtri(0.9) * noise) < 0.08
    robust = Regressor("quantile", kernel=kernel).fit(x, f + 0.2 * rng.standard_cauchy(len(f)))
    assert distance(robust.predict(x), f) < 0.05
    machine = Classifier("hinge", kernel=kernel).fit(x, rng.random(len(f)) < expit(4 * f))
    assert np.mean(machine.predict(x) != (f > 0)) < 0.04


def test_many_rows_start_from_a_sample_and_end_at_the_same_optimum():
    rng = np.random.default_rng(5)
    x = rng.random((70_000, 2)).round(1)
    y = rng.random(len(x)) < expit(np.sin(6 * x[:, 0]) + x[:, 1])
    cells, counts = np.unique(np.column_stack([x, y]), axis=0, return_counts=True)
    whole = Classifier(kernel="additive", lam=1e-5).fit(x, y)
    pooled = Classifier(kernel="additive", lam=1e-5).fit(cells[:, :2], cells[:, 2], counts)
    assert_allclose(whole.decision_function(x), pooled.decision_function(x), atol=1e-5)


@pytest.mark.parametrize("loss", ["squared", "poisson", "gamma", "quantile"])
def test_bands_cover_about_95_percent(loss):
    covered = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        x = rng.random((300, 2))
        first = np.sin(6 * x[:, 0])
        f = first + 4 * (x[:, 1] - 0.5) ** 2 + 1
        draws = {"poisson": rng.poisson(np.exp(f)), "gamma": rng.gamma(4, np.exp(f) / 4)}
        model = Regressor(loss, kernel="additive").fit(x, draws.get(loss, rng.normal(f, 0.5)))
        fitted, std = model.predict(x, return_std=True)
        effect, its_std = model.predict_terms(x)["spline(x0)"]
        errors = (np.log(fitted) if loss in draws else fitted) - f, effect - first + first.mean()
        covered.append(np.mean(np.abs(errors) < 1.96 * np.array([std, its_std]), axis=1))
    assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.04)
