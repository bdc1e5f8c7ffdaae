"""Fits on Dask arrays."""

import numpy as np

from benchmarks.clock import timed
from benchmarks.data import correlated, signal
from benchmarks.job import Job, hoerl_call, python_peer
from benchmarks.targets import faster, no_worse

PARTITIONS = 8


def classes(scale):
    rng = np.random.default_rng(0)
    X = correlated(rng, scale(1_000_000, 2_000), scale(50, 10), 0.5)
    y = rng.random(len(X)) < 1 / (1 + np.exp(-2 * signal(rng, X, 10)))
    return {"X": X, "y": y.astype(float), "lam": 1e-3}


def objective(data, output):
    coef = np.ravel(output["coef"])
    margins = (2 * data["y"] - 1) * (data["X"] @ coef)
    return {"objective": np.logaddexp(0, -margins).mean() + data["lam"] * np.abs(coef).sum()}


def partitioned(*arrays):
    import dask.array as da

    rows = -(-len(arrays[0]) // PARTITIONS)
    return [da.from_array(a, chunks=(rows, *a.shape[1:])).persist() for a in arrays]


# dask-ml penalizes its intercept, so neither side fits one.
def hoerl_logistic(X, y, lam):
    from hoerl import Classifier

    model = Classifier(penalty="lasso", lam=lam, standardize=False, fit_intercept=False)
    X, y = partitioned(X, y)
    with timed():
        model.fit(X, y)
    return {"coef": model.coef_}


def dask_ml_logistic(X, y, lam, solver):
    from dask_ml.linear_model import LogisticRegression

    model = LogisticRegression(
        penalty="l1", C=1 / (lam * len(y)), solver=solver, fit_intercept=False
    )
    X, y = partitioned(X, y)
    with timed():
        model.fit(X, y)
    return {"coef": model.coef_}


JOBS = [
    Job(
        name="dask-logistic",
        title="Logistic lasso on Dask arrays, one value, 1,000,000 x 50",
        data=classes,
        hoerl=hoerl_call(hoerl_logistic),
        peers=[
            python_peer(f"dask-ml, {solver}", dask_ml_logistic, solver=solver)
            for solver in ("admm", "proximal_grad")
        ],
        quality=objective,
        targets=[faster(5), no_worse("objective", slack=1e-6)],
        limit=45,
    )
]
