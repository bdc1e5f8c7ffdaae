"""The lasso with the logistic, Poisson, multinomial and Cox losses."""

import multiprocessing
from dataclasses import replace

import numpy as np
from scipy import sparse, special

from benchmarks.clock import timed
from benchmarks.data import column_scales, fold_labels, lam_grid, signal
from benchmarks.job import CORES, hoerl_call, python_peer, r_peer, tolerances
from benchmarks.jobs import linear
from benchmarks.jobs.linear import ar, scattered, standardized, unscaled
from benchmarks.targets import faster

TEST_ROWS = 500
CLASSES = 4


def draw(rng, X, family):
    f = signal(rng, X, 20)
    if family == "binomial":
        return (2 * f + rng.logistic(size=len(f)) > 0).astype(float)
    if family == "poisson":
        return rng.poisson(np.exp(0.7 * f)).astype(float)
    if family == "cox":
        time, censoring = rng.exponential(np.exp(-f)), rng.exponential(2, len(f))
        return np.column_stack([np.minimum(time, censoring), time < censoring])
    utility = np.column_stack([f, *(signal(rng, X, 20) for _ in range(CLASSES - 1))])
    return (1.5 * utility + rng.gumbel(size=utility.shape)).argmax(1).astype(float)


def likelihood(family, n, p, columns=None):
    def make(scale):
        rng = np.random.default_rng(0)
        rows, width = scale(n, 300 if n > p else 80), scale(p, 10 if n > p else 400)
        every = (columns or ar(0.5))(rng, rows + TEST_ROWS, width)
        y = draw(rng, every, family)
        X = every[:rows].tocsc() if sparse.issparse(every) else every[:rows].copy()
        residuals = _fit(family, y[:rows], np.zeros((rows, CLASSES)))[1]
        lam = max((lam_grid(X, residual) for residual in residuals.T), key=max)
        data = {"X": X, "y": y[:rows], "X_test": every[rows:], "y_test": y[rows:]}
        return data | {"lam": lam, "family": family, "folds": fold_labels(rng, rows)}

    return make


def _fit(family, y, f):
    """The mean loss at f, and the residuals once the intercepts are at their best."""
    if family == "cox":  # no times are tied
        order, f, event = np.argsort(y[:, 0]), f[:, 0], y[:, 1]
        at_risk, hazard = np.empty((2, len(y)))
        at_risk[order] = np.cumsum(np.exp(f[order])[::-1])[::-1]
        hazard[order] = np.cumsum((event / at_risk)[order])
        return np.mean(event * (np.log(at_risk) - f)), (event - np.exp(f) * hazard)[:, None]
    if family == "poisson":
        mean = np.exp(f[:, 0])
        return np.mean(mean - y * f[:, 0]), (y - mean * y.sum() / mean.sum())[:, None]
    if family == "binomial":
        f = np.column_stack([np.zeros(len(y)), f[:, 0]])
    logs, observed = special.log_softmax(f, axis=1), y[:, None] == np.arange(f.shape[1])
    chances = np.exp(logs)
    for _ in range(3):
        hessian = np.diag(chances.sum(0)) - chances.T @ chances + 1
        chances *= np.exp(np.linalg.solve(hessian, observed.sum(0) - chances.sum(0)))
        chances /= chances.sum(1, keepdims=True)
    return -logs[observed].mean(), (observed - chances)[:, int(family == "binomial") :]


def _dual(family, y, f, residual, share):
    """A lower bound on the optimum, from a feasible ``share`` of the residuals."""
    if family == "cox":  # the conjugate has no closed form; it is convex, and 0 at 0
        return share * (_fit(family, y, f)[0] + np.mean(residual * f))
    if family == "poisson":
        mean = np.maximum(y - share * residual[:, 0], 0)
        return np.mean(mean + special.entr(mean))
    residual = np.hstack([-residual, residual]) if family == "binomial" else residual
    chances = (y[:, None] == np.arange(residual.shape[1])) - share * residual
    return special.entr(chances.clip(0)).sum(1).mean()


def path_quality(data, output):
    """The largest duality gap, over what the intercept-only model leaves to explain."""
    X, y, family = data["X"], data["y"], data["family"]
    lams, (n, p) = np.atleast_1d(output.get("lam", data["lam"])), X.shape
    coef = output["coef"].toarray() if sparse.issparse(output["coef"]) else output["coef"]
    outputs = CLASSES if family == "multinomial" else 1
    if np.size(coef) != len(lams) * outputs * p:
        return {"gap": np.inf}  # the path was cut short
    coef, scales = np.reshape(coef, (len(lams), outputs, p)), column_scales(X)
    fits = (X @ coef.reshape(-1, p).T + np.ravel(output["intercept"])).reshape(n, -1, outputs)
    losses, residuals = zip(*(_fit(family, y, f) for f in fits.swapaxes(0, 1)), strict=True)
    pulls = np.abs(X.T @ np.hstack(residuals)).T / (n * scales)
    shares = np.minimum(1, lams / pulls.reshape(len(lams), -1).max(1))
    primal = losses + lams * np.abs(coef * scales).sum((1, 2))
    dual = [
        _dual(family, y, *fit) for fit in zip(fits.swapaxes(0, 1), residuals, shares, strict=True)
    ]
    zero = np.zeros((n, outputs))
    null = _fit(family, y, zero)[1]
    explainable = _dual(family, y, zero, null, 1.0) - _dual(family, y, zero, null, 0.0)
    return {"gap": max((primal - dual).max(), 0) / explainable}


def tuned_quality(data, output):
    f = data["X_test"] @ np.ravel(output["coef"]) + np.ravel(output["intercept"])
    error = _fit(data["family"], data["y_test"], f[:, None])[0]
    return path_quality(data, output) | {"test error": error}


def hoerl_path(X, y, lam, family):
    from hoerl import path

    with timed():
        fitted = path(X, y, "logistic" if family == "binomial" else family, "lasso", lam=lam)
    return {"coef": fitted.coef, "intercept": fitted.intercept}


def hoerl_tuned(X, y, lam, folds):
    from hoerl import Classifier

    with timed():
        model = Classifier(penalty="lasso", lam=lam, cv=folds).fit(X, y)
    return {"coef": model.coef_, "intercept": model.intercept_, "lam": model.lam_}


def _grpnet(X, y, lam, family, threads=1):
    import adelie

    Z, mean, scale = standardized(X)
    if family == "cox":
        glm = adelie.glm.cox(np.zeros(len(y)), y[:, 0].copy(), y[:, 1].copy())
    else:
        glm = getattr(adelie.glm, family)(y)
    quiet = {"early_exit": False, "progress_bar": False}
    fit = adelie.grpnet(
        Z, glm, lmda_path=lam, intercept=family != "cox", n_threads=threads, **quiet
    )
    return unscaled(fit.betas.toarray(), fit.intercepts, mean, scale)


def adelie_path(X, y, lam, family, threads):
    import adelie  # noqa: F401

    with timed():
        return _grpnet(X, y, lam, family, threads)


_inherited = {}  # reaches forked processes without being copied


def _adelie_fold(fold):
    X, y, lam, folds = _inherited["data"]
    held = folds == fold
    fit = _grpnet(X[~held], y[~held], lam, "binomial")
    f = fit["coef"] @ X[held].T + fit["intercept"][:, None]
    return (np.logaddexp(0, f) - y[held] * f).sum(1)


def adelie_tuned(X, y, lam, folds):
    """adelie's own cross-validation takes neither folds nor a grid, and runs folds in turn."""
    import adelie  # noqa: F401 (once, rather than in each forked process)

    _inherited["data"] = X, y, lam, folds
    with timed(), multiprocessing.get_context("fork").Pool(CORES) as pool:
        best = sum(pool.map(_adelie_fold, np.unique(folds), chunksize=1)).argmin()
        fit = _grpnet(X, y, lam[: best + 1], "binomial")
    return {"coef": fit["coef"][-1], "intercept": fit["intercept"][-1], "lam": lam[best]}


GLMNET_PATH = """
library(glmnet)
control <- list(thresh = thresh, maxit = 1e8)
if (family == "cox") y <- survival::Surv(y[, 1], y[, 2])
fit <- timed(glmnet(X, y, family = family, lambda = lam, control = control))
beta <- if (is.list(fit$beta)) do.call(rbind, fit$beta) else fit$beta
list(coef = t(beta), intercept = if (is.null(fit$a0)) 0 else as.numeric(fit$a0))
"""

GLMNET_TUNED = """
library(glmnet)
doMC::registerDoMC(cores)
foldid <- folds + 1
fit <- timed(cv.glmnet(X, y, family = family, lambda = lam, foldid = foldid, parallel = cores > 1))
best <- as.numeric(coef(fit, s = "lambda.min"))
list(coef = best[-1], intercept = best[1], lam = fit$lambda.min)
"""

GLMNET = r_peer("glmnet", GLMNET_PATH, thresh=1e-7)
ADELIE = [
    python_peer(f"adelie, n_threads={threads}", adelie_path, environment="adelie", threads=threads)
    for threads in (1, CORES)
]
CV_GLMNET = r_peer(f"cv.glmnet, {CORES} processes", GLMNET_TUNED, cores=CORES)
CV_ADELIE = python_peer(f"adelie, {CORES} processes", adelie_tuned, environment="adelie")


def path_job(name, title, data, peers):
    job = linear.path_job(name, title, data, peers, faster(2))
    return replace(job, hoerl=hoerl_call(hoerl_path), quality=path_quality, limit=20)


def tuned_job(name, title, data, peers):
    job = linear.tuned_job(name, title, data, peers, faster(3))
    return replace(job, hoerl=hoerl_call(hoerl_tuned), quality=tuned_quality, limit=40)


WIDE, TALL = likelihood("binomial", 500, 20_000), likelihood("binomial", 50_000, 200)

# Each job keeps the peers that can be the fastest on it.
JOBS = [
    path_job("logistic-wide", "Logistic lasso path, 500 x 20,000", WIDE, ADELIE),
    path_job("logistic-tall", "Logistic lasso path, 50,000 x 200", TALL, ADELIE),
    path_job(
        "logistic-sparse",
        "Logistic lasso path, 10,000 x 50,000, 0.2% filled",
        likelihood("binomial", 10_000, 50_000, scattered),
        [r_peer("glmnet", GLMNET_PATH, thresh=1e-7, tighten=tolerances("thresh", 14)[::2])],
    ),
    tuned_job("logistic-wide-cv", "Logistic lasso, 10-fold, 500 x 20,000", WIDE, [CV_GLMNET]),
    tuned_job("logistic-tall-cv", "Logistic lasso, 10-fold, 50,000 x 200", TALL, [CV_ADELIE]),
    tuned_job(
        "logistic-small-cv",
        "Logistic lasso, 10-fold, 300 x 20",
        likelihood("binomial", 300, 20),
        [r_peer("cv.glmnet", GLMNET_TUNED, cores=1), CV_GLMNET],
    ),
    tuned_job(
        "logistic-mid-cv",
        "Logistic lasso, 10-fold, 1,000 x 100",
        likelihood("binomial", 1_000, 100),
        [r_peer("cv.glmnet", GLMNET_TUNED, cores=1), CV_GLMNET],
    ),
    path_job(
        "poisson-wide",
        "Poisson lasso path, 500 x 20,000",
        likelihood("poisson", 500, 20_000),
        ADELIE,
    ),
    path_job(
        "poisson-tall",
        "Poisson lasso path, 50,000 x 200",
        likelihood("poisson", 50_000, 200),
        [*ADELIE, GLMNET],
    ),
    path_job(
        "multinomial-wide",
        f"Multinomial lasso path, 500 x 10,000, {CLASSES} classes",
        likelihood("multinomial", 500, 10_000),
        [GLMNET],
    ),
    path_job(
        "multinomial-tall",
        f"Multinomial lasso path, 20,000 x 100, {CLASSES} classes",
        likelihood("multinomial", 20_000, 100),
        [GLMNET],
    ),
    path_job(
        "cox-wide",
        "Cox lasso path, 500 x 10,000",
        likelihood("cox", 500, 10_000),
        ADELIE,
    ),
    path_job(
        "cox-tall",
        "Cox lasso path, 20,000 x 200",
        likelihood("cox", 20_000, 200),
        ADELIE,
    ),
]
