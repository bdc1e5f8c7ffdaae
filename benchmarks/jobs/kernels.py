"""Kernel ridge regression, exact and on landmarks."""

import time

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks.clock import laps, timed
from benchmarks.job import Job, hoerl_call, python_peer
from benchmarks.quality import held_out_error
from benchmarks.targets import CERTIFIED, at_most, faster, no_worse

ALPHAS = np.geomspace(1e-6, 1e3, 100)


def friedman(rng, n, p):
    """Friedman's first function, of five of the columns, in noise of variance 1."""
    X = rng.random((n, p))
    f = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2
    return X, f + 10 * X[:, 3] + 5 * X[:, 4] + rng.standard_normal(n)


def regression(n, p, bandwidth):
    def make(scale):
        rng = np.random.default_rng(0)
        (X, y), (X_test, y_test) = friedman(rng, scale(n, 400), p), friedman(rng, 10_000, p)
        return {"X": X, "y": y, "X_test": X_test, "y_test": y_test, "bandwidth": bandwidth}

    return make


def error_and_gap(data, output):
    own = {name: output[name] for name in ("gap", "growth") if name in output}
    return held_out_error(data, output) | own


def against_exact(data, output):
    """Add the ratio to the least test error of exact kernel ridge at any of himalaya's values.

    himalaya's own choice is one of those fits, so this compares errors even if it is stopped.
    """
    centre, spread = data["X"].mean(axis=0), data["X"].std(axis=0) * data["bandwidth"]
    X, X_test = ((data[name] - centre) / spread for name in ("X", "X_test"))
    gram, new = (np.exp(-cdist(rows, X, "sqeuclidean") / 2) for rows in (X, X_test))
    means, y = gram.mean(axis=0), data["y"]
    values, vectors = np.linalg.eigh(gram - means - means[:, None] + means.mean())
    dual = vectors @ (((y - y.mean()) @ vectors)[:, None] / (values[:, None] + ALPHAS))
    fits = y.mean() + (new - means) @ (dual - dual.mean(axis=0))
    least = np.mean((fits - data["y_test"][:, None]) ** 2, axis=0).min()
    figures = error_and_gap(data, output)
    return figures | {"error / least": figures["test error"] / least}


def hoerl_ridge(X, y, X_test, bandwidth, rank="auto"):
    from hoerl import Regressor
    from hoerl.kernels import Gaussian

    with timed():
        model = Regressor(kernel=Gaussian(bandwidth=bandwidth, rank=rank)).fit(X, y)
    return {"prediction": model.predict(X_test), "gap": model.gap_}


def hoerl_defaults(X, y, X_test):
    return hoerl_ridge(X, y, X_test, bandwidth=None)


def hoerl_growing(X, y, X_test):
    """Also fit a tenth of the rows. The time for each row grows by the factor `growth`."""
    from hoerl import Regressor

    start = time.perf_counter()
    Regressor(kernel="gaussian").fit(X[: len(X) // 10], y[: len(X) // 10])
    tenth = time.perf_counter() - start
    return hoerl_defaults(X, y, X_test) | {"growth": laps[-1]["seconds"] / tenth / 10}


def himalaya(X, y, X_test, bandwidth):
    from himalaya.kernel_ridge import KernelRidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    options = {"kernel": "rbf", "kernel_params": {"gamma": 1 / (2 * bandwidth**2)}}
    ridge = KernelRidgeCV(ALPHAS, fit_intercept=True, warn=False, **options)
    with timed():
        model = make_pipeline(StandardScaler(), ridge).fit(X, y)
    return {"prediction": model.predict(X_test)}


def on_nystroem(linear_model, bandwidth, rank):
    from sklearn.kernel_approximation import Nystroem
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    features = Nystroem(gamma=1 / (2 * bandwidth**2), n_components=rank, random_state=0)
    return make_pipeline(StandardScaler(), features, linear_model)


def nystroem_ridge(X, y, X_test, bandwidth, rank):
    from sklearn.linear_model import RidgeCV

    ridge = RidgeCV(np.geomspace(1e-5, 1e-1, 5))  # each value costs it a pass
    with timed():
        model = on_nystroem(ridge, bandwidth, min(rank, len(X) // 4)).fit(X, y)
    return {"prediction": model.predict(X_test)}


def large_job(name, rows, rank, call=hoerl_defaults, more=()):
    """hoerl tunes the bandwidth and the rank too; the peer is given good values of both."""
    return Job(
        name=name,
        title=f"Kernel ridge, tuned, {rows:,} x 10",
        data=regression(rows, 10, bandwidth=6.0),
        hoerl=hoerl_call(call),
        peers=[python_peer(f"Nystroem({rank}) + RidgeCV", nystroem_ridge, rank=rank)],
        quality=error_and_gap,
        targets=[faster(2), CERTIFIED, no_worse("test error"), at_most("peak MB", 2000), *more],
    )


JOBS = [
    Job(
        name="kernel-ridge",
        title="Kernel ridge, 100 values of lam, 4,000 x 8",
        data=regression(4_000, 8, bandwidth=4.0),
        hoerl=hoerl_call(hoerl_ridge),
        peers=[python_peer("himalaya", himalaya)],
        quality=against_exact,
        targets=[faster(10), CERTIFIED, at_most("error / least", 1.01)],
        limit=100,
    ),
    large_job("kernel-ridge-large", 100_000, rank=1000),
    large_job("kernel-ridge-million", 1_000_000, 500, hoerl_growing, [at_most("growth", 1)]),
]
