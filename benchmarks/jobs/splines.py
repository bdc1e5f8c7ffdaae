"""Smoothing splines and additive models, against mgcv, mgcv-rust, smooth.spline and qgam."""

from functools import partial

import numpy as np
from scipy.special import expit, ndtri

from benchmarks.clock import timed
from benchmarks.job import CORES, Job, hoerl_call, python_peer, r_peer
from benchmarks.targets import CERTIFIED, at_most, faster, no_worse

TAU = 0.9
TEST_ROWS = 20_000


def signal(X):
    """The test functions of Gu and Wahba (1991), one for each column in turn. The fourth is 0."""
    shapes = [
        lambda x: 0.2 * x**11 * (10 * (1 - x)) ** 6 + 10 * (10 * x) ** 3 * (1 - x) ** 10 - 3.4,
        lambda x: 2 * np.sin(np.pi * x) - 1.3,
        lambda x: np.exp(2 * x) - 3.2,
        lambda x: 0 * x,
    ]
    return sum(shapes[j % 4](x) for j, x in enumerate(X.T))


def additive(rows, terms, family, scale):
    rng = np.random.default_rng(0)
    n = scale(rows, 400)
    X = rng.random((n + TEST_ROWS, terms))
    f = signal(X)
    if family == "logistic":
        f = f / 2
        y = (rng.random(len(f)) < expit(f)).astype(float)
    else:
        y = f + 2 * rng.standard_normal(len(f))
        f = f + 2 * ndtri(TAU) * (family == "quantile")
    return {"X": X[:n], "y": y[:n], "X_test": X[n:], "y_test": y[n:], "f_test": f[n:]}


def errors(family, data, output):
    """The loss on new rows, and the root mean square distance from the true function."""
    f, y = np.ravel(output["f"]), data["y_test"]
    loss = {
        "squared": lambda: (y - f) ** 2,
        "logistic": lambda: np.logaddexp(0, f) - y * f,
        "quantile": lambda: np.maximum(TAU * (y - f), (TAU - 1) * (y - f)),
    }[family]()
    found = {"test error": loss.mean(), "error in f": np.sqrt(np.mean((f - data["f_test"]) ** 2))}
    return found | ({"gap": output["gap"]} if "gap" in output else {})


def fit(X, y, X_test, family, kernel):
    from hoerl import Classifier, Regressor

    if family == "logistic":
        model = Classifier(kernel=kernel)
    else:
        model = Regressor(f"quantile(tau={TAU})" if family == "quantile" else family, kernel=kernel)
    with timed():
        model.fit(X, y)
    return {"f": getattr(model, "decision_function", model.predict)(X_test), "gap": model.gap_}


def fit_rust(X, y, X_test):
    from mgcv_rust import Gam

    with timed():
        model = Gam(family="gaussian", k_default=20).fit(X, y)
    return {"f": model.predict(X_test)}


def mgcv(name, call, **options):
    """A peer with 20 cubic regression splines a term, since the default of 10 underfits here."""
    snippet = f"""
    library(mgcv)
    rows <- data.frame(X, y = as.vector(y))
    model <- reformulate(sprintf("s(X%d, bs = 'cr', k = 20)", seq_len(ncol(X))), "y")
    fit <- timed({call})
    list(f = as.vector(predict(fit, data.frame(X_test))))
    """
    return r_peer(name, snippet, **options)


def bam(family):
    call = f"bam(model, {family}, rows, discrete = TRUE, nthreads = threads)"
    return [mgcv("bam(discrete)", call, threads=threads) for threads in sorted({1, CORES})]


GAM = mgcv("gam", "gam(model, data = rows, method = 'REML')")
QGAM = mgcv("qgam(discrete)", f"qgam::qgam(model, rows, qu = {TAU}, discrete = TRUE)")
RUST = python_peer("mgcv-rust", fit_rust)
SMOOTH_SPLINE = r_peer(
    "smooth.spline",
    """
    fit <- timed(smooth.spline(X[, 1], y))
    list(f = predict(fit, X_test[, 1])$y)
    """,
)


def job(name, title, rows, peers, targets, terms=4, family="squared", kernel="additive"):
    return Job(
        name=name,
        title=f"{title}, {rows:,} rows",
        data=partial(additive, rows, terms, family),
        hoerl=hoerl_call(fit, family=family, kernel=kernel),
        peers=peers,
        quality=partial(errors, family),
        targets=[*targets, *[no_worse(slack=0.001)] * bool(peers), CERTIFIED],
    )


FOUR = "Additive, 4 splines, REML"
JOBS = [
    job("spline", "Smoothing spline, tuned", 1_000_000, [SMOOTH_SPLINE], [faster(20)], terms=1),
    job(
        "spline-all-knots",
        "Smoothing spline, tuned, a knot at every row",
        1_000_000,
        [],
        [at_most("peak MB", 1000)],
        terms=1,
        kernel="spline(knots=all)",
    ),
    job("additive-million", FOUR, 1_000_000, bam("gaussian"), [faster(10)]),
    job("additive-medium", FOUR, 100_000, [RUST, *bam("gaussian")], [faster(5, "rust"), faster(2)]),
    job("additive-small", FOUR, 2_000, [GAM, RUST], [faster(3, "gam"), faster(2)]),
    job(
        "additive-logistic",
        "Additive logistic, 4 splines",
        1_000_000,
        bam("binomial"),
        [faster(5)],
        family="logistic",
    ),
    job(
        "additive-quantile",
        f"Additive quantile {TAU}, 4 splines",
        20_000,
        [QGAM],
        [faster(2)],
        family="quantile",
    ),
    job(
        "additive-memory",
        "Additive, 10 splines, REML",
        1_000_000,
        [],
        [at_most("peak MB", 1000)],
        terms=10,
    ),
]
