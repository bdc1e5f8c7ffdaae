"""Each loss recovers its population target from a large simulated sample."""

import numpy as np
import pytest
from scipy import special, stats

from hoerl import Classifier, Regressor
from hoerl.losses import ExponentialFamily, Margin

N = 40_000
GROUPS = np.eye(3)
F = np.array([-0.8, 0.3, 1.1])


@pytest.fixture
def sample():
    rng = np.random.default_rng(0)
    group = rng.integers(3, size=N)
    return rng, GROUPS[group], F[group]


@pytest.mark.parametrize("loss", ["squared", "poisson", "gamma", "tweedie"])
def test_families_recover_the_mean_of_any_distribution(loss, sample):
    rng, X, f = sample
    model = Regressor(loss, lam=1e-7).fit(X, rng.lognormal(f, 0.8))
    np.testing.assert_allclose(model.predict(GROUPS), np.exp(F + 0.32), rtol=0.03)


@pytest.mark.parametrize(("loss", "tau"), [("quantile(tau=0.9)", 0.9), ("huber", 0.5)])
def test_robust_losses_recover_a_quantile_despite_heavy_tails(loss, tau, sample):
    rng, X, f = sample
    model = Regressor(loss, lam=1e-7).fit(X, f + 0.3 * rng.standard_cauchy(N))
    np.testing.assert_allclose(model.predict(GROUPS), F + 0.3 * stats.cauchy.ppf(tau), atol=0.07)


def test_a_family_recovers_its_canonical_parameter(sample):
    rng, X, f = sample
    geometric = ExponentialFamily(lambda f: -np.log1p(-np.exp(f)))
    model = Regressor(geometric, lam=1e-7).fit(X, rng.geometric(1 - np.exp(f - 1.5)) - 1)
    np.testing.assert_allclose(model.coef_ + model.intercept_, F - 1.5, atol=0.06)


def test_cox_recovers_the_hazard_ratios_and_the_survival_curve(sample):
    rng, X, f = sample
    time, censoring = np.sqrt(rng.exponential(np.exp(-f))), rng.exponential(2, N)
    y = np.column_stack([np.minimum(time, censoring), time < censoring])
    model = Regressor("cox", lam=1e-7).fit(X, y)
    np.testing.assert_allclose(np.diff(model.coef_), np.diff(F), atol=0.04)
    truth = np.exp(-np.outer(np.exp(F), [0.25, 1]))
    np.testing.assert_allclose(model.predict_survival(GROUPS, [0.5, 1]), truth, atol=0.015)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "loss", ["logistic", "hinge", "squared_hinge", "exponential", Margin(lambda m: (1 - m) ** 2)]
)
def test_margins_recover_the_bayes_rule_and_the_probabilities(loss, classes, sample):
    rng, X, _ = sample
    utility = np.outer(F, [-1, 1]) if classes == 2 else 1.5 * np.roll(GROUPS, 1, axis=0)
    y = (X @ utility + rng.gumbel(size=(N, classes))).argmax(axis=1)
    model = Classifier(loss, lam=1e-4).fit(X, y)
    np.testing.assert_array_equal(model.predict(GROUPS), utility.argmax(axis=1))
    if loss != "hinge":
        truth = special.softmax(utility, axis=1)
        np.testing.assert_allclose(model.predict_proba(GROUPS), truth, atol=0.015)
