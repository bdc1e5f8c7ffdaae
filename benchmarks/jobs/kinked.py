"""The quantile and hinge losses, with linear functions and with kernels."""

import numpy as np

from benchmarks.clock import timed
from benchmarks.data import column_scales, correlated, fold_labels, signal
from benchmarks.job import CORES, Job, hoerl_call, python_peer, r_peer
from benchmarks.targets import CERTIFIED, at_most, faster, no_worse

BANDWIDTH = 2.0


def check_loss(residual, tau):
    return np.maximum(tau * residual, (tau - 1) * residual).mean(axis=0)


def heavy_tailed(n, p, tau, binary=False, values=slice(None)):
    """A sparse linear signal in Student noise, with 20 values of lam."""

    def make(scale):
        rng = np.random.default_rng(0)
        X = correlated(rng, scale(n, 120), scale(p, 10), r=0.5)
        X = (X > 0.8).astype(float) if binary else X
        y = signal(rng, X, 20) + 0.5 * rng.standard_t(3, len(X))
        y = np.round(2 * y) if binary else y
        slopes = tau - (y < np.quantile(y, tau))
        top = np.abs((slopes - slopes.mean()) @ X / column_scales(X)).max() / len(y)
        lam = top * np.geomspace(1, 1e-2 if n < p else 1e-4, 20)[values]
        return {"X": X, "y": y, "tau": tau, "lam": lam}

    return make


def path_quality(data, output):
    coef, X = np.asarray(output["coef"]), data["X"]
    residual = data["y"][:, None] - X @ coef.T - np.ravel(output["intercept"])
    objective = check_loss(residual, data["tau"]) + data["lam"] * (np.abs(coef) @ column_scales(X))
    return {"objective": objective.mean()} | certificate(output)


def certificate(output):
    """The gap of a kinked loss needs the duals, so it cannot be recomputed from a fit."""
    return {"gap": float(np.max(output["gap"]))} if "gap" in output else {}


def hoerl_path(X, y, tau, lam):
    from hoerl import path

    with timed():
        fitted = path(X, y, loss=f"quantile(tau={tau})", penalty="lasso", lam=lam)
    return {"coef": fitted.coef, "intercept": fitted.intercept, "gap": fitted.gap}


QUANTREG = """
library(quantreg)
n <- nrow(X)
fits <- timed({
  centre <- colMeans(X)
  spread <- sqrt(colMeans(X^2) - centre^2)
  Z <- cbind(1, scale(X, centre, spread))
  one <- function(l) rq.fit.lasso(Z, c(y), tau, c(0, rep(2 * n * l, ncol(X))))$coefficients
  do.call(rbind, parallel::mclapply(lam, one, mc.cores = cores))
})
coef <- sweep(fits[, -1], 2, spread, "/")
list(coef = coef, intercept = fits[, 1] - c(coef %*% centre))
"""


def lasso_job(name, title, data):
    return Job(
        name=name,
        title=f"Quantile lasso, {title}, 20 values",
        data=data,
        hoerl=hoerl_call(hoerl_path),
        peers=[r_peer("quantreg", QUANTREG, cores=cores) for cores in (1, CORES)],
        quality=path_quality,
        targets=[faster(3), CERTIFIED, no_worse("objective", slack=1e-6)],
    )


def height(X):
    return np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2]


def surface(rng, n):
    X = rng.standard_normal((n, 8))
    return X, height(X) + 0.5 * rng.standard_normal(n)


def two_classes(scale):
    rng, n = np.random.default_rng(0), scale(4_000, 200)
    (X, y), (X_test, y_test) = surface(rng, n), surface(rng, 4_000)
    data = {"X": X, "y": np.sign(y), "X_test": X_test, "y_test": np.sign(y_test)}
    return data | {"C": np.geomspace(1e-2, 1e2, 10), "folds": fold_labels(rng, n, 5)}


def error_rate(data, output):
    return {"test error": np.mean(output["prediction"] != data["y_test"])} | certificate(output)


def hoerl_svm(X, y, C, folds, X_test):
    from hoerl import Classifier

    kernel = f"gaussian(bandwidth={BANDWIDTH})"
    with timed():
        model = Classifier(loss="hinge", kernel=kernel, lam=1 / (len(y) * C), cv=folds).fit(X, y)
    return {"prediction": model.predict(X_test), "gap": model.gap_}


def grid_search(X, y, C, folds, X_test):
    from sklearn.model_selection import GridSearchCV, PredefinedSplit
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC

    machine = make_pipeline(StandardScaler(), SVC(gamma=1 / (2 * BANDWIDTH**2)))
    with timed():
        model = GridSearchCV(machine, {"svc__C": C}, cv=PredefinedSplit(folds), n_jobs=CORES)
        model.fit(X, y)
    return {"prediction": model.predict(X_test)}


def many_classified(scale):
    rng = np.random.default_rng(0)
    (X, y), (X_test, y_test) = surface(rng, scale(100_000, 200)), surface(rng, 20_000)
    return {"X": X, "y": np.sign(y), "X_test": X_test, "y_test": np.sign(y_test)}


def against_truth(data, output):
    """Add the ratio to the error of the function that made the data."""
    least = np.mean(np.sign(height(data["X_test"])) != data["y_test"])
    figures = error_rate(data, output)
    return figures | {"error / least": figures["test error"] / least}


def hoerl_default_svm(X, y, X_test):
    from hoerl import Classifier

    with timed():
        model = Classifier(loss="hinge", kernel="gaussian").fit(X, y)
    return {"prediction": model.predict(X_test), "gap": model.gap_}


def upper_quantile(scale):
    rng = np.random.default_rng(0)
    (X, y), (X_test, y_test) = surface(rng, scale(1_000, 100)), surface(rng, 2_000)
    return {"X": X, "y": y, "X_test": X_test, "y_test": y_test, "tau": 0.75, "lam": 1e-4}


def held_out_check_loss(data, output):
    residual = data["y_test"] - np.ravel(output["prediction"])
    return {"test error": check_loss(residual, data["tau"])} | certificate(output)


def hoerl_kernel_quantile(X, y, tau, lam, X_test):
    from hoerl import Regressor

    kernel = f"gaussian(bandwidth={BANDWIDTH})"
    with timed():
        model = Regressor(loss=f"quantile(tau={tau})", kernel=kernel, lam=lam).fit(X, y)
    return {"prediction": model.predict(X_test), "gap": model.gap_}


KERNLAB = f"""
library(kernlab)
fit <- timed({{
  centre <- colMeans(X)
  spread <- sqrt(colMeans(X^2) - centre^2)
  kqr(scale(X, centre, spread), c(y), scaled = FALSE, tau = tau, C = 1 / (nrow(X) * lam),
      kpar = list(sigma = {1 / (2 * BANDWIDTH**2)}), fit = FALSE)
}})
list(prediction = c(predict(fit, scale(X_test, centre, spread))))
"""

JOBS = [
    lasso_job("quantile-lasso", "2,000 x 200", heavy_tailed(2_000, 200, 0.5)),
    lasso_job("quantile-lasso-tall", "100,000 x 20", heavy_tailed(100_000, 20, 0.9)),
    lasso_job("quantile-lasso-wide", "150 x 600", heavy_tailed(150, 600, 0.5)),
    lasso_job("quantile-lasso-ties", "5,000 x 100, discrete", heavy_tailed(5_000, 100, 0.25, True)),
    Job(
        name="quantile-million",
        title="Quantile lasso, one fit, 1,000,000 x 50",
        data=heavy_tailed(1_000_000, 50, 0.9, values=slice(9, 10)),
        hoerl=hoerl_call(hoerl_path),
        quality=path_quality,
        targets=[CERTIFIED, at_most("added MB", 600)],  # X and half of X
    ),
    Job(
        name="kernel-svm",
        title="Kernel SVM, 10 values x 5 folds, 4,000 x 8",
        data=two_classes,
        hoerl=hoerl_call(hoerl_svm),
        peers=[python_peer("SVC grid search", grid_search)],
        quality=error_rate,
        targets=[faster(3), CERTIFIED, no_worse("test error", slack=0.02)],
    ),
    Job(
        name="kernel-svm-large",
        title="Kernel SVM, with bandwidth, rank and lam tuned, 100,000 x 8",
        data=many_classified,
        hoerl=hoerl_call(hoerl_default_svm),
        quality=against_truth,
        targets=[CERTIFIED, at_most("seconds", 60), at_most("peak MB", 2000)],
    ),
    Job(
        name="kernel-quantile",
        title="Kernel quantile regression, one fit, 1,000 x 8",
        data=upper_quantile,
        hoerl=hoerl_call(hoerl_kernel_quantile),
        peers=[r_peer("kernlab", KERNLAB)],
        quality=held_out_check_loss,
        targets=[faster(10), CERTIFIED, no_worse("test error")],
    ),
]
