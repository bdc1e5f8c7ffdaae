"""Best subsets, the Dantzig selector, the generalized lasso and the trend filter."""

import multiprocessing
from functools import partial

import numpy as np
from scipy import sparse

from benchmarks.clock import timed
from benchmarks.data import column_scales, correlated, signal
from benchmarks.job import CORES, Job, hoerl_call, python_peer, r_peer
from benchmarks.targets import CERTIFIED, at_most, faster, no_worse

GRID = 50


def regression(n, p, r, active):
    def make(scale):
        rng = np.random.default_rng(0)
        X = correlated(rng, scale(n, 60), scale(p, 10 if p < n else 200), r)
        y = signal(rng, X, active) + rng.standard_normal(len(X))
        return {"X": X, "y": y, "largest": min(scale(40, 5), X.shape[1])}

    return make


def subset_error(data, output):
    """The mean over sizes of the share of variance that least squares on each support leaves."""
    X, y = data["X"] - data["X"].mean(0), data["y"] - data["y"].mean()
    supports = np.asarray(output["support"]) != 0
    if (supports.sum(1) > np.arange(1, data["largest"] + 1)).any():
        return {"residual error": np.inf}
    residuals = (y - X[:, used] @ np.linalg.lstsq(X[:, used], y)[0] for used in supports)
    return {"residual error": np.mean([r @ r for r in residuals]) / (y @ y)}


def hoerl_subsets(X, y, largest, method):
    from hoerl import BestSubset

    with timed():
        model = BestSubset(range(1, largest + 1), method, tuning="bic").fit(X, y)
    return {"support": model.path_.support}


LEAPS = """
fit <- timed(leaps::regsubsets(X, y, nvmax = largest, really.big = TRUE))
list(support = summary(fit)$which[, -1] + 0)
"""


def abess_subsets(X, y, largest, threads):
    """abess returns one model of its path, so the others are fitted again outside the clock."""
    from abess import LinearRegression

    sizes = list(range(1, largest + 1))
    with timed():
        LinearRegression(support_size=sizes, ic_type="bic", thread=threads).fit(X, y)
    return {"support": np.array([LinearRegression(support_size=k).fit(X, y).coef_ for k in sizes])}


def genotypes(scale):
    """Counts of 0, 1 or 2, held in single bytes."""
    data = regression(400, 10_000, 0.6, 15)(scale)
    return data | {"X": np.digitize(data["X"], [0, 1.2]).astype(np.int8)}


def swap_job(name, title, data):
    return Job(
        name=f"subset-{name}",
        title=f"Subsets of 1 to 40 columns by swaps, {title}",
        data=data,
        hoerl=hoerl_call(hoerl_subsets, method="swap"),
        peers=[python_peer("abess", abess_subsets, threads=CORES)],
        quality=subset_error,
        targets=[faster(2), no_worse("residual error", 0)],
    )


def standardized(X, y):
    return (X - X.mean(0)) / column_scales(X), y - y.mean()


def with_dantzig_grid(make):
    def data(scale):
        values = make(scale)
        Z, y = standardized(values["X"], values["y"])
        return values | {
            "lam": np.abs(Z.T @ y).max() / len(y) * np.geomspace(1, 0.01, scale(GRID, 3))
        }

    return data


def dantzig_quality(data, output):
    Z, y = standardized(data["X"], data["y"])
    b = output["coef"] * column_scales(data["X"])
    pull = np.abs((y - b @ Z.T) @ Z).max(1) / len(y)
    excess = max((pull - data["lam"]).max(), 0) / data["lam"][0]
    return {"objective": np.abs(b).sum(1).mean(), "infeasibility": excess}


def hoerl_dantzig(X, y, lam):
    from hoerl import DantzigSelector

    with timed():
        model = DantzigSelector(lam, tuning="bic").fit(X, y)
    return {"coef": model.path_.coef}


def in_processes(solve, values):
    """General solvers use one core, so the values of the grid are shared out."""
    with multiprocessing.get_context("fork").Pool(CORES) as pool:
        return np.array(pool.map(solve, values, chunksize=1))


def _highs(Z, y, lam):
    """With the residuals as variables, X'X is not formed; on wide data that is the faster form."""
    from scipy.optimize import linprog

    n, p = Z.shape
    blocks = [[Z, -Z, sparse.eye(n), None], [None, None, Z.T / n, -sparse.eye(p)]]
    bounds = [(0, None)] * (2 * p) + [(None, None)] * n + [(-lam, lam)] * p
    cost, right = np.r_[np.ones(2 * p), np.zeros(n + p)], np.r_[y, np.zeros(p)]
    x = linprog(cost, A_eq=sparse.bmat(blocks), b_eq=right, bounds=bounds).x
    return x[:p] - x[p : 2 * p]


def highs_dantzig(X, y, lam):
    import scipy.optimize  # noqa: F401 (once, rather than in each forked process)

    with timed():
        coef = in_processes(partial(_highs, *standardized(X, y)), lam)
    return {"coef": coef / column_scales(X)}


def differences(p, times):
    D = sparse.eye(p, format="csr")
    for _ in range(times):
        D = D[1:] - D[:-1]
    return D


def pixels(side):
    chain, same = differences(side, 1), sparse.eye(side)
    return sparse.vstack([sparse.kron(chain, same), sparse.kron(same, chain)], format="csr")


def structured(n, p, build):
    """Coefficients in runs, and a grid over three decades from where few rows of D b are in use."""

    def make(scale):
        rng = np.random.default_rng(0)
        X = correlated(rng, scale(n, 30), scale(p, 16), 0.5)
        f = X @ np.repeat(rng.standard_normal(8), -(-X.shape[1] // 8))[: X.shape[1]]
        y = f / f.std() + 0.5 * rng.standard_normal(len(X))
        D = sparse.csr_matrix(build(X.shape[1]))
        pull = np.linalg.lstsq(D.T.toarray(), X.T @ (y - y.mean()) / len(y))[0]
        return {
            "X": X,
            "y": y,
            "D": D,
            "lam": np.abs(pull).max() * np.geomspace(1, 1e-3, scale(GRID, 3)),
        }

    return make


def generalized_quality(data, output):
    residuals = data["y"] - output["coef"] @ data["X"].T
    penalty = data["lam"] * np.abs(data["D"] @ output["coef"].T).sum(0)
    return {"objective": np.mean(residuals.var(1) / 2 + penalty)}


def hoerl_generalized(X, y, D, lam):
    from hoerl import path
    from hoerl.penalties import Generalized

    with timed():
        fitted = path(X, y, penalty=Generalized(D), lam=lam, standardize=False)
    return {"coef": fitted.coef}


def _clarabel(X, y, D, lam):
    import cvxpy as cp

    (n, p), b = X.shape, cp.Variable(X.shape[1])
    if n > p:
        loss = cp.quad_form(b, cp.psd_wrap(X.T @ X)) - 2 * (y @ X) @ b
    else:
        loss = cp.sum_squares(y - X @ b)
    cp.Problem(cp.Minimize(loss / (2 * n) + lam * cp.norm1(D @ b))).solve(cp.CLARABEL)
    return b.value


def clarabel_generalized(X, y, D, lam):
    import cvxpy  # noqa: F401 (once, rather than in each forked process)

    with timed():
        coef = in_processes(partial(_clarabel, X - X.mean(0), y - y.mean(), D), lam)
    return {"coef": coef}


def series(n, order):
    def make(scale):
        rng = np.random.default_rng(0)
        size = scale(n, 1000)
        f = np.repeat(rng.standard_normal(100), size // 100)
        f = f.cumsum() * 30 / size if order else f
        lam = 1e4 / size if order else 30 / size
        return {"y": f + rng.standard_normal(size), "order": order, "lam": lam}

    return make


def series_gap(data, output):
    """The duality gap at the residuals, summed once for each difference, in extended precision."""
    y, f, lam = (np.asarray(a, np.longdouble) for a in (data["y"], output["fitted"], data["lam"]))
    times, n = data["order"] + 1, len(y)
    x = np.arange(n, dtype=np.longdouble) - (n - 1) / 2
    dual = (y - f) - (y - f).mean()
    dual -= data["order"] * x * (x @ dual) / (x @ x)
    multipliers = dual / n
    for _ in range(times):
        multipliers = multipliers.cumsum()[:-1]
    dual *= min(1, lam / np.abs(multipliers).max())
    primal = np.mean((y - f) ** 2) / 2 + lam * np.abs(np.diff(f, times)).sum()
    return {"gap": float(max(primal - np.mean(dual * (y - dual / 2)), 0) / (y.var() / 2))}


def hoerl_trend(y, order, lam):
    from hoerl import TrendFilter

    x = np.arange(len(y), dtype=float)
    with timed():
        model = TrendFilter(order, lam).fit(x, y)
    return {"fitted": model.predict(x)}


def image(side):
    def make(scale):
        size = scale(side, 24)
        i, j = np.mgrid[:size, :size] / size
        f = ((i - 0.4) ** 2 + (j - 0.5) ** 2 < 0.08) + 0.5 * (i > 0.7) + 0.5 * j
        y = f.ravel() + 0.3 * np.random.default_rng(0).standard_normal(f.size)
        return {"y": y, "D": pixels(size), "lam": 0.3 / f.size}

    return make


def image_quality(data, output):
    f = output["fitted"]
    objective = np.mean((data["y"] - f) ** 2) / 2 + data["lam"] * np.abs(data["D"] @ f).sum()
    return {"objective": objective} | ({"gap": output["gap"]} if "gap" in output else {})


def hoerl_image(y, D, lam):
    from hoerl import Regressor
    from hoerl.penalties import Generalized

    X = sparse.eye(len(y), format="csc")
    with timed():
        model = Regressor(penalty=Generalized(D), lam=lam, standardize=False).fit(X, y)
    return {"fitted": model.predict(X), "gap": model.gap_}


def clarabel_image(y, D, lam):
    import cvxpy as cp

    f = cp.Variable(len(y))
    objective = cp.sum_squares(y - f) / 2 + lam * len(y) * cp.norm1(D @ f)
    with timed():
        cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)
    return {"fitted": f.value}


def exhaustive_job(name, title, data):
    return Job(
        name=f"subset-{name}",
        title=f"Best subset of every size, {title}",
        data=data,
        hoerl=hoerl_call(hoerl_subsets, method="exhaustive"),
        peers=[r_peer("leaps", LEAPS)],
        quality=subset_error,
        targets=[faster(200, than="leaps"), no_worse("residual error", 1e-9)],
    )


def generalized_job(name, title, data):
    return Job(
        name=f"generalized-{name}",
        title=f"Generalized lasso, {GRID} values, {title}",
        data=data,
        hoerl=hoerl_call(hoerl_generalized),
        peers=[python_peer("Clarabel", clarabel_generalized)],
        quality=generalized_quality,
        targets=[faster(20), no_worse("objective", 1e-6)],
    )


def series_job(name, title, n, order, seconds):
    return Job(
        name=name,
        title=f"{title}, one value, {n:,} points",
        data=series(n, order),
        hoerl=hoerl_call(hoerl_trend),
        quality=series_gap,
        targets=[at_most("seconds", seconds), CERTIFIED],
    )


def image_job(side, peers, targets):
    return Job(
        name=f"image-{side}",
        title=f"Total variation, one value, {side} x {side} pixels",
        data=image(side),
        hoerl=hoerl_call(hoerl_image),
        peers=peers,
        quality=image_quality,
        targets=[*targets, CERTIFIED],
    )


JOBS = [
    exhaustive_job("exhaustive", "1,000 x 36, AR(0.5), 5 matter", regression(1000, 36, 0.5, 5)),
    exhaustive_job("half", "1,000 x 36, 18 matter", regression(1000, 36, 0.0, 18)),
    swap_job("swap", "500 x 5,000, AR(0.7)", regression(500, 5000, 0.7, 20)),
    swap_job("swap-taller", "1,000 x 3,000, AR(0.3)", regression(1000, 3000, 0.3, 30)),
    swap_job("swap-tall", "5,000 x 2,000, AR(0.5)", regression(5000, 2000, 0.5, 30)),
    swap_job("swap-wide", "300 x 20,000, AR(0.9)", regression(300, 20000, 0.9, 20)),
    swap_job("swap-small", "150 x 1,000, AR(0.2)", regression(150, 1000, 0.2, 5)),
    swap_job("swap-genotypes", "400 x 10,000, small integers", genotypes),
    Job(
        name="dantzig",
        title=f"Dantzig selector, {GRID} values, 100 x 300, AR(0.5)",
        data=with_dantzig_grid(regression(100, 300, 0.5, 10)),
        hoerl=hoerl_call(hoerl_dantzig),
        peers=[python_peer("HiGHS", highs_dantzig)],
        quality=dantzig_quality,
        targets=[faster(20), no_worse("objective", 1e-6), at_most("infeasibility", 1e-6)],
    ),
    generalized_job(
        "chain", "a chain, 100 x 500", structured(100, 500, partial(differences, times=1))
    ),
    generalized_job(
        "grid", "a grid, 1,000 x 400", structured(1000, 400, lambda p: pixels(round(p**0.5)))
    ),
    generalized_job(
        "curve",
        "second differences, 150 x 300",
        structured(150, 300, partial(differences, times=2)),
    ),
    series_job("fused-100k", "Fused lasso", 100_000, 0, 0.2),
    series_job("fused-1m", "Fused lasso", 1_000_000, 0, 2),
    series_job("trend-100k", "Linear trend filter", 100_000, 1, 2),
    series_job("trend-1m", "Linear trend filter", 1_000_000, 1, 20),
    image_job(
        256,
        [python_peer("Clarabel", clarabel_image)],
        [at_most("seconds", 2), faster(2), no_worse("objective", 1e-6)],
    ),
    image_job(512, [], [at_most("seconds", 8)]),
]
