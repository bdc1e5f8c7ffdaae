"""Density estimation."""

import numpy as np

from benchmarks.clock import timed
from benchmarks.job import Job, hoerl_call, r_peer
from benchmarks.targets import CERTIFIED, at_most, faster, no_worse

LOW, HIGH = -6.0, 6.0


def two_modes(n, columns=1):
    """A wide and a narrow normal, with the true log density of the test rows."""

    def make(scale):
        rng = np.random.default_rng(0)
        rows = scale(n, 200)
        narrow = rng.random((rows + 20_000, 1)) < 0.3
        X = rng.standard_normal((len(narrow), columns))
        X = np.where(narrow, 1.5 + 0.4 * X, X).clip(LOW, HIGH)
        test = X[rows:]
        wide = 0.7 * np.exp(-(test**2).sum(1) / 2)
        peak = 0.3 * np.exp(-(((test - 1.5) / 0.4) ** 2).sum(1) / 2) / 0.4**columns
        truth = np.log(wide + peak) - columns * np.log(2 * np.pi) / 2
        return {"X": X[:rows], "X_test": test, "truth": truth, "low": LOW, "high": HIGH}

    return make


def quality(data, output):
    logs = np.ravel(output["log_density"])
    figures = {"test error": -logs.mean(), "divergence": np.mean(data["truth"] - logs)}
    return figures | ({"gap": output["gap"]} if "gap" in output else {})


def fit(X, X_test, low, high):
    from hoerl import DensityEstimator

    with timed():
        model = DensityEstimator(domain=[[low, high]] * X.shape[1]).fit(X)
    return {"log_density": model.score_samples(X_test), "gap": model.gap_}


GSS = """
library(gss)
set.seed(0)
train <- data.frame(X)
test <- setNames(data.frame(X_test), names(train))
domain <- data.frame(lapply(train, function(column) c(low, high)))
formula <- as.formula(paste("~", paste(names(train), collapse = "*")))
fit <- timed(ssden(formula, data = train, domain = domain))
list(log_density = log(dssden(fit, test)))
"""


PEERS = (r_peer("gss", GSS),)


def job(name, title, data, targets, peers=PEERS):
    return Job(
        name=name,
        title=title,
        data=data,
        hoerl=hoerl_call(fit),
        peers=peers,
        quality=quality,
        targets=[*targets, CERTIFIED],
        limit=30,
    )


JOBS = [
    job(
        "density-large",
        "Density, tuned, 100,000 points",
        two_modes(100_000),
        [faster(200), at_most("divergence", 1e-3)],
    ),
    job("density-small", "Density, tuned, 1,000 points", two_modes(1000), [faster(2), no_worse()]),
    job(
        "density-2d",
        "Density, tuned, 1,000 points in 2 dimensions",
        two_modes(1000, 2),
        [faster(2), no_worse()],
    ),
    job(
        "density-memory",
        "Density, tuned, 10,000,000 points (80 MB)",
        two_modes(10_000_000),
        [at_most("added MB", 120)],  # the data, and half as much again
        peers=(),
    ),
]
