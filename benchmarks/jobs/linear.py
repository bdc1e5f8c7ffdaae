"""Least squares with the lasso, ridge and the elastic net."""

import multiprocessing
from functools import partial

import numpy as np
from scipy import sparse

from benchmarks.clock import timed
from benchmarks.data import correlated, fold_labels, lam_grid, signal
from benchmarks.job import CORES, Job, hoerl_call, python_peer, r_peer, tolerances
from benchmarks.quality import elastic_net_gap
from benchmarks.targets import CERTIFIED, at_most, faster, no_worse

TEST_ROWS = 500


def binary(rng, n, p):
    return (rng.random((n, p)) < rng.uniform(0.05, 0.5, p)).astype(float)


def scattered(rng, n, p):
    density = max(0.002, 5 / n)
    return sparse.random(n, p, density, "csr", random_state=rng, data_rvs=rng.standard_normal)


def ar(r):
    return partial(correlated, r=r)


def regression(n, p, columns=correlated, active=20, l1_ratio=1.0, order="C", dtype=float):
    """Data whose signal has twice the standard deviation of its noise."""

    def make(scale):
        rng = np.random.default_rng(0)
        rows, width = scale(n, 200 if n > p else 60), scale(p, 20 if n > p else 150)
        every = columns(rng, rows + TEST_ROWS, width)
        y = signal(rng, every, active) + 0.5 * rng.standard_normal(rows + TEST_ROWS)
        # glmnet's elastic net is hoerl's only when y has variance 1.
        y = (y / y[:rows].std()).astype(dtype)
        X = every[:rows]
        X = X.tocsc() if sparse.issparse(X) else np.asarray(X, dtype, order=order)
        data = {"X": X, "y": y[:rows], "X_test": every[rows:], "y_test": y[rows:]}
        lam = lam_grid(X, data["y"], l1_ratio) if l1_ratio else np.geomspace(1e3, 1e-4, 100)
        return data | {"lam": lam, "l1_ratio": l1_ratio, "folds": fold_labels(rng, rows)}

    return make


def path_quality(data, output):
    fits = (output.get("lam", data["lam"]), output["coef"], output["intercept"])
    return {"gap": elastic_net_gap(data["X"], data["y"], *fits, data["l1_ratio"])}


def tuned_quality(data, output):
    residual = data["y_test"] - data["X_test"] @ np.ravel(output["coef"]) - output["intercept"]
    return path_quality(data, output) | {"test error": np.mean(residual**2)}


def hoerl_path(X, y, lam, l1_ratio):
    from hoerl import path

    penalty = "lasso" if l1_ratio == 1 else f"elastic_net(l1_ratio={l1_ratio})"
    with timed():
        fitted = path(X, y, penalty=penalty, lam=lam)
    return {"coef": fitted.coef, "intercept": fitted.intercept}


def hoerl_tuned(X, y, lam, folds, l1_ratio):
    from hoerl import Regressor

    tuning = {"penalty": "lasso", "cv": folds} if l1_ratio else {"penalty": "ridge"}
    with timed():
        model = Regressor(lam=lam, **tuning).fit(X, y)
    return {"coef": model.coef_, "intercept": model.intercept_, "lam": model.lam_}


def standardized(X):
    """For peers that do not scale: one copy in the order they prefer, its means and scales."""
    Z = np.array(X, order="F")
    mean = Z.mean(0)
    Z -= mean
    scale = np.sqrt(np.einsum("ij,ij->j", Z, Z) / len(Z))
    scale[scale == 0] = 1
    Z /= scale
    return Z, mean, scale


def unscaled(coef, intercept, mean, scale):
    coef = coef / scale
    return {"coef": coef, "intercept": intercept - coef @ mean}


def _grpnet(X, y, lam, **options):
    import adelie

    Z, mean, scale = standardized(X)
    fit = adelie.grpnet(
        Z, adelie.glm.gaussian(y), lmda_path=lam, early_exit=False, progress_bar=False, **options
    )
    return fit, mean, scale


def adelie_path(X, y, lam, l1_ratio, threads, tol=1e-7):
    with timed():
        fit, mean, scale = _grpnet(X, y, lam, alpha=l1_ratio, n_threads=threads, tol=tol)
    return unscaled(fit.betas.toarray(), fit.intercepts, mean, scale)


_inherited = {}  # reaches forked processes without being copied


def _adelie_fold(fold):
    X, y, lam, folds = _inherited["data"]
    held = folds == fold
    fit, mean, scale = _grpnet(X[~held], y[~held], lam)
    prediction = fit.betas @ ((X[held] - mean) / scale).T + fit.intercepts[:, None]
    return ((prediction - y[held]) ** 2).sum(1)


def adelie_tuned(X, y, lam, folds):
    """adelie's own cross-validation takes neither folds nor a grid, and runs folds in turn."""
    import adelie  # noqa: F401 (once, rather than in each forked process)

    _inherited["data"] = X, y, lam, folds
    with timed(), multiprocessing.get_context("fork").Pool(CORES) as pool:
        best = sum(pool.map(_adelie_fold, np.unique(folds), chunksize=1)).argmin()
        fit, mean, scale = _grpnet(X, y, lam[: best + 1])
    return unscaled(fit.betas[-1].toarray(), fit.intercepts[-1], mean, scale) | {"lam": lam[best]}


def celer_path(X, y, lam):
    import celer

    with timed():
        Z, mean, scale = standardized(X)
        coef = celer.celer_path(Z, y - y.mean(), "lasso", alphas=lam)[1]
    return unscaled(coef.T, y.mean(), mean, scale)


def sklearn_path(X, y, lam):
    from sklearn.linear_model import lasso_path

    with timed():
        Z, mean, scale = standardized(X)
        coef = lasso_path(Z, y - y.mean(), alphas=lam, copy_X=False)[1]
    return unscaled(coef.T, y.mean(), mean, scale)


def lasso_cv(X, y, lam, folds, jobs):
    from sklearn.linear_model import LassoCV
    from sklearn.model_selection import PredefinedSplit

    with timed():
        Z, mean, scale = standardized(X)
        model = LassoCV(alphas=lam, cv=PredefinedSplit(folds), n_jobs=jobs).fit(Z, y)
    return unscaled(model.coef_, model.intercept_, mean, scale) | {"lam": model.alpha_}


def ridge_cv(X, y, lam):
    from sklearn.linear_model import RidgeCV

    with timed():
        Z, mean, scale = standardized(X)
        model = RidgeCV(alphas=len(y) * lam).fit(Z, y)
    return unscaled(model.coef_, model.intercept_, mean, scale) | {"lam": model.alpha_ / len(y)}


GLMNET_PATH = """
library(glmnet)
control <- list(thresh = thresh, maxit = 1e8)
fit <- timed(glmnet(X, y, alpha = l1_ratio, lambda = lam, control = control))
list(coef = t(fit$beta), intercept = fit$a0)
"""

GLMNET_TUNED = """
library(glmnet)
doMC::registerDoMC(cores)
fit <- timed(cv.glmnet(X, y, lambda = lam, foldid = folds + 1, parallel = cores > 1))
best <- as.numeric(coef(fit, s = "lambda.min"))
list(coef = best[-1], intercept = best[1], lam = fit$lambda.min)
"""


def glmnet(tighten=()):
    return r_peer("glmnet", GLMNET_PATH, thresh=1e-7, tighten=tighten)


def adelie(threads=CORES, tighten=()):
    name = f"adelie, n_threads={threads}"
    return python_peer(name, adelie_path, environment="adelie", threads=threads, tighten=tighten)


SKLEARN = python_peer("scikit-learn lasso_path", sklearn_path)
WIDE_PEERS = [adelie(1), adelie(), glmnet()]
LASSO_CV = [python_peer(f"LassoCV, n_jobs={jobs}", lasso_cv, jobs=jobs) for jobs in (1, CORES)]
RIDGE_CV = [python_peer("RidgeCV", ridge_cv)]


def path_job(name, title, data, peers, *targets):
    return Job(
        name=name,
        title=title,
        data=data,
        hoerl=hoerl_call(hoerl_path),
        peers=peers,
        quality=path_quality,
        targets=[*targets, CERTIFIED],
    )


def tuned_job(name, title, data, peers, *targets):
    return Job(
        name=name,
        title=title,
        data=data,
        hoerl=hoerl_call(hoerl_tuned),
        peers=peers,
        quality=tuned_quality,
        targets=[*targets, CERTIFIED, *[no_worse()] * bool(peers)],
    )


def memory(n, p, grams):
    """X, half as much again, and the Gram matrices of the shorter side."""
    return at_most("added MB", round(8 * (1.5 * n * p + grams * min(n, p) ** 2) / 1e6))


JOBS = [
    path_job(
        "lasso-wide",
        "Lasso path, 500 x 20,000, AR(0.5)",
        regression(500, 20_000, ar(0.5)),
        [*WIDE_PEERS, python_peer("celer", celer_path)],
        faster(3),
    ),
    path_job(
        "lasso-tall", "Lasso path, 100,000 x 300", regression(100_000, 300), [SKLEARN], faster(2)
    ),
    path_job(
        "lasso-all-enter",
        "Lasso path, 2,000 x 1,500, AR(0.8), all enter",
        regression(2_000, 1_500, ar(0.8)),
        WIDE_PEERS,
        faster(2),
    ),
    tuned_job(
        "lasso-cv-wide",
        "Lasso, 10-fold, 500 x 20,000, AR(0.5)",
        regression(500, 20_000, ar(0.5)),
        [
            python_peer("adelie, folds in parallel", adelie_tuned, environment="adelie"),
            r_peer("cv.glmnet, folds in parallel", GLMNET_TUNED, cores=CORES),
        ],
        faster(5),
    ),
    tuned_job(
        "lasso-cv-tall",
        "Lasso, 10-fold, 100,000 x 300",
        regression(100_000, 300),
        LASSO_CV,
        faster(10),
    ),
    tuned_job(
        "lasso-cv-small",
        "Lasso, 10-fold, 300 x 20",
        regression(300, 20, active=5),
        [r_peer("cv.glmnet", GLMNET_TUNED, cores=1), LASSO_CV[0]],
        faster(5, than="cv.glmnet"),
        faster(2),
    ),
    tuned_job(
        "ridge-loo-tall",
        "Ridge, leave-one-out, 100 values, 100,000 x 300",
        regression(100_000, 300, active=300, l1_ratio=0),
        RIDGE_CV,
        faster(10),
    ),
    tuned_job(
        "ridge-loo-wide",
        "Ridge, leave-one-out, 100 values, 1,000 x 20,000, AR(0.9)",
        regression(1_000, 20_000, ar(0.9), active=20_000, l1_ratio=0),
        RIDGE_CV,
        faster(2),
    ),
    path_job(
        "elastic-net",
        "Elastic net path, l1_ratio 0.1, 2,000 x 5,000",
        regression(2_000, 5_000, l1_ratio=0.1),
        [glmnet(tolerances("thresh", 8)), adelie(tighten=tolerances("tol", 8))],
        faster(2),
    ),
    path_job(
        "lasso-sparse",
        "Sparse lasso path, 10,000 x 50,000, 0.2% filled",
        regression(10_000, 50_000, scattered, active=100),
        [glmnet(tolerances("thresh", 11))],
        faster(2),
    ),
    path_job(
        "shape-very-wide",
        "Lasso path, 100 x 200,000",
        regression(100, 200_000, active=5),
        WIDE_PEERS,
        faster(2),
    ),
    path_job(
        "shape-very-tall",
        "Lasso path, 2,000,000 x 20",
        regression(2_000_000, 20, active=10),
        [SKLEARN, glmnet()],
        faster(2),
    ),
    path_job(
        "shape-correlated",
        "Lasso path, 400 x 5,000, AR(0.99)",
        regression(400, 5_000, ar(0.99)),
        WIDE_PEERS,
        faster(2),
    ),
    path_job(
        "shape-binary",
        "Lasso path, 1,000 x 10,000, binary columns",
        regression(1_000, 10_000, binary, active=50),
        WIDE_PEERS,
        faster(2),
    ),
    path_job(
        "shape-fortran",
        "Lasso path, 300 x 30,000, AR(0.3), Fortran order",
        regression(300, 30_000, ar(0.3), order="F"),
        WIDE_PEERS,
        faster(2),
    ),
    path_job(
        "shape-float32",
        "Lasso path, 50,000 x 500, AR(0.5), float32",
        regression(50_000, 500, ar(0.5), dtype=np.float32),
        [SKLEARN],
        faster(2),
    ),
    path_job(
        "shape-square",
        "Lasso path, 1,000 x 1,000, AR(0.3)",
        regression(1_000, 1_000, ar(0.3)),
        WIDE_PEERS,
        faster(2),
    ),
    path_job(
        "shape-small-wide",
        "Lasso path, 200 x 2,000, AR(0.5)",
        regression(200, 2_000, ar(0.5)),
        WIDE_PEERS,
        faster(2),
    ),
    tuned_job(
        "shape-small-wide-cv",
        "Lasso, 10-fold, 200 x 2,000, AR(0.5)",
        regression(200, 2_000, ar(0.5)),
        [r_peer(f"cv.glmnet, cores={k}", GLMNET_TUNED, cores=k) for k in (1, CORES)],
        faster(2),
    ),
    tuned_job(
        "memory-tall",
        "Peak memory: lasso, 10-fold, 200,000 x 300",
        regression(200_000, 300),
        [],
        memory(200_000, 300, grams=11),
    ),
    tuned_job(
        "memory-wide",
        "Peak memory: lasso, 10-fold, 500 x 100,000",
        regression(500, 100_000),
        [],
        memory(500, 100_000, grams=11),
    ),
    tuned_job(
        "memory-ridge",
        "Peak memory: ridge, leave-one-out, 200,000 x 300",
        regression(200_000, 300, active=300, l1_ratio=0),
        [],
        memory(200_000, 300, grams=1),
    ),
]
