"""Time every kind of model, tuned, at three sizes and through each interface.

It has no peers: it finds the model that is slow for its kind, or that grows faster than its rows.
"""

import argparse
import contextlib
import io
import tempfile
import time
import warnings
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import pandas as pd

import hoerl
from benchmarks.data import correlated
from hoerl.cli import main as command

ESTIMATORS = {
    "subset": hoerl.BestSubset,
    "dantzig": hoerl.DantzigSelector,
    "trend": hoerl.TrendFilter,
    "density": hoerl.DensityEstimator,
}
MARGINS = ("logistic", "hinge", "squared_hinge", "exponential")
LOSSES = ("squared", "huber", "quantile", "poisson", "gamma", "tweedie", "cox", *MARGINS)
PENALTIES = ("elastic_net", "group_lasso", "scad", "mcp", "adaptive_lasso")
MAIN_LOSSES = ("squared", "logistic", "quantile")
HEADINGS = ("fit", "path", "predict", "hoerl fit", "hoerl predict")


@dataclass
class Model:
    """A command, its options under their Python names, and the size of its usual data."""

    options: dict = field(default_factory=dict)
    columns: int = 40
    rows: int = 2000
    verb: str = "fit"
    classes: int = 2

    @property
    def name(self):
        words = [self.verb] * (self.verb != "fit") + [str(word) for word in self.options.values()]
        return "-".join([*words, f"{self.columns}" + "m" * (self.classes > 2)])

    @property
    def loss(self):
        return self.options.get("loss", "squared")

    @property
    def has_path(self):
        return self.verb == "fit" and set(self.options) <= {"loss", "penalty"}

    def estimator(self):
        general = hoerl.Classifier if self.loss in MARGINS else hoerl.Regressor
        return ESTIMATORS.get(self.verb, general)(**self.options)

    def data(self, rows, seed):
        """Correlated columns, of which some are skewed and some binary, and heavy-tailed noise."""
        rng = np.random.default_rng(seed)
        X = correlated(rng, rows, self.columns, 0.6)
        f = np.sin(2 * X[:, 0]) + X[:, 1:12:2] @ (0.7 / np.arange(1, 7))[: self.columns // 2]
        X[:, 1::4], X[:, 3::4] = np.exp(X[:, 1::4] / 2), X[:, 3::4] > 0.5
        noisy = f + rng.standard_t(5, rows) / 2
        if self.loss in MARGINS:
            edges = np.quantile(noisy, np.arange(1, self.classes) / (self.classes + 1))
            y = np.digitize(noisy, edges)
        elif self.loss in ("poisson", "tweedie"):
            y = rng.poisson(np.exp(f / 2))
        elif self.loss == "gamma":
            y = rng.gamma(3, np.exp(f / 2))
        elif self.loss == "cox":
            y = np.column_stack([rng.exponential(np.exp(-f)).round(2), rng.random(rows) < 0.7])
        else:
            y = noisy
        return X, y


def models():
    for loss in LOSSES:
        yield Model({"loss": loss, "penalty": "ridge"})
        yield Model({"loss": loss, "penalty": "lasso"})
        yield Model({"loss": loss, "kernel": "gaussian"}, 6, 1000)
        yield Model({"loss": loss, "kernel": "additive"}, 6)
    for loss in MAIN_LOSSES:
        yield Model({"loss": loss, "kernel": "spline"}, 1)
        yield Model({"loss": loss, "kernel": "additive", "penalty": "lasso"}, 6)
        for penalty in PENALTIES:
            if loss != "quantile" or penalty not in ("scad", "mcp"):
                yield Model({"loss": loss, "penalty": penalty})
    for penalty in ("ridge", "lasso", "group_lasso"):
        yield Model({"loss": "logistic", "penalty": penalty}, classes=4)
    yield Model({"loss": "logistic", "kernel": "gaussian"}, 6, 1000, classes=4)
    yield Model({"loss": "sqrt", "penalty": "lasso"})
    yield Model({"penalty": "lasso", "refit": "relax"})
    yield Model({"penalty": "lasso", "solver": "lars"})
    yield Model({"penalty": "lasso", "solver": "gradient"})
    for kernel in ("linear", "polynomial", "laplacian", "matern"):
        yield Model({"kernel": kernel}, 6, 1000)
    yield Model({"kernel": "spline(0) * spline(1)"}, 2)
    yield Model({"kernel": "periodic(0, period=3)"}, 1)
    yield Model({"kernel": "functional"})
    yield from (Model(verb=verb) for verb in ("subset", "dantzig"))
    yield from (Model({"order": order}, 1, verb="trend") for order in range(4))
    yield from (Model(columns=columns, verb="density") for columns in (1, 2, 3))


def calls(model, rows, folder):
    """Return a call for each heading, and the estimator that the first of them fits."""
    (X, y), new = model.data(rows, 1), model.data(rows, 2)[0]
    estimator, file, saved = model.estimator(), str(folder / "data.csv"), str(folder / "model")
    table, words = pd.DataFrame(X).add_prefix("x"), [model.verb, file, "--output", saved]
    words += [f"--{name}={value}" for name, value in model.options.items()]
    if model.verb != "density":
        table[["y", "event"][: y.ndim]] = y.reshape(rows, -1)
        words += ["--target=y", "--event=event"][: y.ndim]
    table.to_csv(file, index=False)
    predict = estimator.score_samples if model.verb == "density" else estimator.predict
    return estimator, [
        lambda: estimator.fit(X, y),
        (lambda: hoerl.path(X, y, **model.options)) if model.has_path else None,
        lambda: predict(new),
        lambda: quietly(words),
        lambda: quietly(["predict", saved, file]),
    ]


def quietly(words):
    with contextlib.redirect_stdout(io.StringIO()):
        if command(words):
            raise RuntimeError(f"hoerl {' '.join(words)} failed")


def seconds(call, clock):
    start = clock()
    call()
    return clock() - start


def sweep(model, sizes, headings, clock, folder):
    _, warm_up = calls(model, 60, folder)
    for heading, call in zip(HEADINGS, warm_up, strict=True):
        if call and heading in headings:
            call()
    counts = {"small": 100, "usual": model.rows, "large": 10 * model.rows}
    for rows in (counts[size] for size in sizes):
        estimator, work = calls(model, rows, folder)
        with warnings.catch_warnings(record=True) as said:
            cells = [
                f"{seconds(call, clock):13.3f}" if call else " " * 13
                for heading, call in zip(HEADINGS, work, strict=True)
                if heading in headings
            ]
        notes = "".join(f"  {warning.message}" for warning in said[:1])
        print(f"{model.name:36}{rows:7}", *cells, f"{estimator.gap_:8.0e}{notes}", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", default=["*"], metavar="MODEL", help="such as 'poisson-*'")
    add("--sizes", type=lambda text: text.split(","), default="small,usual,large")
    add("--python", action="store_true", help="leave out the commands")
    add("--cpu", action="store_true", help="count CPU seconds, for a busy machine")
    options = parser.parse_args()
    headings = HEADINGS[:3] if options.python else HEADINGS
    clock = time.process_time if options.cpu else time.perf_counter
    print(f"{'model-columns':36}{'rows':>7}", *(f"{h:>13}" for h in headings), f"{'gap':>8}")
    with tempfile.TemporaryDirectory() as folder:
        for model in models():
            if any(fnmatch(model.name, pattern) for pattern in options.patterns):
                sweep(model, options.sizes, headings, clock, Path(folder))


if __name__ == "__main__":
    main()
