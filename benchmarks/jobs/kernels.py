"""Kernel ridge regression, exact and on landmarks."""

import numpy as np

from benchmarks.clock import timed
from benchmarks.job import Job, hoerl_call, python_peer
from benchmarks.quality import held_out_error
from benchmarks.targets import CERTIFIED, at_most, faster, no_worse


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
    return held_out_error(data, output) | ({"gap": output["gap"]} if "gap" in output else {})


def hoerl_ridge(X, y, X_test, bandwidth, rank="auto"):
    from hoerl import Regressor
    from hoerl.kernels import Gaussian

    with timed():
        model = Regressor(kernel=Gaussian(bandwidth=bandwidth, rank=rank)).fit(X, y)
    return {"prediction": model.predict(X_test), "gap": model.gap_}


def hoerl_defaults(X, y, X_test):
    return hoerl_ridge(X, y, X_test, bandwidth=None)


def himalaya(X, y, X_test, bandwidth):
    from himalaya.kernel_ridge import KernelRidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    options = {"kernel": "rbf", "kernel_params": {"gamma": 1 / (2 * bandwidth**2)}}
    ridge = KernelRidgeCV(np.geomspace(1e-6, 1e3, 100), fit_intercept=True, warn=False, **options)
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


def large_job(name, rows, rank):
    """hoerl tunes the bandwidth and the rank too; the peer is given good values of both."""
    return Job(
        name=name,
        title=f"Kernel ridge, tuned, {rows:,} x 10",
        data=regression(rows, 10, bandwidth=6.0),
        hoerl=hoerl_call(hoerl_defaults),
        peers=[python_peer(f"Nystroem({rank}) + RidgeCV", nystroem_ridge, rank=rank)],
        quality=error_and_gap,
        targets=[faster(2), CERTIFIED, no_worse("test error"), at_most("peak MB", 2000)],
    )


JOBS = [
    Job(
        name="kernel-ridge",
        title="Kernel ridge, 100 values of lam, 4,000 x 8",
        data=regression(4_000, 8, bandwidth=4.0),
        hoerl=hoerl_call(hoerl_ridge),
        peers=[python_peer("himalaya", himalaya)],
        quality=error_and_gap,
        targets=[faster(10), CERTIFIED, no_worse("test error")],
        limit=150,
    ),
    large_job("kernel-ridge-large", 100_000, rank=1000),
    large_job("kernel-ridge-million", 1_000_000, rank=500),
]
