"""The lasso's relatives: groups, many responses, SCAD and MCP, the square root, refits and LARS."""

import numpy as np
from scipy import sparse

from benchmarks.clock import timed
from benchmarks.data import column_scales, signal
from benchmarks.job import CORES, Job, hoerl_call, python_peer, r_peer
from benchmarks.jobs.linear import ar, path_quality, regression, standardized, unscaled
from benchmarks.targets import CERTIFIED, at_most, faster, no_worse

GAMMA = {"scad": 3.7, "mcp": 3.0}


def grouped(n, p, r, size=1, responses=1):
    """Adjacent columns form groups of `size`; further responses share the features of the first."""

    def make(scale):
        data, rng = regression(n, p, ar(r))(scale), np.random.default_rng(1)
        X, y = data["X"], data["y"]
        if responses > 1:
            shared = X[:, rng.choice(X.shape[1], 20, replace=False)]
            y = np.column_stack([signal(rng, shared, 20) for _ in range(responses)])
            y += 0.5 * rng.standard_normal(y.shape)
        pull = X.T @ (y - y.mean(0)).reshape(len(y), -1) / column_scales(X)[:, None] / len(y)
        top = group_norms(pull[None], size).max() / np.sqrt(size)
        return {"X": X, "y": y, "size": size, "lam": top * data["lam"] / data["lam"][0]}

    return make


def rooted(n, p, r, lowest):
    """A grid down to the share `lowest` of its top, above where wide data are interpolated."""

    def make(scale):
        data = regression(n, p, ar(r))(scale)
        return data | {"lam": data["lam"][0] * np.geomspace(1, 0.5 if scale.tiny else lowest, 100)}

    return make


def group_norms(values, size):
    return np.linalg.norm(values.reshape(len(values), values.shape[1] // size, -1), axis=2)


def fits(data, output):
    """Standardized (L, p, K) coefficients, (L, n, K) residuals, and minus the gradients."""
    X, coef = data["X"], output["coef"]
    (n, p), y = X.shape, data["y"].reshape(len(X), -1)
    coef = (coef.toarray() if sparse.issparse(coef) else coef).reshape(-1, y.shape[1], p)
    intercept = np.reshape(output["intercept"], (len(coef), -1, 1))
    residual = y.T - (coef.reshape(-1, p) @ X.T).reshape(len(coef), -1, n) - intercept
    centred = residual - residual.mean(2, keepdims=True)
    pull = (centred.reshape(-1, n) @ X).reshape(coef.shape) / (n * column_scales(X))
    return (part.transpose(0, 2, 1) for part in (coef * column_scales(X), residual, pull))


def group_quality(data, output):
    (b, residual, pull), size = fits(data, output), int(data["size"])
    if len(b) < len(data["lam"]):
        return {"gap": np.inf}  # the path was cut short
    threshold, y = data["lam"] * np.sqrt(size), data["y"].reshape(len(data["y"]), -1)
    primal = (residual**2).mean(1).sum(1) / 2 + threshold * group_norms(b, size).sum(1)
    dual = residual - residual.mean(1, keepdims=True)
    dual *= np.minimum(1, threshold / group_norms(pull, size).max(1))[:, None, None]
    return {"gap": (primal - (dual * (y - dual / 2)).mean(1).sum(1)).max() / (y.var(0).sum() / 2)}


def concave_quality(data, output):
    """The largest distance from stationarity, and the mean objective, on the values reached."""
    b, residual, pull = (part[..., 0] for part in fits(data, output))
    lam, gamma = data["lam"][: len(b), None], GAMMA[data["penalty"]]
    knee, size = lam * (data["penalty"] == "scad"), np.minimum(np.abs(b), gamma * lam)
    fading = np.maximum(size - knee, 0) / (gamma * lam - knee)
    penalty = lam * (size - fading * (size - knee) / 2)
    error = np.where(b != 0, abs(pull - lam * (1 - fading) * np.sign(b)), abs(pull) - lam)
    objective = (residual**2).mean(1) / 2 + penalty.sum(1)
    return {"gap": error.max() / data["y"].std(), "objective": objective.mean(), "values": len(b)}


def root_quality(data, output):
    b, residual, pull = (part[..., 0] for part in fits(data, output))
    lam, y = data["lam"][: len(b)], data["y"]
    primal = np.sqrt((residual**2).mean(1)) + lam * np.abs(b).sum(1)
    multiple = np.minimum(1 / residual.std(1), lam / np.abs(pull).max(1))
    gap = primal - multiple * (residual @ (y - y.mean())) / len(y)
    return {"gap": gap.max() / y.std(), "values": len(b)}


def relaxed_quality(data, output):
    residual = data["y_test"] - data["X_test"] @ np.ravel(output["coef"]) - output["intercept"]
    return {"test error": np.mean(residual**2)}


def refit_quality(data, output):
    """How far the refits are from least squares on their own features."""
    b, _, pull = fits(data, output)
    return {"gradient": np.abs(pull[b != 0]).max() / data["y"].std()}


def knot_quality(data, output):
    return path_quality(data, output) | {"knots": len(output["lam"])}


def positive(lam, coef, intercept):
    """The knots above rounding, where a gap can be recomputed from the residuals."""
    kept = lam > 1e-8 * lam[0]
    return {"lam": lam[kept], "coef": coef[kept], "intercept": intercept[kept]}


def hoerl_path(X, y, lam, **model):
    from hoerl import path

    with timed():
        fitted = path(X, y, lam=lam, **model)
    return {"coef": fitted.coef, "intercept": fitted.intercept}


def hoerl_groups(X, y, lam, size):
    from hoerl.penalties import GroupLasso

    groups = np.arange(X.shape[1]) // size
    return hoerl_path(X, y, lam, penalty=GroupLasso(groups) if size > 1 else "lasso")


def hoerl_concave(X, y, lam, penalty):
    return hoerl_path(X, y, lam, penalty=penalty)


def hoerl_root(X, y, lam):
    return hoerl_path(X, y, lam, loss="sqrt", penalty="lasso")


def hoerl_refits(X, y, lam):
    return hoerl_path(X, y, lam, penalty="lasso", refit=True)


def hoerl_relaxed(X, y, lam, folds):
    from hoerl import Regressor

    with timed():
        model = Regressor(penalty="lasso", lam=lam, cv=folds, refit="relax").fit(X, y)
    return {"coef": model.coef_, "intercept": model.intercept_}


def hoerl_lars(X, y):
    from hoerl import path

    with timed():
        fitted = path(X, y, penalty="lasso", solver="lars")
    return positive(fitted.lam, fitted.coef, fitted.intercept)


def adelie_groups(X, y, lam, size, threads):
    import adelie

    p, responses = X.shape[1], y.size // len(y)
    options = {"lmda_path": lam, "early_exit": False, "progress_bar": False, "n_threads": threads}
    with timed():
        Z, mean, scale = standardized(X)
        if responses == 1:
            fit = adelie.grpnet(Z, adelie.glm.gaussian(y), groups=np.arange(0, p, size), **options)
        else:  # its loss is the mean over the responses
            factors = np.full(p, 1 / responses)
            fit = adelie.grpnet(Z, adelie.glm.multigaussian(y), penalty=factors, **options)
    coef = fit.betas.toarray().reshape(-1, p, responses).transpose(0, 2, 1)
    return unscaled(coef, np.reshape(fit.intercepts, (len(coef), -1)), mean, scale)


def pycasso_path(X, y, lam, family, penalty="l1"):
    import pycasso

    with timed():
        solver = pycasso.Solver(X, y, lam, family, penalty, GAMMA.get(penalty, 3))
        solver.train()
    return {"coef": solver.coef()["beta"], "intercept": solver.coef()["intercept"]}


def skglm_concave(X, y, lam, penalty):
    from skglm.datafits import Quadratic
    from skglm.penalties import SCAD, MCPenalty
    from skglm.solvers import AndersonCD
    from skglm.utils.jit_compilation import compiled_clone

    with timed():
        Z, mean, scale = standardized(X)
        chosen = {"scad": SCAD, "mcp": MCPenalty}[penalty](lam[0], GAMMA[penalty])
        parts = compiled_clone(Quadratic()), compiled_clone(chosen)
        coef = AndersonCD(fit_intercept=False).path(Z, y - y.mean(), *parts, alphas=lam)[1]
    return unscaled(coef.T, y.mean(), mean, scale)


def sklearn_lars(X, y):
    from sklearn.linear_model import lars_path

    with timed():
        Z, mean, scale = standardized(X)
        lam, _, coef = lars_path(Z, y - y.mean(), Gram="auto", method="lasso", max_iter=100_000)
    return positive(lam, **unscaled(coef.T, y.mean(), mean, scale))


GLMNET_RESPONSES = """
library(glmnet)
fit <- timed(glmnet(X, y, family = "mgaussian", lambda = lam))
list(coef = t(do.call(rbind, fit$beta)), intercept = t(fit$a0))
"""

GLMNET_REFITS = """
library(glmnet)
fit <- timed(glmnet(X, y, lambda = lam, relax = TRUE))
list(coef = t(fit$relaxed$beta), intercept = fit$relaxed$a0)
"""

GLMNET_RELAXED = """
library(glmnet)
doMC::registerDoMC(cores)
fit <- timed(cv.glmnet(X, y, lambda = lam, foldid = folds + 1, relax = TRUE, parallel = TRUE))
best <- as.numeric(coef(fit, s = "lambda.min", gamma = "gamma.min"))
list(coef = best[-1], intercept = best[1])
"""

ADELIE = [
    python_peer(f"adelie, n_threads={n}", adelie_groups, environment="adelie", threads=n)
    for n in (1, CORES)
]


def group_job(name, title, data, *more_peers):
    return Job(
        name=name,
        title=title,
        data=data,
        hoerl=hoerl_call(hoerl_groups),
        peers=[*ADELIE, *more_peers],
        quality=group_quality,
        targets=[faster(2), CERTIFIED],
    )


def concave_job(name, penalty, n, p, r, *more_peers):
    return Job(
        name=name,
        title=f"{penalty.upper()} path, {n:,} x {p:,}, AR({r})",
        data=lambda scale: regression(n, p, ar(r))(scale) | {"penalty": penalty},
        hoerl=hoerl_call(hoerl_concave),
        peers=[python_peer("pycasso", pycasso_path, family="gaussian"), *more_peers],
        quality=concave_quality,
        targets=[faster(2), CERTIFIED, no_worse("objective")],
        limit=60,
    )


def root_job(name, n, p, r, lowest):
    return Job(
        name=name,
        title=f"Square-root lasso path, {n:,} x {p:,}, AR({r})",
        data=rooted(n, p, r, lowest),
        hoerl=hoerl_call(hoerl_root),
        peers=[python_peer("pycasso", pycasso_path, family="sqrtlasso")],
        quality=root_quality,
        targets=[faster(2), CERTIFIED],
        limit=60,
    )


def lars_job(name, n, p, r):
    return Job(
        name=name,
        title=f"Every knot of the lasso path, {n:,} x {p:,}, AR({r})",
        data=regression(n, p, ar(r)),
        hoerl=hoerl_call(hoerl_lars),
        peers=[python_peer("scikit-learn lars_path", sklearn_lars)],
        quality=knot_quality,
        targets=[faster(2), CERTIFIED],
    )


JOBS = [
    group_job(
        "group-wide",
        "Group lasso path, 500 x 20,000, AR(0.5), groups of 5",
        grouped(500, 20_000, 0.5, size=5),
    ),
    group_job(
        "group-correlated",
        "Group lasso path, 400 x 10,000, AR(0.9), groups of 25",
        grouped(400, 10_000, 0.9, size=25),
    ),
    group_job(
        "group-tall",
        "Group lasso path, 20,000 x 400, AR(0.8), groups of 10",
        grouped(20_000, 400, 0.8, size=10),
    ),
    group_job(
        "responses-wide",
        "Lasso path for 5 responses, 500 x 5,000, AR(0.5)",
        grouped(500, 5_000, 0.5, responses=5),
    ),
    group_job(
        "responses-tall",
        "Lasso path for 10 responses, 10,000 x 200, AR(0.5)",
        grouped(10_000, 200, 0.5, responses=10),
        r_peer("glmnet", GLMNET_RESPONSES),
    ),
    concave_job("scad-wide", "scad", 500, 20_000, 0.5),
    concave_job("mcp-wide", "mcp", 500, 20_000, 0.5, python_peer("skglm", skglm_concave)),
    concave_job("mcp-tall", "mcp", 20_000, 300, 0.5),
    root_job("sqrt-wide", 500, 20_000, 0.5, lowest=0.26),
    root_job("sqrt-tall", 20_000, 300, 0.5, lowest=1e-3),
    Job(
        name="refit-path",
        title="Lasso path with every refit, 500 x 5,000, AR(0.5)",
        data=regression(500, 5_000, ar(0.5)),
        hoerl=hoerl_call(hoerl_refits),
        peers=[r_peer("glmnet", GLMNET_REFITS)],
        quality=refit_quality,
        targets=[faster(10), at_most("gradient", 1e-6)],
    ),
    Job(
        name="relaxed-cv",
        title="Relaxed lasso, 10-fold, 300 x 2,000, AR(0.5)",
        data=regression(300, 2_000, ar(0.5)),
        hoerl=hoerl_call(hoerl_relaxed),
        peers=[r_peer("cv.glmnet, folds in parallel", GLMNET_RELAXED, cores=CORES)],
        quality=relaxed_quality,
        targets=[faster(10), no_worse()],
        limit=40,
    ),
    lars_job("lars-wide", 500, 20_000, 0.5),
    lars_job("lars-tall", 20_000, 500, 0.5),
]
