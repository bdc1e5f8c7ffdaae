"""The smooth losses, and data for each of them."""

import numpy as np

from hoerl import losses

SMOOTH = {
    "huber": losses.Huber(0.7),
    "poisson": losses.Poisson(),
    "gamma": losses.Gamma(),
    "tweedie": losses.Tweedie(1.3),
    "family": losses.ExponentialFamily(lambda f: 3 * np.logaddexp(0, f)),
    "logistic": losses.Logistic(),
    "multinomial": losses.Multinomial(),
    "squared_hinge": losses.SquaredHinge(),
    "exponential": losses.Exponential(),
    "margin": losses.Margin(lambda m: np.logaddexp(0, -2 * m)),
    "efron": losses.Cox(),
    "breslow": losses.Cox("breslow"),
}


def draw(name, f, rng):
    """Return a response, as a user would give it, that depends on f."""
    n = len(f)
    if name == "huber":
        return f + rng.standard_t(3, n)
    if name in ("poisson", "tweedie"):
        return rng.poisson(np.exp(f)).astype(float)
    if name == "gamma":
        return rng.gamma(2, np.exp(f) / 2)
    if name == "family":
        return rng.binomial(3, 1 / (1 + np.exp(-f))).astype(float)
    if name == "multinomial":
        return (np.outer(f, [-1, 0, 1]) + rng.gumbel(size=(n, 3))).argmax(axis=1)
    if name in ("efron", "breslow"):
        time = np.ceil(4 * rng.exponential(np.exp(-f)))
        return np.column_stack([time, rng.random(n) < 0.7, rng.integers(2, size=n)])
    return (f + rng.logistic(size=n) > 0).astype(int)


def coded(name, y):
    """Return a response as the solvers see it."""
    loss = SMOOTH[name]
    if loss.classifies:
        y = 2.0 * (y[:, None] == (np.arange(3) if name == "multinomial" else 1)) - 1
    return loss.response(y.reshape(len(y), -1))


def example(name, n=60, p=6, seed=0):
    """Return correlated columns in different units, a response and weights."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1))
    y = draw(name, 0.8 * X[:, 0] - 0.6 * X[:, 1] + 0.3, rng)
    return X * rng.uniform(0.5, 3, p) + rng.normal(size=p), y, rng.uniform(0.5, 2, n)
